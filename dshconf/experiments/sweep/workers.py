"""The further processes of the default launcher, since the agents of one process share one core.

The sweep's own process keeps the order, the checks, the working copies and the results. A worker is handed a copy, and
runs the agent and the verifier in it.
"""

from __future__ import annotations

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from dshconf.experiments.sweep.trial import Attempt, Job, MakeAttempt, TrialRunner
from dshconf.experiments.sweep.variants import flat
from dshconf.experiments.sweep.worker_process import Channel
from dshconf.experiments.tasks.working_copy import Copy
from dshconf.util.errors import Failure
from dshconf.world.local.folders import remove
from dshconf.world.local.spawner import many_terminals

_TRIALS_EACH = 50  # fewer do not repay a worker's start
_MOST = 8  # the sweep's own process cannot keep more supplied
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {Channel.__module__} import main; main(int(sys.argv[1]))"


def processes_for(jobs: Sequence[Job], concurrency: int, asked: int | None = None) -> int:
    """How many processes these trials are worth. The user's own code may count on sharing one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (count := asked or min(cores, concurrency // 2, len(jobs) // _TRIALS_EACH, _MOST)) < 2:
        return 1
    configs = {job.variant: job.config for job in jobs}.values()
    targets = (str(value) for config in configs for key, value in flat(config.tree) if key.endswith("._target_"))
    packages = {target.partition(".")[0] for target in targets}
    if asked and "__main__" not in packages:  # no other process can load a script's or a notebook's classes
        return count
    return count if packages <= {"dshconf"} else 1


def _skips_nothing(path: Path) -> bool:
    return False


class Workers:
    """Gives each trial to the process that has the fewest."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner, self._here = runner, 0
        self._live: list[_Worker] = []

    async def run(self, work: Callable[[MakeAttempt], Awaitable[None]], processes: int) -> None:
        """`processes` counts this one."""
        workers = []
        self._runner.shared.on_pause = self._tell_pause
        try:
            for _ in range(processes - 1):
                workers.append(await _Worker.start(self._runner, self._live))
            with many_terminals():
                await work(lambda job: self._runner.attempt(job, self._work))
        finally:
            await asyncio.gather(*(worker.stop() for worker in workers))

    async def _work(self, job: Job, copy: Copy) -> Attempt:
        worker = min(self._live, key=lambda each: len(each.trials), default=None)
        if worker and len(worker.trials) < self._here:
            return await worker.work(job, copy)
        self._here += 1
        try:
            return await self._runner.work(job, copy)
        finally:
            self._here -= 1

    def _tell_pause(self, provider: str, until: float) -> None:
        for worker in self._live:
            worker.channel.send("pause", provider, until)


class _Worker:
    """One such process, as the sweep sees it."""

    def __init__(
        self, process: subprocess.Popen[bytes], channel: Channel, runner: TrialRunner, live: list[_Worker]
    ) -> None:
        self._process, self.channel, self._shared, self._live = process, channel, runner.shared, live
        self.trials: dict[str, asyncio.Future[Attempt | None]] = {}  # by session
        live.append(self)
        self._listening = asyncio.create_task(self._listen())
        channel.send(runner.composer, runner.out, runner.store, runner.shared.quiet_until)

    @classmethod
    async def start(cls, runner: TrialRunner, live: list[_Worker]) -> _Worker:
        ours, theirs = socket.socketpair()
        with theirs:
            channel = await Channel.open(ours)
            argv = [sys.executable, "-P", "-c", _START, str(fd := theirs.fileno()), *map(os.fspath, sys.path)]
            # Ctrl-C does not reach its session. It ends its trials when the channel closes, however we end.
            process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, pass_fds=[fd], start_new_session=True)
        return cls(process, channel, runner, live)

    async def work(self, job: Job, copy: Copy) -> Attempt:
        task = attrs.evolve(job.task, skip=_skips_nothing)  # its files are staged, and a closure cannot be pickled
        self.channel.send("work", attrs.evolve(job, task=task), copy)
        ended = self.trials[job.session] = asyncio.get_running_loop().create_future()
        try:
            made: Attempt | None = await asyncio.shield(ended)
        except asyncio.CancelledError:  # only ever with the whole sweep; the agent must be gone before its copy is
            await self.stop()
            raise
        if not made:
            await asyncio.to_thread(remove, str(copy.root))  # what ran there may still be ending, so it is not reused
            raise Failure(f"the worker failed: its process ended with status {self._process.returncode}")
        return made

    async def stop(self) -> None:
        self._withdraw()
        self.channel.finish()
        await asyncio.shield(self._listening)

    async def _listen(self) -> None:
        try:
            async for kind, *values in self.channel.messages():
                self._hear(kind, values)
        finally:
            self._withdraw()
            self.channel.close()
            await asyncio.to_thread(self._process.wait)
            while self.trials:
                self.trials.popitem()[1].set_result(None)

    def _hear(self, kind: str, values: list[Any]) -> None:
        if kind == "spend":
            self._shared.spend(*values)
        elif kind == "pause":
            self._shared.pause(*values)
        else:
            self.trials.pop(values[0]).set_result(values[1])

    def _withdraw(self) -> None:
        if self in self._live:
            self._live.remove(self)
