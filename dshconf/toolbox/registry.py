"""The registry that checks and runs calls."""

from __future__ import annotations

import asyncio
import bisect
import itertools
import re
from collections.abc import Sequence

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.session.events import Call, ToolResult, ToolSpec
from dshconf.session.log import Log
from dshconf.toolbox.calls import Output, ToolError, ToolStarted
from dshconf.toolbox.tool import Tool, ToolCall, ToolRegistry
from dshconf.util.errors import ConfigError
from dshconf.util.text import render, sendable
from dshconf.world.base import World


@attrs.define(kw_only=True, eq=False)
class Toolbox:
    notes: dict[str, str]
    parallel: int = attrs.field(default=10, validator=attrs.validators.gt(0))  # read-only calls at once
    tools: dict[str, Tool] = attrs.field(init=False, factory=dict)
    specs: list[ToolSpec] = attrs.field(init=False, factory=list)  # by name; a new list after each change
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        ctx.need(Log), ctx.need(World)
        self._ctx = ctx
        ctx.provide(Toolbox, self)
        ctx.provide(ToolRegistry, self)

    def add(self, tool: Tool, owner: Context) -> None:
        """Offer a tool for as long as the row `owner` is mounted."""
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            raise ConfigError(f"{owner.row}: the name {tool.name!r} must be at most 64 letters, digits, _ or -")
        if tool.name in self.tools:
            raise ConfigError(f"{owner.row}: another tool is already named {tool.name}")
        self.specs = self.specs[:]
        bisect.insort(self.specs, tool.spec(), key=lambda spec: spec.name)
        self.tools[tool.name], tool._row = tool, owner.row.rpartition(".")[2]
        owner.effect(lambda: self.remove(tool))

    def remove(self, tool: Tool) -> None:
        if self.tools.get(tool.name) is tool:
            del self.tools[tool.name]
            self.specs = [spec for spec in self.specs if spec.name != tool.name]

    async def run(self, calls: Sequence[Call]) -> None:
        """Run the calls of a step and log their results in order. Read-only neighbours run together."""
        log = self._ctx.need(Log)
        log.sync()  # a call is on disk before it runs
        checked = [(call, self._check(call)) for call in calls]
        for together, group in itertools.groupby(checked, lambda pair: len(calls) > 1 and _is_read_only(pair[1])):
            if together:
                await self._run_together(list(group))
            else:
                for call, action in group:
                    log.append(await self._result(call, action))

    def refuse(self, calls: Sequence[Call], note: str) -> None:
        """Answer calls with one of the `notes`, without running them."""
        for call in calls:
            self._ctx.need(Log).append(ToolResult(call.id, render(self.notes[note]), is_error=True))

    async def _run_together(self, group: list[tuple[Call, ToolCall | str]]) -> None:
        slots = asyncio.Semaphore(self.parallel)

        async def one(call: Call, action: ToolCall | str) -> ToolResult:
            async with slots:
                return await self._result(call, action)

        tasks = [asyncio.create_task(one(*pair)) for pair in group]
        try:
            for task in tasks:
                self._ctx.need(Log).append(await task)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _check(self, call: Call) -> ToolCall | str:
        """The action, or what is wrong with the call."""
        if not (tool := self.tools.get(call.name)):
            return render(self.notes["unknown_tool"], name=call.name, tools=sorted(self.tools))
        try:
            return ToolCall(call.id, tool, tool.parse(call.arguments), self._ctx.need(World))
        except (msgspec.DecodeError, RecursionError) as error:
            names = list(tool.spec().parameters.get("properties", ()))
            note = "bad_arguments" if isinstance(error, msgspec.ValidationError) else "bad_json"
            return render(self.notes[note], name=call.name, problem=str(error), parameters=names)

    async def _result(self, call: Call, action: ToolCall | str) -> ToolResult:
        self._ctx.emit(ToolStarted(call))
        try:
            if isinstance(action, str):
                raise ToolError(action)
            output = await self._ctx.perform(action, self._invoke)
        except (ToolError, OSError) as error:  # from a wrapper
            output = self._failure(error)
        text = sendable(output.text) or render(self.notes["no_output"])
        return ToolResult(call.id, text, output.is_error, output.images, output.meta)

    async def _invoke(self, call: ToolCall) -> Output:
        try:
            result = await call.tool.invoke(call)
        except (ToolError, OSError) as error:
            return self._failure(error)
        return result if isinstance(result, Output) else Output(result)

    def _failure(self, error: Exception) -> Output:
        return Output(render(self.notes["error"], message=str(error)), is_error=True)


def _is_read_only(action: ToolCall | str) -> bool:
    return isinstance(action, str) or action.tool.is_read_only(action.arguments)
