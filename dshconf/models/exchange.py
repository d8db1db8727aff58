"""One streamed request, from sending it to its last event, under the limits on silence."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Callable, Mapping

import attrs
import msgspec

from dshconf.models.assembly import Assembler
from dshconf.models.base import Delta, ModelError
from dshconf.models.failures import connection_error, http_error, not_a_stream
from dshconf.models.http_types import HttpRequest, HttpResponse, Transport, TransportError
from dshconf.models.network import URL
from dshconf.models.silence import SilenceWatch
from dshconf.models.sse import EventSplitter
from dshconf.models.transport import body_of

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

    async def run(self, transport: Transport, post: HttpRequest) -> None:
        now, assembler = asyncio.get_running_loop().time, self.assembler
        self._stalls_at = (began := now()) + self.stall
        try:
            async with (
                asyncio.timeout_at(self._deadline(began)) as timer,
                contextlib.aclosing(await transport.send(post)) as response,
            ):
                if response.status != 200:
                    body = self.without_key((await _beginning(response, _ERROR_BYTES)).decode(errors="replace"))
                    raise http_error(response.status, body, response.headers, post.url.geturl())
                await self._read(response, timer, post.url)
        except TimeoutError:
            if not assembler.done:
                seconds, key = (self.stall, "stall") if timer.when() == self._stalls_at else (self.idle, "idle")
                silent = 0 if assembler.text or assembler.reasoning or assembler.progress else now() - began
                problem = f"the model sent nothing new for {seconds:g} s (model.{key})"
                raise ModelError("stall", problem, silent=silent) from None
        except TransportError as error:
            if not assembler.done:
                raise connection_error(error, post.url.geturl()) from error

    def _deadline(self, now: float) -> float:
        return min(self._stalls_at, now + (self.idle or math.inf))

    async def _read(self, response: HttpResponse, timer: asyncio.Timeout, url: URL) -> None:
        splitter, assembler, now, beginning = EventSplitter(), self.assembler, asyncio.get_running_loop().time, b""

        def take(events: list[bytes]) -> None:
            texts, thoughts, progress = len(assembler.text), len(assembler.reasoning), assembler.progress
            for data in events:
                if not assembler.done:
                    assembler.feed(data)
            delta = Delta("".join(assembler.text[texts:]), "".join(assembler.reasoning[thoughts:]))
            if delta.text or delta.reasoning:
                self.on_delta(delta)
            if assembler.done:
                if not response.has_arrived:
                    timer.reschedule(min(timer.when() or 0, now() + _LINGER_SECONDS))
                return
            if delta.text or delta.reasoning or assembler.progress > progress:
                self._stalls_at = now() + self.stall
                self.watch.heard()
            timer.reschedule(self._deadline(now()))

        async for chunk in body_of(response):
            if len(beginning) < _ERROR_BYTES:
                beginning += chunk[:_ERROR_BYTES]
            take(splitter.feed(chunk))
        if not assembler.done:
            take(splitter.end())
        if not (assembler.done or assembler.finish):
            if beginning.lstrip().startswith((b"{", b"[", b"<")):
                raise not_a_stream(self.without_key(beginning.decode(errors="replace")), url.geturl())
            raise ModelError("transport", "the stream ended before the reply did")


class Answer(msgspec.Struct, frozen=True):
    """A response that is no stream."""

    status: int
    headers: Mapping[str, str]
    body: bytes


async def fetch(transport: Transport, request: HttpRequest, timeout: float) -> Answer:
    """Raises `ModelError` only if no answer comes."""
    try:
        async with (
            asyncio.timeout(timeout),
            contextlib.aclosing(await transport.send(request)) as response,
        ):
            return Answer(response.status, response.headers, await _beginning(response, _ANSWER_BYTES))
    except TimeoutError:
        raise ModelError("transport", f"{request.url.geturl()}: no answer in {timeout:g} s") from None
    except TransportError as error:
        raise connection_error(error, request.url.geturl()) from error


async def _beginning(response: HttpResponse, limit: int) -> bytes:
    """The start of a body. The status matters more, so a body that is endless or cut off is no failure."""
    body, chunks = bytearray(), aiter(body_of(response))
    with contextlib.suppress(TransportError):
        while len(body) < limit and (chunk := await anext(chunks, None)):
            body += chunk
    return bytes(body[:limit])
