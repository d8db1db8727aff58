"""One server's part of the toolbox and of the commands."""

from __future__ import annotations

import asyncio
import fnmatch

import attrs
import mcp_types as types
from mcp import Client
from mcp.client.oauth import OAuthError

from dshconf.commands import MessageCommand
from dshconf.plugins.mcp.connection import Connection, ServerError
from dshconf.plugins.mcp.content import ContentReader
from dshconf.plugins.mcp.listing import Listing
from dshconf.plugins.mcp.oauth import SignIn
from dshconf.plugins.mcp.prompts import command_for
from dshconf.plugins.mcp.tool import McpTool, ResourceTool, public_name
from dshconf.plugins.notices import warn
from dshconf.toolbox import Toolbox
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import count, printable, render

_RESOURCE_TOOL = "read_resource"


@attrs.define(eq=False)
class ServerState:
    """A server, what it offered when it was last asked, and how that went."""

    connection: Connection
    reader: ContentReader
    tools: dict[str, McpTool] = attrs.Factory(dict)
    commands: list[MessageCommand] = attrs.Factory(list)
    instructions: str = ""
    problem: str = ""
    listing: asyncio.Task[None] | None = None  # of `update`, until a step or a command has waited for it
    is_reported: bool = False

    @property
    def name(self) -> str:
        return self.connection.name

    def status(self) -> str:
        if self.problem:
            said = self.connection.last_words
            return printable(f"{self.name} is unavailable: {self.problem}{f' ({said})' if said else ''}")
        prompts = f" and {count(len(self.commands), 'prompt')}" * bool(self.commands)
        return f"{self.name} has {count(len(self.tools), 'tool')}{prompts}"

    async def update(self) -> None:
        connection = self.connection

        async def ask(client: Client, _: object) -> Listing:
            connection.stale = False  # before the answer, since a change may be announced meanwhile
            return await Listing.of(client)

        try:
            listing = await connection.request(ask, timeout=connection.start_timeout)
        except ServerError as error:
            connection.stale, self.problem, self.is_reported = False, str(error), False
            return
        self.problem, self.instructions = "", listing.instructions
        self.commands = [command_for(prompt, connection, self.reader) for prompt in listing.prompts]
        self._offer(listing)

    async def log_in(self, address: str) -> str:
        """Begin a sign-in, which goes on in the background, or end one with the address that the browser ended at."""
        sign_in, connection = self._sign_in(), self.connection

        def on_end(problem: str) -> None:
            self.problem = problem and f"the sign-in to {self.name} failed: {connection.masked(problem)}"
            self.is_reported = True
            warn(connection.ctx, self.problem or f"signed in to the MCP server {self.name}")
            if not problem:
                connection.reset()

        if address:
            await sign_in.finish(address)
            return printable(self.problem) or f"Signed in to {self.name}."
        try:
            url = await sign_in.begin(on_end)
        except Failure as error:
            raise Failure(printable(f"cannot sign in to {self.name}: {connection.masked(str(error))}")) from error
        return printable(
            f"Sign in to {self.name} in your browser:\n{url}\n"
            f"A browser on another machine ends at a page that does not load; then give: /mcp login {self.name} ADDRESS"
        )

    async def log_out(self) -> str:
        try:
            await self._sign_in().auth.delete_tokens()
        except OAuthError as error:
            raise Failure(f"cannot sign out of {self.name}: {self.connection.masked(str(error))}") from error
        self.connection.reset()
        return f"Signed out of {self.name}."

    def _sign_in(self) -> SignIn:
        if not self.connection.sign_in:
            raise ConfigError(f"{self.name} takes no sign-in: it has no url, or it has credentials of its own")
        return self.connection.sign_in

    def _offer(self, listing: Listing) -> None:
        ctx, patterns = self.connection.ctx, self.connection.server.tools
        kinds: list[tuple[types.Tool, type[McpTool]]] = [(listed, McpTool) for listed in listing.tools]
        if listing.has_resources:  # a tool of the server's own with that name wins
            kinds.insert(0, (self._resource_tool(), ResourceTool))
        offered = {
            public_name(self.name, listed.name): (listed, kind)
            for listed, kind in kinds
            if any(fnmatch.fnmatchcase(listed.name, pattern) for pattern in patterns)
        }
        for name in [name for name, tool in self.tools.items() if (tool.listed, type(tool)) != offered.get(name)]:
            ctx.need(Toolbox).remove(self.tools.pop(name))
        for name, (listed, kind) in offered.items():
            if name not in self.tools:
                tool = kind(
                    name=name, notes=self.reader.notes, listed=listed, connection=self.connection, reader=self.reader
                )
                ctx.need(Toolbox).add(self.tools.setdefault(name, tool), ctx)

    def _resource_tool(self) -> types.Tool:
        return types.Tool(
            name=_RESOURCE_TOOL,
            description=render(self.reader.notes["resource_tool"], server=self.name),
            input_schema={"type": "object", "properties": {"uri": {"type": "string"}}},
            annotations=types.ToolAnnotations(read_only_hint=True),
        )
