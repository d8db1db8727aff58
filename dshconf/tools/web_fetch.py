"""The `web_fetch` tool. It connects from the harness, except to a server that the session started in another world."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import socket
from collections.abc import AsyncIterator
from fnmatch import fnmatchcase
from typing import ClassVar

import attrs
import httpx
import msgspec

from dshconf.kernel import Context
from dshconf.models.transport import DirectTransport, transport_for
from dshconf.permissions.approval import Approval, approved
from dshconf.toolbox import Detour, Output, Tool, ToolCall, ToolError
from dshconf.tools.spill import Spill
from dshconf.util.errors import ConfigError
from dshconf.util.secrets import head
from dshconf.util.streams import read_until_over
from dshconf.world.base import OtherMachine, PortOwnership, World

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
_HTML = ("text/html", "application/xhtml+xml")
_CONNECT_SECONDS = 10  # for each address


def is_public(text: str) -> bool:
    """Whether an IP address is on the open internet. One that carries an IPv4 address is judged by that."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if carried := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(carried))
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast


async def _is_own_server(world: World, port: int, addresses: list[str]) -> bool:
    is_loopback = all(ipaddress.ip_address(address).is_loopback for address in addresses)
    return is_loopback and isinstance(world, PortOwnership) and await world.serves(port)


async def _unopposed(_: Detour) -> None:
    """No rule or hook has stopped the redirect."""


class _Page(msgspec.Struct, frozen=True):
    response: httpx.Response
    body: bytes
    whole: bool = True


@attrs.define(kw_only=True, eq=False, repr=False)
class WebFetch(Tool):
    """The tool that gets a page as Markdown."""

    read_only: ClassVar[bool] = True
    call_kind: ClassVar[str] = "fetch"

    timeout: float = attrs.field(validator=attrs.validators.gt(0))  # for each request, without the wait for approval
    max_redirects: int = attrs.field(validator=attrs.validators.ge(0))
    max_download: int = attrs.field(validator=attrs.validators.gt(0))  # bytes
    max_output: int = attrs.field(validator=attrs.validators.gt(0))  # characters
    trusted: list[str] = attrs.Factory(list)  # patterns of HOST or HOST:PORT that need no approval
    headers: dict[str, str] = attrs.Factory(dict)
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        super().mount(ctx)
        self._ctx = ctx

    async def __call__(self, call: ToolCall, url: str) -> Output:
        if not call.world.policy.network:
            raise ToolError(self.note("offline"))
        try:
            target = httpx.URL(url.strip())
            for _ in range(self.max_redirects + 1):
                page = await self._get(call, target)
                if not page.response.has_redirect_location:
                    return await self._shown(target, page)
                target = target.join(page.response.headers["location"])
                await self._ctx.perform(Detour(attrs.evolve(call, arguments={"url": str(target)})), _unopposed)
        except (TimeoutError, httpx.TimeoutException):
            raise ToolError(self.note("timeout", url=url)) from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, socket.gaierror, ConfigError) as error:
            raise ToolError(self.note("failed", url=url, problem=str(error) or type(error).__name__)) from error
        raise ToolError(self.note("redirects", url=url, limit=self.max_redirects))

    async def _get(self, call: ToolCall, url: httpx.URL) -> _Page:
        if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 65536:
            raise ToolError(self.note("bad_url", url=str(url)))
        if not isinstance(proxy := transport_for(url), DirectTransport):
            await self._approve(call, url, self.note("proxied"))  # only the proxy knows where a name leads
            return await self._download(proxy, url, [url.host])
        async with asyncio.timeout(self.timeout):
            found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        private = sorted(address for address in addresses if not is_public(address))
        port = url.port or (443 if url.scheme == "https" else 80)
        if private and not await _is_own_server(call.world, port, private):
            await self._approve(call, url, self.note("private", host=url.host, addresses=private))
        elif private and isinstance(call.world, OtherMachine):
            from dshconf.world.remote.relay import relay

            async with relay(call.world, private, port) as path:
                return await self._download(httpx.AsyncHTTPTransport(uds=path), url, private[:1])
        return await self._download(httpx.AsyncHTTPTransport(), url, addresses)

    async def _approve(self, call: ToolCall, url: httpx.URL, reason: str) -> None:
        if any(fnmatchcase(name, pattern) for pattern in self.trusted for name in (url.host, url.netloc.decode())):
            return
        decision = await approved(self._ctx, Approval(call.id, f"GET {url}", reason))
        if not decision.allowed:
            raise ToolError(self.note("denied", url=str(url), reason=reason, nobody=decision.by == "nobody"))

    async def _download(self, transport: httpx.AsyncBaseTransport, url: httpx.URL, addresses: list[str]) -> _Page:
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        async with (
            asyncio.timeout(self.timeout),
            httpx.AsyncClient(transport=transport, timeout=timeout) as client,
            self._open(client, url, addresses) as response,
        ):
            if response.has_redirect_location:
                return _Page(response, b"")
            if (packing := response.headers.get("content-encoding", "gzip").lower()) not in ("gzip", "identity", ""):
                raise ToolError(self.note("not_text", url=str(url), kind=packing))  # it could unpack to any size
            body = await read_until_over(response.aiter_bytes(), self.max_download)
            return _Page(response, bytes(body[: self.max_download]), whole=len(body) <= self.max_download)

    @contextlib.asynccontextmanager
    async def _open(
        self, client: httpx.AsyncClient, url: httpx.URL, addresses: list[str]
    ) -> AsyncIterator[httpx.Response]:
        """Connects to an address that was checked, since a second lookup could give another. TLS verifies the name."""
        headers = {**self.headers, "host": url.netloc.decode(), "accept-encoding": "gzip"}
        extensions = {"sni_hostname": url.raw_host.decode()}
        for address in addresses:
            try:
                async with client.stream(
                    "GET", url.copy_with(host=address), headers=headers, extensions=extensions
                ) as response:
                    yield response
                return
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                if address == addresses[-1] or "certificate" in str(error).lower():
                    raise

    async def _shown(self, url: httpx.URL, page: _Page) -> Output:
        response = page.response
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            text = page.body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
        except LookupError as error:  # a codec that is not for text
            raise ToolError(self.note("not_text", url=str(url), kind=response.encoding)) from error
        if "\0" in text[:8192] or kind == "application/pdf":
            raise ToolError(self.note("not_text", url=str(url), kind=kind))
        if kind in _HTML:
            from dshconf.tools.web_page import as_markdown

            try:
                text = await asyncio.to_thread(as_markdown, text, str(url))
            except Exception as error:  # the converter's errors share no base
                raise ToolError(self.note("failed", url=str(url), problem=str(error))) from error
        lines = [self.note("page", url=str(url), status=response.status_code), head(text, self.max_output).strip("\n")]
        if len(text) > self.max_output:
            lines.append(self.note("clipped", shown=self.max_output, total=len(text)))
            if spill := self._ctx.get(Spill):
                lines.append(await spill.save(text.encode(errors="replace")))
        if not page.whole:
            lines.append(self.note("cut", limit=self.max_download))
        return Output("\n".join(lines), is_error=response.is_error)
