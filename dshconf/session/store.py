"""Finding, listing, renaming, following and deleting stored sessions."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import itertools
import mmap
import os
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from dshconf.session import codec
from dshconf.session.config import WORKTREES
from dshconf.session.events import Event, Parent
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import home, write_private
from dshconf.util.text import printable, user_path

LONGEST_TITLE = 120  # characters
_HEAD_LINES = 12  # the first message is among these
_SMALL = 65536  # bytes


class Entry(msgspec.Struct, frozen=True):
    """A session as a list shows it."""

    id: str
    path: str
    title: str  # the one that it was given, or how its first message begins
    workspace: str
    started: float
    updated: float
    size: int
    parent: Parent | None
    running: bool  # a process has it open for writing

    @property
    def is_subagent(self) -> bool:
        return self.parent is not None and self.parent.relation == "subagent"

    def row(self) -> str:
        marks = [f"{parent.relation} of {parent.session}@{parent.step}"] if (parent := self.parent) else []
        marks += ["running"] * self.running + ["damaged"] * (not self.started)
        when, workspace = (
            time.strftime("%Y-%m-%d %H:%M", time.localtime(self.updated)),
            self.workspace.replace("\n", " "),
        )
        return "  ".join([self.id, when, workspace, *(f"[{mark}]" for mark in marks), self.title[:80]])


class InUse(Failure):
    """Another process is writing to the session."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"session {path.stem} is open elsewhere; close it there, or branch with fork={name_of(path)}")


class _Settings(msgspec.Struct):
    workspace: str = ""


class _Line(msgspec.Struct):
    """The few fields of an event that a list needs."""

    time: float = 0.0
    text: str = ""
    source: str = "user"
    images: list[msgspec.Raw] = []
    config: _Settings | None = None
    parent: Parent | None = None


_LINE = msgspec.json.Decoder(_Line)


def find(reference: str, workspace: str | None = None, worktree: str | None = None) -> Path:
    """The log that an id, a unique prefix of one, `last` or a file's path names.

    `last` is the newest session that is not a subagent's: of `workspace` if that has one, or else of any. With
    `worktree`, it is the newest in the workspace's worktree of that name.
    """
    if reference == "last" and workspace and worktree and not _last(workspace := place_in(workspace, worktree)):
        raise ConfigError(f"no session ran in {workspace}")
    if reference.endswith(".jsonl") and (path := user_path(reference)).is_file():
        return path
    if reference == "last" and (newest := _last(workspace) or _last(None)):
        return Path(newest.path)
    folder = home() / "sessions"
    logs = sorted(folder.glob(f"{glob.escape(reference)}*.jsonl")) if reference and "/" not in reference else []
    if len(logs) > 1 and logs[0].stem != reference:
        raise ConfigError(f"{reference} could be {logs[0].stem} or {logs[1].stem}; give more of the id")
    if not logs:
        raise ConfigError(
            f"there is no session {reference!r}; `dshconf sessions` lists them, and a trial's is named by its path"
        )
    return logs[0]


def place_in(workspace: str, worktree: str) -> str:
    """The folder of that worktree in which a session last ran, or else its top."""
    top = f"{workspace}/{WORKTREES}/{worktree}"
    places = (entry.workspace for entry in entries() if not entry.is_subagent)
    return next((place for place in places if f"{place}/".startswith(f"{top}/")), top)


def name_of(path: Path) -> str:
    """The reference that finds this log again: its id, or its path if it lies outside the store."""
    return path.stem if path.parent == home() / "sessions" else str(path)


def _last(workspace: str | None) -> Entry | None:
    for entry in _entries(None, exact=workspace is not None):
        if entry.started and not entry.is_subagent and workspace in (None, entry.workspace):
            return entry
    return None


def entries(folder: Path | None = None) -> Iterator[Entry]:
    """The sessions of a folder, by default the store's, newest first. A log is opened only when its turn comes."""
    return _entries(folder, exact=False)


def _entries(folder: Path | None, exact: bool) -> Iterator[Entry]:
    logs = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder or home() / "sessions") as files:
        for file in files:
            with contextlib.suppress(FileNotFoundError):
                if file.name.endswith(".jsonl") and file.is_file():
                    logs.append((file.stat().st_mtime_ns, file.path))
    for _, path in sorted(logs, reverse=True):
        try:
            yield describe(path, exact)
        except FileNotFoundError:  # deleted meanwhile
            continue


