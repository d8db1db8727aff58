"""What runs in a worker of the default launcher, and the channel to it."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import gc
import os
import pickle
import socket
from collections.abc import AsyncIterator
from typing import Any

import attrs

from dshconf.experiments.sweep.trial import Job, TrialRunner
from dshconf.experiments.sweep.trial_state import SharedLimits
from dshconf.experiments.tasks.pool import Pool
from dshconf.experiments.tasks.working_copy import Copy
from dshconf.world.local.folders import remove
from dshconf.world.local.spawner import many_terminals


@attrs.define
class Channel:
    """Pickled messages over a socket that only a sweep and its worker hold."""

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    _is_finished: bool = False

    @classmethod
    async def open(cls, end: socket.socket) -> Channel:
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, *message: object) -> None:
        if not (self._is_finished or self._writer.is_closing()):
            data = pickle.dumps(message)
            self._writer.write(len(data).to_bytes(8) + data)

    async def messages(self) -> AsyncIterator[tuple[Any, ...]]:
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                size = int.from_bytes(await self._reader.readexactly(8))
                yield pickle.loads(await self._reader.readexactly(size))

    def finish(self) -> None:
        """End the other side's messages. It can still send."""
        self._is_finished = True
        with contextlib.suppress(OSError):
            self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()


def main(fd: int) -> None:
    gc.freeze()
    gc.set_threshold(50_000)  # as in the command's own process
    os.set_inheritable(fd, False)
    with many_terminals():
        asyncio.run(_serve(socket.socket(fileno=fd)))
    gc.freeze()


async def _serve(end: socket.socket) -> None:
    channel, notes = await Channel.open(end), dict[str, Any]()
    shared = SharedLimits(
        on_spend=functools.partial(channel.send, "spend"), on_pause=functools.partial(channel.send, "pause")
    )
    messages, trials = channel.messages(), set[asyncio.Task[None]]()
    if not (setup := await anext(messages, None)):
        return
    composer, out, store, shared.quiet_until = setup
    runner = TrialRunner(composer, shared, out, store)

    async def work(job: Job, copy: Copy) -> None:
        pool = Pool(notes)  # for the further copies that a failure may call for; only the sweep keeps spares
        made = await runner.work(attrs.evolve(job, task=attrs.evolve(job.task, pool=pool)), copy)
        for spare in pool.spares():
            await asyncio.to_thread(remove, str(spare.root))
        channel.send("done", job.session, made)

    async with asyncio.TaskGroup() as group:
        async for kind, *values in messages:
            if kind == "pause":
                shared.pause(*values)
            else:
                trials.add(trial := group.create_task(work(*values)))
                trial.add_done_callback(trials.discard)
        for trial in trials:
            trial.cancel()
