"""What a server offers."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

_MOST_ITEMS = 10_000  # of one kind; further pages are not asked for


@attrs.frozen
class Listing:
    """A server's tools, prompts and instructions, and whether it has resources."""

    tools: list[types.Tool] = attrs.Factory(list)
    prompts: list[types.Prompt] = attrs.Factory(list)
    has_resources: bool = False
    instructions: str = ""

    @classmethod
    async def of(cls, client: Client) -> Listing:
        can = client.server_capabilities
        tools = await pages(client.list_tools, "tools") if can.tools else []
        prompts = await optional(client.list_prompts, "prompts") if can.prompts else []
        has_resources = can.resources is not None and bool(  # many servers claim them, and have none
            await optional(client.list_resources, "resources", 1)
            or await optional(client.list_resource_templates, "resource_templates", 1)
        )
        return cls(tools, prompts, has_resources, (client.instructions or "").strip())


async def pages(get: Callable[..., Awaitable[Any]], field: str, most: int = _MOST_ITEMS) -> list[Any]:
    found: list[Any] = []
    cursor, seen = None, set[str | None]()
    while cursor not in seen and len(found) < most:  # the last page gives None again
        seen.add(cursor)
        page = await get(cursor=cursor)
        found += getattr(page, field)
        cursor = page.next_cursor or None
    return found[:most]


async def optional(get: Callable[..., Awaitable[Any]], field: str, most: int = _MOST_ITEMS) -> list[Any]:
    """A list that a server refuses or garbles is empty, so that its tools still work."""
    with contextlib.suppress(ValueError):
        try:
            return await pages(get, field, most)
        except MCPError as error:
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                raise
    return []
