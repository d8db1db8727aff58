"""Output of any length, kept in constant memory."""

from collections import deque
from collections.abc import Callable

import attrs

from dshconf.util import secrets
from dshconf.util.text import sendable

_SMALL = 4096  # bytes; pieces are joined up to this size


@attrs.define(eq=False, repr=False)
class Clip:
    """The two ends of a stream, of which `text` gives `limit / 2` characters each."""

    limit: int
    spare: int = 0  # more bytes at each end, for a `clean` that shrinks the text
    keep: int = 0  # bytes that `start` should hold, if that is more
    size: int = attrs.field(init=False, default=0)  # bytes seen
    start: bytearray = attrs.field(init=False, factory=bytearray)
    _rest: deque[bytes] = attrs.field(init=False, factory=deque)  # the newest of what followed
    _rest_size: int = attrs.field(init=False, default=0)

    @property
    def _room(self) -> int:
        """Half the characters and a look past them, at four bytes each."""
        return 2 * self.limit + 4 * secrets.LONGEST_SECRET + self.spare

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room, rest = self._room, self._rest
        if (free := max(room, self.keep) - len(self.start)) > 0:
            self.start += data[:free]
            data = data[free:]
        if data:
            self._rest_size += len(data)
            rest.append(rest.pop() + data if rest and len(rest[-1]) < _SMALL else data)
            while self._rest_size - len(rest[0]) >= room:
                self._rest_size -= len(rest.popleft())

    def lift_limit(self) -> None:
        """Have `text` give all of it, if all was kept."""
        if self.size <= 2 * self._room:
            self.limit = max(self.limit, self.size)

    def text(self, gap: Callable[[int], str], clean: Callable[[str], str] = str) -> str:
        """`gap` words the place where that many bytes are left out. `clean` changes the text before it is cut."""
        half, room = self.limit // 2, self._room
        if self.size <= 2 * room:
            if len(whole := clean(b"".join([self.start, *self._rest]).decode(errors="replace"))) <= self.limit:
                return whole
            head, tail = secrets.head(whole, half), secrets.tail(whole, half)
        else:

            def shown(end: bytes | bytearray, cut: Callable[[str, int], str], trim: Callable[[str], str]) -> str:
                text = end.decode(errors="replace")
                return cut(clean(trim(cut(text, len(text) - secrets.LONGEST_SECRET))), half)

            head = shown(self.start[:room], secrets.head, self._trim_head)
            overlap = self.start if self._rest_size < room else b""
            tail = shown(b"".join([overlap, *self._rest])[-room:], secrets.tail, self._trim_tail)
        return f"{head}\n{gap(max(self.size - len((head + tail).encode()), 1))}\n{tail}"

    def _trim_head(self, text: str) -> str:
        """Drop what the gap has split, before the text is cleaned. Plain text loses nothing."""
        return text

    def _trim_tail(self, text: str) -> str:
        return text


def clipped(text: str, limit: int, gap: Callable[[int], str]) -> str:
    """A text of over `limit` characters loses its middle. `gap` words the place where that many bytes are left out."""
    (clip := Clip(limit)).add(sendable(text).encode())
    return clip.text(gap)
