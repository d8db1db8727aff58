"""Brings back what a git folder has lost. It deletes nothing there and moves no sound branch, so later commits stay."""

from __future__ import annotations

import functools
import re
import stat
from collections.abc import Callable, Iterator

from dshconf.plugins.checkpoints.worker.objects import ABSENT, SKIPPED, Entry, Repository

Lookup = Callable[[str], Entry]
_PART = re.compile(
    r"(.*\.git/(?:(?:modules/.+?|worktrees/[^/]+)/)?)(HEAD|index|shallow|packed-refs|(?:objects|refs|logs|lfs)/.+)",
    re.DOTALL,
)
_CONTENT = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]+|pack/pack-[0-9a-f]+\.(pack|idx|promisor))|lfs/objects/.+")
_SETTINGS = re.compile(
    r"(.*/)?(config|config\.worktree|commondir|gitdir|info/(attributes|alternates|exclude)|hooks/.+)"
)
_COMMIT = rb"[0-9a-f]{40}"
_VALID = {"HEAD": rb"ref: |[0-9a-f]{40}", "index": rb"DIRC"}


def split(path: str) -> tuple[str, str]:
    """The git folder that holds a path, with its slash, and the rest. The first is empty for any other path."""
    before, found, after = f"/{path}".partition("/.git/")
    return (f"{before}/.git/"[1:], after) if found else ("", path)


def wanted(path: str, versions: list[Entry]) -> Entry:
    """The oldest version of a file. An object that was made later is wanted too, since later commits stay."""
    is_object = (found := _PART.fullmatch(path)) and _CONTENT.fullmatch(found[2])
    return next((one for one in versions if one != ABSENT or not is_object), ABSENT)


def dangling(
    repository: Repository,
    old: dict[str, Entry],
    now: Lookup,
    children: Callable[[str], list[str]],
    restored: dict[str, Entry],
) -> Iterator[str]:
    """The branches that the session moved to a commit which it deleted before any checkpoint had it."""
    for folder in {split(path)[0] for path in restored if split(path)[1].startswith("objects/")}:
        if now(f"{folder}objects/info/alternates") != ABSENT:
            continue
        packs = f"{folder}objects/pack/"
        present = {path: now(path) for path in (children(packs) if stat.S_ISDIR(now(packs)[0]) else ())}
        indexes = [
            one for path, one in (present | restored).items() if path.startswith(packs) and path.endswith(".idx")
        ]
        if not all(stat.S_ISREG(one[0]) and repository.holds(one) for one in indexes):
            continue
        for path in old:
            if path.startswith(f"{folder}refs/heads/") and stat.S_ISREG(now(path)[0]) and path not in restored:
                name = repository.get(now(path)[1]).decode(errors="replace").strip()
                loose = f"{folder}objects/{name[:2]}/{name[2:]}"
                is_loose = not re.fullmatch(r"([0-9a-f]{2}){20,}", name) or loose in restored or now(loose) != ABSENT
                if not (is_loose or any(bytes.fromhex(name) in repository.get(one[1]) for one in indexes)):
                    yield path


