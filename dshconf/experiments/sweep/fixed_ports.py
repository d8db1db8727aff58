"""Trials outside containers share this machine's ports, so one could pass on another's server, or fail to start its
own. Those whose task names a port take turns."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import re
from collections.abc import AsyncIterator

from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.tasks.faults import tests_text
from dshconf.experiments.tasks.task import Task
from dshconf.util.home import private_folder

_PORT = re.compile(r"""(?:\blocalhost|\b127\.0\.0\.1|\b0\.0\.0\.0|\[::1\]|\bport)["':/=, ]+(\d{4,5})\b""", re.I)


@contextlib.asynccontextmanager
async def ports_of(runner: TaskRunner, task: Task) -> AsyncIterator[None]:
    """Hold the ports that a script verifier names, against every sweep of this user. It cannot be nested."""
    with contextlib.ExitStack() as held:
        for port in await _named(runner, task):
            file = held.enter_context((private_folder("ports") / port).open("a"))
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(0.05)
            held.callback(fcntl.flock, file, fcntl.LOCK_UN)
        yield


async def _named(runner: TaskRunner, task: Task) -> list[str]:
    if task.tests or task.environment or not task.verifiable:
        return []
    async with task.pool.lock(key := f"ports of {task.name}"):
        if key not in task.pool.notes:
            await asyncio.to_thread(runner.isolation.starting_files, runner.config, task)
            task.pool.notes[key] = sorted({*_PORT.findall(await asyncio.to_thread(tests_text, task))})
    return list(task.pool.notes[key])
