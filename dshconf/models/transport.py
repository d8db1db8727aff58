"""The httpx transport for model requests.

httpx's own transport parses in Python and wakes the reader once per HTTP chunk, which makes a long stream several
times slower. This one hands the parsing to llhttp and yields all that has arrived at once. Proxies go through httpx's.
"""

from __future__ import annotations

import asyncio
import functools
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator, Iterator
from typing import cast

import httptools
import httpx

from dshconf.util.errors import ConfigError

_IDLE_SECONDS = 50  # servers and gateways commonly drop a connection that has been idle for a minute
_MAX_HEAD = 1 << 20
_ONE_WRITE = 1 << 16  # bytes that cost less to copy than to send apart
CONNECT_SECONDS = 30
LOOPBACK = ("localhost", "127.0.0.1", "::1")  # never reached through a proxy


class _Pieces(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, pieces: list[bytes]) -> None:
        self._pieces = pieces

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._pieces)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._pieces:
            yield piece


def post_of(url: httpx.URL, headers: dict[str, str], body: list[bytes]) -> httpx.Request:
    """A request whose body is sent without being joined first. The names of the headers are in lower case."""
    headers = {"host": url.netloc.decode(), **headers, "content-length": str(sum(map(len, body)))}
    limits = {"timeout": {"connect": CONNECT_SECONDS}}
    return httpx.Request("POST", url, headers=headers, stream=_Pieces(body), extensions=limits)


def has_arrived(response: httpx.Response) -> bool:
    """Whether reading the rest is known to need no wait."""
    return isinstance(response.stream, _Connection) and response.stream._complete


def transport_for(url: httpx.URL) -> httpx.AsyncBaseTransport:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host in LOOPBACK or urllib.request.proxy_bypass(url.netloc.decode()):
        return DirectTransport()
    try:
        address = proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"
        return _ProxyTransport(proxy=address, verify=_tls())
    except (ValueError, httpx.InvalidURL) as error:
        raise ConfigError("the proxy in the environment must be an http, https or socks5 URL") from error


def _tls() -> ssl.SSLContext:
    return _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise ConfigError(f"cannot load the certificates in {file or folder}: {error.strerror}") from error


class _ProxyTransport(httpx.AsyncHTTPTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        from socksio import SOCKSError  # httpx lets these through

        try:
            return await super().handle_async_request(request)
        except (httpx.TransportError, SOCKSError) as error:
            raise httpx.ProxyError(f"through the proxy: {str(error) or type(error).__name__}") from error


class DirectTransport(httpx.AsyncBaseTransport):
    """HTTP/1.1 with keep-alive, to one origin."""

    def __init__(self) -> None:
        self._idle: list[_Connection] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        loop, url = asyncio.get_running_loop(), request.url
        while self._idle:
            connection = self._idle.pop()
            if not connection.socket.is_closing() and loop.time() - connection.idle_since < _IDLE_SECONDS:
                try:
                    return await connection.send(request)
                except httpx.ReadError:
                    if connection.received:
                        raise
                    break  # the server dropped the idle connection just as the request left
            connection.socket.abort()
        tls = _tls() if url.scheme == "https" else None
        host, port = url.raw_host.decode(), url.port or (443 if tls else 80)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                _, connection = await loop.create_connection(
                    lambda: _Connection(self._idle), host, port, ssl=tls, happy_eyeballs_delay=0.25
                )
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(f"cannot connect: {str(error) or type(error).__name__}") from error
        return await connection.send(request)

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().socket.abort()


class _Connection(asyncio.Protocol, httpx.AsyncByteStream):
    """One socket, and the body of the response that it is receiving. The `on_` methods are llhttp's callbacks."""

    socket: asyncio.Transport

    def __init__(self, pool: list[_Connection]) -> None:
        self.idle_since = 0.0
        self.received = 0  # bytes since the request was sent
        self._pool = pool
        self._arrived = asyncio.Event()
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self._parser = httptools.HttpResponseParser(self)
        self._headers: list[tuple[bytes, bytes]] = []
        self._status = 0
        self._complete = self._reusable = False
        self._error: httpx.TransportError | None = None

    async def send(self, request: httpx.Request) -> httpx.Response:
        self.received, self._status, self._complete = 0, 0, False
        headers = b"\r\n".join(map(b": ".join, request.headers.raw))
        head = b"%s %s HTTP/1.1\r\n%s\r\n\r\n" % (request.method.encode(), request.url.raw_path, headers)
        pieces = [head, *cast(httpx.SyncByteStream, request.stream)]
        for piece in pieces if sum(map(len, pieces)) > _ONE_WRITE else [b"".join(pieces)]:
            if not self.socket.is_closing():  # as after a write that failed
                self.socket.write(memoryview(piece))
        try:
            while not self._status:
                await self._more()
        except BaseException:
            self.socket.abort()
            raise
        return httpx.Response(self._status, headers=self._headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._chunks or not self._complete:
            if not self._chunks:
                await self._more()
            data = b"".join(self._chunks)
            self._chunks.clear()
            if data:
                yield data

    async def aclose(self) -> None:
        self._chunks.clear()
        if self._complete and self._reusable and not (self._error or self.socket.get_write_buffer_size()):
            self.idle_since = asyncio.get_running_loop().time()
            self._pool.append(self)
        else:
            self.socket.abort()

    async def _more(self) -> None:
        if self._error:
            raise self._error
        self._arrived.clear()
        await self._arrived.wait()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.socket = transport

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        try:
            self._parser.feed_data(data)
            if not self._status and self.received > _MAX_HEAD:
                raise httptools.HttpParserError("its headers never end")
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._error = httpx.RemoteProtocolError(f"the answer is not HTTP: {error}")
            self.socket.abort()
        self._arrived.set()

    def connection_lost(self, exc: Exception | None) -> None:
        framed = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self._headers)
        if self._status and not framed and not exc:
            self._complete = True
        self._error = self._error or httpx.ReadError(str(exc or "the server closed the connection"))
        self._arrived.set()

    def on_message_begin(self) -> None:
        if self._complete:  # such as a 408 on an idle connection, which must not pass for the next answer
            raise httptools.HttpParserError("an answer to no request")
        self._headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self._status, self._reusable = status, self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self._complete = bool(self._status)
