"""Working copies that are used again. Only what a trial changed is copied anew.

The kernel moves a file's change time with every write, `chmod`, link and rename, and no program can set it. So a file
whose inode and change time are as they were is untouched.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import os
import shutil
import stat
import time
import weakref
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import attrs
import msgspec

from dshconf.experiments.tasks.copies import Snapshot, anchor, clone
from dshconf.world.local.folders import remove

KEPT_BYTES = 4 << 30  # of the copies of tasks that are not running

# By path. A folder's ends in a slash, and the root's is empty.
Stamps = dict[str, tuple[int, int]]


class Start(msgspec.Struct):
    """A folder of starting files, with what a copy must know of the `Snapshot` that made it."""

    folder: str
    origin: str
    anchored: tuple[str, ...] = ()

    @classmethod
    def take(cls, snapshot: Snapshot, folder: Path) -> None:
        snapshot.take(snapshot.origin, folder)
        folder.with_suffix(".json").write_bytes(msgspec.json.encode([str(snapshot.origin), snapshot.anchored]))

    @classmethod
    def at(cls, folder: Path) -> Start:
        notes = folder.with_suffix(".json")
        origin, anchored = msgspec.json.decode(notes.read_bytes()) if notes.exists() else ("", ())
        return cls(str(folder), origin, tuple(anchored))


@attrs.define
class Copy:
    """A working copy, which knows what has changed in it."""

    start: Start
    root: Path
    stamps: Stamps
    size: int  # bytes on disk

    @classmethod
    def make(cls, start: Start, root: Path) -> Copy:
        clone(Path(start.folder), root, start.origin, start.anchored)
        copy = cls(start, root, *_scan(root))
        copy._let_the_clock_move()
        return copy

    def changes(self) -> list[str]:
        """The paths that are new, gone or touched, parents first. Raises `OSError` if a folder cannot be read."""
        now, old = _scan(self.root)[0], self.stamps
        return sorted([*(path for path, stamp in now.items() if old.get(path) != stamp), *(old.keys() - now.keys())])

    def restore(self, paths: Collection[str]) -> None:
        """Put changed paths back as they began. No process may be left in the copy, as it could swap in a link."""
        source, folders = Path(self.start.folder), _parents(paths) | {path for path in paths if _is_folder(path)}
        for path in sorted(folders):
            if path in self.stamps:
                self._make_folder(path)
            elif self._is_real(path):
                (self.root / path).chmod(0o700)
        for path in sorted(paths):
            remade = (folder := f"{path.rstrip('/')}/".lstrip("/")) in folders and folder in self.stamps
            if not remade and self._is_real(_parent(path)):
                self._remove(path)
        for path in paths:
            if not _is_folder(path) and path in self.stamps:
                shutil.copy2(source / path, self.root / path, follow_symlinks=False)
                if path in self.start.anchored:
                    anchor(source, self.root, self.start.origin, path)
        for path in sorted(folders & self.stamps.keys(), reverse=True):
            shutil.copystat(source / path, self.root / path)

    def place(self, path: str, source: Path) -> None:
        """Put a file there, whatever is in its way. As with `restore`, no process may be left."""
        for folder in sorted(_parents([path])):
            self._make_folder(folder)
        self._remove(path)
        shutil.copy(source, self.root / path)

    def reuse(self, root: Path) -> None:
        """Move the copy, and make it what a new one would be."""
        self.root = self.root.rename(root)
        self.restore(changed := {*self.changes(), *self.start.anchored})
        for path in (changed | _parents(changed)) & self.stamps.keys():
            found = (self.root / path).lstat()
            self.stamps[path] = found.st_ino, found.st_ctime_ns
        if left := [path for path in changed - self.stamps.keys() if self._holds(path)]:
            raise OSError(f"cannot remove {left[0]}")
        self._let_the_clock_move()

    def _holds(self, path: str) -> bool:
        found = self._is_real(_parent(path)) and os.path.lexists(self.root / path)
        return found and self._is_real(path) == _is_folder(path)

    def _is_real(self, folder: str) -> bool:
        """Whether it is a folder, reached through no link."""
        full = self.root / folder
        return os.path.realpath(full) == str(full) and full.is_dir()

    def _make_folder(self, path: str) -> None:
        if not self._is_real(path):
            self._remove(path)
            (self.root / path).mkdir()
        (self.root / path).chmod(0o700)
        with contextlib.suppress(AttributeError, OSError):  # where there are no extended attributes
            for name in os.listxattr(self.root / path):
                if not name.startswith("security."):
                    os.removexattr(self.root / path, name)

    def _remove(self, path: str) -> None:
        if self._is_real(path):
            remove(str(self.root / path))
        else:
            (self.root / path).unlink(missing_ok=True)

    def _let_the_clock_move(self) -> None:
        """A write in the same tick as the last one would leave the change time as it is."""
        (marker := self.root.with_name("clock")).touch()
        last = marker.stat().st_ctime_ns
        while True:
            marker.touch()
            if marker.stat().st_ctime_ns != last:
                return marker.unlink()
            time.sleep(0.001)


@attrs.define
class Pool:
    """The spare copies of a suite's tasks, by each task's folder. One event loop at a time uses it."""

    notes: dict[str, Any] = attrs.Factory(dict)  # what has been found out about tasks and images in this run
    _spare: dict[Path, list[Copy]] = attrs.Factory(dict)  # the least recently used first
    _sizes: dict[Path, int] = attrs.Factory(dict)
    _users: collections.Counter[Path] = attrs.Factory(collections.Counter)
    _locks: weakref.WeakValueDictionary[str, asyncio.Lock] = attrs.Factory(weakref.WeakValueDictionary)

    def __reduce__(self) -> tuple[type[Pool], tuple[()]]:
        return Pool, ()  # a worker starts with an empty one

    def lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def hold(self, task: Path) -> None:
        """Keep the task's folder until `release`."""
        self._users[task] += 1

    async def take(self, task: Path, start: Start, root: Path) -> Copy:
        """A clean copy at `root`."""
        if spare := self._spare.get(task):
            copy = spare.pop()
            try:
                await asyncio.to_thread(copy.reuse, root)
                return copy
            except OSError:  # such as another user's files, from a container
                with contextlib.suppress(OSError):
                    copy.root.rename(root.with_name("spoilt"))
        return await asyncio.to_thread(Copy.make, start, root)

    def release(self, task: Path, copy: Copy | None) -> list[Path]:
        """Keep the copy as a spare. Returns the folders that no longer fit, for the caller to remove."""
        self._users[task] -= 1
        self._spare[task] = spare = self._spare.pop(task, [])
        if copy:
            with contextlib.suppress(OSError):  # it was moved away
                copy.root = copy.root.rename(task / f"spare-{os.urandom(4).hex()}")
                spare.append(copy)
            self._sizes[task] = copy.size * (1 + len(spare))
        dropped = []
        while sum(self._sizes.values()) > KEPT_BYTES:
            if not (old := next((old for old in self._spare if old != task and not self._users[old]), None)):
                break
            del self._spare[old]
            if self._sizes.pop(old, None) is not None:
                dropped.append(old.rename(old.with_name(f"dropped-{os.urandom(4).hex()}")))
        return dropped


