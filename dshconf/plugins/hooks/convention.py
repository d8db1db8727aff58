"""Claude Code's shapes: the hooks in a settings file, and what a hook prints."""

from __future__ import annotations

import re
import shlex
from typing import Annotated, Any, Literal

import msgspec

from dshconf.util.errors import MALFORMED, ConfigError
from dshconf.util.jsonc import read_json
from dshconf.util.text import user_path

GUARDS = ("PreToolUse", "UserPromptSubmit")  # the events whose hooks can keep something from happening
TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")  # a matcher picks the tool
EVENTS = (
    *TOOL_EVENTS, "UserPromptSubmit", "PostToolBatch", "Stop", "StopFailure", "SubagentStart", "SubagentStop",
    "SessionStart", "SessionEnd", "PreCompact", "PostCompact", "Notification",
)  # fmt: skip
CONDITION = re.compile(r"([\w*-]+)(?:\((.*)\))?", re.DOTALL)


class Hook(msgspec.Struct, frozen=True, rename="camel"):
    """One handler of an event. `sandbox` is dshconf's own field."""

    type: str = "command"
    command: str = ""
    args: list[str] | None = None  # with these, `command` is a program and no shell is involved
    shell: Literal["bash", "powershell"] = "bash"
    url: str = ""
    headers: dict[str, str] = {}
    allowed_env_vars: list[str] = []
    prompt: str = ""
    server: str = ""
    tool: str = ""
    input: dict[str, Any] = {}
    condition: str = msgspec.field(name="if", default="")
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    on_failure: Literal["block", "continue"] | None = None
    in_background: bool = msgspec.field(name="async", default=False)
    async_rewake: bool = False
    sandbox: bool | None = None

    def __post_init__(self) -> None:
        needs = {"command": "command", "http": "url", "prompt": "prompt", "agent": "prompt", "mcp_tool": "server tool"}
        for needed in needs.get(self.type, "").split():
            if not getattr(self, needed):
                raise ValueError(f"a hook of the type {self.type} needs a {needed}")
        if self.condition and not CONDITION.fullmatch(self.condition.strip()):
            raise ValueError(f"if must be one rule such as Bash(git *), not {self.condition}")

    @property
    def label(self) -> str:
        return (
            shlex.join([self.command, *self.args]) if self.args else self.command or self.url or f"a {self.type} hook"
        )


class Group(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Hooks, and the tools that they are for."""

    hooks: list[Hook]
    matcher: str = ""
    description: str = ""

    def __post_init__(self) -> None:
        try:
            self.matches("")
        except (re.error, *MALFORMED) as error:
            raise ValueError(f"the matcher is not a regular expression ({error})") from error

    def matches(self, name: str) -> bool:
        """Plain names, with `|` or `,` between them, must match in full. Anything else is searched for."""
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return name in map(str.strip, re.split("[|,]", self.matcher))
        return re.search(self.matcher, name) is not None


class _Settings(msgspec.Struct, rename="camel"):
    hooks: dict[str, Any] | None = None
    disable_all_hooks: bool = False


def read_settings(file: str) -> tuple[dict[str, list[Group]], list[str]]:
    """The hooks of a settings file by event, and the names of its events that dshconf does not have."""
    path, event = user_path(file), ""
    try:
        settings = msgspec.convert(read_json(path), _Settings)
        given, groups = {} if settings.disable_all_hooks else settings.hooks or {}, {}
        for event in EVENTS:
            listed = msgspec.convert(given.get(event, []), list[dict[str, Any]])
            known = [{key: group[key] for key in Group.__struct_fields__ if key in group} for group in listed]
            groups[event] = msgspec.convert(_without_nulls(known), list[Group])
    except MALFORMED as error:
        raise ConfigError(f"{path}: {event and f'hooks.{event}: '}{str(error).replace('`', '')}") from error
    return groups, [name for name in given if name not in EVENTS and given[name]]


def _without_nulls(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_nulls(child) for key, child in node.items() if child is not None}
    return [*map(_without_nulls, node)] if isinstance(node, list) else node


class Decision(msgspec.Struct, frozen=True, rename="camel"):
    """A `PermissionRequest` hook's answer in the user's place."""

    behavior: Literal["allow", "deny"]
    message: str = ""
    interrupt: bool = False
    updated_input: dict[str, Any] | None = None


class Specific(msgspec.Struct, frozen=True, rename="camel"):
    """The `hookSpecificOutput` of an answer."""

    permission_decision: Literal["allow", "ask", "defer", "deny"] | None = None
    permission_decision_reason: str = ""
    updated_input: dict[str, Any] | None = None
    additional_context: str = ""
    decision: Decision | None = None


class Answer(msgspec.Struct, frozen=True, rename="camel"):
    """What a hook decided."""

    go_on: bool = msgspec.field(name="continue", default=True)
    stop_reason: str = ""
    system_message: str = ""
    decision: Literal["approve", "block"] | None = None
    reason: str = ""
    specific: Specific = msgspec.field(name="hookSpecificOutput", default=Specific())

    @classmethod
    def of(cls, event: str, status: int, stdout: str, stderr: str) -> Answer:
        """Raises `ValueError` for a hook that failed without an answer."""
        answer = None
        if stdout.startswith("{") and stdout.endswith("}"):
            try:
                answer = msgspec.convert(_without_nulls(msgspec.json.decode(stdout)), cls)
            except (msgspec.DecodeError, RecursionError) as error:
                if status != 2:
                    raise ValueError(f"bad output: {error}") from error
        if status == 2:
            answer = answer or cls()
            return msgspec.structs.replace(answer, decision="block", reason=answer.reason or stderr)
        if answer and (answer != cls() or not status):
            return answer
        if status:
            raise ValueError(f"exit code {status}: {stderr}")
        is_context = event in ("UserPromptSubmit", "SessionStart")
        return cls(specific=Specific(additional_context=stdout if is_context else ""))

    @property
    def blocks(self) -> bool:
        decided = self.specific.decision.behavior if self.specific.decision else self.specific.permission_decision
        return self.decision == "block" or "deny" in (decided, self.specific.permission_decision)

    @property
    def why(self) -> str:
        message = self.specific.decision.message if self.specific.decision else ""
        return message or self.specific.permission_decision_reason or self.reason or self.stop_reason
