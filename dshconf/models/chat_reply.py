"""A reply in the chat-completions protocol, in all the forms that servers stream it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from typing import Any

import attrs
import msgspec

from dshconf.models.assembly import ANY_JSON, Assembler, TokenDetails, decode_event, usage_of
from dshconf.models.encoding import Json, is_object
from dshconf.models.failures import Outcome, stream_error, tells_of_trouble
from dshconf.session.events import AssistantMessage, Call, Usage
from dshconf.session.history import Request

_THINK = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
_STREAMED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}  # type -> the field that comes in pieces


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None  # Gemini's signature, which must come back with the call


class _Part(msgspec.Struct):
    """A piece of Mistral's content."""

    text: str | None = None
    thinking: list[_Part] | str | None = None


class _Delta(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallDelta] | None = None
    function_call: _Function | None = None  # the older form, of one call


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    cached_tokens: int | None = None  # Kimi's name
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None
    cost: Any = None  # OpenRouter's own figure

    def counts(self) -> Usage:
        read, written = self.prompt_tokens or 0, self.completion_tokens or 0
        usage = usage_of(read, written, self.prompt_tokens_details, self.completion_tokens_details)
        # xAI and Gemini charge for reasoning, but count it only in the total.
        unlisted = max((self.total_tokens or 0) - read - written, 0) if read and written else 0
        cached = self.prompt_cache_hit_tokens or usage.cached or self.cached_tokens or 0
        return Usage(read, written + unlisted, cached, usage.cache_write, usage.reasoning or unlisted)


class _Groq(msgspec.Struct):
    usage: _Usage | None = None
    error: Any = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None
    native_finish_reason: Any = None  # the provider's own word, which OpenRouter may have turned into `stop`
    usage: _Usage | None = None
    error: Any = None


class _MiniMax(msgspec.Struct):
    status_code: int | None = None
    status_msg: str | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    model: str | None = None
    usage: _Usage | None = None
    error: Any = None
    object: Any = None
    type: Any = None
    x_groq: _Groq | None = None
    base_resp: _MiniMax | None = None


_CHUNKS = msgspec.json.Decoder(_Chunk, strict=False)


@attrs.define(eq=False, repr=False)
class _PartialCall:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = attrs.Factory(list)
    extra: Any = None


class ChatReply(Assembler):
    """The assembler for chat completions. With `think_tags`, a leading `<think>` block is reasoning."""

    def __init__(self, request: Request, think_tags: bool, reasons: Mapping[str, Outcome]) -> None:
        super().__init__(request)
        self._think_tags, self._reasons = think_tags, reasons
        self._calls: list[_PartialCall] = []
        self._details: list[Json] = []
        self._opaque: Json = {}
        self._usage = _Usage()

    def feed(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            self.done = True
            return
        chunk = decode_event(_CHUNKS, data)
        if chunk.error or chunk.object == "error" or chunk.type == "error":
            raise stream_error(chunk.error or decode_event(ANY_JSON, data))
        if chunk.base_resp and chunk.base_resp.status_code:
            raise stream_error(msgspec.to_builtins(chunk.base_resp))
        self.served = chunk.model or self.served
        for choice in chunk.choices or ():
            if choice.error:
                raise stream_error(choice.error)
            if choice.native_finish_reason:
                native = str(choice.native_finish_reason)
                if self._reasons[native] != "stop" if native in self._reasons else tells_of_trouble(native):
                    self.finished(native)
            if choice.finish_reason:
                self.finished(choice.finish_reason)
            self._usage = choice.usage or self._usage
            if delta := choice.delta:
                self._add(delta)
        if groq := chunk.x_groq:
            if groq.error:
                raise stream_error(groq.error)
            self._usage = groq.usage or self._usage
        self._usage = chunk.usage or self._usage

    def _add(self, delta: _Delta) -> None:
        if text := delta.content or delta.refusal:
            if isinstance(text, str):
                self.text.append(text)
            else:
                self._add_parts(text)
        if thought := delta.reasoning_content or delta.reasoning or delta.reasoning_text:
            self.reasoning.append(thought)
            if not delta.reasoning_content:
                self._opaque["field"] = "reasoning" if delta.reasoning else "reasoning_text"
        if delta.reasoning_details:
            self._details += delta.reasoning_details
            self.progress += 1
        for piece in delta.tool_calls or ([_CallDelta(function=delta.function_call)] if delta.function_call else ()):
            function = piece.function or _Function()
            if not (piece.id or function.name or function.arguments or piece.extra_content):
                continue
            call = self._call_for(piece, function)
            call.id, call.name = call.id or piece.id or "", call.name or function.name or ""
            call.extra = call.extra or piece.extra_content
            if arguments := function.arguments:
                call.arguments.append(
                    arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
                )
                self.progress += 1

    def _add_parts(self, parts: list[_Part]) -> None:
        for part in parts:
            self.text.append(part.text or "")
            if thought := part.thinking:
                self.reasoning += [thought] if isinstance(thought, str) else [piece.text or "" for piece in thought]
                self._opaque["field"] = "content"

    def _call_for(self, piece: _CallDelta, function: _Function) -> _PartialCall:
        """Servers leave out the index or the id, give every call index 0, or repeat the name in every piece."""
        for call in reversed(self._calls):
            if piece.index not in (None, call.index) or (piece.id and call.id and piece.id != call.id):
                continue
            if piece.id or call.id or not function.name or not _starts_another(call, function):
                return call
            break
        self._calls.append(_PartialCall(piece.index))
        return self._calls[-1]

    def reply(self) -> AssistantMessage:
        if self._think_tags and (block := _THINK.match(text := "".join(self.text))):
            self.text, self.reasoning = [text[block.end() :]], [*self.reasoning, block[1].strip()]
        if self._details:
            self._opaque["details"] = _joined(self._details)
        if any(call.extra for call in self._calls):
            self._opaque["extras"] = [call.extra for call in self._calls]
        used = self._usage
        calls = [Call(call.id, call.name, "".join(call.arguments)) for call in self._calls]
        reply = self.message(calls, used.counts(), self._opaque)
        reply.cost = float(used.cost) if isinstance(used.cost, int | float) and 0 <= used.cost < 1e9 else None
        return reply


def _starts_another(call: _PartialCall, function: _Function) -> bool:
    """Whether a piece with a name is a new call, on a server that gives no ids."""
    if call.name and call.name != function.name:
        return True
    closed = bool(call.arguments) and call.arguments[-1].rstrip().endswith("}")
    return closed and is_object("".join(call.arguments))


def _joined(details: list[Json]) -> list[Json]:
    """OpenRouter streams a block of reasoning in pieces, and its signature fits only the whole."""
    whole: list[Json] = []
    for (kind, _), group in itertools.groupby(details, lambda piece: (piece.get("type"), piece.get("index"))):
        pieces = list(group)
        if field := _STREAMED_DETAILS.get(str(kind)):
            given = {key: value for piece in pieces for key, value in piece.items() if value not in (None, "")}
            pieces = [given | {field: "".join(str(piece.get(field) or "") for piece in pieces)}]
        whole += pieces
    return whole