def _scan(root: Path) -> tuple[Stamps, int]:
    """It follows no link, also while a process is changing the tree."""
    stamps: Stamps = {}
    blocks = 0

    def visit(name: str, prefix: str, parent: int | None) -> None:
        nonlocal blocks
        fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            own = os.fstat(fd)
            stamps[prefix] = own.st_ino, own.st_ctime_ns
            for child in os.listdir(fd):
                try:
                    found = os.stat(child, dir_fd=fd, follow_symlinks=False)
                    if stat.S_ISDIR(found.st_mode):
                        visit(child, f"{prefix}{child}/", fd)
                    else:
                        stamps[prefix + child] = found.st_ino, found.st_ctime_ns
                    blocks += found.st_blocks
                except FileNotFoundError:
                    pass
        finally:
            os.close(fd)

    try:
        visit(str(root), "", None)
    except RecursionError:
        raise OSError("the folders are nested too deeply") from None
    return stamps, blocks * 512


def _is_folder(path: str) -> bool:
    return not path or path.endswith("/")


def _parent(path: str) -> str:
    return path[: path.rstrip("/").rfind("/") + 1]


def _parents(paths: Iterable[str]) -> set[str]:
    found = {""}
    for path in paths:
        while (path := _parent(path)) not in found:
            found.add(path)
    return found
