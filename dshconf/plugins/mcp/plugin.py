"""Keeps the toolbox in step with what the servers offer."""

from __future__ import annotations

import asyncio
import fnmatch
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs

from dshconf.agent import Agent
from dshconf.commands import Command, Commands
from dshconf.kernel import Context, Stage
from dshconf.loop import Step
from dshconf.plugins.mcp.servers import Seconds, Server, read_servers
from dshconf.plugins.notices import warn
from dshconf.session.events import AssistantMessage, Event, EventDisplay
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.util import extras
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.settings import typed
from dshconf.util.text import printable, user_path
from dshconf.world.base import World

if TYPE_CHECKING:  # the SDK is slow to import, and a replay does without it
    from dshconf.plugins.mcp.connection import Connection
    from dshconf.plugins.mcp.tool import McpTool


class ServerFailed(Event, tag="mcp/failure"):
    """A server's tools could not be listed."""

    server: str
    error: str

    def event_display(self) -> EventDisplay:
        return EventDisplay("mcp", f"{self.server} offers no tools: {self.error}", tone="warn")


@attrs.define(eq=False)
class _Source:
    name: str
    connection: Connection
    tools: dict[str, McpTool] = attrs.Factory(dict)
    problem: str = ""
    listing: asyncio.Task[str] | None = None  # gives what went wrong
    is_reported: bool = False

    def status(self) -> str:
        if self.problem:
            said = self.connection.last_words
            return printable(f"{self.name} is unavailable: {self.problem}{f' ({said})' if said else ''}")
        return f"{self.name} has {len(self.tools)} tool{'s' * (len(self.tools) != 1)}"


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class Mcp:
    servers: dict[str, Server | None] = attrs.Factory(dict)  # these replace the file's of the same name
    file: str | None = None
    start_timeout: Seconds = 60
    timeout: Seconds = 120
    max_output: int = attrs.field(default=250_000, validator=attrs.validators.gt(1))
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _sources: list[_Source] | None = attrs.field(init=False, default=None)

    def mount(self, ctx: Context) -> None:
        for service in (Log, World, Toolbox):
            ctx.need(service)
        self._ctx, self._sources = ctx, None
        ctx.need(Commands).add(Command("mcp", "[retry]", "List the MCP servers", self._command), ctx)
        ctx.effect(self._close)
        ctx.wrap(Step, self._step, order=Stage.PREPARE)
        if not ctx.need(Agent).dry:  # a preview starts them with its step; a replay never gets there
            self._start()

    def _start(self) -> list[_Source]:
        if self._sources is None:
            self._sources = [self._source(name, server) for name, server in self._enabled().items()]
        for source in self._sources:
            if source.connection.stale and not source.listing:
                source.listing = asyncio.create_task(self._list(source))
        return self._sources

    def _enabled(self) -> dict[str, Server]:
        """By the name in their tools' names. It has no `__`, so no server's tools can pass for another's."""
        from_file = read_servers(user_path(self.file), self._ctx.need(World).workspace) if self.file else {}
        enabled: dict[str, Server] = {}
        for name, server in (from_file | self.servers).items():
            if server and not server.disabled:
                label = re.sub(r"[^A-Za-z0-9-]+", "_", name)[:32].strip("_") or name.encode().hex()[:12]
                if enabled.setdefault(label, server) is not server:
                    raise ConfigError(f"two MCP servers would both be called {label}; rename {name}")
        return enabled

    def _source(self, name: str, server: Server) -> _Source:
        extras.require("mcp", "mcp")
        from dshconf.plugins.mcp.connection import Connection

        for secret in server.secrets():
            self._ctx.need(Log).conceal(secret)
        world = self._ctx.need(World)
        return _Source(name, Connection(name, server, world, self.start_timeout, server.timeout or self.timeout))

    async def _list(self, source: _Source) -> str:
        from dshconf.plugins.mcp.connection import ServerError
        from dshconf.plugins.mcp.tool import McpTool, public_name

        try:
            everything = await source.connection.tools()
        except ServerError as error:
            return str(error)
        toolbox, patterns = self._ctx.need(Toolbox), source.connection.server.tools
        offered = {
            public_name(source.name, listed.name): listed
            for listed in everything
            if any(fnmatch.fnmatchcase(listed.name, pattern) for pattern in patterns)
        }
        for name in [name for name, tool in source.tools.items() if tool.listed != offered.get(name)]:
            toolbox.remove(source.tools.pop(name))
        for name in offered.keys() - source.tools.keys():
            source.tools[name] = McpTool(
                name=name,
                notes=self.notes,
                server=source.name,
                listed=offered[name],
                connection=source.connection,
                max_output=self.max_output,
                ctx=self._ctx,
            )
            toolbox.add(source.tools[name], self._ctx)
        return ""

    async def _settle(self) -> list[_Source]:
        """Wait for the lists that are due. Cancelling leaves them on their way."""
        sources = self._start()
        for source in sources:
            if source.listing:
                source.problem = await asyncio.shield(source.listing)
                source.listing, source.is_reported = None, False
        return sources

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        for source in await self._settle():
            if source.problem and not source.is_reported:
                source.is_reported = True
                self._ctx.need(Log).append(ServerFailed(source.name, source.problem))
                warn(self._ctx, f"the MCP server {source.status()}")
            if source.problem and source.connection.server.required:
                source.connection.stale = True  # the next turn tries again
                raise Failure(f"the turn cannot go on without the MCP server {source.name}: {source.problem}")
        return await proceed(step)

    async def _command(self, words: str) -> str:
        if words not in ("", "retry"):
            raise ConfigError("/mcp takes retry or nothing")
        for source in await self._settle():
            source.connection.stale |= bool(words and source.problem)
        return "\n".join(source.status() for source in await self._settle()) or "No MCP server is set up."

    async def _close(self) -> None:
        sources = self._sources or []
        listings = [source.listing for source in sources if source.listing]
        for listing in listings:
            listing.cancel()
        await asyncio.gather(*listings, *(source.connection.close() for source in sources), return_exceptions=True)
