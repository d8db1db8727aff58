"""One streamed request, from sending it to its last event, under the limits on silence."""

from __future__ import annotations

import asyncio
import contextlib
import math
import ssl
from collections.abc import AsyncIterable, Callable, Mapping
from typing import cast

import attrs
import httpx
import msgspec

from dshconf.models.assembly import Assembler
from dshconf.models.base import Delta, ModelError
from dshconf.models.failures import connection_error, http_error, not_a_stream
from dshconf.models.silence import SilenceWatch
from dshconf.models.sse import EventSplitter
from dshconf.models.transport import has_arrived

_LINGER_SECONDS = 0.25  # how long the end of the response may trail the end of the reply
_ERROR_BYTES = 64 << 10  # how much of an error's body is read
_ANSWER_BYTES = 16 << 20  # and of any other that is no stream


@attrs.define(eq=False, repr=False)
class Exchange:
    """One attempt at a reply. `run` feeds the stream to the assembler, or raises `ModelError`."""

    assembler: Assembler
    on_delta: Callable[[Delta], None]
    watch: SilenceWatch
    stall: float  # seconds without output
    idle: float | None  # seconds without a byte
    without_key: Callable[[str], str]
    _stalls_at: float = math.inf

    async def run(self, transport: httpx.AsyncBaseTransport, post: httpx.Request) -> None:
        now, assembler = asyncio.get_running_loop().time, self.assembler
        self._stalls_at = (began := now()) + self.stall
        try:
            async with (
                asyncio.timeout_at(self._deadline(began)) as timer,
                contextlib.aclosing(await transport.handle_async_request(post)) as response,
            ):
                if response.status_code != 200:
                    body = self.without_key((await _beginning(response, _ERROR_BYTES)).decode(errors="replace"))
                    raise http_error(response.status_code, body, response.headers, str(post.url))
                await self._read(response, timer, post.url)
        except TimeoutError:
            if not assembler.done:
                seconds, key = (self.stall, "stall") if timer.when() == self._stalls_at else (self.idle, "idle")
                silent = 0 if assembler.text or assembler.reasoning or assembler.progress else now() - began
                problem = f"the model sent nothing new for {seconds:g} s (model.{key})"
                raise ModelError("stall", problem, silent=silent) from None
        except (httpx.RequestError, ssl.SSLError) as error:
            if not assembler.done:
                raise connection_error(error, str(post.url)) from error

    def _deadline(self, now: float) -> float:
        return min(self._stalls_at, now + (self.idle or math.inf))

    async def _read(self, response: httpx.Response, timer: asyncio.Timeout, url: httpx.URL) -> None:
        splitter, assembler, now, beginning = EventSplitter(), self.assembler, asyncio.get_running_loop().time, b""

        def take(events: list[bytes]) -> None:
            progress, delta = assembler.progress, assembler.take(events)
            if delta.text or delta.reasoning:
                self.on_delta(delta)
            if assembler.done:
                if not has_arrived(response):
                    timer.reschedule(min(timer.when() or 0, now() + _LINGER_SECONDS))
                return
            if delta.text or delta.reasoning or assembler.progress > progress:
                self._stalls_at = now() + self.stall
                self.watch.heard()
            timer.reschedule(self._deadline(now()))

        async for chunk in _chunks(response):
            if len(beginning) < _ERROR_BYTES:
                beginning += chunk[:_ERROR_BYTES]
            take(splitter.feed(chunk))
        if not assembler.done:
            take(splitter.end())
        if not (assembler.done or assembler.finish):
            if beginning.lstrip().startswith((b"{", b"[", b"<")):
                raise not_a_stream(self.without_key(beginning.decode(errors="replace")), str(url))
            raise ModelError("transport", "the stream ended before the reply did")


def _chunks(response: httpx.Response) -> AsyncIterable[bytes]:
    """We ask for no compression, so httpx's decoders, which each chunk would pass through, are seldom needed."""
    is_encoded = "content-encoding" in response.headers
    return response.aiter_bytes() if is_encoded else cast(httpx.AsyncByteStream, response.stream)


class Answer(msgspec.Struct, frozen=True):
    """A response that is no stream."""

    status: int
    headers: Mapping[str, str]
    body: bytes


async def fetch(transport: httpx.AsyncBaseTransport, request: httpx.Request, timeout: float) -> Answer:
    """Raises `ModelError` only if no answer comes."""
    try:
        async with (
            asyncio.timeout(timeout),
            contextlib.aclosing(await transport.handle_async_request(request)) as response,
        ):
            return Answer(response.status_code, response.headers, await _beginning(response, _ANSWER_BYTES))
    except TimeoutError:
        raise ModelError("transport", f"{request.url}: no answer in {timeout:g} s") from None
    except (httpx.RequestError, ssl.SSLError) as error:
        raise connection_error(error, str(request.url)) from error


async def _beginning(response: httpx.Response, limit: int) -> bytes:
    """The start of a body. The status matters more, so a body that is endless or cut off is no failure."""
    body, chunks = bytearray(), response.aiter_bytes()
    with contextlib.suppress(httpx.RequestError):
        while len(body) < limit and (chunk := await anext(chunks, None)):
            body += chunk
    return bytes(body[:limit])
