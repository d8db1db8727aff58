"""A finished trial's log, as a tagger sees it."""

from __future__ import annotations

import codecs
import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import attrs
import msgspec

from dshconf.experiments import results
from dshconf.session import codec
from dshconf.session.displays import implied_call_display
from dshconf.session.events import (
    AssistantMessage,
    Call,
    Event,
    NestedCall,
    SessionStart,
    StepStart,
    ToolResult,
    select,
)
from dshconf.util.errors import Failure

E = TypeVar("E", bound=Event)

# Release 0.1 logged no cause, but its results were made from the notes in its config. These are the notes' causes.
_CAUSES = {name: name for name in ("unknown_tool", "bad_json", "bad_arguments", "cut_off", "timeout", "denied")}
_CAUSES |= {"stuck": "timeout", "refused": "denied", "read_only": "denied", "missing": "bad_arguments"}
_OF_ONE_ROW = {"missing": ("editor",), "refused": ("rules", "hooks")}  # other rows mean something else by these
_SHORTEST_NOTE = 8


@attrs.frozen
class LoggedCall:
    """A call with its result."""

    step: int
    name: str
    arguments: Any  # parsed, or the text if that is no JSON
    kind: str  # read, edit, execute, ...
    cause: str  # why it failed; empty if it did not
    result: ToolResult


@attrs.define(slots=False)
class TrialLog:
    """One trial's session, with each event and call placed in its step."""

    out: Path
    trial: results.Trial
    _first: bytes  # the line with the config, which is half the work of reading a log and is seldom wanted
    _rest: list[Event]

    @classmethod
    def read(cls, out: Path, trial: results.Trial) -> TrialLog:
        return cls(out, trial, *_read(results.session_path(out, trial.session)))

    @property
    def is_empty(self) -> bool:
        return not self._rest

    @functools.cached_property
    def events(self) -> list[Event]:
        return codec.parse(self._first, results.session_path(self.out, self.trial.session))[0] + self._rest

    def steps_of(self, kind: type[E]) -> Iterator[tuple[int, E]]:
        """The events of one class, each after the number of its step."""
        step = 0
        for event in self.events if issubclass(SessionStart, kind) else self._rest:
            if isinstance(event, StepStart):
                step = event.step
            if isinstance(event, kind):
                yield step, event

    @property
    def last_step(self) -> int:
        return next(select(reversed(self._rest), StepStart), StepStart(0)).step

    @property
    def answer(self) -> str:
        return next(select(reversed(self._rest), AssistantMessage), AssistantMessage()).text

    @property
    def diff(self) -> str | None:
        """A git patch. None for a trial that kept none."""
        path = results.diff_path(self.out, self.trial.session)
        return path.read_bytes().decode(errors="replace") if path.is_file() else None

    @functools.cached_property
    def calls(self) -> list[LoggedCall]:
        """Those that have a result, also the ones that a tool or a subagent made."""
        asked: dict[str, Call] = {}
        calls, step = [], 0
        for event in self._rest:
            if isinstance(event, StepStart):
                step = event.step
            elif isinstance(event, AssistantMessage):
                asked |= {call.id: call for call in event.calls}
            elif isinstance(event, NestedCall):
                asked[event.call.id] = event.call
            elif isinstance(event, ToolResult) and (call := asked.get(event.call)):
                name, arguments = call.meant.name, _parsed(call.meant.arguments)
                display = call.display or implied_call_display(name, arguments if isinstance(arguments, dict) else {})
                calls.append(LoggedCall(step, name, arguments, display.kind, self._cause(call, event), event))
                if child := self.subagent(event):
                    calls += [attrs.evolve(each, step=step) for each in child.calls]
        return calls

    def subagent(self, result: ToolResult) -> TrialLog | None:
        """The log of the subagent that gave this result, without any conversation that it inherited."""
        if isinstance(session := result.meta.get("session"), str):
            with contextlib.suppress(Failure, OSError):
                known = {(event.call, event.time) for event in select(self._rest, ToolResult)}
                first, events = _read(results.session_path(self.out, session))
                own = [
                    each for each in events if not isinstance(each, ToolResult) or (each.call, each.time) not in known
                ]
                return TrialLog(self.out, self.trial, first, own)
        return None

    def _cause(self, call: Call, result: ToolResult) -> str:
        if cause := result.meta.get("cause"):
            return str(cause)
        if call.display is None and result.meta.get("exit_code") != 0:
            for text, cause in self._notes:
                if cause == "timeout" and "exit_code" in result.meta and text in result.text[-1000:]:
                    return cause
                if result.is_error and text in result.text[:500]:
                    return cause
        return "failed" if result.is_error else ""

    @functools.cached_property
    def _notes(self) -> list[tuple[str, str]]:
        """The longest fixed text of each note that has a cause, the longest first."""
        start = next(select(self.events, SessionStart), None)
        found = []
        for row, name, note in _notes_in(start.config if start else {}):
            if name in _CAUSES and row in _OF_ONE_ROW.get(name, (row,)):
                text = max(re.split(r"\{[{%].*?[}%]\}", str(note)), key=len).strip()
                found += [(text, _CAUSES[name])] * (len(text) >= _SHORTEST_NOTE)
        return sorted(found, key=lambda each: -len(each[0]))


def _read(path: Path) -> tuple[bytes, list[Event]]:
    """The first line, and the events after it."""
    first, _, rest = path.read_bytes().removeprefix(codecs.BOM_UTF8).partition(b"\n")
    codec.check_format(first, path)
    return first, codec.parse(rest, path, first_line=2)[0]


def _notes_in(tree: dict[str, Any], row: str = "") -> Iterator[tuple[str, str, Any]]:
    for key, node in tree.items():
        if isinstance(node, dict):
            yield from ((row, *note) for note in node.items()) if key == "notes" else _notes_in(node, key)


def _parsed(arguments: str) -> Any:
    try:
        return msgspec.json.decode(arguments)
    except (msgspec.DecodeError, RecursionError):
        return arguments
