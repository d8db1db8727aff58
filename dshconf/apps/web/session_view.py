"""One session as the pages see it: its log, read as far as any process has written it."""

from __future__ import annotations

import time
from pathlib import Path

import attrs

from dshconf.apps.conversation.pending import Pending, Request
from dshconf.apps.conversation.recovery import is_cut_off
from dshconf.apps.web.experiments.catalog import TrialOf, trial_of
from dshconf.apps.web.live import LiveSession
from dshconf.session import codec, store
from dshconf.session.config import Config
from dshconf.session.events import (
    AssistantMessage,
    ConfigChange,
    Event,
    SessionStart,
    Summary,
    ToolResult,
    TurnEnd,
    UserMessage,
)
from dshconf.session.history import History
from dshconf.session.requests import last_config
from dshconf.transcript.entries import Card
from dshconf.transcript.view import Block, Transcript
from dshconf.util.errors import ConfigError
from dshconf.util.text import first_line

_LOCK_CHECKS = 0.25  # seconds between two


@attrs.define(eq=False)
class SessionView:
    """A session's log, folded into what its pages show. `refresh` reads what has been added."""

    path: Path
    is_trial: bool  # of a sweep, whose record is never changed
    live: LiveSession | None = None  # while this server has the session open
    trial: TrialOf | None = None  # which one it is, if a listed sweep says
    version: int = 0  # rises with each change
    elsewhere: bool = False  # another process has the session open
    is_handed_over: bool = False  # the user closed it here, so only a message opens it again
    notices: list[str] = attrs.Factory(list)  # shared with its open agent, which they outlast
    events: list[Event] = attrs.field(factory=list, repr=False)
    transcript: Transcript = attrs.field(
        default=attrs.Factory(lambda self: Transcript(self.is_trial), True), repr=False
    )
    history: History = attrs.field(factory=History, repr=False)
    pending: Pending = attrs.Factory(lambda self: Pending(self.path.stem), takes_self=True)
    config: Config = attrs.Factory(lambda: Config({}))
    plan: list[tuple[str, str]] = attrs.Factory(list)
    children: list[tuple[str, str, bool]] = attrs.Factory(list)  # see `Library.children`
    context: int = 0  # tokens in the newest request and its reply
    window: int = 0  # that of the model which gave the reply, if its config does not say
    _touched: list[list[Block]] = attrs.field(factory=list, repr=False)  # by each event
    _ended_short: bool = False  # as the last turn ended: a later summary or `!command` asks for no answer
    _given_title: str = ""
    _own_title: str = ""  # the first message that it did not inherit
    _offset: int = 0
    _line: int = 1
    _lock_checked: float = 0.0

    @property
    def id(self) -> str:
        return self.path.stem

    @property
    def name(self) -> str:
        return store.name_of(self.path)

    @property
    def title(self) -> str:
        return self._given_title or self._own_title or self.transcript.title or f"Session {self.id}"

    @property
    def can_continue(self) -> bool:
        """Whether the last turn stopped short of an answer, and nothing else is under way."""
        return (self._ended_short or self.history.in_turn) and self._lacks_answer and not (self.busy or self.asks)

    @property
    def _lacks_answer(self) -> bool:
        return self.history.unanswered or is_cut_off(self.history)

    @property
    def resuming(self) -> str:
        """The `resume=ID` override."""
        if self.is_trial:
            raise ConfigError("a trial's log is a record of its sweep; fork it to go on")
        return f"resume={self.name}"

    @property
    def busy(self) -> bool:
        return self.live.conversation.in_turn if self.live else self.elsewhere and self.history.in_turn

    @property
    def asks(self) -> list[Request]:
        """What the user has to answer. The log knows, unless an agent of this server is the one that waits."""
        if self.live and (self.busy or self.live.requests):
            return list(self.live.requests)
        return [ask for ask in self.pending.requests.values() if self._awaits(ask)]

    @property
    def status(self) -> str:
        if self.asks:
            return "waiting"
        return "running" if self.busy else self.transcript.status

    @property
    def is_subagent(self) -> bool:
        return self.transcript.parent is not None and self.transcript.parent.relation == "subagent"

    def is_under_way(self, block: Block) -> bool:
        return block.step == self.transcript.steps > 0 and bool(self.busy or self.asks) and self.history.in_turn

    def _awaits(self, ask: Request) -> bool:
        """A nested call does not outlive the process that made it."""
        return ask.call in self.history.open_calls or (ask.call in self.history.open_nested and self.busy)

    def is_plan(self, ask: Request) -> bool:
        nested = self.history.open_nested.get(ask.call)
        call = nested.call if nested else self.history.open_calls.get(ask.call)
        return call is not None and Card.of(call).proposal == ask.text

    def refresh(self) -> None:
        try:
            if self.path.stat().st_size > self._offset:
                self._read()
            if time.monotonic() - self._lock_checked > _LOCK_CHECKS:
                self.check_file()
        except FileNotFoundError as error:
            raise ConfigError(f"session {self.id} has been deleted") from error

    def check_file(self) -> None:
        """Read what changes without an event: who has the log open, its title, and a trial's reward."""
        before = self.elsewhere, self._given_title, self.trial
        self.trial = trial_of(self.path) if self.is_trial else None
        self.elsewhere = not self.live and store.describe(self.path, exact=False).running
        self._given_title, self._lock_checked = store.given_title(self.path), time.monotonic()
        self.version += before != (self.elsewhere, self._given_title, self.trial)

    def changed_since(self, count: int) -> list[Block]:
        """The blocks that differ from when the log had that many events, in order."""
        return sorted({block for blocks in self._touched[count:] for block in blocks}, key=lambda block: block.index)

    def _read(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            data = file.read()
        data = data[: data.rfind(b"\n") + 1]  # not a torn line, which a later writer replaces
        for event in codec.parse(data, self.path, self._line)[0]:
            self._add(event)
        self._offset, self._line = self._offset + len(data), self._line + data.count(b"\n")
        self.version += bool(data)

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self.history.add(event)
        self.pending.add(event)
        self._touched.append(blocks := self.transcript.add(event))
        match event:
            case AssistantMessage() if event.usage.input:
                self.context, self.window = event.usage.input + event.usage.output, event.window
            case ToolResult() if "plan" in event.meta:
                self.plan = next((card.plan for card in blocks[0].cards if card.result is event), self.plan)
            case UserMessage(source="user") if event.time >= self.transcript.started and not self._own_title:
                self._own_title = first_line(event.text, 100)
            case TurnEnd():
                self._ended_short = event.status != "completed" and self._lacks_answer
            case Summary():
                self.context = 0
            case SessionStart() | ConfigChange():
                self.config = last_config([event])
