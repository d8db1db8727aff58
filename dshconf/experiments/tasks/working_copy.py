"""Working copies that are used again. Only what a trial changed is copied anew.

The kernel moves a file's change time with every write, `chmod`, link and rename, and no program can set it. So a file
whose inode and change time are as they were is untouched.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable
from pathlib import Path

import attrs
import msgspec

from dshconf.experiments.tasks.copies import Snapshot, anchor, clone, copy_file
from dshconf.world.local.folders import remove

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
        cls.note(snapshot, folder)

    @staticmethod
    def note(snapshot: Snapshot, folder: Path) -> None:
        folder.with_suffix(".json").write_bytes(msgspec.json.encode([str(snapshot.origin), snapshot.anchored]))

    @classmethod
    def at(cls, folder: Path) -> Start:
        notes = folder.with_suffix(".json")
        origin, anchored = msgspec.json.decode(notes.read_bytes()) if notes.exists() else ("", ())
        return cls(str(folder), origin, tuple(anchored))


@attrs.define(eq=False)
class Copy:
    """A working copy, which knows what has changed in it."""

    start: Start
    root: Path
    stamps: Stamps
    size: int  # bytes on disk
    held_solution: bool = False  # then its change times would show an agent where the fix belongs
    _sources: Stamps | None = None  # of the starting files, once they have been scanned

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
        is_real = functools.cache(self._is_real)  # a folder is dealt with before what it holds
        for path in sorted(paths):
            remade = (folder := f"{path.rstrip('/')}/".lstrip("/")) in folders and folder in self.stamps
            if not remade and is_real(_parent(path)):
                self._remove(path)
        for path in paths:
            if not _is_folder(path) and path in self.stamps:
                old, new = f"{source}/{path}", f"{self.root}/{path}"
                if os.path.islink(old):
                    shutil.copy2(old, new, follow_symlinks=False)
                else:
                    copy_file(old, new)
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

    def reuse(self, root: Path, start: Start | None = None) -> None:
        """Move the copy, and make it what a new one would be: of `start`, or else of its own starting files."""
        self.root = self.root.rename(root)
        changed = {*self.changes(), *self.start.anchored}
        if start and start != self.start:
            changed |= self._switch(start)
        self.restore(changed)
        for path in (changed | _parents(changed)) & self.stamps.keys():
            found = os.lstat(f"{self.root}/{path}".rstrip("/"))
            self.stamps[path] = found.st_ino, found.st_ctime_ns
        if left := [path for path in changed - self.stamps.keys() if self._holds(path)]:
            raise OSError(f"cannot remove {left[0]}")
        self._let_the_clock_move()

    def save(self, folder: Path) -> None:
        """Make new starting files of the copy as it is. They share the untouched files with the old ones."""
        touched = {*self.changes(), *self.start.anchored}
        files = (path for path in self.stamps.keys() - touched if not _is_folder(path) and "/.git/" not in f"/{path}/")
        same = {f"{self.root}/{path}": path for path in files if not os.path.islink(f"{self.root}/{path}")}
        (snapshot := Snapshot(self.root, lambda path: str(path) in same)).take(self.root, folder)
        for path in same.values():
            try:
                os.link(f"{self.start.folder}/{path}", f"{folder}/{path}")
            except OSError:  # a file system without hard links
                shutil.copy2(f"{self.start.folder}/{path}", f"{folder}/{path}")
        Start.note(snapshot, folder)

    def _switch(self, start: Start) -> set[str]:
        """Adopt other starting files. Returns the paths at which the two do not have the very same file."""
        old = self._sources or _scan(Path(self.start.folder))[0]
        new, self.size = _scan(Path(start.folder))
        same = {path for path, (inode, _) in new.items() if path in old and old[path][0] == inode}
        self.start, self._sources = start, new
        self.stamps = {path: self.stamps.get(path, (0, 0)) for path in new}
        return {*old, *new} - same | {*start.anchored}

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
        """Its parent must be real."""
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(full := f"{self.root}/{path}".rstrip("/")).st_mode):
                remove(full)
            else:
                os.unlink(full)

    def _let_the_clock_move(self) -> None:
        """A write in the same tick as the last one would leave the change time as it is."""
        (marker := self.root.with_name("clock")).touch()
        last = marker.stat().st_ctime_ns
        while True:
            marker.touch()
            if marker.stat().st_ctime_ns != last:
                return marker.unlink()
            time.sleep(0.001)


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
