"""Mends a server's answers before the SDK checks them, since it refuses a whole answer for one wrong part."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs
import mcp_types as types
from mcp.client import MCPMessage, SendNext
from pydantic import TypeAdapter, ValidationError

from dshconf.kernel import Context
from dshconf.plugins.notices import warn
from dshconf.util.text import render

_BLOCK = TypeAdapter[types.ContentBlock](types.ContentBlock)
_UNUSED = ("outputSchema", "icons")  # of a tool


@attrs.define(eq=False, repr=False)
class Mender:
    """A middleware of the SDK's client."""

    server: str
    ctx: Context
    notes: dict[str, str]

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            return result | {"tools": [*self._tools(result["tools"])]}
        if message.method == "tools/call" and isinstance(result.get("content"), list):
            return result | {"content": [*map(self._block, result["content"])]}
        return result

    def _tools(self, listed: list[Any]) -> Iterator[dict[str, Any]]:
        for given in map(_object, listed):
            tool = {key: value for key, value in given.items() if key not in _UNUSED}
            tool["inputSchema"] = _input_schema(_object(given.get("inputSchema")))
            try:
                types.Tool.model_validate(tool, by_name=False)
            except ValidationError as error:
                warn(self.ctx, f"skipped: the tool {tool.get('name')!s:.80} of {self.server}; {complaint(error)}")
            else:
                yield tool

    def _block(self, block: Any) -> Any:
        try:
            _BLOCK.validate_python(block, by_name=False)
        except ValidationError:
            kind = _object(block).get("mimeType") or _object(block).get("type") or ""
            return {"type": "text", "text": render(self.notes["binary"], media_type=str(kind)[:80])}
        return block


def complaint(error: ValidationError) -> str:
    """The first of its findings, in one line."""
    first = error.errors()[0]
    return f"its answer breaks the protocol at {'.'.join(map(str, first['loc'])) or 'the top'}: {first['msg']}"


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _input_schema(given: dict[str, Any]) -> dict[str, Any]:
    """An object, in which what is no schema allows anything."""
    listed = _object(given.get("properties")).items()
    properties = {name: inner if isinstance(inner, dict | bool) else {} for name, inner in listed}
    schema = given | {"type": "object", "properties": properties}
    if not (isinstance(required := schema.get("required"), list) and all(isinstance(name, str) for name in required)):
        schema.pop("required", None)
    return schema
