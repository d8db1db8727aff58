"""What a trial changed, as a git patch. Only the touched files are read."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

import attrs

from dshconf.experiments.tasks import git
from dshconf.experiments.tasks.copies import DERIVED
from dshconf.experiments.tasks.machinery import INSTALLED, is_flagged, matches, meddles
from dshconf.experiments.tasks.working_copy import Copy
from dshconf.util.text import first_few

LARGEST_FILE = 10 << 20
LARGEST_TOTAL = 50 << 20
_NAMED = 20  # paths in a list

_File = tuple[bytes, bytes]  # git's mode, and the contents


@attrs.frozen
class Diff:
    """A trial's changes. `git.apply` makes them again."""

    patch: bytes = b""
    flagged: list[str] = attrs.Factory(list)  # the test machinery that it touches
    omitted: list[str] = attrs.Factory(list)  # the changes that the patch does not hold


def without_secrets(diff: Diff, mask: Callable[[str], str]) -> Diff:
    """The diff without the files whose part of the patch shows a secret. Masked, they could not be applied."""
    parts = re.split(rb"(?m)^(?=diff --git )", diff.patch)
    secret = [part for part in parts if mask(text := part.decode(errors="replace")) != text]
    paths = sorted(path for part in secret for path in git.patched_paths(part))
    patch = b"".join(part for part in parts if part not in secret)
    return Diff(patch, diff.flagged, diff.omitted + _shortened(f"{path}, which holds a secret" for path in paths))


def take_diff(copy: Copy, changes: list[str], utf8: bool = False) -> Diff:
    """The diff for `copy.changes()`. It is safe while the agent's processes still run.

    With `utf8`, a file in any other encoding counts as binary, so that the patch fits into JSON.
    """
    omitted = [".git"] if any(re.match(r"\.git/(HEAD|packed-refs|refs/.*[^/])$", path) for path in changes) else []
    paths = [path for path in changes if path and not set(path.split("/")) & set(DERIVED)]
    files = [path for path in paths if not path.endswith("/")]
    parents = {path[: path.rstrip("/").rfind("/") + 1] for path in paths}
    omitted += [path for path in paths if path.endswith("/") and path not in copy.stamps and path not in parents]
    if files and not shutil.which("git"):
        return Diff(omitted=["everything, as git is not installed"])
    start = Path(copy.start.folder)
    left_out = {*copy.start.anchored, *(path for path in files if matches(path, INSTALLED))}
    left_out |= _ignored(start, [path for path in files if path not in copy.stamps and path not in left_out])
    pairs, room = {}, LARGEST_TOTAL
    for path in files:
        if path in left_out:
            omitted.append(path)
            continue
        try:
            old, new = (read_file(root, path, min(room, LARGEST_FILE)) for root in (start, copy.root))
        except OSError:
            omitted.append(path)
            continue
        if old != new:
            pairs[path] = old, new
            room -= max(len(file[1]) for file in (old, new) if file)
    flagged = [path for path in [*pairs, *omitted] if not matches(path, INSTALLED) and is_flagged(path, copy.stamps)]
    flagged += [path for path, (old, new) in pairs.items() if new and meddles(path, old[1] if old else b"", new[1])]
    patch = _patch(start, pairs, utf8)
    return Diff(patch, _shortened(flagged), _shortened(re.sub(r"/.+", "/", path) for path in omitted))


def _ignored(start: Path, paths: list[str]) -> set[str]:
    """The new files that the starting files' .gitignore rules leave out."""
    folders = {parent for path in paths for parent in Path(path).parents}
    if not any((start / folder / ".gitignore").is_file() for folder in folders):
        return set()
    links = tuple(f"{folder}/" for folder in folders if (start / folder).is_symlink())  # git refuses paths beyond them
    asked = b"".join(os.fsencode(f"./{path}\0") for path in paths if not path.startswith(links))
    with git.over(start) as run:
        found = run("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1))
    return {os.fsdecode(path).removeprefix("./") for path in found.split(b"\0")}


def read_file(root: Path, path: str, limit: int) -> _File | None:
    """None if there is no such file. It follows no link, and raises `OSError` for what a patch cannot hold."""
    *folders, name = path.split("/")
    with contextlib.ExitStack() as stack:
        fd = None
        try:
            for folder in (str(root), *folders):
                if stat.S_ISLNK(os.lstat(folder, dir_fd=fd).st_mode):
                    return None
                fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
                stack.callback(os.close, fd)
            found = os.lstat(name, dir_fd=fd)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(found.st_mode):
            return None
        if stat.S_ISLNK(found.st_mode):
            return b"120000", os.fsencode(os.readlink(name, dir_fd=fd))
        if not stat.S_ISREG(found.st_mode) or found.st_size > limit:
            raise OSError(f"{path} does not fit a patch")
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd), "rb") as file:
            return b"100755" if found.st_mode & 0o100 else b"100644", file.read(found.st_size)


def _patch(start: Path, pairs: dict[str, tuple[_File | None, _File | None]], utf8: bool) -> bytes:
    """Git compares two commits that hold nothing but these files."""
    if not pairs:
        return b""
    stream, binary = [], []
    for side in (0, 1):
        stream.append(b"commit refs/heads/%d\ncommitter <> 0 +0000\ndata 0\n" % side)
        for path, pair in pairs.items():
            if file := pair[side]:
                quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
                stream += [b'M %s inline "%s"\ndata %d\n' % (file[0], quoted, len(file[1])), file[1], b"\n"]
                if utf8 and file[1].decode(errors="replace").encode() != file[1]:
                    binary.append("/" + re.sub(r"[^\w/.-]", "*", path, flags=re.ASCII) + " -diff\n")
    with git.over(start, "".join(binary)) as run:
        as_one_pack = "-c", "core.fsync=none", "-c", "fastimport.unpackLimit=0"  # or a further process unpacks it
        run(*as_one_pack, "fast-import", "--quiet", stdin=b"".join(stream))
        return run("-c", f"core.quotePath={utf8}", "diff-tree", "-p", "--binary", "refs/heads/0", "refs/heads/1")


def _shortened(paths: Iterable[str]) -> list[str]:
    names = [os.fsencode(path).decode(errors="replace") for path in dict.fromkeys(paths)]
    return first_few(names, _NAMED)
