"""Anthropic's Messages protocol, which DeepSeek and llama.cpp also speak."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

import attrs
import msgspec

from dshconf.models.adapter import HttpModel
from dshconf.models.assembly import Assembler, decode_event
from dshconf.models.base import ModelError
from dshconf.models.encoding import Encoder, Json, TargetModel, element, in_order
from dshconf.models.failures import stream_error
from dshconf.session.events import AssistantMessage, Call, Image, Usage
from dshconf.session.history import Request

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_BREAKPOINT_END = b"," + msgspec.json.encode(_BREAKPOINT)[1:]  # takes the place of a block's closing brace


@attrs.define(kw_only=True, eq=False)
class MessagesModel(HttpModel):
    """A model behind Anthropic's Messages protocol."""

    PATH: ClassVar[str] = "/messages"
    LISTING_QUERY: ClassVar[dict[str, int]] = {"limit": 1000}

    max_tokens: int  # the protocol has no default
    key_header: str = "x-api-key"
    cache_breakpoints: bool = True
    # own: signed thinking goes back to the model that wrote it. always: every reply carries thinking, signed or not.
    replay_reasoning: Literal["own", "always", "never"] = "own"

    def pieces(self, request: Request) -> list[bytes]:
        system = {"type": "text", "text": request.system, **(_BREAKPOINT if self.cache_breakpoints else {})}
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
        fields = {
            "model": self.name,
            "stream": True,
            "max_tokens": self.max_tokens,
            "tools": tools or None,
            "system": [system] if request.system.strip() else None,
        }
        return self.body(fields, "messages", self.conversation(request))

    def encoder(self, target: TargetModel) -> Encoder:
        return _Blocks(target, self)

    def assembler(self, request: Request) -> Assembler:
        return _Reply(request)


class _Blocks(Encoder):
    """A part is one block. Roles must alternate, so a block joins the message before it if the role is the same."""

    def __init__(self, target: TargetModel, model: MessagesModel) -> None:
        super().__init__(target)
        self._model, self._role = model, ""
        self._user_ends: list[int] = []  # the last part of each user message

    def user(self, text: str, images: list[Image]) -> None:
        for block in _content(text, images):
            self._add("user", block)

    def result(self, call: str, text: str, images: list[Image], is_error: bool) -> None:
        block = {"type": "tool_result", "tool_use_id": call, "content": _content(text, images) if images else text}
        self._add("user", block | {"is_error": True} if is_error else block)

    def assistant(self, message: AssistantMessage, calls: list[Call], opaque: Json) -> None:
        if not (calls or message.text.strip()):
            return
        replay = self._model.replay_reasoning
        layout = opaque.get("layout", []) if replay != "never" else []
        if replay == "always" and not layout:
            self._add("assistant", {"type": "thinking", "thinking": message.reasoning})
        for piece, fields in in_order(message.text, calls, layout):
            if isinstance(piece, str):
                self._add("assistant", {"type": "text", "text": piece})
            elif piece:
                arguments = msgspec.Raw(piece.arguments)
                self._add("assistant", {"type": "tool_use", "id": piece.id, "name": piece.name, "input": arguments})
            elif replay == "always" or fields.get("signature") or fields.get("data"):
                self._add("assistant", fields)

    def _add(self, role: str, block: Json) -> None:
        part = element(block)
        if role != self._role:
            part = b'%s,{"role":"%s","content":[%s' % (b"]}" if self._role else b"", role.encode(), part[1:])
        if role == "user":
            if role == self._role:
                self._user_ends.pop()
            self._user_ends.append(len(self.parts))
        self._role = role
        self.parts.append(part)

    def encoded(self) -> list[bytes]:
        parts = [*self.parts, b"]}"] if self.parts else []
        # The end of the request before is marked again, since the cache looks back only 20 blocks from a mark.
        for index in self._user_ends[-2:] if self._model.cache_breakpoints else ():
            parts[index] = parts[index][:-1] + _BREAKPOINT_END
        return parts


def _content(text: str, images: list[Image]) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    sources = ({"type": "base64", "media_type": image.media_type, "data": image.data} for image in images)
    return blocks + [{"type": "image", "source": source} for source in sources]


class _OutputDetails(msgspec.Struct):
    thinking_tokens: int | None = None


class _Usage(msgspec.Struct):
    input_tokens: int | None = None  # excludes the two cache counts
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None
    output_tokens_details: _OutputDetails | None = None


class _Piece(msgspec.Struct):
    """The start of a block, or more of one, or more of the message."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Message(msgspec.Struct):
    model: str | None = None
    usage: _Usage | None = None


class _Event(msgspec.Struct):
    type: str = ""
    index: int = 0
    message: _Message | None = None
    content_block: _Piece | None = None
    delta: _Piece | None = None
    usage: _Usage | None = None
    error: Any = None


_EVENTS = msgspec.json.Decoder(_Event, strict=False)


@attrs.define
class _Block:
    start: _Piece
    content: list[str] = attrs.Factory(list)
    signature: list[str] = attrs.Factory(list)


class _Reply(Assembler):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._blocks: list[_Block] = []
        self._open: dict[int, _Block] = {}
        self._usage = _Usage()

    def feed(self, data: bytes) -> None:
        event = decode_event(_EVENTS, data)
        if event.type == "content_block_delta" and event.delta:
            if event.index not in self._open:
                raise ModelError("server", "the stream continues a block that it never began")
            self._extend(self._open[event.index], event.delta)
        elif event.type == "content_block_start" and event.content_block:
            self._blocks.append(block := _Block(event.content_block))
            self._open[event.index] = block
            self._extend(block, block.start)
            self.progress += 1
        elif event.type == "message_start" and event.message:
            self.served = event.message.model or ""
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self.finished(event.delta.stop_reason if event.delta else None)
            self._count(event.usage)
        elif event.type == "message_stop":
            self.done = True
        elif event.type == "error" or event.error:
            raise stream_error(event.error or data.decode(errors="replace"))

    def _extend(self, block: _Block, piece: _Piece) -> None:
        if more := piece.text or piece.thinking or piece.partial_json:
            block.content.append(more)
            self.progress += 1
            if block.start.type in ("text", "thinking"):
                (self.text if block.start.type == "text" else self.reasoning).append(more)
        if piece.signature:
            block.signature.append(piece.signature)

    def _count(self, usage: _Usage | None) -> None:
        """Counts are totals so far, and a later event may leave some out."""
        if usage:
            given = {name: count for name, count in msgspec.structs.asdict(usage).items() if count is not None}
            self._usage = msgspec.structs.replace(self._usage, **given)

    def reply(self) -> AssistantMessage:
        calls: list[Call] = []
        layout: list[Json] = []
        for block in self._blocks:
            start, content = block.start, "".join(block.content)
            if start.type == "text":
                layout.append({"text": len(content)})
            elif start.type == "tool_use":
                whole = msgspec.json.encode(start.input or {}).decode()
                calls.append(Call(start.id or "", start.name or "", content or whole))
                layout.append({"call": True})
            elif start.type == "thinking":
                fields = {"type": "thinking", "thinking": content, "signature": "".join(block.signature)}
                layout.append({"fields": fields})
            elif start.type == "redacted_thinking":
                layout.append({"fields": {"type": "redacted_thinking", "data": start.data}})
        used = self._usage
        cached, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
        thought = (used.output_tokens_details or _OutputDetails()).thinking_tokens or 0
        usage = Usage((used.input_tokens or 0) + cached + written, used.output_tokens or 0, cached, written, thought)
        opaque = {"layout": layout} if any("fields" in entry for entry in layout) else {}
        return self.message(calls, usage, opaque)
