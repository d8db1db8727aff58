"""Blocking calls that also work where an event loop is running, as in a notebook."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, in another thread if this one has a loop. An interrupt cancels the work and waits for its end."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_thread(work)
    return asyncio.run(work)


def _in_thread(work: Coroutine[Any, Any, T]) -> T:
    started: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(work))
        return await task

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        ended = pool.submit(lambda: asyncio.run(main()))
        try:
            return ended.result()
        except KeyboardInterrupt:
            with contextlib.suppress(RuntimeError):  # its loop has just closed
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)
            raise