def recovered(
    repository: Repository, old: dict[str, Entry], now: Lookup, first: dict[str, Entry]
) -> Iterator[tuple[str, Entry]]:
    """The files to write, given how the session found those that it changed, and the session's `first` settings."""
    text = functools.partial(_text, repository)

    def blob(data: bytes) -> Entry:
        return stat.S_IFREG | 0o644, repository.put(b"blob", data)

    parts = {
        path: found.groups() for path in old if (found := _PART.fullmatch(path)) and not path.endswith(("/", ".lock"))
    }
    parts = {path: part for path, part in parts.items() if old[path] not in (ABSENT, now(path))}
    refs: dict[str, bytes] = {}
    stashes: dict[str, bytes] = {}
    for path, (folder, name) in sorted(parts.items()):  # packed refs come before the loose ones, which override them
        was, present = old[path], now(path)
        if _CONTENT.fullmatch(name):
            yield path, was
        elif name == "packed-refs":
            refs.update({folder + ref: value + b"\n" for ref, value in _packed(text(was)).items()})
        elif name.startswith("refs/"):
            refs[path] = text(was)
        elif name.startswith("logs/"):
            lines = _merged(text(was), text(present))
            if lines != text(present).splitlines(keepends=True):
                yield path, blob(b"".join(lines))
                if name == "logs/refs/stash":  # the list of stashes, whose newest the ref must name
                    stashes[f"{folder}refs/stash"] = lines[-1].split(b" ")[1] + b"\n"
        elif name.startswith(("objects/", "lfs/")) or present == SKIPPED:
            continue
        elif present == ABSENT or not re.match(_VALID.get(name, b""), text(present)):
            yield path, was
    packed: dict[str, dict[str, bytes]] = {}
    for path, value in refs.items():
        folder, _, rest = path.partition("/refs/")
        if folder not in packed:
            packed[folder] = _packed(text(now(f"{folder}/packed-refs")))
        is_set = re.match(_VALID["HEAD"], text(now(path))) or (now(path) == ABSENT and f"refs/{rest}" in packed[folder])
        if value and not is_set and path not in stashes:
            yield path, blob(value)
    yield from ((path, blob(value)) for path, value in stashes.items())
    for path, entry in first.items():  # never a later version, which the user may not have approved
        folder, name = split(path)
        inner = [found[0] + "HEAD"] if (found := re.match(r"worktrees/[^/]+/", name)) else []
        wiped = any(
            old.get(folder + one, ABSENT) != ABSENT and now(folder + one) == ABSENT
            for one in ("HEAD", "config", *inner)
        )
        if wiped and _SETTINGS.fullmatch(name) and path in old and now(path) == ABSENT and not path.endswith("/"):
            yield path, entry
    for path, entry in old.items():  # git knows a repository by these two, even when they are empty
        if path.endswith(("/objects/", "/refs/")) and entry != ABSENT and now(path) == ABSENT:
            yield path, entry


def moved(repository: Repository, old: dict[str, Entry], now: Lookup) -> Iterator[tuple[str, str, str]]:
    """Each branch that the session moved: the path of its ref, and its commit then and now."""

    def branches(folder: str, entry_at: Lookup, loose: list[str]) -> dict[str, bytes]:
        found = {
            folder + ref: value for ref, value in _packed(_text(repository, entry_at(f"{folder}packed-refs"))).items()
        }
        found.update((path, value) for path in {*loose, *found} if (value := _text(repository, entry_at(path)).strip()))
        return {path: value for path, value in found.items() if path.startswith(f"{folder}refs/heads/")}

    touched = [path for path in old if split(path)[1].startswith(("refs/heads/", "packed-refs"))]
    for folder in {split(path)[0] for path in touched}:
        before, after = (
            branches(folder, lambda path: old.get(path) or now(path), touched),
            branches(folder, now, touched),
        )
        for path in before.keys() & after.keys():
            if before[path] != after[path] and all(re.fullmatch(_COMMIT, one[path]) for one in (before, after)):
                yield path, before[path].decode(), after[path].decode()


def _text(repository: Repository, entry: Entry) -> bytes:
    return repository.get(entry[1]) if stat.S_ISREG(entry[0]) and repository.holds(entry) else b""


def _packed(data: bytes) -> dict[str, bytes]:
    rows = re.findall(rb"^([0-9a-f]{40,64}) (refs/\S+)$", data, re.MULTILINE)
    return {name.decode(errors="surrogateescape"): value for value, name in rows if b".." not in name}


def _merged(old: bytes, new: bytes) -> list[bytes]:
    """The lines of two reflogs. Dropping a line rewrites the first field of the next, so that is not compared."""
    before, after = ({line.partition(b" ")[2]: line for line in log.splitlines(keepends=True)} for log in (old, new))
    return list(after.values() if before.keys() <= after.keys() else {**before, **after, **before}.values())
