"""A server's tool, in the shape that providers accept."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import re
from typing import Any

import attrs
import mcp_types as types
import msgspec

from dshconf.kernel import Context
from dshconf.models.images import fitted
from dshconf.plugins.mcp.connection import Connection, ServerError
from dshconf.plugins.mcp.schema import PortableSchema
from dshconf.session.events import Image, ToolSpec
from dshconf.session.log import Log
from dshconf.toolbox import Output, Tool, ToolCall, ToolError, ToolProgress
from dshconf.tools.clip import Clip


def public_name(server: str, tool: str) -> str:
    """A name that had to change gets a hash of the original, so it depends on no other tool."""
    name = f"mcp__{server}__{tool}"
    clean = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if clean == name and len(name) <= 64:
        return name
    return f"{clean[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@attrs.define(kw_only=True, eq=False)
class McpTool(Tool):
    server: str
    listed: types.Tool
    connection: Connection
    max_output: int
    ctx: Context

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
        try:
            result = await self.connection.call(
                self.listed.name,
                PortableSchema(self.listed.input_schema).restored(call.arguments),
                lambda text: self.ctx.emit(ToolProgress(call.id, self.ctx.need(Log).secrets.mask(text))),
            )
        except ServerError as error:
            values = {"server": self.server, "problem": str(error), "seconds": f"{self.connection.timeout:g}"}
            cause = "timeout" if error.kind == "timeout" else "failed"
            raise ToolError(self.note(error.kind, **values), cause=cause) from error
        parts = [self._part(block) for block in result.content]
        texts = [part for part in parts if isinstance(part, str)]
        if result.structured_content is not None and not any(block.type == "text" for block in result.content):
            texts.append(msgspec.json.encode(result.structured_content).decode())
        clip = Clip(self.max_output)
        clip.add("\n".join(texts).encode())
        images = [part for part in parts if isinstance(part, Image)]
        text = clip.text(lambda size: self.note("clipped", size=size)) or (self.note("image") if images else "")
        return Output(self.note("error", text=text) if result.is_error else text, result.is_error, images)

    def _part(self, block: types.ContentBlock) -> str | Image:
        match block:
            case types.TextContent():
                return block.text
            case types.ResourceLink():
                return self.note("link", uri=block.uri, name=block.name, description=block.description)
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                return self.note("resource", uri=resource.uri, text=resource.text)
            case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
                return self._binary(blob.mime_type or "", blob.blob)
            case types.ImageContent() | types.AudioContent():
                return self._binary(block.mime_type, block.data)
        return self.note("binary", media_type=block.type)

    def _binary(self, media_type: str, encoded: str) -> str | Image:
        if media_type.startswith("image/"):
            with contextlib.suppress(ValueError):
                return fitted(base64.b64decode(encoded)).image
        return self.note("binary", media_type=media_type)
