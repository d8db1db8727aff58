"""Local file operations that see and obey the same layout as the sandboxed commands.

A path is resolved and checked first, then opened one part at a time without following links. So a command that swaps
in a link meanwhile causes an error, not an escape.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

import attrs

from dshconf.world.base import FileInfo, Kind
from dshconf.world.sandbox.layout import Layout, inside

_MOST_LINKS = 40
_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK
_AS_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", os.O_RDONLY)


def os_error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def kind_of(mode: int) -> Kind:
    return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else "other"


def _entry_kind(entry: os.DirEntry[str]) -> Kind:
    is_file, is_folder = entry.is_file(follow_symlinks=False), entry.is_dir(follow_symlinks=False)
    return "file" if is_file else "folder" if is_folder else "other"


def _info(status: os.stat_result) -> FileInfo:
    stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
    return FileInfo(kind_of(status.st_mode), status.st_size, stamp, bool(status.st_mode & 0o100))


@attrs.define(eq=False, repr=False)
class LocalFiles:
    """The file operations of a local world."""

    workspace: str
    layout: Layout

    async def resolve(self, path: str) -> str:
        if "\0" in path:
            raise os_error(errno.EINVAL, path)
        done, links = "/", 0
        todo = os.path.join(self.workspace, os.path.expanduser(path)).split("/")[::-1]
        while todo:
            if (name := todo.pop()) in ("", "."):
                continue
            step = (done.rpartition("/")[0] or "/") if name == ".." else f"{done.rstrip('/')}/{name}"
            if inside(step, "/proc") or not os.path.islink(self.layout.on_host(step)):
                done = step
            elif (links := links + 1) > _MOST_LINKS:
                raise os_error(errno.ELOOP, path)
            else:
                target = os.readlink(self.layout.on_host(step))
                done = "/" if target.startswith("/") else done
                todo += target.split("/")[::-1]
        return done

    async def find_program(self, program: str, cwd: str, search: str) -> None:
        """Raise what `exec` would, which behind a sandbox or a watchdog would only be an exit status."""
        code = errno.ENOENT
        for folder in [""] if "/" in program else search.split(":"):
            path = os.path.join(cwd, folder, program)
            if not folder or os.path.lexists(self.layout.on_host(path)):
                path = self.layout.on_host(await self.resolve(path))
                if os.path.isfile(path) and os.access(path, os.X_OK):
                    return
                code = errno.EACCES if os.path.exists(path) else code
        raise OSError(code, os.strerror(code), program)

    async def may_write(self, path: str) -> bool:
        return self.layout.access(await self.resolve(path)) == "write"

    async def stat(self, path: str) -> FileInfo | None:
        try:
            with self._parent(await self.resolve(path)) as (folder, name):
                return _info(os.stat(name, dir_fd=folder, follow_symlinks=False))
        except (FileNotFoundError, NotADirectoryError):
            return None

    async def entries(self, path: str) -> dict[str, Kind]:
        with self._parent(await self.resolve(path)) as (folder, name):
            fd = os.open(name, os.O_DIRECTORY | _SAFELY, dir_fd=folder)
        try:
            return {entry.name: _entry_kind(entry) for entry in os.scandir(fd)}
        finally:
            os.close(fd)

    async def read(self, path: str, limit: int) -> bytes:
        with self._parent(await self.resolve(path)) as (folder, name):
            info = _info(os.stat(name, dir_fd=folder, follow_symlinks=False))
            if info.kind != "file":
                raise os_error(errno.EISDIR if info.kind == "folder" else errno.EINVAL, path)
            if info.size > limit:
                raise os_error(errno.EFBIG, path)
            with open(os.open(name, _SAFELY, dir_fd=folder), "rb") as file:
                return file.read(info.size or limit)

    async def write(self, path: str, data: bytes, replaces: FileInfo | None = None) -> None:
        path = await self.resolve(path)
        with self._parent(path, writing=True) as (folder, name):
            if replaces is None:
                return _create(folder, name, data)
            with open(os.open(name, os.O_RDWR | _SAFELY, dir_fd=folder), "r+b", 0) as old:
                status = os.fstat(old.fileno())
                if _info(status) != replaces or replaces.kind != "file":
                    raise os_error(errno.ESTALE, path)
                # A rename would cut the file off from its other names, or from the sandbox's rule for it.
                if status.st_nlink > 1 or path in self.layout.rules or not _swap(folder, name, data, old.fileno()):
                    _overwrite(old.fileno(), data, status.st_size)
        return None

    @contextlib.contextmanager
    def _parent(self, path: str, writing: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds a resolved path, and the name in it."""
        if code := self.layout.refusal(path, writing):
            raise os_error(code, path)
        *parents, name = self.layout.on_host(path).split("/")[1:]
        folder = os.open("/", _AS_FOLDER)
        try:
            for part in parents:
                if writing:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                outer, folder = folder, os.open(part, _AS_FOLDER, dir_fd=folder)
                os.close(outer)
            yield folder, name or "."
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(folder)


def _create(folder: int, name: str, data: bytes) -> None:
    with _staged(folder, data, None) as staged:
        with contextlib.suppress(FileNotFoundError):
            os.stat(name, dir_fd=folder, follow_symlinks=False)
            raise os_error(errno.EEXIST, name)
        os.rename(staged, name, src_dir_fd=folder, dst_dir_fd=folder)


def _swap(folder: int, name: str, data: bytes, old: int) -> bool:
    """False if the file is a mount point, its folder is read-only, or its owner cannot be given to a new file."""
    try:
        with _staged(folder, data, old) as staged:
            os.rename(staged, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL):
            raise
        return False
    return True


def _overwrite(fd: int, data: bytes, size: int) -> None:
    """The file grows first, so that a full disk leaves it as it was."""
    try:
        _write_at(fd, data[size:], size)
    except OSError:
        os.ftruncate(fd, size)
        raise
    _write_at(fd, data[:size], 0)
    os.ftruncate(fd, len(data))


def _write_at(fd: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(fd, data[done:], offset + done)


@contextlib.contextmanager
def _staged(folder: int, data: bytes, like: int | None) -> Iterator[str]:
    """The name of a complete temporary file with the owner, mode and attributes of the open file `like`."""
    name = f".dshconf-{os.urandom(6).hex()}"
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if like is None else 0o600, dir_fd=folder)
    try:
        with open(fd, "wb") as file:
            file.write(data)
            file.flush()
            if like is not None:
                status = os.fstat(like)
                if (status.st_uid, status.st_gid) != os.fstat(fd)[stat.ST_UID : stat.ST_GID + 1]:
                    os.fchown(fd, status.st_uid, status.st_gid)
                with contextlib.suppress(OSError, AttributeError):  # not every system or disk has attributes
                    for attribute in os.listxattr(like):
                        os.setxattr(fd, attribute, os.getxattr(like, attribute))
                os.fchmod(fd, stat.S_IMODE(status.st_mode))
        yield name
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
