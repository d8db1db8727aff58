"""Output of any length, kept in constant memory."""

from collections.abc import Callable

import attrs

from dshconf.util import secrets


@attrs.define
class Clip:
    """Keeps the first and the last `limit / 2` characters."""

    limit: int
    size: int = 0  # bytes seen
    _head: bytes = b""
    _tail: bytes = b""

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = 2 * self.limit + secrets.LONGEST_SECRET  # half the characters, at four bytes each, and a look past them
        free = room - len(self._head)
        self._head += data[:free]
        self._tail = (self._tail + data[max(free, len(data) - room) :])[-room:]

    def text(self, gap: Callable[[int], str]) -> str:
        """`gap` words the place where that many bytes are left out."""
        half, whole = self.limit // 2, self.size == len(self._head) + len(self._tail)
        text = (self._head + self._tail).decode(errors="replace")
        if whole and len(text) <= self.limit:
            return text
        head, tail = secrets.head(text, half), secrets.tail(text, half)
        return f"{head}\n{gap(max(self.size - len((head + tail).encode()), 1))}\n{tail}"
