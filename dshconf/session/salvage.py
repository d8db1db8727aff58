"""A usable copy of a damaged log."""

from __future__ import annotations

import codecs
import contextlib
from pathlib import Path

import attrs
import msgspec

from dshconf.session import codec, trust
from dshconf.session.config import Config
from dshconf.session.events import (
    FORMAT,
    AssistantMessage,
    Event,
    NestedResult,
    Parent,
    Pruned,
    SessionStart,
    StepStart,
    Summary,
    ToolResult,
    TurnEnd,
    TurnStart,
    UserMessage,
)
from dshconf.session.history import History
from dshconf.session.log import new_id
from dshconf.util.home import private_folder, write_private


@attrs.define
class Salvage:
    """Keeps every event that can be read, and mends the pairs of calls and results that the damage broke."""

    lost_result: str  # what the model reads in place of a result that is gone
    events: list[Event] = attrs.Factory(list)
    dropped: list[int] = attrs.Factory(list)  # line numbers
    _history: History = attrs.Factory(History)
    _moved: dict[int, int] = attrs.Factory(dict)  # old seq to new

    def copy(self, path: Path, fallback: Config) -> Path:
        """Write the copy into the store. `fallback` is its config if the log's first line is lost."""
        codec.check_format(data := path.read_bytes().removeprefix(codecs.BOM_UTF8), path)
        for number, line in enumerate(data.split(b"\n"), 1):
            event = None
            with contextlib.suppress(*codec.UNREADABLE):
                event = codec.decode(line)
            if not self.events and not isinstance(event, SessionStart):
                self._add(start := SessionStart(FORMAT, "", fallback.saved(), time=path.stat().st_mtime))
                trust.sign(start)
            if line.strip() and not (event and self._keep(event)):
                self.dropped.append(number)
        trust.recognise(path, self.events)
        trust.keep(self.events)
        name, parent = new_id(), Parent(path.stem, self._history.steps, "salvage")
        self.events[0] = msgspec.structs.replace(self.events[0], id=name, parent=parent)
        target = private_folder("sessions") / f"{name}.jsonl"
        write_private(target, "".join(codec.encode(event).decode() + "\n" for event in self.events))
        return target

    def _keep(self, event: Event) -> bool:
        waiting = list(self._history.open_calls)
        match event:
            case SessionStart() if self.events:
                return False
            case NestedResult():
                if event.call not in self._history.open_nested:
                    return False
            case ToolResult() if event.call not in waiting:
                return False
            case ToolResult():
                self._answer(waiting[: waiting.index(event.call)])
            case AssistantMessage() | UserMessage() | StepStart() | TurnStart() | TurnEnd():
                self._answer(waiting)
            case Pruned():
                event.texts = {self._moved[seq]: text for seq, text in event.texts.items() if seq in self._moved}
            case Summary():
                event.through = max((new for old, new in self._moved.items() if old <= event.through), default=0)
                after = next((kept for kept in self._history.messages if kept.seq > event.through), None)
                if isinstance(after, ToolResult):  # it would part a call from its result
                    return False
        self._moved[event.seq] = len(self.events)
        self._add(event)
        return True

    def _answer(self, calls: list[str]) -> None:
        for call in [*self._history.open_nested] if calls else ():
            self._add(NestedResult(call, self.lost_result, is_error=True, time=self.events[-1].time))
        for call in calls:
            self._add(ToolResult(call, self.lost_result, is_error=True, time=self.events[-1].time))

    def _add(self, event: Event) -> None:
        event.seq = len(self.events)
        self.events.append(event)
        self._history.add(event)
