"""Keeps the toolbox and the commands in step with what the servers offer."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs

from dshconf.agent import Agent
from dshconf.commands import Command, Commands, FindCommands
from dshconf.kernel import Context, Stage
from dshconf.loop import Step
from dshconf.plugins.briefing.briefing import Briefing
from dshconf.plugins.context.cutting import fair_share, shortened
from dshconf.plugins.context.gauge import length
from dshconf.plugins.mcp.servers import ProjectFile, Seconds, Server, read_servers
from dshconf.plugins.notices import warn
from dshconf.session.events import AssistantMessage, Event, EventDisplay
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.util import extras
from dshconf.util.errors import ConfigError, Failure, nearest
from dshconf.util.settings import typed
from dshconf.util.text import render, user_path
from dshconf.world.base import World

if TYPE_CHECKING:  # the SDK is slow to import, and a replay does without it
    from dshconf.plugins.mcp.source import ServerState

_USAGE = "[retry | login NAME | logout NAME]"


class ServerFailed(Event, tag="mcp/failure"):
    """A server's tools could not be listed."""

    server: str
    error: str

    def event_display(self) -> EventDisplay:
        return EventDisplay("mcp", f"{self.server} offers no tools: {self.error}", tone="warn")


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class Mcp:
    """The row that connects to MCP servers."""

    servers: dict[str, Server | None] = attrs.Factory(dict)  # these replace the file's of the same name
    file: str | None = None
    project: ProjectFile | None = None  # set for a trusted project; the others replace its servers
    start_timeout: Seconds = 60
    timeout: Seconds = 120
    max_time: Seconds = 3600  # of a call that keeps reporting progress
    max_instructions: int = attrs.field(default=16_000, validator=attrs.validators.ge(0))  # bytes, of all servers
    max_output: int = attrs.field(default=250_000, validator=attrs.validators.gt(1))
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _briefing: Briefing = attrs.field(init=False)
    _sources: list[ServerState] | None = attrs.field(init=False, default=None)

    def mount(self, ctx: Context) -> None:
        for service in (Log, World, Toolbox):
            ctx.need(service)
        self._ctx, self._sources = ctx, None
        ctx.need(Commands).add(Command("mcp", _USAGE, "list the MCP servers, or sign in to one", self._command), ctx)
        self._briefing = Briefing(self._instructions, self._message)
        self._briefing.mount(ctx, rank=3)
        ctx.wrap(FindCommands, self._find)
        ctx.effect(self._close)
        ctx.wrap(Step, self._step, order=Stage.PREPARE)
        if not ctx.need(Agent).dry:  # a preview starts them with its step; a replay never gets there
            self._start()

    def _start(self) -> list[ServerState]:
        if self._sources is None:
            self._sources = [self._source(name, server) for name, server in self._enabled().items()]
        for source in self._sources:
            if source.connection.stale and not source.listing:
                source.listing = asyncio.create_task(self._update(source))
        return self._sources

    def _enabled(self) -> dict[str, Server]:
        from_file = read_servers(user_path(self.file), self._ctx.need(World).workspace) if self.file else {}
        from_project = self.project.servers(self._ctx.need(World).workspace) if self.project else {}
        enabled: dict[str, Server] = {}
        for name, server in (from_project | from_file | self.servers).items():
            if server and not server.disabled and enabled.setdefault(server_label(name), server) is not server:
                raise ConfigError(f"two MCP servers would both be called {server_label(name)}; rename {name}")
        return enabled

    def _source(self, name: str, server: Server) -> ServerState:
        extras.require("mcp", "mcp")
        from dshconf.plugins.mcp.connection import Connection
        from dshconf.plugins.mcp.content import ContentReader
        from dshconf.plugins.mcp.mending import Mender
        from dshconf.plugins.mcp.source import ServerState

        for secret in server.secrets():
            self._ctx.need(Log).conceal(secret)
        timeouts = self.start_timeout, server.timeout or self.timeout, self.max_time
        connection = Connection(name, server, self._ctx, Mender(name, self._ctx, self.notes), *timeouts)
        return ServerState(connection, ContentReader(self.notes, self.max_output))

    async def _update(self, source: ServerState) -> None:
        await source.update()
        self._ctx.need(Commands).publish((one for each in self._sources or () for one in each.commands), self._ctx)

    async def _settle(self, only: ServerState | None = None) -> list[ServerState]:
        """Wait for the lists that are due. Cancelling leaves them on their way."""
        sources = self._start()
        for source in [only] if only else sources:
            if listing := source.listing:
                await asyncio.shield(listing)
                source.listing, self._briefing.stale = None, True
        return sources

    async def _instructions(self) -> dict[str, str] | None:
        """A turn's message does not wait for the servers to start; its first step does."""
        if self._sources is None or any(source.listing for source in self._sources):
            return None
        return {one.name: one.instructions for one in self._sources if one.instructions and one.tools}

    def _message(self, changed: dict[str, str], gone: list[str]) -> str:
        share = fair_share(map(length, changed.values()), self.max_instructions)
        servers = {name: shortened(text, share, self.notes["gap"]) for name, text in changed.items()}
        return render(self.notes["instructions"], servers=servers, gone=gone) if self.max_instructions else ""

    async def _find(self, find: FindCommands, proceed: Callable[[FindCommands], Awaitable[None]]) -> None:
        for source in self._start() if find.name.startswith("mcp__") else ():  # no other command waits for a server
            if find.name.startswith(f"mcp__{source.name}__"):
                source.connection.stale |= bool(source.problem)
                await self._settle(source)
                if source.problem:
                    raise Failure(f"the MCP server {source.status()}")
        await proceed(find)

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

    async def _command(self, line: str) -> str:
        match line.split():
            case [] | ["retry"]:
                for source in await self._settle():  # one that worked is asked again, since it may have gone
                    source.connection.stale |= not source.problem
                for source in await self._settle():
                    if line and source.problem:
                        source.connection.reset()
                return "\n".join(source.status() for source in await self._settle()) or "No MCP server is set up."
            case ["login", name, *address] if len(address) < 2:
                return await (await self._named(name)).log_in("".join(address))
            case ["logout", name]:
                return await (await self._named(name)).log_out()
        raise ConfigError(f"/mcp takes {_USAGE}")

    async def _named(self, name: str) -> ServerState:
        sources = {source.name: source for source in self._start()}
        if not (source := sources.get(server_label(name))):
            raise ConfigError(f"there is no MCP server {name!r}; {nearest(name, sources)}")
        await self._settle(source)
        return source

    async def _close(self) -> None:
        sources = self._sources or []
        listings = [source.listing for source in sources if source.listing]
        for listing in listings:
            listing.cancel()
        await asyncio.gather(*listings, *(source.connection.close() for source in sources), return_exceptions=True)


def server_label(name: str) -> str:
    """A server's name in its tools' names. It has no `__`, so no server's tools can pass for another's."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", name)[:32].strip("_") or name.encode().hex()[:12]
