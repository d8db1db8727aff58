"""A tool call under Claude Code's names, and back."""

from __future__ import annotations

from typing import Any

import attrs
import msgspec

from dshconf.toolbox import ToolCall


class Alias(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What Claude Code calls one of our tools."""

    tool: str
    name: str
    when: dict[str, str] = {}  # arguments that the call must have


@attrs.define(eq=False, repr=False)
class CallNames:
    """Claude Code's names for our tools and their arguments. It translates what a hook is told and what it answers."""

    aliases: list[Alias]
    fields: dict[str, str]

    async def about(self, call: ToolCall) -> tuple[dict[str, Any], list[str]]:
        """What a hook is told of a call, and the names that a matcher may use."""
        names = [
            alias.name
            for alias in self.aliases
            if call.tool.is_named(alias.tool) and all(call.arguments.get(k) == v for k, v in alias.when.items())
        ] + [call.tool.name]
        return {"tool_name": names[0], "tool_input": await self._input(call), "tool_use_id": call.id}, names

    async def updated(self, call: ToolCall, given: dict[str, Any]) -> ToolCall:
        """A hook may answer in either spelling, and may echo the other one unchanged. Raises `DecodeError`."""
        shown, own = await self._input(call), {alias: name for name, alias in self.fields.items()}
        changed = {
            own[key] if own.get(key) in call.arguments else key: value
            for key, value in given.items()
            if value != shown.get(key)
        }
        arguments = {name: changed.get(name, value) for name, value in call.arguments.items()}
        return attrs.evolve(call, arguments=call.tool.parse(msgspec.json.encode(arguments, enc_hook=str).decode()))

    async def _input(self, call: ToolCall) -> dict[str, Any]:
        given = {name: value for name, value in call.arguments.items() if value is not None}
        more = {self.fields[name]: value for name, value in given.items() if name in self.fields}
        if "file_path" in more:
            more["file_path"] = await call.world.resolve(str(more["file_path"]))
        return more | given
