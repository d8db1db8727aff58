"""A call's result as a script gets it: the data whole or not at all, and apart from the notes meant for a model."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.session.events import Image
from dshconf.session.log import Log
from dshconf.toolbox import Output, Toolbox, ToolCall
from dshconf.tools.bash import Bash
from dshconf.tools.command_output import CommandOutput
from dshconf.util.text import render, sendable


class Answer(msgspec.Struct, frozen=True):
    """What a script is told of one call."""

    call: str
    text: str
    notes: str  # such as an exit code, or what a hook added
    is_error: bool
    meta: dict[str, Any]
    images: list[Image]


@attrs.define(eq=False, repr=False)
class Results:
    """Makes the calls of scripts, and sees what each tool gave before any plugin added to it."""

    ctx: Context
    cut: str  # the note for output that is too long even for a script
    _scripts: set[str] = attrs.field(init=False, factory=set)  # the ids of their calls
    _commands: dict[object, CommandOutput | None] = attrs.field(init=False, factory=dict)  # by the task of a call
    _given: dict[str, tuple[str, bool]] = attrs.field(init=False, factory=dict)  # by call: the data, and if it is cut

    def __attrs_post_init__(self) -> None:
        self.ctx.wrap(ToolCall, self._watch, order=Stage.FINAL)
        self.ctx.on(CommandOutput, self._hear)

    async def call(self, script: ToolCall, name: str, arguments: dict[str, Any]) -> Answer:
        toolbox = self.ctx.need(Toolbox)
        self._scripts.add(script.id)
        result = await toolbox.call(script, name, arguments)
        text, meta = "" if result.text == render(toolbox.notes["no_output"]) else result.text, result.meta
        data, is_cut = self._given.pop(result.call, (text, False))
        if result.is_error or meta.get("cause") == "timeout":
            return Answer(result.call, text, "", True, meta, [])
        data, around = _apart(text, data if data == text else self.ctx.need(Log).secrets.mask(sendable(data)))
        notes = "\n".join(filter(None, [*around, meta.get("notes")]))
        if is_cut:
            return Answer(result.call, f"{self.cut}\n{notes}".strip(), "", True, meta | {"cause": "too_large"}, [])
        tool = toolbox.tools.get(name)
        if data.endswith("exit") and isinstance(tool, Bash) and tool.note("exited", status=meta["exit_code"]) in notes:
            data = data.removesuffix("exit").removesuffix("\n")  # an interactive shell says so as it ends
        return Answer(result.call, data, notes, False, meta, result.images)

    async def _watch(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        if call.parent not in self._scripts:
            return await proceed(call)
        self._commands[task := asyncio.current_task()] = None
        try:
            output = await proceed(call)
        finally:
            command = self._commands.pop(task)
        self._given[call.id] = (command.printed, command.is_cut) if command else (output.text, False)
        return output

    def _hear(self, command: CommandOutput) -> None:
        if (task := asyncio.current_task()) in self._commands:
            command.clip.lift_limit()
            self._commands[task] = command


def _apart(text: str, data: str) -> tuple[str, list[str]]:
    """The data and the lines around it. If a plugin has rewritten it, the script gets what that plugin made."""
    if not data:
        return "", [text]
    before, found, after = f"\n{text}\n".partition(f"\n{data}\n")
    return (data, [before.strip(), after.strip()]) if found else (text, [])
