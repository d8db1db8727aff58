"""Plan mode: nothing can be changed until the user approves a plan."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import attrs

from dshconf.commands import Command, Commands
from dshconf.kernel import Context, Stage
from dshconf.loop import Step
from dshconf.permissions.approval import Approval, approved
from dshconf.permissions.effective import PlanChanged, Planning
from dshconf.session.events import ApprovalDecided, AssistantMessage, Call, Summary, ToolResult, UserMessage, select
from dshconf.session.log import Log
from dshconf.toolbox import CallDisplay, Output, Tool, ToolCall, ToolError
from dshconf.util.errors import ConfigError
from dshconf.world.base import World, read_only

_SOURCE = "plan"


@attrs.define(kw_only=True, eq=False, repr=False)
class Plan(Tool):
    """Plan mode, and the tool that ends it. The tool is always offered, so a switch leaves the prefix cached."""

    start: bool = False
    usable: list[str]  # tools that are not read-only, but are confined by the world or change nothing outside the log
    _ctx: Context = attrs.field(init=False)
    _state: Planning = attrs.field(init=False, factory=Planning)
    _logged: tuple[bool, bool] = attrs.field(init=False, default=(False, False))
    _told: bool = attrs.field(init=False, default=False)  # the model believes that the mode is on

    def mount(self, ctx: Context) -> None:
        log, world = ctx.need(Log), ctx.need(World)
        super().mount(ctx)
        self._ctx = ctx
        last = next(select(reversed(log.events), PlanChanged), PlanChanged(False))
        self._logged = last.on, last.start
        self._state.on = last.on or (self.start and not last.start)
        if self._state.on:
            read_only(world)  # fails now if there is no sandbox
        elif said := next((m for m in select(reversed(log.events), UserMessage) if m.source == _SOURCE), None):
            self._told = said.text in (self._worded("entered"), self._worded("entered", subagent=False))
        ctx.provide(Planning, self._state)
        ctx.need(Commands).add(Command("plan", "[on|off]", "plan before changing anything", self._command, True), ctx)
        ctx.on(Summary, self._forgotten)
        ctx.wrap(Step, self._tell, order=Stage.CHECK)
        ctx.wrap(ToolCall, self._confine, order=Stage.FIT)

    def call_display(self, arguments: dict[str, Any]) -> CallDisplay:
        return CallDisplay("switch_mode", prose="plan")

    async def __call__(self, call: ToolCall, plan: str) -> str | Output:
        if not self._state.on:
            return self.note("not_planning")
        if not plan.strip():
            raise ToolError(self.note("empty"))
        decision = await approved(self._ctx, Approval(call.id, plan, self.note("reason"), once_only=True))
        if not decision.allowed:
            raise ToolError(self.note("nobody" if decision.by == "nobody" else "refused"))
        self._state.on = False
        self._record()
        return Output(self.note("approved"), meta={"approved": True})

    def lasting(self, call: Call, result: ToolResult) -> str | None:
        return self.note("lasting", **self.parse(call.arguments)) if result.meta.get("approved") else None

    async def _command(self, words: str) -> str:
        if words not in ("", "on", "off"):
            raise ConfigError("/plan takes on, off or nothing")
        if on := words == "on" if words else not self._state.on:
            read_only(self._ctx.need(World))
        self._state.on = on
        if self._ctx.need(Log).events:  # a switch alone does not begin a session
            self._record()
        return "Plan mode is on: nothing changes until you approve a plan." if on else "Plan mode is off."

    def _worded(self, note: str, /, **values: object) -> str:
        """A subagent cannot end the mode, so its notes do not name the tool."""
        known = {"tool": self.name, "subagent": self._ctx.need(Log).is_subagent}
        return self.note(note, **known | values)

    def _record(self) -> None:
        if self._logged != (now := (self._state.on, self.start)):
            self._logged = now
            self._ctx.need(Log).append(PlanChanged(*now))

    def _forgotten(self, _: Summary) -> None:
        self._told &= not self._state.on

    async def _tell(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        self._record()
        if self._told != self._state.on:
            self._told = self._state.on
            text = self._worded("entered" if self._told else "left")
            self._ctx.need(Log).append(UserMessage(text, _SOURCE))
        return await proceed(step)

    async def _confine(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        if not self._state.on:
            return await proceed(call)
        tool = call.tool
        if not (tool is self or tool.is_named(*self.usable) or tool.is_read_only(call.arguments)):
            self._ctx.need(Log).append(ApprovalDecided(call.id, call.describe(), False, "plan mode"))
            raise ToolError(self._worded("unusable", name=tool.name))
        return await proceed(attrs.evolve(call, world=read_only(call.world)))
