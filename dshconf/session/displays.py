"""How to show the calls and events of a log that holds no displays: one of release 0.1, or one imported from dsh."""

from __future__ import annotations

from typing import Any

from dshconf.session.events import CallDisplay, EventDisplay, UserMessage
from dshconf.util.text import first_line

_KINDS = {
    "bash": "execute",
    "job": "execute",
    "read_image": "read",
    "skill": "read",
    "grep": "search",
    "glob": "search",
    "web_search": "search",
    "web_fetch": "fetch",
    "todo": "think",
    "exit_plan_mode": "switch_mode",
}
_HIDDEN = {
    "checkpoint/taken",
    "checkpoint/rewound",
    "context/briefed",
    "question/asked",
    "queue/added",
    "queue/removed",
}


def implied_call_display(name: str, arguments: dict[str, Any]) -> CallDisplay:
    texts = {key: value for key, value in arguments.items() if isinstance(value, str)}
    kind, command, path = _KINDS.get(name, "other"), texts.get("command"), texts.get("path", "")
    if name != "str_replace_editor":
        code, prose = {"command": "bash"} if command else {}, "plan" if [*arguments] == ["plan"] else ""
        return CallDisplay(kind, path="" if kind == "search" else path, code=code, prose=prose)
    display = CallDisplay("read" if command == "view" else "edit", f"{command} {path}" if command else "", path)
    match command, arguments.get("view_range"):
        case "view", [int(line), *_]:
            display.line = line
        case "view", _:
            pass
        case "create", _:
            display.new = texts.get("file_text", "")
        case _:
            display.old, display.new = texts.get("old_str", ""), texts.get("new_str", "")
    return display


def is_announced(message: UserMessage) -> bool:
    return message.announce or message.source == "jobs"


def implied_event_display(fields: dict[str, Any]) -> EventDisplay | None:
    match fields:
        case {"type": "checkpoint/failed", "error": error}:
            return EventDisplay("checkpoint", f"not taken: {error}", tone="warn", quiet=True)
        case {"type": "plan/mode", "on": on}:
            return EventDisplay(
                "plan mode", "on: nothing changes until a plan is approved" if on else "off", quiet=True
            )
        case {"type": "hook/result", "event": when, "command": command}:
            blocked, message = bool(fields.get("blocked")), str(fields.get("message", ""))
            outcome, tone = ("blocked", "bad") if blocked else ("reported", "warn")
            title = ": ".join(filter(None, [str(when), f"{first_line(str(command), 100)} {outcome}", message]))
            return EventDisplay("hook", title, tone=tone, quiet=not blocked, hidden=not (blocked or message))
        case {"type": "subagent/progress", "kind": kind, "text": str(text)}:
            return EventDisplay(f"subagent {kind}", body=text)
        case {"type": "mcp/failure", "server": server, "error": error}:
            return EventDisplay("mcp", f"{server} offers no tools: {error}", tone="warn")
    return EventDisplay(hidden=True) if fields["type"] in _HIDDEN else None
