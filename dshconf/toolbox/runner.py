"""Runs checked calls inside the plugins' wrappers, and logs their results."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.permissions.approval import UnstartedCalls
from dshconf.session.events import ApprovalAsked, ApprovalDecided, Call, NestedCall, NestedResult, ToolResult
from dshconf.session.log import Log
from dshconf.toolbox.calls import Output, PartialOutput, ToolError, ToolStarted, cause_of
from dshconf.toolbox.nested import NestedCalls
from dshconf.toolbox.tool import ToolCall
from dshconf.util.errors import Failure
from dshconf.util.text import render, sendable
from dshconf.util.threads import cancel_and_wait

_DEEPEST = 8  # levels of calls within calls


class CheckedCall(msgspec.Struct, frozen=True):
    """A call as it was written, with the action that it stands for or the refusal that it gets."""

    call: Call
    action: ToolCall | Output
    repairs: Sequence[dict[str, str]] = ()

    @property
    def overlaps(self) -> bool:
        return isinstance(self.action, Output) or self.action.tool.may_overlap(self.action.arguments)


@attrs.define(eq=False, repr=False)
class CallRunner:
    """The part of the `Toolbox` that runs calls, the model's and the nested ones alike."""

    ctx: Context
    notes: dict[str, str]
    parallel: int
    unstarted: UnstartedCalls = attrs.Factory(UnstartedCalls)
    _running: dict[str, NestedCalls] = attrs.Factory(dict)  # by the id of each call whose tool is at work
    _partial: dict[str, str] = attrs.Factory(dict)  # by the id of a cancelled call
    _is_sync_due: bool = False

    def hear(self, event: ToolResult | ApprovalAsked) -> None:
        """Without this event or its answer on disk, the log would say that the next call never started."""
        self._is_sync_due |= not isinstance(event, NestedResult)

    def keep(self, partial: PartialOutput) -> None:
        self._partial[partial.call] = sendable(partial.text)

    async def run(self, calls: Sequence[CheckedCall]) -> None:
        log = self.ctx.need(Log)
        self.unstarted.clear()
        self.unstarted.update(checked.call.id for checked in calls)
        self._is_sync_due = False
        await log.synced()  # a call is on disk before it runs
        for together, group in itertools.groupby(calls, lambda checked: len(calls) > 1 and checked.overlaps):
            if together:
                await self._run_together(list(group))
            else:
                for checked in group:
                    log.append(await self._result(checked))

    def next_id(self, parent: str) -> str:
        if not (nested := self._running.get(parent)):
            raise Failure(f"the call {parent} is not running, so it cannot call a tool")
        if nested.depth > _DEEPEST:
            raise Failure(f"tools call each other more than {_DEEPEST} levels deep")
        nested.made += 1
        return f"{parent}/{nested.made}"

    async def run_nested(self, parent: str, checked: CheckedCall) -> ToolResult:
        nested = self._running[parent]
        nested.tasks.add(task := asyncio.create_task(self._nested(parent, nested, checked)))
        task.add_done_callback(nested.tasks.discard)
        return await task

    def unfinished(self, call: str, started: bool, kind: type[ToolResult] = ToolResult) -> ToolResult:
        cause = "interrupted" if started else "not_started"
        note = self.notes.get(cause) or self.notes["interrupted"]  # the only one that release 0.1 stored
        text = "\n".join(filter(None, [self._partial.pop(call, ""), render(note)]))
        return kind(call, text, is_error=True, meta={"cause": cause})

    async def _nested(self, parent: str, nested: NestedCalls, checked: CheckedCall) -> ToolResult:
        log, call = self.ctx.need(Log), checked.call.id
        async with nested.slot(checked.overlaps):
            self.unstarted.add(call)
            log.append(NestedCall(parent, checked.call))
            try:
                return log.append(await self._result(checked, NestedResult))
            except BaseException:
                log.append(self.unfinished(call, call not in self.unstarted, NestedResult))
                raise
            finally:
                self.unstarted.discard(call)

    async def _run_together(self, group: list[CheckedCall]) -> None:
        slots = asyncio.Semaphore(self.parallel)

        async def one(checked: CheckedCall) -> ToolResult:
            async with slots:
                return await self._result(checked)

        tasks = [asyncio.create_task(one(checked)) for checked in group]
        try:
            for task in tasks:
                self.ctx.need(Log).append(await task)
        finally:
            await cancel_and_wait(*tasks)

    async def _result(self, checked: CheckedCall, kind: type[ToolResult] = ToolResult) -> ToolResult:
        self.ctx.emit(ToolStarted(checked.call))
        output = checked.action
        if isinstance(output, ToolCall):
            try:
                output = await self.ctx.perform(output, self._invoke)
            except (ToolError, OSError) as error:  # from a wrapper
                output = self.failure(error, "denied")
        self.unstarted.discard(checked.call.id)
        meta: dict[str, Any] = ({"cause": "failed"} if output.is_error else {}) | output.meta
        if checked.repairs:
            meta["repairs"] = [*checked.repairs, *meta.get("repairs", ())]
        text = sendable(output.text) or render(self.notes["no_output"])
        return kind(checked.call.id, text, output.is_error, output.images, meta)

    async def _invoke(self, call: ToolCall) -> Output:
        if self._is_sync_due and not call.tool.is_read_only(call.arguments):
            self.ctx.need(Log).sync()
            self._is_sync_due = False
        self.unstarted.discard(call.id)
        depth = self._running[call.parent].depth + 1 if call.parent else 1
        nested = self._running[call.id] = NestedCalls(self.parallel, depth)
        try:
            result = await call.tool.invoke(call)
        except (ToolError, OSError) as error:
            last = self.ctx.need(Log).events[-1]
            is_denied = isinstance(last, ApprovalDecided) and last.call == call.id and not last.allowed
            return self.failure(error, "denied" if is_denied else "failed")
        finally:
            self._running.pop(call.id, None)
            if nested.tasks:
                await nested.close()
        return result if isinstance(result, Output) else Output(result)

    def failure(self, error: Exception, usual_cause: str) -> Output:
        text = render(self.notes["error"], message=str(error))
        return Output(text, is_error=True, meta={"cause": cause_of(error) or usual_cause})
