"""What every streaming HTTP provider shares: the address, the key, the window, the prices, and judging a reply."""

from __future__ import annotations

import abc
import contextlib
import fnmatch
import re
from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import httpx
import msgspec

from dshconf.kernel import Context
from dshconf.models.assembly import Assembler
from dshconf.models.base import Delta, ErrorKind, Model, ModelError
from dshconf.models.encoding import Blocks, Encoder, Notes, TargetModel
from dshconf.models.exchange import Answer, Exchange, fetch
from dshconf.models.failures import Outcome, announces_calls, outcome_of, reclassify, stopped
from dshconf.models.prices import Catalogue, Prices
from dshconf.models.quirks import Quirks
from dshconf.models.silence import Silence, SilenceWatch
from dshconf.models.transport import post_of, transport_for
from dshconf.models.window import ServerWindow, WindowQuery
from dshconf.session.events import AssistantMessage, Spend, Usage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError
from dshconf.util.home import find_key
from dshconf.util.secrets import KEY_MASK
from dshconf.util.settings import typed
from dshconf.util.version import __version__

_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)
_POSITIVE: Any = attrs.validators.optional(attrs.validators.gt(0))
_QUERY_SECONDS = 5


class MissingKey(ConfigError):
    """The error for a key that is in neither its variable nor the key store."""

    def __init__(self, variable: str) -> None:
        super().__init__(f"no API key: set one with `export {variable}=...`, or try profile=demo, which needs none")
        self.variable = variable


