"""The things in a transcript: messages, replies, calls and notes."""

from __future__ import annotations

from typing import Any, ClassVar

import attrs
import msgspec

from dshconf.session import events as log
from dshconf.transcript.wording import count, duration, first_line

# Causes of a turn's end that a later process logs, with the results of the calls that were left open.
LATE_ENDINGS = {"resume": "the process ended in this turn, and was resumed", "fork": "the fork branches off here"}
_ARGUMENTS = msgspec.json.Decoder(dict[str, Any])
_BOOKKEEPING = {
    "session/fingerprint",
    "checkpoint/taken",
    "checkpoint/rewound",
    "context/briefed",
    "question/asked",
    "queue/added",
    "queue/removed",
}


@attrs.define
class Message:
    """Text in the user's role, from the user or from a plugin."""

    kind: ClassVar[str] = "message"
    event: log.UserMessage
    dropped: str = ""  # how a compaction changed it for the model: "summarised" or "pruned"


@attrs.define
class Reply:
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


@attrs.define
class Card:
    """A call with its approvals and its result."""

    kind: ClassVar[str] = "card"
    call: log.Call
    arguments: dict[str, Any] | None  # None where the model wrote no JSON object
    approvals: list[Note] = attrs.Factory(list)
    result: log.ToolResult | None = None
    seconds: float | None = None  # since the reply, or the result before this one
    pruned: str | None = None  # what the model sees of the result after a prune

    @classmethod
    def of(cls, call: log.Call) -> Card:
        try:
            return cls(call, _ARGUMENTS.decode(call.arguments))
        except (msgspec.DecodeError, RecursionError):
            return cls(call, None)

    @property
    def fields(self) -> dict[str, str]:
        """Each argument as text."""
        if self.arguments is None:
            return {"arguments": self.call.arguments}
        given = ((name, value) for name, value in self.arguments.items() if value is not None)
        return {name: value if isinstance(value, str) else as_json(value, indent=0) for name, value in given}

    @property
    def headline(self) -> str:
        """The leading short arguments, in one line."""
        if plan := self.plan:
            return f"{sum(status == 'completed' for status, _ in plan)} of {len(plan)} done"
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
        if self.seconds is None:
            return "interrupted"
        if code := self.result.meta.get("exit_code"):
            return f"exit {code}"
        return "error" if self.result.is_error else ""

    @property
    def proposal(self) -> str:
        """The Markdown of a plan that is put to the user."""
        return self.fields["plan"] if [*self.fields] == ["plan"] else ""

    def meta(self, name: str) -> str:
        """The `diff` or the subagent's `session`, if the result has one."""
        value = self.result.meta.get(name) if self.result else None
        return value if isinstance(value, str) else ""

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


def as_json(value: Any, indent: int = 2) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()


def is_bookkeeping(event: log.Event) -> bool:
    """Whether the event is routine, with nothing to read."""
    if (kind := event.type) == "hook/result":
        return not any(_own_fields(event).get(name) for name in ("blocked", "message"))
    return kind in _BOOKKEEPING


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


def _own_fields(event: log.Event) -> dict[str, Any]:
    fields = event.fields if isinstance(event, log.Extension) else msgspec.to_builtins(event)
    return {name: value for name, value in fields.items() if name not in ("type", "seq", "time")}


def _plugin_note(event: log.Event) -> Note:
    """Plugins' events are read by their fields, so that no plugin has to be imported."""
    match event.type, (own := _own_fields(event)):
        case "checkpoint/failed", {"error": error}:
            return Note(event.seq, "checkpoint", f"none for the rest of this turn: {error}", tone="warn")
        case "plan/mode", {"on": on}:
            return Note(event.seq, "plan mode", "on: nothing changes until a plan is approved" if on else "off")
        case "hook/result", {"event": when, "command": command}:
            outcome, tone = ("blocked", "bad") if own.get("blocked") else ("reported", "warn")
            title = f"{when}: {first_line(str(command), 100)} {outcome}"
            return Note(event.seq, "hook", ": ".join(filter(None, [title, str(own.get("message", ""))])), tone=tone)
        case "subagent/progress", {"kind": kind, "text": str(text)}:
            title = first_line(text, 160)
            return Note(event.seq, f"subagent {kind}", title, "" if title == text.strip() else text)
        case "mcp/failure", {"server": server, "error": error}:
            return Note(event.seq, "mcp", f"{server} offers no tools: {error}", tone="warn")
    return Note(event.seq, "event", f"{event.type} {first_line(as_json(own, 0), 100)}", as_json(own) if own else "")
