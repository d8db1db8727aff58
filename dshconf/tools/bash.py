"""The `bash` tool."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterable
from typing import Any, Literal

import attrs

from dshconf.kernel import Context
from dshconf.session.log import Log
from dshconf.toolbox import CallDisplay, Output, PartialOutput, Tool, ToolCall, ToolError, ToolProgress
from dshconf.tools.buffering import PipeSafe
from dshconf.tools.clip import Clip
from dshconf.tools.shell import Shell, ShellState
from dshconf.util.live_output import LiveOutput
from dshconf.util.preload import preload
from dshconf.util.settings import typed
from dshconf.world.base import World

_EXEC = re.compile(r"\bexec\s.{0,200}(sh|SH|\$0)")


@attrs.define(kw_only=True, eq=False, repr=False, field_transformer=typed)
class Bash(Tool):
    """The tool that runs commands, in a shell that keeps its state between calls.

    It is also a service: `ctx.get(Bash)` runs commands in the agent's shell, and tells its folder and environment.
    """

    opt_in = ("timeout",)

    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    max_timeout: float = attrs.field(default=1800, validator=attrs.validators.gt(0))  # that a call may ask for
    max_output: int = attrs.field(validator=attrs.validators.gt(1))  # characters
    terminal: bool | Literal["auto"] = True  # commands print to the PTY, not a pipe; release 0.1 had no other way
    pipe_safe: PipeSafe = attrs.field(factory=PipeSafe)  # what `auto` leaves on the pipe
    _ctx: Context = attrs.field(init=False)
    _shells: dict[World, Shell] = attrs.field(init=False, factory=dict)  # a policy is fixed when a shell starts

    def mount(self, ctx: Context) -> None:
        super().mount(ctx)
        self._ctx = ctx
        preload("dshconf.tools.command_output")
        if not ctx.provider(Bash):
            ctx.provide(Bash, self)
        ctx.effect(lambda: asyncio.gather(*(shell.close() for shell in self._shells.values())))

    def call_display(self, arguments: dict[str, Any]) -> CallDisplay:
        return CallDisplay("execute", code={"command": "bash"})

    async def __call__(self, call: ToolCall, command: str, timeout: float | None = None) -> Output:
        return await self.run(
            call.world,
            command,
            min(timeout, max(self.max_timeout, self.timeout)) if timeout and timeout > 0 else None,
            is_for_program=bool(call.parent),
            on_progress=lambda text: self._ctx.emit(ToolProgress(call.id, text)),
            on_cancel=lambda text: self._ctx.emit(PartialOutput(call.id, text)),
        )

    def needs_terminal(self, command: str) -> bool:
        return not self.pipe_safe.covers(command) if self.terminal == "auto" else self.terminal

    async def state(self, world: World) -> ShellState | None:
        """The folder and the exported variables of the shell in that world, if it has one."""
        return await self._shells[world].state() if world in self._shells else None

    async def redefines(self, world: World, names: Iterable[str]) -> bool:
        """Whether the shell in that world has an alias, a function or a workspace's program by one of these names."""
        return world in self._shells and await self._shells[world].redefines(names)

    def has_traps(self, world: World) -> bool:
        """Whether the shell in that world runs a trap or a PROMPT_COMMAND beside each command."""
        return world in self._shells and self._shells[world].has_traps

    async def run(
        self,
        world: World,
        command: str,
        timeout: float | None = None,
        *,
        is_for_program: bool = False,
        on_progress: Callable[[str], object] = lambda text: None,
        on_cancel: Callable[[str], object] = lambda text: None,
    ) -> Output:
        """Run a command past the rules and hooks. Cancelling ends it, and gives `on_cancel` its output so far."""
        from dshconf.tools.command_output import CommandOutput, needs_secrets, new_clip  # not before the first request
        from dshconf.tools.screen import without_codes

        if not command.strip() or "\0" in command:
            raise ToolError(self.note("bad_command"))
        if _EXEC.search(command):
            from dshconf.tools.exec_shell import in_place

            command = in_place(command)
        if world not in self._shells:
            self._shells[world] = Shell(world, lambda: new_clip(self._ctx, self.max_output), self.needs_terminal)
        secrets, seconds = self._ctx.need(Log).secrets, timeout or self.timeout
        progress = LiveOutput(secrets, on_progress, without_codes)

        async def shown(output: Clip, status: str = "") -> str:
            if needs_secrets(output):
                await secrets.update()
            if is_for_program:  # it costs no tokens, and a gap would make a script's result wrong
                output.lift_limit()
            return await CommandOutput(self._ctx, output, lambda size: self.note("clipped", bytes=size)).text(status)

        async def cancelled(output: Clip) -> None:
            on_cancel(await shown(output))

        try:
            outcome = await self._shells[world].run(command, seconds, progress.add, cancelled)
        finally:
            progress.close()
        is_plain = outcome.ending == "finished" and not outcome.status
        status = "" if is_plain else self.note(outcome.ending, status=outcome.status, seconds=f"{seconds:g}")
        lines = [self.note("restarted") if outcome.restarted else "", await shown(outcome.output, status)]
        cause = {"cause": "timeout"} if outcome.ending in ("timeout", "stuck") else {}
        return Output("\n".join(filter(None, lines)), meta={"exit_code": outcome.status} | cause)
