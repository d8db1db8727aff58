"""The output of a running program, as a user may see it."""

import asyncio
import codecs
from collections.abc import Callable

from dshconf.util.secrets import LONGEST_SECRET, Secrets, settled, tail

_PROGRESS_BYTES, _PROGRESS_SECONDS = 4096, 0.05


class LiveOutput:
    """Passes the newest output of a running program to `show`, masked, a few times a second. Close it at the end."""

    def __init__(self, secrets: Secrets, show: Callable[[str], object], clean: Callable[[str], str]) -> None:
        """`clean` removes what could split a secret."""
        self._secrets, self._show, self._clean = secrets, show, clean
        self._data, self._held = b"", ""
        self._next: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def add(self, data: bytes) -> None:
        room = _PROGRESS_BYTES + 4 * LONGEST_SECRET
        self._data = (self._data + data[-room:])[-room:]
        self._next = self._next or asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._start)

    def close(self) -> None:
        if self._next:
            self._next.cancel()

    def _start(self) -> None:
        self._next = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        clock, decoder = asyncio.get_running_loop().time, codecs.getincrementaldecoder("utf-8")("replace")
        while self._data:
            text, self._data, started = self._clean(self._held + decoder.decode(self._data)), b"", clock()
            await self._secrets.update()
            ready = settled(text)
            self._held = text[len(ready) :]
            if ready:
                self._show(self._secrets.mask(tail(ready, _PROGRESS_BYTES)))
            await asyncio.sleep(max(_PROGRESS_SECONDS, 5 * (clock() - started)))
        self._data, self._next = decoder.getstate()[0], None
