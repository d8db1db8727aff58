"""The row that ties a child in this process to its parent's limits, plan mode and approver."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.loop import Step
from dshconf.models.silence import Silence
from dshconf.permissions.approval import Approver, Asker
from dshconf.permissions.effective import Planning, planning
from dshconf.plugins.limits import Limits
from dshconf.plugins.notices import Notice
from dshconf.plugins.plan import Plan
from dshconf.plugins.subagents.base import Assignment, Spawned
from dshconf.session.events import ApprovalDecided, AssistantMessage, Spend, SubagentStart
from dshconf.session.log import Log
from dshconf.toolbox import ToolCall, ToolError, ToolProgress, ToolStarted
from dshconf.util.errors import ConfigError

_HEADLINE = 120  # characters


@attrs.define(eq=False, repr=False)
class ParentLink:
    """Mount it last."""

    assignment: Assignment
    plan_refusal: str
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._ctx, assignment, parent = ctx, self.assignment, self.assignment.parent
        if ctx.get(Approver) or ctx.get(Asker):
            raise ConfigError("a subagent may not have an approver of its own; it asks its parent's")
        for seam in (Approver, Asker):
            if parent.get(seam):
                ctx.provide(seam, assignment)
        if limits := ctx.get(Limits):
            limits.outer = parent.get(Limits)
        ctx.on(AssistantMessage, self._spent)
        ctx.on(Spend, self._spent)
        ctx.on(ApprovalDecided, self._decided)
        ctx.on(ToolStarted, lambda e: assignment.progress(f"{e.call.name} {e.call.arguments[:_HEADLINE]}\n"))
        ctx.on(ToolProgress, lambda progress: assignment.progress(progress.text))
        ctx.on(Notice, parent.emit)
        ctx.on(Silence, parent.emit)
        ctx.on(Spawned, parent.emit)
        ctx.wrap(Step, self._follow, order=Stage.SYNC)
        ctx.wrap(ToolCall, self._follow, order=Stage.SYNC)
        parent.need(Log).append(SubagentStart(assignment.call.id, ctx.need(Log).id))
        parent.emit(Spawned(ctx))

    def _spent(self, event: AssistantMessage | Spend) -> None:
        self.assignment.spend(event.usage, event.cost)

    def _decided(self, decision: ApprovalDecided) -> None:
        """The parent's result lists every denial. It has logged those of its approver already."""
        if not decision.allowed and decision.by != "approver":
            self.assignment.parent.need(Log).append(msgspec.structs.replace(decision, call=self.assignment.call.id))

    async def _follow(self, action: Step | ToolCall, proceed: Callable[[Any], Awaitable[Any]]) -> Any:
        if state := self._ctx.get(Planning):
            state.on = planning(self.assignment.parent)  # the user may switch it while the child works
            if state.on and isinstance(action, ToolCall) and isinstance(action.tool, Plan):
                raise ToolError(self.plan_refusal)
        return await proceed(action)
