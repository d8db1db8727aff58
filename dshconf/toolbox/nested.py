"""The calls that one running tool makes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

import attrs

from dshconf.session.events import ToolResult


@attrs.define(eq=False, repr=False)
class NestedCalls:
    """Admits them in the order that they were made: up to `parallel` that may overlap at once, any other alone."""

    parallel: int
    depth: int  # how many calls enclose them
    made: int = 0
    tasks: set[asyncio.Task[ToolResult]] = attrs.Factory(set)
    _running: int = 0
    _queue: asyncio.Lock = attrs.Factory(asyncio.Lock)
    _ended: asyncio.Event = attrs.Factory(asyncio.Event)

    @contextlib.asynccontextmanager
    async def slot(self, overlaps: bool) -> AsyncIterator[None]:
        weight = 1 if overlaps else self.parallel
        async with self._queue:
            while self._running + weight > self.parallel:
                self._ended.clear()
                await self._ended.wait()
            self._running += weight
        try:
            yield
        finally:
            self._running -= weight
            self._ended.set()

    async def close(self) -> None:
        """Cancel those that are left, so that none outlives the call that made it."""
        for task in self.tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
