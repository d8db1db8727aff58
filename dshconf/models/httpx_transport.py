"""What our own transport leaves to httpx: proxies and compressed bodies."""

from __future__ import annotations

import contextlib
import ssl
from collections.abc import AsyncIterator, Iterator

import httpx

from dshconf.models.http_types import HttpRequest, HttpResponse, TransportError
from dshconf.models.network import CONNECT_SECONDS, tls_context
from dshconf.util.errors import ConfigError


class ProxyTransport(httpx.AsyncHTTPTransport):
    """The way through a proxy, for an httpx client or, with `send`, for a model."""

    def __init__(self, proxy: str) -> None:
        try:
            super().__init__(proxy=proxy, verify=tls_context())
        except (ValueError, httpx.InvalidURL) as error:
            raise ConfigError("the proxy in the environment must be an http, https or socks5 URL") from error

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        from socksio import SOCKSError  # httpx lets these through

        try:
            return await super().handle_async_request(request)
        except (httpx.TransportError, SOCKSError) as error:
            raise httpx.ProxyError(f"through the proxy: {str(error) or type(error).__name__}") from error

    async def send(self, request: HttpRequest) -> HttpResponse:
        url, body, limits = request.url.geturl(), b"".join(request.body), {"timeout": {"connect": CONNECT_SECONDS}}
        theirs = httpx.Request(request.method, url, headers=request.all_headers(), content=body, extensions=limits)
        with _our_errors():
            return _Response(await self.handle_async_request(theirs))


class _Response:
    has_arrived = False

    def __init__(self, response: httpx.Response) -> None:
        self.status, self.headers, self._response = response.status_code, dict(response.headers), response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _our_errors():
            async for chunk in self._response.aiter_raw():
                yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


async def decompressed(response: HttpResponse) -> AsyncIterator[bytes]:
    encoding = {b"content-encoding": response.headers["content-encoding"].encode()}
    with _our_errors():
        async for chunk in httpx.Response(200, headers=encoding, content=aiter(response)).aiter_bytes():
            yield chunk


@contextlib.contextmanager
def _our_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.RequestError, ssl.SSLError) as error:
        raise TransportError(str(error) or type(error).__name__) from error
