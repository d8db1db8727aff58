"""What the model sees, folded from the events."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs
import msgspec

from dshconf.session.events import (
    AssistantMessage,
    Call,
    Event,
    Header,
    Message,
    NestedCall,
    NestedResult,
    Pruned,
    Spend,
    StepStart,
    Summary,
    ToolResult,
    ToolSpec,
    TurnEnd,
    TurnStart,
    Usage,
    UserMessage,
    Withheld,
)


@attrs.frozen
class Request:
    """What is put to the model, before a provider's encoding."""

    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]


@attrs.define(kw_only=True)
class Totals:
    """The tokens and the cost of some requests."""

    usage: Usage = attrs.Factory(Usage)
    cost: float | None = None  # None until something with a price is used
    unpriced: int = 0  # the requests that `cost` leaves out

    def count(self, event: AssistantMessage | Spend) -> None:
        self.usage += event.usage
        if event.cost is not None:
            self.cost = (self.cost or 0.0) + event.cost
        else:
            self.unpriced += 1


@attrs.define
class History(Totals):
    """The conversation as the model sees it, and the session's totals."""

    header: Header = attrs.Factory(lambda: Header("", []))
    messages: list[Message] = attrs.Factory(list)
    open_calls: dict[str, Call] = attrs.Factory(dict)  # made, and not answered yet
    open_nested: dict[str, NestedCall] = attrs.Factory(dict)  # the same for calls that tools made
    turns: int = 0
    in_turn: bool = False  # the newest turn has no end yet
    steps: int = 0

    @classmethod
    def of(cls, events: Iterable[Event]) -> History:
        history = cls()
        for event in events:
            history.add(event)
        return history

    @property
    def unanswered(self) -> bool:
        """Whether the model has something to reply to, with no new message."""
        return bool(self.open_calls or (self.messages and not isinstance(self.messages[-1], AssistantMessage)))

    def is_open(self, call: str) -> bool:
        """Whether the call with that id, the model's or a nested one, has no result yet."""
        return call in self.open_calls or call in self.open_nested

    def request(self) -> Request:
        return Request(self.header.system, self.header.tools, self.messages[:])

    def add(self, event: Event) -> None:
        match event:
            case StepStart():
                self.steps = event.step
            case AssistantMessage():
                if event.text or event.calls:
                    self.messages.append(event)
                self.open_calls = {call.id: call for call in event.calls}
                self.count(event)
            case NestedCall():
                self.open_nested[event.call.id] = event
            case NestedResult():
                self.open_nested.pop(event.call, None)
            case ToolResult():
                self.messages.append(event)
                self.open_calls.pop(event.call, None)
            case UserMessage():
                self.messages.append(event)
            case TurnStart():
                self.turns, self.in_turn = event.turn, True
            case TurnEnd():
                self.in_turn = False
            case Header():
                self.header = event
            case Spend():
                self.count(event)
            case Withheld():
                self.messages = withhold(self.messages, event)
            case Pruned():
                self.messages = [
                    msgspec.structs.replace(old, text=event.texts[old.seq], images=[])
                    if old.seq in event.texts
                    else old
                    for old in self.messages
                ]
            case Summary():
                summary = UserMessage(event.text, source="summary", seq=event.through, time=event.time)
                self.messages = [summary, *(old for old in self.messages if old.seq > event.through)]


def withhold(messages: Iterable[Message], event: Withheld) -> list[Message]:
    """The messages as the model sees them after the event."""

    def seen(message: Message) -> Message:
        text = event.texts.get(message.seq)
        if not isinstance(message, AssistantMessage):
            return message if text is None else msgspec.structs.replace(message, text=text, images=[])
        if text is not None:
            calls = [Call(call.id, call.name, "{}") for call in message.calls]
            return msgspec.structs.replace(message, text=text, calls=calls, reasoning="", opaque={})
        return msgspec.structs.replace(message, reasoning="", opaque={}) if event.reasoning else message

    return [*map(seen, messages)]
