"""What waits in a session: messages for the agent, and requests for the user. Both are folded from the log."""

from __future__ import annotations

import hashlib

import attrs

from dshconf.session import events as log
from dshconf.session.events import Event, EventDisplay, Extension, select


class Queued(Event, tag="queue/added"):
    session: str  # a fork does not inherit the queue
    text: str
    images: list[log.Image] = []  # noqa: RUF012
    steer: bool = False  # for the next step, not the next turn

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


class Unqueued(Event, tag="queue/removed"):
    item: int  # its seq

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


class QuestionAsked(Event, tag="question/asked"):
    call: str
    text: str
    options: list[str] = []  # noqa: RUF012

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


_OWN: dict[str, type[Event]] = {str(kind.__struct_config__.tag): kind for kind in (Queued, Unqueued, QuestionAsked)}


@attrs.frozen
class Ask:
    """An approval, or else a question."""

    call: str
    text: str
    reason: str = ""
    options: tuple[str, ...] = ()
    is_question: bool = False
    midway: bool = False  # the call had begun, as a subagent's has, so it must not be run again
    diff: str = ""

    @property
    def id(self) -> str:
        """The same after a restart, and never that of another action."""
        return hashlib.sha256(ascii((self.call, self.text, self.is_question)).encode()).hexdigest()[:24]


@attrs.define
class Backlog:
    session: str
    queue: dict[int, Queued] = attrs.Factory(dict)
    asks: dict[str, Ask] = attrs.Factory(dict)  # by call
    _midway: bool = False

    def add(self, event: Event) -> None:
        if isinstance(event, Extension) and event.type in _OWN:
            event = next(select([event], _OWN[event.type]))
        match event:
            case log.Spend() | log.AssistantMessage():
                self._midway = isinstance(event, log.Spend)
            case log.ToolResult() | log.ApprovalDecided():
                self.asks.pop(event.call, None)
            case log.TurnStart() | log.TurnEnd():
                self.asks.clear()
            case log.ApprovalAsked():
                self.asks[event.call] = Ask(
                    event.call, event.action, event.reason, midway=self._midway, diff=event.diff
                )
            case QuestionAsked():
                self.asks[event.call] = Ask(event.call, event.text, "", tuple(event.options), True, self._midway)
            case Queued() if event.session == self.session:
                self.queue[event.seq] = event
            case Unqueued():
                self.queue.pop(event.item, None)
