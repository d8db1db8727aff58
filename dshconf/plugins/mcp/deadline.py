"""The time that a server has for one request."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Coroutine
from typing import Any, TypeVar

import attrs

T = TypeVar("T")


@attrs.define(eq=False)
class Deadline:
    """A timeout that starts anew at each sign of progress, and that stands still while the user is asked."""

    quiet: float  # seconds without progress
    most: float  # seconds in all
    allowed: float = attrs.field(init=False, default=0)  # whichever of the two comes first
    _end: float = attrs.field(init=False, default=0)
    _pauses: int = attrs.field(init=False, default=0)
    _timer: asyncio.Timeout = attrs.field(init=False)
    _over: asyncio.Future[None] = attrs.field(init=False, factory=asyncio.Future)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `TimeoutError`."""
        self._end = asyncio.get_running_loop().time() + self.most
        async with asyncio.timeout(None) as self._timer:
            try:
                self.extend()
                yield
            finally:
                self._over.set_result(None)

    def extend(self) -> None:
        if not (self._over.done() or self._timer.expired()):
            soon = asyncio.get_running_loop().time() + self.quiet
            self.allowed = self.quiet if soon < self._end else self.most
            self._timer.reschedule(None if self._pauses else min(soon, self._end))

    def _pause(self, by: int, seconds: float = 0) -> None:
        self._pauses, self._end = self._pauses + by, self._end + seconds
        self.extend()

    @staticmethod
    async def paused(deadlines: Collection[Deadline], work: Coroutine[Any, Any, T]) -> T | None:
        """Do the work off the clock. It is cancelled, and gives None, once all of these requests have ended."""
        task, clock = asyncio.create_task(work), asyncio.get_running_loop().time
        ended, began = asyncio.create_task(asyncio.wait([deadline._over for deadline in deadlines])), clock()
        for deadline in deadlines:
            deadline._pause(1)
        try:
            await asyncio.wait([task, ended], return_when=asyncio.FIRST_COMPLETED)
            return task.result() if task.done() else None
        finally:
            task.cancel()
            ended.cancel()
            for deadline in deadlines:
                deadline._pause(-1, clock() - began)
