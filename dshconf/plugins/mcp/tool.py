"""A server's tool, in the shape that providers accept."""

from __future__ import annotations

import hashlib
import posixpath
import re
from typing import Any
from urllib.parse import unquote

import attrs
import mcp_types as types
import msgspec
from mcp import Client

from dshconf.permissions.effective import unreadable
from dshconf.plugins.mcp.connection import Connection, ServerError
from dshconf.plugins.mcp.content import ContentReader
from dshconf.plugins.mcp.deadline import Deadline
from dshconf.plugins.mcp.launch import with_folders
from dshconf.plugins.mcp.listing import optional
from dshconf.plugins.mcp.schema import PortableSchema
from dshconf.session.events import ToolSpec
from dshconf.session.log import Log
from dshconf.toolbox import Output, Tool, ToolCall, ToolError, ToolProgress


def public_name(server: str, tool: str) -> str:
    """A name that had to change gets a hash of the original, so it depends on no other tool."""
    name = f"mcp__{server}__{tool}"
    clean = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if clean == name and len(name) <= 64:
        return name
    return f"{clean[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@attrs.define(kw_only=True, eq=False)
class McpTool(Tool):
    """A tool that a server lists."""

    listed: types.Tool
    connection: Connection
    reader: ContentReader

    def is_read_only(self, arguments: dict[str, Any]) -> bool:
        return bool(self.listed.annotations and self.listed.annotations.read_only_hint)

    def spec(self) -> ToolSpec:
        description = self.listed.description or self.listed.title or ""
        return ToolSpec(self.name, description, PortableSchema(self.listed.input_schema).schema)

    def parse(self, arguments: str) -> dict[str, Any]:
        """The server checks them against its schema."""
        return msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])

    async def invoke(self, call: ToolCall) -> Output:
        if call.world.policy.mode == "read-only" and not self.is_read_only(call.arguments):
            raise ToolError(self.note("read_only"), cause="denied")
        connection, renewals = self.connection, self.connection.renewals
        try:
            result = await connection.request(lambda client, deadline: self._send(call, client, deadline), call.id)
        except ServerError as error:
            text = self.note(error.kind, server=connection.name, problem=str(error), seconds=f"{error.seconds:g}")
            raise ToolError(text, cause="timeout" if error.kind == "timeout" else "failed") from error
        content = self.reader.read(result.content, result.structured_content)
        text = self.note("error", text=content.text) if result.is_error else content.text
        if connection.renewals != renewals:
            text = self.note("renewed", server=connection.name, text=text)
        return Output(text, result.is_error, list(content.images))

    async def _send(self, call: ToolCall, client: Client, deadline: Deadline) -> types.CallToolResult:
        ctx, arguments = self.connection.ctx, PortableSchema(self.listed.input_schema).restored(call.arguments)
        arguments = with_folders(arguments, self.connection.server, call.world)

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            deadline.extend()
            if message:
                ctx.emit(ToolProgress(call.id, ctx.need(Log).secrets.mask(f"{message}\n")))

        return await client.call_tool(self.listed.name, arguments, progress_callback=on_progress)


@attrs.define(kw_only=True, eq=False)
class ResourceTool(McpTool):
    """The tool that lists and reads a server's resources."""

    call_kind = "read"

    async def invoke(self, call: ToolCall) -> Output:
        uri = str(call.arguments.get("uri") or "")
        if uri.strip().lower().startswith("file:") and (is_denied := await unreadable(self.connection.ctx)):
            path = posixpath.join("/", unquote(re.sub(r"^[^:]*:(//[^/]*)?|[?#].*", "", uri.strip())))
            if "\0" in path or is_denied(path) or is_denied(await call.world.resolve(path)):
                raise ToolError(self.note("denied_resource", uri=uri), cause="denied")
        return await super().invoke(call)

    async def _send(self, call: ToolCall, client: Client, deadline: Deadline) -> types.CallToolResult:
        if uri := call.arguments.get("uri"):
            contents = (await client.read_resource(str(uri))).contents
            return types.CallToolResult(content=[types.EmbeddedResource(resource=one) for one in contents])
        resources = await optional(client.list_resources, "resources")
        templates = await optional(client.list_resource_templates, "resource_templates")
        listed = [(one.uri, one) for one in resources] + [(one.uri_template, one) for one in templates]
        links = [types.ResourceLink(uri=uri, name=one.name, description=one.description) for uri, one in listed]
        return types.CallToolResult(content=[*links])
