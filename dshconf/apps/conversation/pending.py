"""What waits in a session: messages for the agent, and requests for the user. Both are folded from the log."""

from __future__ import annotations

import attrs

from dshconf.permissions.approval import Approval, Question
from dshconf.session import events as log
from dshconf.session import trust
from dshconf.session.events import Event, EventDisplay, Extension, select


class Queued(Event, tag="queue/added"):
    """A message that was typed while the agent was busy."""

    session: str  # a fork does not inherit the queue
    text: str
    images: list[log.Image] = []  # noqa: RUF012
    steer: bool = False  # for the next step, not the next turn

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


class Unqueued(Event, tag="queue/removed"):
    """The end of a message's wait: it was sent or withdrawn."""

    item: int  # its seq

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


class QuestionAsked(Event, tag="question/asked"):
    """A question that was put to the user."""

    call: str
    text: str
    options: list[str] = []  # noqa: RUF012

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


class QuestionAnswered(Event, tag="question/answered"):
    """The user's answer to a question, which is empty if they declined."""

    call: str
    text: str
    answer: str

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


_OWN: dict[str, type[Event]] = {
    str(kind.__struct_config__.tag): kind for kind in (Queued, Unqueued, QuestionAsked, QuestionAnswered)
}


@attrs.frozen
class Request:
    """An approval or a question that waits for the user."""

    id: int  # the seq of its event, so it is the same after a restart and never that of another
    asked: Approval | Question

    @property
    def call(self) -> str:
        return self.asked.call

    @property
    def is_question(self) -> bool:
        return isinstance(self.asked, Question)

    @property
    def text(self) -> str:
        return self.asked.text if isinstance(self.asked, Question) else self.asked.action


@attrs.define
class Pending:
    """The queue and the unanswered requests of one session. Give it each event in turn."""

    session: str
    queue: dict[int, Queued] = attrs.Factory(dict)  # by seq, so in the order typed
    requests: dict[int, Request] = attrs.Factory(dict)
    _is_own: bool = True

    def add(self, event: Event) -> None:
        if isinstance(event, Extension) and event.type in _OWN:
            event = next(select([event], _OWN[event.type]))
        match event:
            case log.SessionStart() | log.ConfigChange():
                self._is_own = trust.is_own(event)
            case log.ApprovalAsked() | QuestionAsked() | Queued() if not self._is_own:
                pass  # someone else's log gives its conversation only
            case log.ApprovalAsked():
                asked = Approval(event.call, event.action, event.reason, event.diff, event.folder, event.once_only)
                self._ask(event, asked)
            case QuestionAsked():
                self._ask(event, Question(event.call, event.text, tuple(event.options)))
            case log.ApprovalDecided():
                self._answer(event.call, event.action)
            case QuestionAnswered():
                self._answer(event.call, event.text)
            case log.ToolResult() if self.requests:
                self.requests = {id: request for id, request in self.requests.items() if request.call != event.call}
            case log.TurnStart() | log.TurnEnd():
                self.requests.clear()
            case Queued() if event.session == self.session:
                self.queue[event.seq] = event
            case Unqueued():
                self.queue.pop(event.item, None)

    def _ask(self, event: Event, asked: Approval | Question) -> None:
        self.requests[event.seq] = Request(event.seq, asked)

    def _answer(self, call: str, text: str) -> None:
        if same := [id for id, request in self.requests.items() if (request.call, request.text) == (call, text)]:
            del self.requests[same[0]]
