"""How long a provider has sent nothing, for front ends to show."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

import msgspec

PATIENCE = 10.0  # seconds of silence that are not worth a word


class Silence(msgspec.Struct, frozen=True):
    """The time for which the provider has sent nothing. It is emitted each second, then once with 0, and not logged."""

    seconds: float

    def __str__(self) -> str:
        minutes, seconds = divmod(round(self.seconds), 60)
        return f"The provider has sent nothing for {f'{minutes} min ' if minutes else ''}{seconds} s"


class SilenceWatch:
    """The clock of one request. Use it in `with`, and call `heard` whenever the reply grows."""

    def __init__(self, emit: Callable[[Silence], None]) -> None:
        self._emit, self._loop, self._is_told = emit, asyncio.get_running_loop(), False

    def __enter__(self) -> SilenceWatch:
        self._since, self._timer = self._loop.time(), self._loop.call_later(PATIENCE, self._tick)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self.heard()

    def heard(self) -> None:
        self._since = self._loop.time()
        if self._is_told:
            self._is_told = False
            self._emit(Silence(0))

    def _tick(self) -> None:
        seconds = self._loop.time() - self._since
        self._timer = self._loop.call_later(1 if seconds >= PATIENCE else PATIENCE - seconds, self._tick)
        if seconds >= PATIENCE:
            self._is_told = True
            self._emit(Silence(seconds))
