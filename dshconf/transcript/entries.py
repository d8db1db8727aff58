"""The things in a transcript: messages, replies, calls and notes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import attrs
import msgspec

from dshconf.session import events as log
from dshconf.session.displays import implied_call_display, implied_event_display
from dshconf.transcript.wording import count, duration, first_line

# Causes of a turn's end that a later process logs, with the results of the calls that were left open.
LATE_ENDINGS = {"resume": "the process ended in this turn, and was resumed", "fork": "the fork branches off here"}
_ARGUMENTS = msgspec.json.Decoder(dict[str, Any])
_UNFINISHED = {"interrupted": "interrupted", "not_started": "not started"}


class Message(msgspec.Struct):
    """Text in the user's role, from the user or from a plugin."""

    kind: ClassVar[str] = "message"
    event: log.UserMessage
    dropped: str = ""  # how a compaction changed it for the model: "summarised" or "pruned"


class Reply(msgspec.Struct):
    """The model's text and reasoning."""

    kind: ClassVar[str] = "reply"
    event: log.AssistantMessage


@attrs.frozen
class Note:
    """Anything that is not conversation: the prompt, a retry, a compaction, an ending, a plugin's event."""

    kind: ClassVar[str] = "note"
    seq: int
    label: str
    title: str
    body: str = ""
    tone: str = "plain"  # or good, warn, bad
    quiet: bool = False  # a running front end tells the user of it another way


@attrs.define
class Card:
    """A call with its approvals and its result."""

    kind: ClassVar[str] = "card"
    call: log.Call
    arguments: dict[str, Any] | None  # after any repair; None where the model wrote no JSON object
    display: log.CallDisplay
    nested: list[Card] = attrs.Factory(list)  # the calls that the tool made
    approvals: list[Note] = attrs.Factory(list)
    result: log.ToolResult | None = None
    seconds: float | None = None  # since the reply, or the result before this one
    pruned: str | None = None  # what the model sees of the result after a prune
    subagent: str = ""  # the session that it started, which is known before any result

    @classmethod
    def of(cls, call: log.Call) -> Card:
        arguments = arguments_of(call.meant)
        return cls(call, arguments, call.display or implied_call_display(call.name, arguments or {}))

    def with_nested(self) -> Iterator[Card]:
        """This card and all that lie within it."""
        yield self
        for card in self.nested:
            yield from card.with_nested()

    @property
    def fields(self) -> dict[str, str]:
        """Each argument as text."""
        if self.arguments is None:
            return {"arguments": self.call.arguments}
        given = ((name, value) for name, value in self.arguments.items() if value is not None)
        return {name: value if isinstance(value, str) else as_json(value, indent=0) for name, value in given}

    @property
    def headline(self) -> str:
        """The tool's title for the call, or its leading short arguments, in one line."""
        if plan := self.plan:
            return f"{sum(status == 'completed' for status, _ in plan)} of {len(plan)} done"
        if self.display.title:
            return first_line(self.display.title, 160)
        first, *rest = [*self.fields.values()] or [""]
        return first_line(" ".join([first, *(value for value in rest[:1] if "\n" not in value)]), 160)

    @property
    def details(self) -> dict[str, str]:
        """The arguments, unless the headline says all of them."""
        return {} if self.headline == " ".join(self.fields.values()) else self.fields

    @property
    def problem(self) -> str:
        """A word or two, unless the call went well."""
        if not self.result:
            return "no result"
        if unfinished := _UNFINISHED.get(self.meta("cause")):
            return unfinished
        if self.seconds is None:
            return "interrupted"
        if code := self.result.meta.get("exit_code"):
            return f"exit {code}"
        return "error" if self.result.is_error else ""

    @property
    def proposal(self) -> str:
        """The Markdown that the call puts to the user, such as a plan."""
        return self.fields.get(self.display.prose, "") if self.display.prose else ""

    @property
    def repairs(self) -> str:
        """What was mended before the call ran, in one line."""
        made = self.result.meta.get("repairs") if self.result else None
        listed = [repair for repair in made if isinstance(repair, dict)] if isinstance(made, list) else []
        return "; ".join(f"{str(r.get('kind')).replace('_', ' ')} {r.get('detail')}" for r in listed)

    def meta(self, name: str) -> str:
        """A text in the result's `meta`, such as the `diff`, if it has one."""
        value = self.result.meta.get(name) if self.result else None
        return value if isinstance(value, str) else ""

    @property
    def session(self) -> str:
        """The id of its subagent's session, if it has one."""
        return self.meta("session") or self.subagent

    @property
    def plan(self) -> list[tuple[str, str]]:
        """The status and the text of each item."""
        items = self.result.meta.get("plan") if self.result else None
        return [_plan_item(item) for item in items] if isinstance(items, list) else []


