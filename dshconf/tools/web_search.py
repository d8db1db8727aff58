"""The `web_search` tool, and the seam for its providers."""

from __future__ import annotations

from typing import ClassVar, Protocol

import attrs

from dshconf.kernel import Context
from dshconf.toolbox import Tool, ToolError
from dshconf.world.base import World


@attrs.frozen
class Hit:
    """One search result."""

    title: str
    url: str
    snippet: str


class SearchProvider(Protocol):
    """The seam to a search engine."""

    async def search(self, query: str, count: int) -> list[Hit]:
        """The best first. Raises `ToolError`."""


@attrs.define(kw_only=True, eq=False)
class WebSearch(Tool):
    """The tool that searches the web through the mounted `SearchProvider`."""

    read_only: ClassVar[bool] = True
    call_kind: ClassVar[str] = "search"

    max_results: int = attrs.field(validator=attrs.validators.gt(0))
    _provider: SearchProvider = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._provider = ctx.need(SearchProvider)
        super().mount(ctx)

    async def __call__(self, world: World, query: str) -> str:
        if not world.policy.network:
            raise ToolError(self.note("offline"))
        if not query.strip():
            raise ToolError(self.note("empty"))
        hits = (await self._provider.search(query, self.max_results))[: self.max_results]
        return "\n\n".join(self.note("hit", hit=hit) for hit in hits) or self.note("nothing")
