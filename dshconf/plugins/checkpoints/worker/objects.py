"""A bare git repository of loose objects."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

Entry = tuple[int, bytes]  # a mode, with all its permission bits, and an object's id
SKIPPED: Entry = (0o160000, b"\1" * 20)  # something that exists and is not recorded, so a rewind leaves it alone
ABSENT: Entry = (0, b"")
CHUNK = 1 << 20
LARGEST_COMPARED = 5_000_000  # bytes of a file that gets a diff
_PART = 1 << 17  # bytes of a large file that a change in it stores again
_RESERVE = 200_000_000  # bytes left free for the log and the user's own work, or a tenth of a smaller disk


class Refusal(Exception):
    """A failure whose message is for the user."""


class DiskFull(Refusal):
    """The store's disk has no room to spare."""


def linked(info: os.stat_result) -> Entry:
    """The entry of a file that is kept as a hard link. A change in place gives another."""
    return SKIPPED[0], hashlib.sha1(b"%d %d %d" % (info.st_ino, info.st_size, info.st_mtime_ns)).digest()


def is_linked(entry: Entry) -> bool:
    return entry[0] == SKIPPED[0] and entry != SKIPPED


def folder(tree: str) -> Entry:
    return stat.S_IFDIR, bytes.fromhex(tree)


def content(path: str) -> bytes:
    """A regular file's bytes, or none."""
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read()
    return b""


def find_git(workspace: str) -> str:
    """The agent can write to the workspace, so a git there does not count."""
    folders = [os.path.realpath(one) for one in [*os.get_exec_path({}), *os.get_exec_path()]]
    path = ":".join(one for one in folders if not f"{one}/".startswith(f"{workspace}/"))
    if not (git := shutil.which("git", path=path)):
        raise Refusal("git is not installed (apt install git)")
    return git


