"""OpenAI's Responses protocol, used without state on the server."""

from __future__ import annotations

import hashlib
from typing import Any, ClassVar

import attrs
import msgspec

from dshconf.models.adapter import HttpModel
from dshconf.models.assembly import ANY_JSON, Assembler, TokenDetails, decode_event, usage_of
from dshconf.models.encoding import Encoder, Json, TargetModel, data_url, in_order
from dshconf.models.failures import stream_error
from dshconf.session.events import AssistantMessage, Call, Image
from dshconf.session.history import Request


@attrs.define(kw_only=True, eq=False)
class ResponsesModel(HttpModel):
    """A model behind OpenAI's Responses protocol."""

    PATH: ClassVar[str] = "/responses"

    def pieces(self, request: Request) -> list[bytes]:
        # Left to its default, `strict` makes the model fill in every optional parameter.
        tools = [{"type": "function", **msgspec.structs.asdict(spec), "strict": False} for spec in request.tools]
        opening = msgspec.json.encode([request.system, *(message.text for message in request.messages[:1])])
        fields = {
            "model": self.name,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": hashlib.sha256(opening).hexdigest()[:32],  # routes a conversation to its cache
            "max_output_tokens": self.max_tokens,
            "tools": tools or None,
            "instructions": request.system or None,
        }
        return self.body(fields, "input", self.conversation(request))

    def encoder(self, target: TargetModel) -> Encoder:
        return _Items(target)

    def assembler(self, request: Request) -> Assembler:
        return _Reply(request)


class _Items(Encoder):
    def user(self, text: str, images: list[Image]) -> None:
        self.add({"type": "message", "role": "user", "content": _content(text, images)})

    def result(self, call: str, text: str, images: list[Image], is_error: bool) -> None:
        self.add(
            {"type": "function_call_output", "call_id": call, "output": _content(text, images) if images else text}
        )

    def assistant(self, message: AssistantMessage, calls: list[Call], opaque: Json) -> None:
        # Reasoning is rejected unless the item that it led to follows, which a call recovered from text is not.
        pieces = list(in_order(message.text, calls, [] if message.recovered else opaque.get("layout", [])))
        while pieces and pieces[-1][0] is None:
            pieces.pop()
        for piece, fields in pieces:
            if isinstance(piece, str):
                self.add(_said(piece, fields))
            elif piece:
                call = {"call_id": piece.id, "name": piece.name, "arguments": piece.arguments}
                self.add({"type": "function_call", **call, **fields})
            else:
                self.add(fields)


def _said(text: str, fields: Json) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content, **fields}


def _content(text: str, images: list[Image]) -> list[Json]:
    parts: list[Json] = [{"type": "input_text", "text": text}] if text or not images else []
    return parts + [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in images]


class _Part(msgspec.Struct, omit_defaults=True):
    type: str = ""
    text: str | None = None
    refusal: str | None = None


class _Item(msgspec.Struct):
    type: str = ""
    id: str | None = None
    status: str | None = None
    phase: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None

    def fields(self, *names: str) -> Json:
        return {name: msgspec.to_builtins(value) for name in names if (value := getattr(self, name))}


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None


class _Response(msgspec.Struct):
    model: str | None = None
    status: str | None = None
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: dict[str, Any] | None = None
    error: Any = None


class _Event(msgspec.Struct):
    type: str = ""
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None


_EVENTS = msgspec.json.Decoder(_Event, strict=False)
_CALLS = ("function_call", "custom_tool_call")  # the items that wait for us


class _Reply(Assembler):
    """Deltas are for the reader and the stall timer. The reply is made of the finished items."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._items: list[_Item] = []
        self._began_call = False
        self._usage = _Usage()

    def feed(self, data: bytes) -> None:
        event = decode_event(_EVENTS, data)
        kind = event.type.removeprefix("response.")
        if event.delta and isinstance(event.delta, str):
            self.progress += 1
            if kind in ("output_text.delta", "refusal.delta"):
                self.text.append(event.delta)
            elif kind in ("reasoning_summary_text.delta", "reasoning_text.delta"):
                self.reasoning.append(event.delta)
        elif kind == "reasoning_summary_part.added" and self.reasoning:
            self.reasoning.append("\n\n")
        elif event.item:
            self.progress += 1
            self._began_call |= event.item.type in _CALLS
            if kind == "output_item.done":
                self._items.append(event.item)
            elif event.item.type == "message" and self.text:
                self.text.append("\n\n")
        elif kind in ("completed", "incomplete", "failed"):
            self._end(kind, event.response or _Response())
        elif kind == "error" or event.error:
            raise stream_error(event.error or decode_event(ANY_JSON, data))

    def _end(self, kind: str, response: _Response) -> None:
        if kind == "failed" or response.error:
            raise stream_error(response.error or "the response failed")
        self._items = max(self._items, response.output or [], key=len)
        statuses = [item.status for item in self._items if item.type in ("message", *_CALLS)]
        if "incomplete" in (kind, response.status, *statuses):
            self.finish = str((response.incomplete_details or {}).get("reason") or "max_output_tokens")
        else:
            self.finish = response.status or kind
            if self._began_call or any(item.type in _CALLS for item in self._items):
                self.finished("function_call")
        self.done, self.served, self._usage = True, response.model or "", response.usage or _Usage()
        if not self.text:  # the server sent no deltas
            self.text.append("\n\n".join(_text(item.content) for item in self._items if item.type == "message"))
        if not self.reasoning:
            self.reasoning += [_text(item.summary or item.content) for item in self._items if item.type == "reasoning"]

    def reply(self) -> AssistantMessage:
        calls: list[Call] = []
        layout: list[Json] = []
        texts: list[str] = []
        has_answer = any(item.phase == "final_answer" and _text(item.content).strip() for item in self._items)
        for item in self._items:
            if item.type == "message":
                text, fields = _text(item.content), item.fields("id", "phase")
                if has_answer and item.phase == "commentary":  # no part of the answer, but it goes back as it came
                    self.reasoning += ["\n\n" * any(self.reasoning), text]
                    layout.append({"fields": _said(text, fields)})
                elif text:
                    layout += [{"text": 2}] * bool(texts) + [{"text": len(text), "fields": fields}]
                    texts.append(text)
            elif item.type == "function_call":
                calls.append(Call(item.call_id or "", item.name or "", item.arguments or ""))
                layout.append({"call": True, "fields": item.fields("id")})
            elif item.type == "reasoning" and (item.encrypted_content or item.content):  # a bare id names nothing
                fields = item.fields("type", "id", "summary", "content", "encrypted_content")
                layout.append({"fields": {"summary": [], **fields}})
        if texts:
            self.text = ["\n\n".join(texts)]
        used = self._usage
        usage = usage_of(used.input_tokens, used.output_tokens, used.input_tokens_details, used.output_tokens_details)
        return self.message(calls, usage, {"layout": layout})


def _text(parts: list[_Part] | None) -> str:
    return "".join(part.text or part.refusal or "" for part in parts or ())