@attrs.define(kw_only=True, eq=False, repr=False, field_transformer=typed)
class HttpModel(abc.ABC):
    """The base of a `model` row that talks to a provider. A subclass adds the protocol."""

    PATH: ClassVar[str]  # what follows `base_url`
    LISTING_QUERY: ClassVar[dict[str, int]] = {}  # asks `/models` for all on one page

    name: str
    base_url: str = attrs.field()
    key_env: str | None = None  # the variable that holds this provider's key; None sends no key
    key_header: str = "authorization"  # which takes the key as a bearer token; any other takes it bare
    _context_window: int | None = attrs.field(default=128_000, validator=_POSITIVE)  # None: look it up
    windows: dict[str, int] = attrs.Factory(dict)  # by pattern of names
    default_window: int = attrs.field(default=128_000, validator=_POSITIVE)  # of a model that nothing knows
    window_query: WindowQuery | list[WindowQuery] | None = None  # a list is tried only on a server without TLS
    max_tokens: int | None = None
    quirks: dict[str, Quirks] = attrs.Factory(dict)  # by pattern of names
    stall: float = attrs.field(default=300.0, validator=attrs.validators.gt(0))  # seconds without any output
    idle: float | None = attrs.field(default=None, validator=_POSITIVE)  # seconds without even a keep-alive
    params: dict[str, Any] = attrs.Factory(dict)  # more fields of the body; a null one is left out
    headers: dict[str, str | int | None] = attrs.field(factory=dict)  # a null one is left out
    images: bool | list[str] = False  # whether the model takes images, or the names of those that do
    short_ids: bool = False
    text_calls: bool = True  # look for calls in a reply's text
    finish_reasons: dict[str, Outcome] = attrs.Factory(dict)  # a server's own, and what each means
    errors: dict[ErrorKind, list[str]] = attrs.Factory(dict)  # words in a server's own messages, by what they mean
    notes: Notes = attrs.field(factory=Notes)
    prices: dict[str, Prices] = attrs.Factory(dict)  # by model name
    catalogue: str | None = None  # the provider's id in genai-prices, for the models that the config lacks
    known: Catalogue = attrs.field(init=False)
    _stated: ServerWindow = attrs.field(init=False)
    _url: httpx.URL = attrs.field(init=False)
    _encoder: Encoder | None = attrs.field(init=False, default=None)
    _head: tuple[object, bytes] = attrs.field(init=False, default=(None, b""))  # the other fields, and their JSON
    _blocks: Blocks = attrs.field(init=False, factory=Blocks)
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
        self._url, self.known = self.url(self.PATH), Catalogue(self.catalogue, self.base_url)
        queries = self.window_query or []
        guesses = queries if isinstance(queries, list) and self._url.scheme == "http" else []
        self._stated = ServerWindow([queries] if isinstance(queries, WindowQuery) else guesses)
        for quirks in (quirks for pattern, quirks in self.quirks.items() if self.applies([pattern])):
            self.max_tokens, self.params = quirks.capped(self.max_tokens), quirks.fitted(self.params)

    @abc.abstractmethod
    def pieces(self, request: Request) -> list[bytes]:
        """The body of the request, in a few pieces."""

    @abc.abstractmethod
    def assembler(self, request: Request) -> Assembler: ...

    @abc.abstractmethod
    def encoder(self, target: TargetModel) -> Encoder: ...

    def encode(self, request: Request) -> bytes:
        return b"".join(self.pieces(request))

    def applies(self, setting: bool | list[str]) -> bool:
        """Whether a setting is on, for all models or for a pattern that this one's name matches."""
        if isinstance(setting, bool):
            return setting
        return any(self.name == pattern or fnmatch.fnmatchcase(self.name, pattern) for pattern in setting)

    def window_of(self, name: str) -> int | None:
        listed = (tokens for pattern, tokens in self.windows.items() if fnmatch.fnmatchcase(name, pattern))
        return next(listed, None) or self.known.find(name).context_window

    def prices_of(self, name: str) -> Prices | None:
        return self.prices.get(name) or self.known.find(name).prices

    @property
    def context_window(self) -> int:
        given = [tokens for tokens in (self._context_window, self._stated.tokens) if tokens]
        return min(given) if given else self.window_of(self.name) or self.default_window

    @property
    def sees_images(self) -> bool:
        return self.applies(self.images)

    @property
    def origin(self) -> str:
        return f"{self._url.host}{self.PATH} {self.name}"

    @property
    def priced(self) -> bool:
        return self.prices_of(self.name) is not None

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
        return text.replace(self._key, KEY_MASK) if len(self._key) > 7 else text

    def conversation(self, request: Request) -> list[bytes]:
        target = TargetModel(self.origin, self.sees_images, self.notes, self.short_ids)
        if not (self._encoder and self._encoder.target == target and self._encoder.extend_to(request.messages)):
            self._encoder = self.encoder(target)
            self._encoder.extend_to(request.messages)
        return self._encoder.encoded()

    def body(self, fields: dict[str, Any], list_name: str, parts: list[bytes], first: bytes = b"") -> list[bytes]:
        """JSON with the conversation last, so that each request extends the one before. Parts begin with a comma."""
        given = fields | {key: _without_nulls(value) for key, value in self.params.items()}
        if given != self._head[0]:  # the tools are most of it, and seldom change
            self._head = given, msgspec.json.encode({key: value for key, value in given.items() if value is not None})
        if parts and not first:
            first, parts = parts[0], parts[1:]
        blocks, rest = self._blocks.split(parts)
        return [b'%s,"%s":[%s' % (self._head[1][:-1], list_name.encode(), first[1:]), *blocks, b"".join([*rest, b"]}"])]

    async def fetch(self, url: httpx.URL, timeout: float, body: dict[str, Any] | None = None) -> Answer:
        """Ask the provider for something other than a reply."""
        request = httpx.Request("GET" if body is None else "POST", url, headers=self.request_headers(), json=body)
        async with transport_for(url) as transport:
            return await fetch(transport, request, timeout)

    async def prepare(self) -> None:
        """Ask a local server for its window. Any trouble is left for the request to report."""
        await self._stated.update(self.name, self._ask)

    async def _ask(self, path: str, body: dict[str, Any] | None) -> Any:
        url = self._url.copy_with(path=self.url("").path.removesuffix("/v1").rstrip("/") + path)
        with SilenceWatch(self._emit), contextlib.suppress(ModelError, ValueError, RecursionError):
            answer = await self.fetch(url, self.stall if body else _QUERY_SECONDS, body)
            return msgspec.json.decode(answer.body) if answer.status == 200 else None
        return None

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> AssistantMessage:
        if not self._key:
            self.check()
        assembler, reply = self.assembler(request), None
        post = post_of(self._url, self.request_headers(), self.pieces(request))
        try:
            with SilenceWatch(self._emit) as watch:
                exchange = Exchange(assembler, on_delta, watch, self.stall, self.idle, self.without_key)
                await exchange.run(self._transport, post)
            await self._stated.after_reply(self.name, self._ask)
            reply = assembler.reply()
            window = self.context_window
            reply.origin, reply.window = self.origin, 0 if window == self._context_window else window
            if reply.usage != Usage() and (self.name in self.prices or reply.cost is None):
                reply.cost = prices.cost(reply.usage) if (prices := self.prices_of(self.name)) else None
            self._judge(reply, assembler.finish, request)
        except ModelError as error:
            error.args = (self.without_key(str(error)),)
            reclassify(error, self.errors)
            error.advice = {"empty": self.notes.empty_reply, "bad_call": self.notes.bad_call}.get(error.kind, "")
            if reply and (reply.cost or reply.usage != Usage()):
                error.spent = Spend("empty reply" if error.kind == "empty" else "unused reply", reply.usage, reply.cost)
            raise
        return reply

    def _judge(self, reply: AssistantMessage, reason: str, request: Request) -> None:
        """Raise `ModelError` unless the reply is a whole answer to the whole request, or was cut by the limit."""
        outcome = self.finish_reasons.get(reason) or outcome_of(reason)
        if outcome != "stop" and outcome != "length":
            raise stopped(reason, outcome)
        reply.finish = outcome
        self._stated.check(request, reply.usage.input)
        if outcome == "stop" and not reply.calls:
            if not reply.text.strip():
                raise ModelError("empty", "the model's reply was empty")
            if self.text_calls and _may_hold_a_call(reply):
                from dshconf.models.text_calls import recover_calls  # its patterns are slow to compile

                recover_calls(reply, request, self.notes.bad_call)
            if request.tools and not reply.calls and announces_calls(reason) and reason not in self.finish_reasons:
                raise ModelError("bad_call", f"the reply ended with {reason}, but holds no call")


def _may_hold_a_call(reply: AssistantMessage) -> bool:
    marked = any(mark in reply.text for mark in ("<", "[", '"name"', "tool_code"))
    return marked or reply.text.rstrip().endswith(")") or reply.reasoning.rstrip().endswith(">")


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
