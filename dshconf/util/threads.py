"""Work that runs beside its caller, in a thread or in tasks."""

import asyncio
import concurrent.futures
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from dshconf.util.errors import Failure

T = TypeVar("T")


@functools.cache
def _disk_threads() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(16, "disk")


def in_disk_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """For a short wait on the disk, which must not queue behind the long work of `asyncio.to_thread`."""
    return asyncio.wrap_future(_disk_threads().submit(work))


def in_daemon_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike with `asyncio.to_thread`, nothing waits for it once its caller is cancelled."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error if isinstance(error, Exception) else Failure(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


async def cancel_and_wait(*tasks: asyncio.Future[Any]) -> None:
    """End these tasks, whatever they raise."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def run_workers(count: int, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run `work` that many times at once. The first error ends the others, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(count):
                workers.create_task(work())
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
