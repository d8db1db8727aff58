"""The connection to the far side: its keeper, and the commands that run through it."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import functools
import itertools
import os
import secrets
import shlex
from collections.abc import Awaitable
from typing import TypeVar

import attrs

from dshconf.world.base import Process, Terminal
from dshconf.world.local.process import LocalProcess
from dshconf.world.remote.channel import BOOT, GREET_BOTH, Helper, Lost, Refused, Route, detach, source

_Child = TypeVar("_Child", bound=Process | Terminal)
_CLIENTS_OWN = 125  # from here up, a status may be the client's and not the command's


@attrs.frozen
class Facts:
    """What the far side tells of itself on connecting."""

    state: str
    folder: str  # exists while the keeper lives
    system: str
    uid: str
    bash: str
    env: dict[str, str]  # every name, but only the values that a layout needs


class Link:
    """The connection to a remote machine, made on first use and again after a loss, which ends what was running."""

    facts: Facts

    def __init__(self, route: Route, timeout: float) -> None:
        self.route, self.timeout, self.closed = route, timeout, False
        self.helpers: list[Helper] = []
        self._clients: set[LocalProcess] = set()
        self._keeper: Helper | None = None
        self._id, self.prefix = str(10**8 + secrets.randbelow(9 * 10**8)), ""
        self._keepers, self._commands = itertools.count(), itertools.count()
        self._connecting = asyncio.Lock()

    async def keeper(self) -> Helper:
        async with self._connecting:
            if self.closed:
                raise OSError(errno.ESHUTDOWN, "the world has been closed")
            if not (self._keeper and self._keeper.alive):
                await self._hang_up()
                self._keeper = await self._connect()
            return self._keeper

    async def _connect(self) -> Helper:
        await self.route.open()
        self.prefix = f"{self._id}{next(self._keepers) % 1000:03}"
        script, call = source("tags") + source("keeper"), f"keep {self.prefix} {self._id}"
        keeper = await self.helper(f"{GREET_BOTH}; exec bash {shlex.join(BOOT)}", script, call)
        status, answer = await keeper.ask(f"settle {self.prefix}")
        if status:
            raise Refused.saying(answer)
        state, folder, system, uid, bash, *env = os.fsdecode(answer).split("\0")[:-1]
        self.facts = Facts(state, folder, system, uid, bash, dict(entry.split("=", 1) for entry in env))
        return keeper

    async def helper(self, launch: str, script: str, call: str) -> Helper:
        process = await self.route.launch(["bash", *BOOT], launch, False)
        self.helpers = [helper for helper in self.helpers if helper.alive]
        self.helpers.append(helper := Helper(process, script, call, self.route.name, self.timeout))
        return helper

    async def ask(self, request: str) -> str:
        """The keeper's answer to a request that is safe to repeat."""
        keeper = await self.keeper()
        try:
            status, answer = await keeper.ask(request)
        except Lost:
            status, answer = await (await self.keeper()).ask(request)
        if status:
            raise Refused.saying(answer)
        return os.fsdecode(answer)

    def new_tag(self) -> str:
        return f"{self.prefix}{next(self._commands) % 10**6:06}"

    def guarded(self, tag: str, script: str) -> str:
        return source("tags") + shlex.join(["guard", tag, self.facts.folder, script])

    async def run(self, tag: str, script: str, file: str = "", keyboard: bool = False) -> RemoteProcess:
        """Start a script that greets, or on a PTY the script in a file."""
        keeper, argv = await self.keeper(), ["bash", *(["--norc", "-p", file] if file else BOOT)]
        launch = functools.partial(self.route.launch, keyboard=True) if keyboard else self.route.launch
        client = await launch(argv, script, bool(file))  # a user's own route may not take `keyboard`
        self._clients.add(client)
        client.ended.add_done_callback(lambda _: self._clients.discard(client))
        process = RemoteProcess(client, keeper, tag)
        if not keeper.alive:
            await client.close()
            raise Lost(self.route.name)
        return process

    async def _hang_up(self) -> None:
        helpers, self.helpers = self.helpers, []
        await asyncio.gather(*(helper.close() for helper in helpers))
        await asyncio.gather(*(client.close() for client in self._clients))

    async def close(self, last_request: str = "") -> None:
        async with self._connecting:
            self.closed = True
            try:
                if self._keeper:
                    with contextlib.suppress(Lost):
                        await self._keeper.ask(f"reap {self.prefix}; {last_request}")
                await self._hang_up()
            finally:
                await self.route.close()


class RemoteProcess:
    """`wait` raises `Lost` if the link went down under it."""

    def __init__(self, client: LocalProcess, keeper: Helper, tag: str) -> None:
        self.stdin, self.stdout, self.stderr = client.stdin, client.stdout, client.stderr
        self.keeper, self.tag, self._client, self._closed = keeper, tag, client, False
        self.exited = detach(self._watch())

    async def _watch(self) -> int:
        await asyncio.wait([self._client.ended, self.keeper.process.ended], return_when=asyncio.FIRST_COMPLETED)
        if not self._client.ended.done():
            await self._client.close()
        if (status := await self._client.wait()) >= _CLIENTS_OWN and not self._closed:
            await self.keeper.ask(f"reap {self.tag}")
        return status

    async def wait(self) -> int:
        return await asyncio.shield(self.exited)

    async def close(self) -> None:
        if not self._client.ended.done():
            self._closed = True
            with contextlib.suppress(Lost):
                await self.keeper.ask(f"reap {self.tag}")
        await self._client.close()
        await asyncio.wait([self.exited])


async def whole(starting: Awaitable[_Child]) -> _Child:
    """A start that is cancelled runs to its end and is then closed, as only a started command can be found."""
    task = detach(starting)

    async def undo() -> None:
        await (await task).close()

    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        detach(undo())
        raise
