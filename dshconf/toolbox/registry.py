"""The registry of tools, which checks calls and has them run."""

from __future__ import annotations

import bisect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.models.base import ModelCall
from dshconf.permissions.approval import UnstartedCalls
from dshconf.session.events import (
    ApprovalAsked,
    AssistantMessage,
    Call,
    CallDisplay,
    NestedResult,
    ToolResult,
    ToolSpec,
)
from dshconf.session.log import Log
from dshconf.toolbox.calls import Output, PartialOutput, ToolError
from dshconf.toolbox.recovery import never_started
from dshconf.toolbox.runner import CallRunner, CheckedCall
from dshconf.toolbox.tool import Tool, ToolCall, ToolRegistry
from dshconf.util.errors import ConfigError
from dshconf.util.text import render
from dshconf.world.base import World


class CallRepairer(Protocol):
    """The seam that mends a call whose intent is plain, before it is checked."""

    def repair(self, call: Call, tools: Mapping[str, Tool]) -> tuple[Call, list[dict[str, str]]]:
        """The call as it was meant, and the `kind` and `detail` of each change."""


@attrs.define(kw_only=True, eq=False, repr=False, on_setattr=attrs.setters.NO_OP)
class Toolbox:
    """The mounted tools. The loop hands it the model's calls, and a running tool its own."""

    notes: dict[str, str]
    parallel: int = attrs.field(default=10, validator=attrs.validators.gt(0))  # overlapping calls at once
    offer: list[str] = attrs.Factory(lambda: ["*"])  # the model is offered the tools that match one of these
    hide: list[str] = attrs.Factory(list)  # and none of these
    tools: dict[str, Tool] = attrs.field(init=False, factory=dict)  # all that are mounted
    offered: dict[str, Tool] = attrs.field(init=False, factory=dict)
    specs: list[ToolSpec] = attrs.field(init=False, factory=list)  # of the offered, by name; a new list on each change
    _ctx: Context = attrs.field(init=False)
    _runner: CallRunner = attrs.field(init=False)
    _latest: tuple[object, dict[tuple[str, str, str], CheckedCall]] = attrs.field(init=False, default=(None, {}))

    def mount(self, ctx: Context) -> None:
        ctx.need(Log), ctx.need(World)
        self._ctx, self._runner = ctx, CallRunner(ctx, self.notes, self.parallel)
        ctx.provide(Toolbox, self)
        ctx.provide(ToolRegistry, self)
        ctx.provide(UnstartedCalls, self._runner.unstarted)
        ctx.on(ToolResult, self._runner.hear)
        ctx.on(ApprovalAsked, self._runner.hear)
        ctx.on(PartialOutput, self._runner.keep)
        ctx.wrap(ModelCall, self._annotate, order=Stage.SYNC)

    def add(self, tool: Tool, owner: Context) -> None:
        """Hold a tool for as long as the row `owner` is mounted."""
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            raise ConfigError(f"{owner.row}: the name {tool.name!r} must be at most 64 letters, digits, _ or -")
        if tool.name in self.tools:
            raise ConfigError(f"{owner.row}: another tool is already named {tool.name}")
        spec = tool.spec()
        self.tools[tool.name], tool._row = tool, owner.row.rpartition(".")[2]
        if self._is_offered(tool):
            self.offered[tool.name], self.specs = tool, self.specs[:]
            bisect.insort(self.specs, spec, key=lambda spec: spec.name)
        owner.effect(lambda: self.remove(tool))

    def remove(self, tool: Tool) -> None:
        if self.tools.get(tool.name) is tool:
            del self.tools[tool.name]
            if self.offered.pop(tool.name, None):
                self.specs = [spec for spec in self.specs if spec.name != tool.name]

    def withhold(self, patterns: Sequence[str], owner: Context) -> None:
        """Add to `hide` for as long as the row `owner` is mounted."""

        def hide(patterns: list[str]) -> None:
            self.hide = patterns
            self.offered = {name: tool for name, tool in self.tools.items() if self._is_offered(tool)}
            self.specs = [self.offered[name].spec() for name in sorted(self.offered)]

        before = self.hide
        hide([*before, *patterns])
        owner.effect(lambda: hide(before))

    def _is_offered(self, tool: Tool) -> bool:
        return tool.is_named(*self.offer) and not tool.is_named(*self.hide)

    async def run(self, calls: Sequence[Call]) -> None:
        """Run the calls of a step and log their results in order. Neighbours that may overlap run together."""
        (specs, known), self._latest = self._latest, (None, {})
        known = known if specs is self.specs else {}  # a reply's calls were checked when it was logged
        checked = [known.pop(key) if (key := _written(call)) in known else self._check(call) for call in calls]
        await self._runner.run(checked)

    async def call(self, parent: ToolCall, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Call any mounted tool from the running call `parent`. A refusal or failure is a result with `is_error`.

        The call passes every wrapper and is logged, but the model reads only what `parent` returns.
        """
        text = msgspec.json.encode(arguments, enc_hook=str).decode()
        checked = self._check(Call(self._runner.next_id(parent.id), name, text), parent.id)
        return await self._runner.run_nested(parent.id, _annotated(checked))

    def refuse(self, calls: Sequence[Call], note: str) -> None:
        """Answer calls with one of the `notes`, without running them."""
        for call in calls:
            result = ToolResult(call.id, render(self.notes[note]), is_error=True, meta={"cause": note})
            self._ctx.need(Log).append(result)

    def unstarted_calls(self) -> set[str]:
        """The ids of the open calls whose tools are known not to have begun."""
        return self._runner.unstarted | never_started(self._ctx.need(Log), lambda call: self._check(call).overlaps)

    def close_open_calls(self) -> None:
        """Answer the calls that a cancel, a crash or a fork left without a result."""
        log = self._ctx.need(Log)
        if not (log.history.open_calls or log.history.open_nested):
            return
        unstarted = self.unstarted_calls()
        for kind, calls in ((NestedResult, [*log.history.open_nested][::-1]), (ToolResult, [*log.history.open_calls])):
            for call in calls:
                log.append(self._runner.unfinished(call, call not in unstarted, kind))
        self._runner.unstarted.clear()

    async def _annotate(
        self, request: ModelCall, proceed: Callable[[ModelCall], Awaitable[AssistantMessage]]
    ) -> AssistantMessage:
        """The reply is logged with how each call is to be shown, so that no reader needs the tool's code."""
        reply = await proceed(request)
        if request.request or not reply.calls:
            return reply
        checked = [_annotated(self._check(call)) for call in reply.calls]
        self._latest = self.specs, {_written(each.call): each for each in checked}
        return msgspec.structs.replace(reply, calls=[each.call for each in checked])

    def _check(self, written: Call, parent: str = "") -> CheckedCall:
        tools, repairer = self.tools if parent else self.offered, self._ctx.get(CallRepairer)
        call, repairs = repairer.repair(written, tools) if repairer else (written, [])
        if not (tool := tools.get(call.name)):
            return CheckedCall(written, self._refusal("unknown_tool", name=call.name, tools=sorted(tools)))
        try:
            action = ToolCall(call.id, tool, tool.parse(call.arguments), self._ctx.need(World), parent)
        except (msgspec.DecodeError, RecursionError) as error:
            names = list(tool.spec().parameters.get("properties", ()))
            note = "bad_arguments" if isinstance(error, msgspec.ValidationError) else "bad_json"
            return CheckedCall(written, self._refusal(note, name=call.name, problem=str(error), parameters=names))
        meant = Call(call.id, call.name, call.arguments) if repairs else None
        return CheckedCall(Call(written.id, written.name, written.arguments, repaired=meant), action, repairs)

    def _refusal(self, note: str, **values: object) -> Output:
        return self._runner.failure(ToolError(render(self.notes[note], **values)), note)


def _written(call: Call) -> tuple[str, str, str]:
    return call.id, call.name, call.arguments


def _annotated(checked: CheckedCall) -> CheckedCall:
    action = checked.action
    display = action.tool.call_display(action.arguments) if isinstance(action, ToolCall) else CallDisplay()
    display = msgspec.convert(msgspec.to_builtins(display, enc_hook=str), CallDisplay)  # or the log would not open
    return CheckedCall(msgspec.structs.replace(checked.call, display=display), action, checked.repairs)
