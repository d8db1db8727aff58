"""Providers for the `web_search` tool."""

from __future__ import annotations

import asyncio
import html
from typing import TypeVar

import attrs
import httpx
import msgspec

from dshconf.agent import Agent
from dshconf.kernel import Context
from dshconf.models.transport import transport_for
from dshconf.session.log import Log
from dshconf.toolbox import ToolError
from dshconf.tools.web_search import Hit, SearchProvider
from dshconf.util.errors import MALFORMED, ConfigError
from dshconf.util.home import find_key
from dshconf.util.streams import read_until_over
from dshconf.util.text import render

T = TypeVar("T")

_LARGEST = 16 << 20  # bytes of an answer


class _Result(msgspec.Struct):
    url: str | None = None
    title: str = ""
    content: str | None = None  # SearXNG's snippet
    description: str | None = None  # Brave's


class _Results(msgspec.Struct):
    results: list[_Result]


class _BraveReply(msgspec.Struct):
    web: _Results | None = None


@attrs.define(kw_only=True, eq=False)
class _Api:
    base_url: str
    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    params: dict[str, str | int | bool] = attrs.Factory(dict)  # sent with each query
    notes: dict[str, str]

    def mount(self, ctx: Context) -> None:
        if not self.base_url.startswith(("http://", "https://")):
            raise ConfigError(f"{ctx.row}.base_url must start with http:// or https://")
        ctx.provide(SearchProvider, self)

    async def _get(self, path: str, params: dict[str, str | int], headers: dict[str, str], reply: type[T]) -> T:
        try:
            url = httpx.URL(self.base_url.rstrip("/") + path, params=self.params | params)
            async with (
                asyncio.timeout(self.timeout),
                httpx.AsyncClient(transport=transport_for(url), timeout=None) as client,
                client.stream("GET", url, headers={"accept": "application/json", **headers}) as response,
            ):
                if not response.is_success:
                    raise ToolError(render(self.notes["refused"], status=response.status_code))
                body = await read_until_over(response.aiter_bytes(), _LARGEST)
            if len(body) > _LARGEST:
                raise ValueError(f"the answer is over {_LARGEST >> 20} MiB")
            return msgspec.json.decode(body, type=reply)
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, msgspec.DecodeError, *MALFORMED) as error:
            raise ToolError(render(self.notes["failed"], problem=str(error) or type(error).__name__)) from error


class SearXNG(_Api):
    """Web search through a SearXNG instance."""

    async def search(self, query: str, count: int) -> list[Hit]:
        reply = await self._get("/search", {"q": query, "format": "json"}, {}, _Results)
        return [Hit(found.title, found.url, found.content or "") for found in reply.results if found.url]


@attrs.define(kw_only=True, eq=False)
class Brave(_Api):
    """Web search through Brave's API."""

    key_env: str
    _key: str = attrs.field(init=False, repr=False)

    def mount(self, ctx: Context) -> None:
        log, self._key = ctx.need(Log), find_key(self.key_env)
        if not (self._key or ctx.need(Agent).dry):
            raise ConfigError(f"{ctx.row}: Brave Search needs a key; export {self.key_env}")
        log.conceal(self._key)
        super().mount(ctx)

    async def search(self, query: str, count: int) -> list[Hit]:
        headers = {"x-subscription-token": self._key}
        reply = await self._get("/web/search", {"q": query, "count": min(count, 20)}, headers, _BraveReply)
        return [
            Hit(html.unescape(found.title), found.url, html.unescape(found.description or ""))
            for found in (reply.web.results if reply.web else [])
            if found.url
        ]
