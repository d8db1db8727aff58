"""Stops a turn whose workspace is no longer in its place, and refuses paths that are too deep."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

import attrs

from dshconf.agent import Agent
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, Step
from dshconf.plugins.notices import warn
from dshconf.session.events import UserMessage
from dshconf.toolbox import Output, ToolCall, ToolError
from dshconf.util.errors import Failure
from dshconf.util.text import render, sendable
from dshconf.world.base import OtherMachine, World, exists

A = TypeVar("A")
R = TypeVar("R")

DEEPEST = 200  # levels of folders, in a call's path and in a checkpoint
_DEEP_PATH = re.compile(rf"(?:/[\w.-]{{1,20}}(?=/)){{{DEEPEST}}}")  # short names, so that base64 is not taken for one


@attrs.define(kw_only=True, eq=False, repr=False)
class WorkspaceCheck:
    """Watches the workspace. Without it, the shell would follow a renamed workspace while the editor made a new one."""

    notes: dict[str, str]
    _world: World = attrs.field(init=False)
    _folder: os.stat_result | None = attrs.field(init=False, default=None)  # None on another machine

    def mount(self, ctx: Context) -> None:
        world = ctx.need(World)
        self._world = (world.nearby() if isinstance(world, OtherMachine) else None) or world
        if not isinstance(self._world, OtherMachine) and os.path.isdir(self._world.workspace):
            self._folder = os.stat(self._world.workspace)
        if (agent := ctx.get(Agent)) and agent.is_in_copy:
            self._announce_copy(ctx, world.workspace)
        ctx.wrap(Step, self._in_place, order=Stage.SYNC)
        ctx.wrap(ToolCall, self._not_too_deep, order=Stage.SYNC)
        ctx.wrap(ToolCall, self._in_place, order=Stage.FINAL - 1)  # after any wait for an approval

    def _announce_copy(self, ctx: Context, workspace: str) -> None:
        warn(ctx, f"the parent session is running, so the fork works in a copy: {workspace}")
        if os.listdir(self._world.workspace) and not ctx.need(Inbox).waiting:  # or else the checkpoints say so
            ctx.need(Inbox).post(UserMessage(sendable(render(self.notes["copied"], workspace=workspace)), "workspace"))

    async def _in_place(self, action: A, proceed: Callable[[A], Awaitable[R]]) -> R:
        workspace = self._world.workspace
        if self._folder:
            try:
                same = os.path.samestat(os.stat(workspace), self._folder)
            except OSError:
                same = False
        else:  # each look costs a round trip, so only before a file tool
            same = not (isinstance(action, ToolCall) and "path" in action.arguments) or await exists(self._world, ".")
        if not same:
            raise Failure(
                f"the workspace {workspace} was renamed, replaced or deleted. "
                "Put it back, or resume the session with workspace=ITS_NEW_PATH"
            )
        return await proceed(action)

    async def _not_too_deep(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        path, command = str(call.arguments.get("path") or ""), str(call.arguments.get("command") or "")
        if path.count("/") > DEEPEST or (command.count("/") > DEEPEST and _DEEP_PATH.search(command)):
            raise ToolError(render(self.notes["too_deep"], limit=DEEPEST), cause="bad_arguments")
        return await proceed(call)