def describe(path: str | Path, exact: bool = True) -> Entry:
    """Unless `exact`, a long log that is no fork is not searched for a later change of workspace."""
    with open(path, "rb", buffering=16384) as file:
        status, start = os.fstat(file.fileno()), _line(file.readline())
        title = given_title(path) or first_message(itertools.islice(file, _HEAD_LINES))
        settings = start.config
        if status.st_size and (exact or start.parent or status.st_size < _SMALL):
            settings = _changed_settings(file, status.st_size) or settings
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            running = False
        except BlockingIOError:
            running = True
    name, workspace = os.path.basename(path).removesuffix(".jsonl"), settings.workspace if settings else ""
    return Entry(name, str(path), title, workspace, start.time, status.st_mtime, status.st_size, start.parent, running)


def _line(line: bytes) -> _Line:
    try:
        return _LINE.decode(line.lstrip(b"\xef\xbb\xbf"))
    except codec.UNREADABLE:  # a damaged log is still listed, so that it can be salvaged or deleted
        return _Line()


def _changed_settings(file: BinaryIO, size: int) -> _Settings | None:
    def newest(data: bytes | mmap.mmap) -> _Settings | None:
        start = data.rfind(b'\n{"type":"session/config"') + 1
        return _line(data[start : data.find(b"\n", start)]).config if start else None

    if size < _SMALL:
        return newest(os.pread(file.fileno(), size, 0))
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return newest(data)


def rename(path: Path, title: str) -> None:
    """An empty title brings back the first message. The log is not touched, so it may be open anywhere."""
    if len(title := " ".join(printable(title).split())) > LONGEST_TITLE:
        raise ConfigError(f"a title has at most {LONGEST_TITLE} characters")
    if title:
        write_private(_title_file(path), title)
    else:
        _title_file(path).unlink(missing_ok=True)


def given_title(path: str | Path) -> str:
    """The title from `rename`, or ''."""
    try:
        with open(_title_file(path), encoding="utf-8", errors="replace") as file:
            return file.readline(LONGEST_TITLE).strip()
    except FileNotFoundError:
        return ""


def _title_file(path: str | Path) -> Path:
    return Path(path).with_suffix(".title")


def first_message(lines: Iterable[bytes], since: float = 0.0) -> str:
    """How the first message that the user sent at or after that time begins, or ''."""
    for said in (_line(line) for line in lines if b'"user/message"' in line[:30]):
        if said.source == "user" and said.time >= since:
            return " ".join(said.text[:400].partition("\n\n")[0].split())[:LONGEST_TITLE] or "Image" * bool(said.images)
    return ""


async def follow(path: Path, after: int = -1, interval: float = 0.1) -> AsyncIterator[Event]:
    """The events whose `seq` is above `after`, then each new one as any process writes it. It never ends."""
    import asyncio  # composition uses this module, and does without it

    offset, line = 0, 1
    with path.open("rb", buffering=0) as file:
        while True:
            file.seek(offset)  # not past a torn line, which a later writer replaces
            data = file.readall()
            data = data[: data.rfind(b"\n") + 1]
            for event in codec.parse(data, path, line)[0]:
                if event.seq > after:
                    yield event
            offset, line = offset + len(data), line + data.count(b"\n")
            await asyncio.sleep(interval)


def lock(fd: int, path: Path) -> None:
    """Become the one writer of a log, until `fd` is closed."""
    for _ in range(20):  # a listing holds the lock for a moment
        try:
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.005)
    raise InUse(path)


def torn_file(path: Path) -> Path:
    """Where the half-written lines of a log are set aside."""
    return path.with_suffix(".torn")


def with_subagents(*paths: Path) -> list[Path]:
    """These logs, then those of their subagents at any depth, which lie beside them."""
    children: dict[Path, list[Path]] = {}
    for folder in {path.parent for path in paths}:
        for entry in entries(folder):
            if entry.parent and entry.is_subagent:
                children.setdefault(folder / f"{entry.parent.session}.jsonl", []).append(Path(entry.path))
    found = list(paths)
    for path in found:  # it grows on the way
        found += children.pop(path, ())
    return list(dict.fromkeys(found))


def delete(*paths: Path) -> None:
    """Remove logs that no process is writing, and their subagents'. Forks are complete in themselves, and stay."""
    doomed = with_subagents(*paths)
    for path in doomed:
        entry = describe(path, exact=False)
        if entry.running:
            raise InUse(path)
        if not (entry.started and entry.workspace) and path.parent != home() / "sessions":
            raise ConfigError(f"{path} is no session log, so nothing was deleted")
    for path in reversed(doomed):
        with path.open("rb") as file:
            lock(file.fileno(), path)
            path.unlink()
            torn_file(path).unlink(missing_ok=True)
            _title_file(path).unlink(missing_ok=True)
