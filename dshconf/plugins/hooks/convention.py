"""Claude Code's shapes: the hooks in a settings file, and what a hook prints."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

import msgspec

from dshconf.util.errors import ConfigError
from dshconf.util.text import read_text, user_path

EVENTS = ("PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop")


class Hook(msgspec.Struct, frozen=True):
    command: str
    type: Literal["command"] = "command"
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None


class Group(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    hooks: list[Hook]
    matcher: str = ""
    description: str = ""

    def __post_init__(self) -> None:
        try:
            self.matches("")
        except re.error as error:
            raise ValueError(f"the matcher is not a regular expression ({error})") from error

    def matches(self, name: str) -> bool:
        """Plain names, with `|` between them, must match in full. Anything else is searched for."""
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w|-]+", self.matcher):
            return name in self.matcher.split("|")
        return re.search(self.matcher, name) is not None


class _Settings(msgspec.Struct, rename="camel"):
    hooks: dict[str, Any]
    disable_all_hooks: bool = False


def read_settings(file: str) -> dict[str, list[Group]]:
    """The hooks of a settings file, without those of other events."""
    path, event = user_path(file), ""
    try:
        settings = msgspec.json.decode(read_text(path), type=_Settings)
        groups = {}
        for event in () if settings.disable_all_hooks else EVENTS:
            groups[event] = msgspec.convert(settings.hooks.get(event, []), list[Group])
    except msgspec.DecodeError as error:
        raise ConfigError(f"{path}: {event and f'hooks.{event}: '}{str(error).replace('`', '')}") from error
    return groups


class Specific(msgspec.Struct, frozen=True, rename="camel"):
    permission_decision: Literal["allow", "ask", "deny"] | None = None
    permission_decision_reason: str = ""
    updated_input: dict[str, Any] | None = None
    additional_context: str = ""


class Answer(msgspec.Struct, frozen=True, rename="camel"):
    go_on: bool = msgspec.field(name="continue", default=True)
    stop_reason: str = ""
    system_message: str = ""
    decision: Literal["approve", "block"] | None = None
    reason: str = ""
    specific: Specific = msgspec.field(name="hookSpecificOutput", default=Specific())

    @classmethod
    def of(cls, event: str, status: int, stdout: str, stderr: str) -> Answer:
        """Raises `ValueError` for a hook that failed, which blocks nothing."""
        if status == 2:
            return cls(decision="block", reason=stderr)
        if status:
            raise ValueError(f"exit code {status}: {stderr}")
        if stdout.startswith("{") and stdout.endswith("}"):
            try:
                return msgspec.json.decode(stdout, type=cls)
            except msgspec.DecodeError as error:
                raise ValueError(f"bad output: {error}") from error
        return cls(specific=Specific(additional_context=stdout if event == "UserPromptSubmit" else ""))

    @property
    def blocks(self) -> bool:
        return self.decision == "block" or self.specific.permission_decision == "deny"

    @property
    def why(self) -> str:
        return self.specific.permission_decision_reason or self.reason or self.stop_reason