class Repository:
    """The store's git repository, which holds the objects of every snapshot."""

    def __init__(self, path: str) -> None:
        self.path, self.written = path, 0  # bytes, since they were last added to the store's size
        self.env = {"GIT_DIR": path, "GIT_CONFIG_NOSYSTEM": "1", "GIT_FLUSH": "1"}  # no HOME, so no user config
        for name in ("objects", "refs", "tmp", "links"):
            os.makedirs(f"{path}/{name}", exist_ok=True)
        if not os.path.exists(f"{path}/HEAD"):
            self.save("HEAD", b"ref: refs/heads/main\n")

    def room(self) -> int:
        disk = os.statvfs(self.path)
        return disk.f_bavail * disk.f_frsize - min(_RESERVE, disk.f_blocks * disk.f_frsize // 10)

    @contextlib.contextmanager
    def _draft(self, chunks: Iterable[bytes]) -> Iterator[str]:
        draft = f"{self.path}/tmp/{os.urandom(8).hex()}"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                self.written += sum(map(file.write, chunks))
            yield draft
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)

    def _place(self, draft: str, name: str) -> None:
        path = f"{self.path}/{name}"
        try:
            os.replace(draft, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(draft, path)

    def save(self, name: str, data: bytes) -> None:
        """Replace one of the repository's files in one step."""
        with self._draft([data]) as draft:
            self._place(draft, name)

    def size(self, key: bytes) -> int:
        """The bytes that an object takes; 0 if it is missing, or empty as after a power cut."""
        try:
            return os.path.getsize(f"{self.path}/{_name(key)}")
        except FileNotFoundError:
            return 0

    def parts(self, key: bytes) -> list[bytes]:
        """For a file that is stored in parts, the object that lists them and then each part. Otherwise none."""
        if not self.size(key):
            with contextlib.suppress(Refusal, ValueError):
                if listing := bytes.fromhex(content(f"{self.path}/refs/replace/{key.hex()}").decode()):
                    return [listing, *map(bytes.fromhex, self.get(listing).decode().split())]
        return []

    def has(self, key: bytes) -> bool:
        return bool(self.size(key)) or all(map(self.size, self.parts(key) or [key]))

    def put(self, kind: bytes, data: bytes, level: int = 1) -> bytes:
        whole = b"%s %d\0%s" % (kind, len(data), data)
        if not self.size(key := hashlib.sha1(whole).digest()):
            packed = zlib.compress(whole, level)
            if kind == b"blob":
                self._need(len(packed))
            self.save(_name(key), packed)
        return key

    def put_large(self, file: BinaryIO, size: int, in_parts: bool) -> bytes:
        """Store a file uncompressed, which is ten times as fast. Raises `EOFError` if it shrinks."""

        def pieces() -> Iterator[bytes]:
            yield b"blob %d\0" % size
            yield from _read(file, size, CHUNK)

        def packed() -> Iterator[bytes]:
            packer = zlib.compressobj(0)
            for piece in pieces():
                stored.update(piece)
                yield packer.compress(piece)
            yield packer.flush()

        seen, stored = hashlib.sha1(), hashlib.sha1()  # the file may change between the two readings
        for piece in pieces():
            seen.update(piece)
        if self.has(seen.digest()):
            return seen.digest()
        if in_parts:
            return self._put_parts(file, size)
        self._need(size)
        with self._draft(packed()) as draft:
            self._place(draft, _name(stored.digest()))
        return stored.digest()

    def _put_parts(self, file: BinaryIO, size: int) -> bytes:
        """Store a file in parts, which its versions share. Git is told to show their list in its place."""
        whole, lines = hashlib.sha1(b"blob %d\0" % size), []
        for part in _read(file, size, _PART):
            whole.update(part)
            lines.append(f"{self.put(b'blob', part, level=0).hex()}\n")
        if not self.has(key := whole.digest()):
            listing = self.put(b"blob", "".join(lines).encode())
            self.save(f"refs/replace/{key.hex()}", f"{listing.hex()}\n".encode())
        return key

    def _need(self, size: int) -> None:
        if size > self.room():
            raise DiskFull(f"the disk that holds {self.path} is nearly full")

    def link(self, entry: Entry) -> str:
        return f"{self.path}/links/{entry[1].hex()}"

    def holds(self, entry: Entry) -> bool:
        """Whether a file's content can be read back."""
        if not is_linked(entry):
            return self.has(entry[1])
        try:
            return linked(os.lstat(self.link(entry))) == entry
        except FileNotFoundError:
            return False

    def stream(self, key: bytes) -> Iterator[bytes]:
        """An object's content, in pieces."""
        for part in self.parts(key)[1:] or [key]:
            yield from self._unpacked(part)

    def _unpacked(self, key: bytes) -> Iterator[bytes]:
        unpacker, in_header = zlib.decompressobj(), True
        with contextlib.suppress(FileNotFoundError, zlib.error), open(f"{self.path}/{_name(key)}", "rb") as file:
            while data := file.read(1 << 16):
                piece = unpacker.decompress(data)
                if in_header and piece:
                    piece, in_header = piece.partition(b"\0")[2], False
                yield piece
        if not unpacker.eof:
            raise Refusal(f"that checkpoint is missing or damaged in {self.path} (object {key.hex()})")

    def get(self, key: bytes) -> bytes:
        return b"".join(self.stream(key))

    def put_tree(self, entries: dict[str, Entry]) -> bytes:
        rows = []
        for name, (mode, key) in entries.items():
            raw = os.fsencode(name)
            rows.append((raw + b"/" * stat.S_ISDIR(mode), b"%o %s\0%s" % (mode, raw, key)))
        return self.put(b"tree", b"".join(row for _, row in sorted(rows)))

    def tree(self, key: bytes) -> dict[str, Entry]:
        data, entries, start = self.get(key), {}, 0
        while start < len(data):
            end = data.index(b"\0", start)
            mode, _, name = data[start:end].partition(b" ")
            start = end + 21
            entries[os.fsdecode(name)] = int(mode, 8), data[end + 1 : start]
        return entries

    def commit(self, ref: str, tree: bytes, whole: bytes) -> None:
        """Keep a snapshot's two trees for as long as the ref exists."""
        parent, who = content(f"{self.path}/{ref}").decode(), f"dshconf <> {int(time.time())} +0000"
        text = f"tree {tree.hex()}\n{parent and 'parent ' + parent}author {who}\ncommitter {who}\n\n"
        text += f"checkpoint\n\nwhole {whole.hex()}\n"
        self.save(ref, self.put(b"commit", text.encode()).hex().encode() + b"\n")


def _read(file: BinaryIO, size: int, step: int) -> Iterator[bytes]:
    file.seek(0)
    for start in range(0, size, step):
        if len(piece := file.read(wanted := min(step, size - start))) < wanted:
            raise EOFError
        yield piece


def _name(key: bytes) -> str:
    return f"objects/{key[:1].hex()}/{key[1:].hex()}"
