"""The transport for model requests.

httpx parses in Python and wakes the reader once per HTTP chunk, which makes a long stream several times slower. This
one hands the parsing to llhttp and yields all that has arrived at once.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, AsyncIterator

import httptools

from dshconf.models.http_types import HttpRequest, HttpResponse, Transport, TransportError
from dshconf.models.network import CONNECT_SECONDS, URL, proxy_for, tls_context

_IDLE_SECONDS = 50  # servers and gateways commonly drop a connection that has been idle for a minute
_MAX_HEAD = 1 << 20
_ONE_WRITE = 1 << 16  # bytes that cost less to copy than to send apart


def transport_for(url: URL) -> Transport:
    if not (proxy := proxy_for(url)):
        return DirectTransport(url)
    from dshconf.models.httpx_transport import ProxyTransport

    return ProxyTransport(proxy)


def body_of(response: HttpResponse) -> AsyncIterable[bytes]:
    """We ask for no compression, so there is seldom any to undo."""
    if "content-encoding" not in response.headers:
        return response
    from dshconf.models.httpx_transport import decompressed

    return decompressed(response)


class DirectTransport:
    """HTTP/1.1 with keep-alive, to one origin."""

    def __init__(self, url: URL) -> None:
        is_secure = url.scheme == "https"
        self._address = url.hostname or "", url.port or (443 if is_secure else 80)
        # Certificates take long to load, so a thread does that while the other rows mount.
        self._tls = asyncio.get_running_loop().run_in_executor(None, tls_context) if is_secure else None
        self._idle: list[_Connection] = []

    async def send(self, request: HttpRequest) -> HttpResponse:
        loop = asyncio.get_running_loop()
        while self._idle:
            connection = self._idle.pop()
            if not connection.socket.is_closing() and loop.time() - connection.idle_since < _IDLE_SECONDS:
                try:
                    return await connection.send(request)
                except TransportError:
                    if connection.received:
                        raise
                    break  # the server dropped the idle connection just as the request left
            connection.socket.abort()
        tls = await asyncio.shield(self._tls) if self._tls else None
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                _, connection = await loop.create_connection(
                    lambda: _Connection(self._idle), *self._address, ssl=tls, happy_eyeballs_delay=0.25
                )
        except (OSError, UnicodeError) as error:
            raise TransportError(f"cannot connect: {str(error) or type(error).__name__}") from error
        return await connection.send(request)

    async def aclose(self) -> None:
        if self._tls:
            self._tls.cancel()  # or asyncio would report a failure that no request has met
        while self._idle:
            self._idle.pop().socket.abort()


class _Connection(asyncio.Protocol):
    """One socket, and the response that it is receiving. The `on_` methods are llhttp's callbacks."""

    socket: asyncio.Transport

    def __init__(self, pool: list[_Connection]) -> None:
        self.idle_since = 0.0
        self.received = 0  # bytes since the request was sent
        self._pool = pool
        self._arrived = asyncio.Event()
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self._parser = httptools.HttpResponseParser(self)
        self.headers: dict[str, str] = {}
        self.status = 0
        self.has_arrived = self._reusable = False
        self._error: TransportError | None = None

    async def send(self, request: HttpRequest) -> HttpResponse:
        self.received, self.status, self.has_arrived = 0, 0, False
        target = f"{request.url.path}?{request.url.query}" if request.url.query else request.url.path
        headers = "\r\n".join(map(": ".join, request.all_headers().items()))
        pieces = [f"{request.method} {target} HTTP/1.1\r\n{headers}\r\n\r\n".encode(), *request.body]
        for piece in pieces if sum(map(len, pieces)) > _ONE_WRITE else [b"".join(pieces)]:
            if not self.socket.is_closing():  # as after a write that failed
                self.socket.write(memoryview(piece))
        try:
            while not self.status:
                await self._more()
        except BaseException:
            self.socket.abort()
            raise
        return self

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._chunks or not self.has_arrived:
            if not self._chunks:
                await self._more()
            data = b"".join(self._chunks)
            self._chunks.clear()
            if data:
                yield data

    async def aclose(self) -> None:
        self._chunks.clear()
        if self.has_arrived and self._reusable and not (self._error or self.socket.get_write_buffer_size()):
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
            if not self.status and self.received > _MAX_HEAD:
                raise httptools.HttpParserError("its headers never end")
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._error = TransportError(f"the answer is not HTTP: {error}")
            self.socket.abort()
        self._arrived.set()

    def connection_lost(self, exc: Exception | None) -> None:
        framed = "content-length" in self.headers or "transfer-encoding" in self.headers
        if self.status and not framed and not exc:
            self.has_arrived = True
        self._error = self._error or TransportError(str(exc or "the server closed the connection"))
        self._arrived.set()

    def on_message_begin(self) -> None:
        if self.has_arrived:  # such as a 408 on an idle connection, which must not pass for the next answer
            raise httptools.HttpParserError("an answer to no request")
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode().lower()] = value.decode(errors="replace").strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self._reusable = status, self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.has_arrived = bool(self.status)
