"""What every streaming HTTP provider shares: the key, the connection, the stall timer and the prices."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import re
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, ClassVar

import attrs
import httpx
import msgspec

from dshconf.kernel import Context
from dshconf.models.assembly import Assembler
from dshconf.models.base import Delta, Model, ModelError
from dshconf.models.encoding import Encoder, Notes, Reader
from dshconf.models.failures import connection_error, http_error, not_a_stream
from dshconf.models.silence import Silence, SilenceWatch
from dshconf.models.sse import EventSplitter
from dshconf.models.transport import CONNECT_SECONDS, transport_for
from dshconf.session.events import AssistantMessage, Spend, Usage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError
from dshconf.util.home import find_key
from dshconf.util.settings import typed
from dshconf.util.version import __version__

_LINGER_SECONDS = 0.25  # how long the end of the response may trail the end of the reply
_ERROR_BYTES = 64 << 10  # how much of an error's body is read
_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)


class MissingKey(ConfigError):
    def __init__(self, variable: str) -> None:
        super().__init__(f"no API key: set one with `export {variable}=...`, or try profile=demo, which needs none")
        self.variable = variable


class Prices(msgspec.Struct, forbid_unknown_fields=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    above: dict[int, Prices] = {}  # by input tokens, past which the whole request has other prices

    def cost(self, usage: Usage) -> float:
        if passed := [tokens for tokens in self.above if usage.input > tokens]:
            return self.above[max(passed)].cost(usage)
        fresh = max(usage.input - usage.cached - usage.cache_write, 0)
        read, written = (self.input if price is None else price for price in (self.cached, self.cache_write))
        return (
            fresh * self.input + usage.cached * read + usage.cache_write * written + usage.output * self.output
        ) / 1e6


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class HttpModel(abc.ABC):
    PATH: ClassVar[str]  # what follows `base_url`

    name: str
    base_url: str = attrs.field()
    key_env: str | None = None  # the variable that holds this provider's key; None sends no key
    key_header: str = "authorization"  # which takes the key as a bearer token; any other takes it bare
    context_window: int = attrs.field(default=128_000, validator=attrs.validators.gt(0))
    max_tokens: int | None = None
    stall: float = attrs.field(default=300.0, validator=attrs.validators.gt(0))  # seconds without any output
    params: dict[str, Any] = attrs.Factory(dict)  # more fields of the body; a null one is left out
    headers: dict[str, str | int | None] = attrs.field(factory=dict)  # a null one is left out
    images: bool | list[str] = False  # whether the model takes images, or the names of those that do
    notes: Notes = attrs.field(factory=Notes)
    prices: dict[str, Prices] = attrs.Factory(dict)  # by model name
    _url: httpx.URL = attrs.field(init=False)
    _encoder: Encoder | None = attrs.field(init=False, default=None)
    _transport: httpx.AsyncBaseTransport = attrs.field(init=False)
    _conceal: Callable[[str], None] = attrs.field(init=False)
    _emit: Callable[[Silence], None] = attrs.field(init=False)
    _key: str = attrs.field(init=False, default="", repr=False)

    @base_url.validator
    def _check_url(self, _: object, value: str) -> None:
        try:
            url = httpx.URL(value)
        except httpx.InvalidURL as error:
            raise ValueError(f"base_url is not a URL: {error}") from error
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError(f"base_url must start with http:// or https://, not {value!r}")
        if url.userinfo:
            raise ValueError("base_url is logged, so it must not hold a password; name a variable in key_env")
        if (url.port or 0) > 65535:
            raise ValueError(f"base_url has no valid port: {value!r}")

    @headers.validator
    def _check_headers(self, _: object, headers: dict[str, str | int | None]) -> None:
        for name, value in {self.key_header: "", **headers}.items():
            if not (_HEADER_NAME.fullmatch(name) and str(value).isascii() and str(value).isprintable()):
                raise ValueError(f"the header {name!r} must be one line of ASCII")

    def __attrs_post_init__(self) -> None:
        self._url = self.url(self.PATH)

    @abc.abstractmethod
    def encode(self, request: Request) -> bytes: ...

    @abc.abstractmethod
    def assembler(self, request: Request) -> Assembler: ...

    @abc.abstractmethod
    def encoder(self, reader: Reader) -> Encoder: ...

    @property
    def sees_images(self) -> bool:
        return self.images if isinstance(self.images, bool) else self.name in self.images

    @property
    def origin(self) -> str:
        return f"{self._url.host}{self.PATH} {self.name}"

    @property
    def priced(self) -> bool:
        return self.name in self.prices

    def mount(self, ctx: Context) -> None:
        self._conceal, self._emit = ctx.need(Log).conceal, ctx.emit
        self._transport = transport_for(self._url)
        ctx.effect(self._transport.aclose)
        ctx.provide(Model, self)

    def check(self) -> None:
        if self.key_env:
            if not (key := find_key(self.key_env)):
                raise MissingKey(self.key_env)
            if not (key.isascii() and key.isprintable()):
                raise ConfigError(f"the key in {self.key_env} holds a character that no key has; copy it again")
            self._conceal(key)
            self._key = key

    def url(self, path: str) -> httpx.URL:
        """One of the provider's endpoints, such as `/models`."""
        base = httpx.URL(self.base_url)
        return base.copy_with(path=base.path.rstrip("/").removesuffix(self.PATH) + path)

    def request_headers(self) -> dict[str, str]:
        """They hold the key once `check` has passed."""
        headers = {"content-type": "application/json", "user-agent": f"dshconf/{__version__}"}
        if self._key:
            name = self.key_header.lower()
            headers[name] = f"Bearer {self._key}" if name == "authorization" else self._key
        return headers | {name.lower(): str(value).strip() for name, value in self.headers.items() if value is not None}

    def without_key(self, text: str) -> str:
        return text.replace(self._key, "[key removed]") if len(self._key) > 7 else text

    def conversation(self, request: Request) -> list[bytes]:
        reader = Reader(self.origin, self.sees_images, self.notes)
        if not (self._encoder and self._encoder.reader == reader and self._encoder.extend_to(request.messages)):
            self._encoder = self.encoder(reader)
            self._encoder.extend_to(request.messages)
        return self._encoder.encoded()

    def body(self, fields: dict[str, Any], list_name: str, parts: Sequence[bytes]) -> bytes:
        """JSON with the conversation last, so that each request extends the one before. Parts begin with a comma."""
        given = fields | {key: _without_nulls(value) for key, value in self.params.items()}
        head = msgspec.json.encode({key: value for key, value in given.items() if value is not None})
        first = parts[0][1:] if parts else b""
        return b"".join([head[:-1], b',"%s":[' % list_name.encode(), first, *parts[1:], b"]}"])

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> AssistantMessage:
        if not self._key:
            self.check()
        assembler = self.assembler(request)
        try:
            with SilenceWatch(self._emit) as watch:
                await self._exchange(self._post(request), assembler, on_delta, watch)
        except ModelError as error:
            error.args = (self.without_key(str(error)),)
            raise
        reply = assembler.reply()
        reply.origin = self.origin
        if prices := self.prices.get(self.name):
            reply.cost = prices.cost(reply.usage)
        if not (reply.text.strip() or reply.calls or reply.finish == "length"):
            raise ModelError(
                "empty", "the model's reply was empty", spent=Spend("empty reply", reply.usage, reply.cost)
            )
        return reply

    def _post(self, request: Request) -> httpx.Request:
        headers, limits = self.request_headers(), {"timeout": {"connect": CONNECT_SECONDS}}
        return httpx.Request("POST", self._url, headers=headers, content=self.encode(request), extensions=limits)

    async def _exchange(
        self, post: httpx.Request, assembler: Assembler, on_delta: Callable[[Delta], None], watch: SilenceWatch
    ) -> None:
        try:
            async with (
                asyncio.timeout(self.stall) as timer,
                contextlib.aclosing(await self._transport.handle_async_request(post)) as response,
            ):
                if response.status_code != 200:
                    body = self.without_key(await _beginning(response.aiter_bytes()))
                    raise http_error(response.status_code, body, response.headers, str(self._url))
                await self._read(response, assembler, on_delta, timer, watch)
        except TimeoutError:
            if not assembler.done:
                raise ModelError("stall", f"the model sent nothing new for {self.stall:g} s") from None
        except (httpx.RequestError, ssl.SSLError) as error:
            if not assembler.done:
                raise connection_error(error, self.base_url) from error

    async def _read(
        self,
        response: httpx.Response,
        assembler: Assembler,
        on_delta: Callable[[Delta], None],
        timer: asyncio.Timeout,
        watch: SilenceWatch,
    ) -> None:
        splitter, now, beginning = EventSplitter(), asyncio.get_running_loop().time, b""

        def take(events: list[bytes]) -> None:
            texts, thoughts, progress = len(assembler.text), len(assembler.reasoning), assembler.progress
            for data in events:
                if not assembler.done:
                    assembler.feed(data)
            delta = Delta("".join(assembler.text[texts:]), "".join(assembler.reasoning[thoughts:]))
            if delta.text or delta.reasoning:
                on_delta(delta)
            if assembler.done:
                timer.reschedule(min(timer.when() or 0, now() + _LINGER_SECONDS))
            elif delta.text or delta.reasoning or assembler.progress > progress:
                timer.reschedule(now() + self.stall)
                watch.heard()

        async for chunk in response.aiter_bytes():
            if len(beginning) < _ERROR_BYTES:
                beginning += chunk[:_ERROR_BYTES]
            take(splitter.feed(chunk))
        take(splitter.end())
        if not (assembler.done or assembler.finish):
            if beginning.lstrip().startswith((b"{", b"<")):
                raise not_a_stream(self.without_key(beginning.decode(errors="replace")), str(self._url))
            raise ModelError("transport", "the stream ended before the reply did")


async def _beginning(chunks: AsyncIterator[bytes]) -> str:
    """The start of an error's body. The status matters more, so a body that is endless or cut off is no failure."""
    body = b""
    with contextlib.suppress(httpx.RequestError):
        while len(body) < _ERROR_BYTES and (chunk := await anext(chunks, None)):
            body += chunk
    return body[:_ERROR_BYTES].decode(errors="replace")


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
