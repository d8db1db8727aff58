"""The `bash` tool."""

from __future__ import annotations

import asyncio
from typing import Any

import attrs

from dshconf.kernel import Context
from dshconf.session.log import Log
from dshconf.toolbox import CallDisplay, Output, Tool, ToolCall, ToolError, ToolProgress
from dshconf.tools.shell import Shell
from dshconf.util.secrets import LiveOutput
from dshconf.world.base import World


@attrs.define(kw_only=True, eq=False)
class Bash(Tool):
    """The tool that runs commands, in a shell that keeps its state between calls."""

    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    max_output: int = attrs.field(validator=attrs.validators.gt(1))  # characters
    _ctx: Context = attrs.field(init=False)
    _shells: dict[World, Shell] = attrs.field(init=False, factory=dict)  # a policy is fixed when a shell starts

    def mount(self, ctx: Context) -> None:
        super().mount(ctx)
        self._ctx = ctx
        ctx.effect(lambda: asyncio.gather(*(shell.close() for shell in self._shells.values())))

    def call_display(self, arguments: dict[str, Any]) -> CallDisplay:
        return CallDisplay("execute", code={"command": "bash"})

    async def __call__(self, call: ToolCall, command: str) -> Output:
        from dshconf.tools.spill import Recording, Spill  # not before the first request

        if not command.strip() or "\0" in command:
            raise ToolError(self.note("bad_command"))
        if call.world not in self._shells:
            self._shells[call.world] = Shell(call.world, self.max_output)
        recording, secrets = Recording(self._ctx, self.max_output), self._ctx.need(Log).secrets
        progress = LiveOutput(secrets, lambda text: self._ctx.emit(ToolProgress(call.id, text)))

        def show(data: bytes) -> None:
            recording.add(data)
            progress.add(data)

        try:
            outcome = await self._shells[call.world].run(command, self.timeout, show)
        finally:
            progress.close()
        if outcome.output.size > self.max_output:
            await secrets.update()  # so that the cuts go round a secret that is new
        spill, saved = self._ctx.get(Spill), await recording.save()
        gap = spill.gap if spill and saved else lambda size: self.note("clipped", bytes=size)
        lines = [self.note("restarted")] if outcome.restarted else []
        lines.append(outcome.output.text(gap).removesuffix("\n"))
        if outcome.ending != "finished" or outcome.status:
            lines.append(self.note(outcome.ending, status=outcome.status, seconds=f"{self.timeout:g}"))
        cause = {"cause": "timeout"} if outcome.ending in ("timeout", "stuck") else {}
        return Output("\n".join(filter(None, [*lines, saved])), meta={"exit_code": outcome.status} | cause)
