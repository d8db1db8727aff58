"""A stand-in that plays fixed replies from the config, for the demo and for trying a setup without a key."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.models.base import Delta, Model, ModelError
from dshconf.session.events import AssistantMessage, Call
from dshconf.session.history import Request
from dshconf.util.settings import typed


class Line(msgspec.Struct, forbid_unknown_fields=True):
    """One reply of a script: text, a tool call, or both."""

    text: str = ""
    tool: str = ""
    arguments: dict[str, Any] = {}


@attrs.frozen(kw_only=True, field_transformer=typed)
class ScriptedModel:
    """The `model=scripted` row, which gives the replies of its script in order."""

    script: list[Line]
    name: str = "scripted"
    context_window: int = 1_000_000
    max_tokens: int | None = None
    priced = True

    def mount(self, ctx: Context) -> None:
        ctx.provide(Model, self)

    def check(self) -> None:
        """It needs no key."""

    def encode(self, request: Request) -> bytes:
        messages = [{"type": message.type, "text": message.text} for message in request.messages]
        return msgspec.json.encode({"system": request.system, "tools": request.tools, "messages": messages})

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> AssistantMessage:
        played = sum(isinstance(message, AssistantMessage) for message in request.messages)
        if played >= len(self.script):
            raise ModelError("refused", "the script has ended")
        line = self.script[played]
        on_delta(Delta(line.text))
        calls = [Call(f"call_{played}", line.tool, msgspec.json.encode(line.arguments).decode())] if line.tool else []
        return AssistantMessage(line.text, calls=calls, cost=0.0, served=self.name)
