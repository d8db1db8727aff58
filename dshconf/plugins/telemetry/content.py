"""What was said, in the GenAI conventions' message format. Spans get text from a session only through here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import msgspec

from dshconf.session.events import AssistantMessage, Call, Message, ToolResult


def finish_reason(reply: AssistantMessage) -> str:
    return "tool_call" if reply.calls and reply.finish == "stop" else reply.finish


@attrs.frozen
class Content:
    """Prompts, replies and results as span attributes, or nothing while their capture is off."""

    on: bool
    limit: int  # characters of each text

    def text(self, text: str) -> str | None:
        return (text if len(text) <= self.limit else f"{text[: self.limit]}…") if self.on and text else None

    def instructions(self, system: str) -> str | None:
        return self._json([{"type": "text", "content": self.text(system)}]) if system else None

    def messages(self, messages: Sequence[Message]) -> str | None:
        return self._json([*map(self._message, messages)]) if self.on and messages else None

    def _json(self, value: object) -> str | None:
        return msgspec.json.encode(value).decode() if self.on else None

    def _message(self, message: Message) -> dict[str, Any]:
        if isinstance(message, ToolResult):
            part = {"type": "tool_call_response", "id": message.call, "response": self.text(message.text)}
            return {"role": "tool", "parts": [part]}
        if not isinstance(message, AssistantMessage):
            return {"role": "user", "parts": self._parts(text=message.text)}
        parts = [*self._parts(reasoning=message.reasoning, text=message.text), *map(self._call, message.calls)]
        return {"role": "assistant", "parts": parts, "finish_reason": finish_reason(message)}

    def _parts(self, **texts: str) -> list[dict[str, Any]]:
        return [{"type": kind, "content": self.text(text)} for kind, text in texts.items() if text]

    def _call(self, call: Call) -> dict[str, Any]:
        return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": self.text(call.arguments)}
