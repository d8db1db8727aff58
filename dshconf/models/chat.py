"""The chat-completions protocol: DeepSeek, Ollama, llama.cpp and other compatible servers."""

from __future__ import annotations

import itertools
from collections import deque
from typing import Any, ClassVar, Literal

import attrs

from dshconf.models.adapter import HttpModel
from dshconf.models.assembly import Assembler
from dshconf.models.chat_reply import ChatReply
from dshconf.models.encoding import Encoder, Json, TargetModel, data_url, element
from dshconf.session.events import AssistantMessage, Call, Image
from dshconf.session.history import Request
from dshconf.util.settings import typed


@attrs.define(kw_only=True, eq=False, repr=False, field_transformer=typed)
class ChatModel(HttpModel):
    """A model behind the chat-completions protocol. Its fields are the ways in which servers differ."""

    PATH: ClassVar[str] = "/chat/completions"

    system_role: str = "system"
    max_tokens_field: str = "max_tokens"
    # own: reasoning goes back to the model that wrote it. always: every reply carries its reasoning, or an empty one.
    replay_reasoning: Literal["own", "always", "never"] = "own"
    think_tags: bool = False  # take a leading <think> block as reasoning
    reports_cost: bool = False  # the usage holds a `cost` in US dollars
    alternate_roles: bool | list[str] = False  # two user messages become one, and none follows a tool result
    cache_breakpoints: bool | list[str] = False
    unsigned_call: dict[str, Any] | None = None  # the `extra_content` of a reply's first call, if it came with none

    @property
    def priced(self) -> bool:
        return self.reports_cost or self.prices_of(self.name) is not None

    def pieces(self, request: Request) -> list[bytes]:
        fields = {
            "model": self.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            self.max_tokens_field: self.max_tokens,
            "tools": [{"type": "function", "function": spec} for spec in request.tools] or None,
        }
        system = {"role": self.system_role, "content": request.system}
        first = element(_marked(system) if self.applies(self.cache_breakpoints) else system) if request.system else b""
        return self.body(fields, "messages", self.conversation(request), first)

    def encoder(self, target: TargetModel) -> Encoder:
        return _Messages(target, self)

    def assembler(self, request: Request) -> Assembler:
        return ChatReply(request, self.think_tags, self.finish_reasons)


class _Messages(Encoder):
    """A part is one message."""

    def __init__(self, target: TargetModel, model: ChatModel) -> None:
        super().__init__(target)
        self._model = model
        self._alternates, self._is_marked = map(model.applies, (model.alternate_roles, model.cache_breakpoints))
        self._images: list[Image] = []  # a tool message holds only text, so the images of a step follow its results
        self._last: Json = {"role": ""}
        self._ends: deque[tuple[int, Json]] = deque(maxlen=2)  # the last message before a reply, with its place

    def add(self, item: Json) -> None:
        if self._alternates and item["role"] == self._last["role"] == "user":
            self.parts.pop()
            item = _merged(self._last, item)
        elif self._alternates and (item["role"], self._last["role"]) == ("user", "tool"):
            super().add(self._bridge())
        super().add(item)
        self._last = item

    def user(self, text: str, images: list[Image]) -> None:
        self._end_step()
        self.add(_user(text, images))

    def result(self, call: str, text: str, images: list[Image], is_error: bool) -> None:
        self.add({"role": "tool", "tool_call_id": call, "content": text or self.target.notes.empty})
        self._images += images

    def assistant(self, message: AssistantMessage, calls: list[Call], opaque: Json) -> None:
        self._end_step()
        if self._last["role"] in ("user", "tool"):
            self._ends.append((len(self.parts) - 1, self._last))
        replay, field = self._model.replay_reasoning, opaque.get("field", "reasoning_content")
        wire: Json = {"role": "assistant", "content": message.text}
        if replay == "always":
            wire["reasoning_content"] = message.reasoning
        elif replay == "own" and message.origin == self.target.origin:
            if message.reasoning and field == "content":
                wire[field] = [{"type": "thinking", "thinking": _blocks(message.reasoning)}, *_blocks(message.text)]
            elif message.reasoning and not self._model.think_tags:
                wire[field] = message.reasoning
            if "details" in opaque:
                wire["reasoning_details"] = opaque["details"]
        if calls:
            extras = opaque.get("extras") or [self._model.unsigned_call]
            wire["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                | ({"extra_content": extra} if extra else {})
                for call, extra in itertools.zip_longest(calls, extras[: len(calls)])
            ]
        self.add(wire)

    def encoded(self) -> list[bytes]:
        if not (self._images or self._is_marked):
            return self.parts
        parts, last = self.parts[:], self._last
        if self._images:
            last = _user("", self._images)
            parts += map(element, [self._bridge(), last] if self._alternates else [last])
        # The end of the request before is marked again, since the cache looks back only 20 blocks from a mark.
        for index, message in [*self._ends, (-1, last)][-2:] if self._is_marked and parts else ():
            parts[index] = element(_marked(message))
        return parts

    def _end_step(self) -> None:
        if self._images:
            self.add(_user("", self._images))
            self._images = []

    def _bridge(self) -> Json:
        wire = {"role": "assistant", "content": self.target.notes.bridge or self.target.notes.empty}
        return wire | {"reasoning_content": ""} if self._model.replay_reasoning == "always" else wire


def _blocks(content: str | list[Json]) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _user(text: str, images: list[Image]) -> Json:
    pictures = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": [*_blocks(text), *pictures] if images else text}


def _merged(first: Json, second: Json) -> Json:
    one, two = first["content"], second["content"]
    are_texts = isinstance(one, str) and isinstance(two, str)
    return {"role": "user", "content": f"{one}\n\n{two}" if are_texts else _blocks(one) + _blocks(two)}


def _marked(message: Json) -> Json:
    """The message with a cache breakpoint at its end."""
    if not (blocks := _blocks(message["content"])):
        return message
    return message | {"content": [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral"}}]}
