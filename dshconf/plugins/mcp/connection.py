"""One server: started, asked for its tools, called, and started again once it has gone."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any

import attrs
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from dshconf.plugins.mcp.servers import Server
from dshconf.plugins.mcp.transports import Remains, over_http, over_stdio
from dshconf.util.version import __version__
from dshconf.world.base import World

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or it prints tracebacks, with URLs in them

_CLOSE_SECONDS = 3
_SHORTEST_MASKED = 4


class ServerError(Exception):
    """`kind` names one of the plugin's notes. The text holds no credential."""

    def __init__(self, kind: str, problem: str = "") -> None:
        super().__init__(problem)
        self.kind = kind


@attrs.define(eq=False)
class Connection:
    name: str
    server: Server
    world: World
    start_timeout: float
    timeout: float
    stale: bool = True  # its tools have to be listed
    _remains: Remains = attrs.Factory(Remains)
    _ended: asyncio.Event = attrs.Factory(asyncio.Event)
    _ready: asyncio.Future[Client | ServerError] | None = None
    _holders: set[asyncio.Task[None]] = attrs.Factory(set)

    @property
    def last_words(self) -> str:
        """The line of its stderr that most likely says what went wrong."""
        lines = self._remains.stderr.decode(errors="replace").strip().split("\n")
        return self._masked(next((line for line in reversed(lines) if "Error" in line), lines[-1]))

    def start(self) -> asyncio.Future[Client | ServerError]:
        if self._ready is None or self._ended.is_set():
            self._remains, self._ended, self._ready = Remains(), asyncio.Event(), asyncio.Future()
            holder = asyncio.create_task(self._hold(self._ready, self._remains, self._ended))
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        return self._ready

    async def close(self) -> None:
        self._ended.set()
        if self._holders and self._ready and self._ready.done():
            await asyncio.wait(self._holders, timeout=_CLOSE_SECONDS)
        for holder in self._holders:
            holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def tools(self) -> list[types.Tool]:
        try:
            client = await self._client()
        finally:
            self.stale = False
        found: list[types.Tool] = []
        cursor: str | None = None
        seen: set[str | None] = set()
        try:
            async with asyncio.timeout(self.start_timeout):
                while client.server_capabilities.tools and cursor not in seen:  # the last page gives None again
                    seen.add(cursor)
                    page = await client.list_tools(cursor=cursor)
                    found += page.tools
                    cursor = page.next_cursor or None
        except Exception as error:
            raise ServerError("unavailable", self._explain(error, self._remains)) from error
        return found

    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: Callable[[str], None]
    ) -> types.CallToolResult:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            if message:
                on_progress(f"{message}\n")

        client = await self._client()
        remains, ended = self._remains, self._ended
        try:
            return await client.call_tool(name, arguments, self.timeout, progress)
        except RequestTimeoutError as error:
            raise ServerError("timeout") from error
        except (ConnectionClosedError, SessionNotFoundError) as error:
            ended.set()
            raise ServerError("lost", self._explain(error, remains)) from error
        except Exception as error:  # whatever a server answers, the turn goes on
            raise ServerError("failed", self._explain(error, remains)) from error

    async def _client(self) -> Client:
        outcome = await asyncio.shield(self.start())
        if isinstance(outcome, ServerError):
            raise outcome
        return outcome

    async def _hold(self, ready: asyncio.Future[Client | ServerError], remains: Remains, ended: asyncio.Event) -> None:
        """The SDK's client has to be entered and left by one task."""
        server, world = self.server, self.world
        transport = over_http(server, remains) if server.url else over_stdio(self.name, server, world, remains, ended)
        we = types.Implementation(name="dshconf", version=__version__)
        client = Client(transport, client_info=we, message_handler=self._hear, cache=None, validate_tool_results=False)
        try:
            async with asyncio.timeout(self.start_timeout) as timer, client, contextlib.AsyncExitStack() as stack:
                await self._subscribe(client, stack)
                timer.reschedule(None)
                self.stale = True
                ready.set_result(client)
                await ended.wait()
        except Exception as error:
            if not ready.done():
                ready.set_result(ServerError("unavailable", self._explain(error, remains)))
        finally:
            ended.set()

    async def _subscribe(self, client: Client, stack: contextlib.AsyncExitStack) -> None:
        """Since the protocol of 2026, a server tells of changes only when asked to. An older one refuses."""
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            with contextlib.suppress(Exception):
                await stack.enter_async_context(client.listen(tools_list_changed=True))

    async def _hear(self, message: object) -> None:
        self.stale |= isinstance(message, types.ToolListChangedNotification)

    def _explain(self, error: BaseException, remains: Remains) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no answer in {self.start_timeout:g} s"
        said = str(error) or type(error).__name__
        if remains.cause and not self.server.url:
            return remains.cause
        return self._masked(f"{remains.cause} ({said})" if remains.cause else said)

    def _masked(self, text: str) -> str:
        for secret in (self.server.url, *self.server.secrets()):
            if len(secret) >= _SHORTEST_MASKED:
                text = text.replace(secret, "[removed]")
        return " ".join(text.split())[:2000]
