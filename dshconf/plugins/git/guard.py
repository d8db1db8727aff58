"""The row that judges, after each call, what git would now do for the user."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs

from dshconf.agent import Turn
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, Step
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage
from dshconf.session.log import Log
from dshconf.toolbox import Output, ToolCall
from dshconf.util.home import home
from dshconf.util.preload import preload
from dshconf.util.settings import typed
from dshconf.world.base import Finished, World
from dshconf.world.side_program import SideProgram

if TYPE_CHECKING:
    from dshconf.plugins.git.checker import Checker


@attrs.define(kw_only=True, eq=False, repr=False, field_transformer=typed)
class GitGuard:
    """Takes out hooks, config and redirections that would make git run a program, and puts back what is approved."""

    harmless: list[str]  # patterns of the config keys that need no approval
    after_kill: bool = True  # save the state, so that the check is finished if the harness is killed
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _name: str = attrs.field(init=False)  # of the workspace's files in the state folder
    _checker: Checker | None = attrs.field(init=False, default=None)  # imported when there is first work for it

    def mount(self, ctx: Context) -> None:
        world, config = ctx.need(World), ctx.need(Config)
        ctx.need(Log), ctx.need(Inbox)
        if world.policy.mode == "workspace-write":
            row = config["world"]
            machine = row.get("host") or row.get("container") or (config["workspace"] if row.get("image") else "")
            self._ctx, self._name = ctx, hashlib.sha256(os.fsencode(f"{machine}:{world.workspace}")).hexdigest()[:16]
            ctx.wrap(Turn, self._turn, order=Stage.RECORD + 1)
            ctx.wrap(Step, self._step, order=Stage.PREPARE)
            ctx.wrap(ToolCall, self._call, order=Stage.HOOK - 1)  # the user's hooks run the agent's code too
            ctx.wrap(ToolCall, self._cleared_call, order=Stage.GUARD + 1)
            ctx.wrap(SideProgram, self._side_program)
            ctx.effect(self._close)
            preload("dshconf.plugins.git.checker")

    def _started(self) -> Checker:
        if not self._checker:
            from dshconf.plugins.git.checker import Checker

            self._checker = Checker(self._ctx, self._name, self.harmless, self.after_kill, self.notes)
        return self._checker

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        if any(path.suffix in (".state", ".held") for path in home().glob(f"git/{self._name}-*")):
            self._started()
        try:
            if self._checker:
                await self._checker.begin_turn()
            await proceed(turn)
            if self._checker:
                await self._checker.end_turn()
        except BaseException:
            if self._checker:
                await self._checker.abort_turn()
            raise

    def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> Awaitable[AssistantMessage]:
        return self._checker.step(step, proceed) if self._checker else proceed(step)

    def _call(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Awaitable[Output]:
        if self._checker or not call.tool.is_read_only(call.arguments):
            return self._started().call(call, proceed)
        return proceed(call)

    def _cleared_call(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Awaitable[Output]:
        return self._checker.cleared_call(call, proceed) if self._checker else proceed(call)

    def _side_program(
        self, program: SideProgram, proceed: Callable[[SideProgram], Awaitable[Finished]]
    ) -> Awaitable[Finished]:
        if program.world.policy.mode == "workspace-write":
            return self._started().side_program(program, proceed)
        return proceed(program)

    async def _close(self) -> None:
        if self._checker:
            await self._checker.close()