def _plan_item(item: Any) -> tuple[str, str]:
    if not isinstance(item, dict):
        return "pending", str(item)
    return str(item.get("status", "pending")), " ".join(str(item[key]) for key in item if key != "status")


Entry = Message | Reply | Card | Note


def arguments_of(call: log.Call) -> dict[str, Any] | None:
    try:
        return _ARGUMENTS.decode(call.arguments)
    except (msgspec.DecodeError, RecursionError):
        return None


def as_json(value: Any, indent: int = 2) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()


def is_bookkeeping(event: log.Event) -> bool:
    """Whether the event is routine, with nothing to read."""
    is_hidden = bool((display := _display(event)) and display.hidden)
    return is_hidden or isinstance(event, log.Fingerprint | log.SubagentStart)


def note_for(event: log.Event) -> Note:
    match event:
        case log.Header():
            tools = (f"# {tool.name}\n{tool.description}\n{as_json(tool.parameters, 0)}" for tool in event.tools)
            title = f"{count(len(event.system), 'character')}, {count(len(event.tools), 'tool')}"
            return Note(event.seq, "prompt", title, "\n\n".join([event.system, *tools]))
        case log.AttemptFailed():
            then = "gave up" if event.wait is None else f"tried again after {duration(event.wait)}"
            return Note(event.seq, "retry", f"attempt {event.attempt}: {event.error}; {then}", tone="warn")
        case log.ApprovalAsked():
            action = first_line(event.action, 160)
            whole = "" if action == event.action.strip() else event.action
            return Note(event.seq, "asked", ": ".join(filter(None, [action, event.reason])), whole)
        case log.ApprovalDecided():
            label, tone = ("allowed", "good") if event.allowed else ("denied", "bad")
            return Note(event.seq, label, f"{first_line(event.action, 160)} (by {event.by})", tone=tone)
        case log.TurnEnd():
            tone = {"completed": "good", "failed": "bad"}.get(event.status, "warn")
            return Note(event.seq, event.status, event.error or LATE_ENDINGS.get(event.cause, event.cause), tone=tone)
        case log.Spend():
            return Note(event.seq, "spend", f"{event.source}: {event.usage.input:,} in, {event.usage.output:,} out")
        case log.ConfigChange():
            return Note(event.seq, "config", "changed from here on")
    return _plugin_note(event)


def _display(event: log.Event) -> log.EventDisplay | None:
    """An event that was read back has the display that it was logged with, so no plugin has to be imported."""
    if not isinstance(event, log.Extension):
        return event.event_display()
    try:
        return msgspec.convert(event.fields[log.DISPLAY], log.EventDisplay)
    except (KeyError, msgspec.ValidationError):
        return implied_event_display(event.fields)


def _plugin_note(event: log.Event) -> Note:
    if display := _display(event):
        title = display.title or first_line(display.body, 160)
        body = "" if title == display.body.strip() else display.body
        tone = display.tone if display.tone in ("good", "warn", "bad") else "plain"
        return Note(event.seq, display.label or event.type, title, body, tone, display.quiet)
    fields = event.fields if isinstance(event, log.Extension) else msgspec.to_builtins(event)
    own = {name: value for name, value in fields.items() if name not in ("type", "seq", "time")}
    title = f"{event.type} {first_line(as_json(own, 0), 100)}"
    return Note(event.seq, "event", title, as_json(own) if own else "", quiet=True)
