"""Another harness as the whole agent. It stands in for the model and the loop, so limits and budgets bind it too."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any, Literal

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.loop import Inbox, LimitReached, Loop, Step, ask
from dshconf.models.base import Delta, Model
from dshconf.permissions.approval import Approval, Approver, Verdict
from dshconf.plugins.notices import warn
from dshconf.plugins.subagents.base import Assignment, Report
from dshconf.plugins.subagents.external.screening import StandIn
from dshconf.session.events import AssistantMessage, Call, CallDisplay, Spend, StepStart, ToolResult, Usage, UserMessage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.toolbox import Output, Toolbox, ToolCall, ToolError
from dshconf.util.errors import Failure
from dshconf.util.text import first_line
from dshconf.util.threads import cancel_and_wait
from dshconf.world.base import World

_TITLE = 200  # characters


@attrs.frozen
class _Action:
    """Something that the program does, and what it said first."""

    title: str
    kind: str
    said: str
    result: asyncio.Future[str]


@attrs.frozen
class WholeTurn(Assignment):
    """Takes the program's reports as they come, and queues its actions for the loop."""

    actions: asyncio.Queue[_Action | None] = attrs.Factory(asyncio.Queue)  # None once the program has ended
    _open: list[_Action] = attrs.Factory(list)
    _said: list[str] = attrs.Factory(list)

    def record(self, kind: Literal["message", "call", "result"], text: str, action_kind: str) -> None:
        if kind == "message":
            self._said.append(text)
        elif kind == "call":
            self._open.append(action := _Action(text, action_kind, "\n\n".join(self._said), asyncio.Future()))
            self._said.clear()
            self.actions.put_nowait(action)
        elif self._open:  # "STATUS: TITLE", then the output. A title may have changed meanwhile
            own = (each for each in self._open if f"{text}\n".partition(": ")[2].startswith(f"{each.title}\n"))
            self._open.remove(action := next(own, self._open[0]))
            action.result.set_result(text)

    def spend(self, usage: Usage, cost: float | None) -> None:
        self.parent.need(Log).append(Spend(self.call.tool.name, usage, cost))

    async def approve(self, request: Approval) -> Verdict:
        """With nobody to ask, an agent that asks about all it does would do nothing. The sandbox holds it anyway."""
        if self.parent.get(Approver) or self.call.world.policy.mode == "full-access":
            return await super().approve(request)
        return "once"


@attrs.define(kw_only=True, eq=False)
class WholeAgent:
    """The model that hands each turn to another agent program.

    Each action of the program is logged as a step with one call, and its last message as the final step.
    """

    name: str
    priced: bool
    check: Callable[[], None]
    run: Callable[[Assignment], Coroutine[Any, Any, Report]]
    described: dict[str, Any]  # what sets it apart, in place of a first request
    context_window: int = sys.maxsize  # the program keeps its own
    max_tokens: int | None = None
    _ctx: Context = attrs.field(init=False)
    _turn: WholeTurn = attrs.field(init=False)
    _program: asyncio.Task[Report] | None = None
    _action: _Action | None = None

    def mount(self, ctx: Context) -> None:
        for service in (Log, Inbox, World, Toolbox, Model, Loop):
            ctx.need(service)
        self._ctx = ctx
        ctx.replace(Model, self)
        ctx.replace(Loop, self)

    def encode(self, request: Request) -> bytes:
        return msgspec.json.encode(self.described | {"task": _task(request)})

    async def turn(self) -> None:
        try:
            while (await self._ctx.perform(Step(self._ctx.need(Log).history.steps + 1), self._step)).calls:
                continue
        finally:
            if program := self._program:
                self._program = None
                await cancel_and_wait(program)

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> AssistantMessage:
        """The program's next action, or its answer. What it has used is logged apart, as soon as it says."""
        if not self._program:
            call = ToolCall(self.name, StandIn(name=self.name), {}, self._ctx.need(World))
            self._turn = turn = WholeTurn(_task(request), call, self._ctx, 0, [], [])
            self._program = asyncio.create_task(self._guarded(turn))
            self._program.add_done_callback(lambda _: turn.actions.put_nowait(None))
        self._action = action = await self._turn.actions.get()
        cost = 0.0 if self.priced or self._ctx.need(Log).history.cost is not None else None
        if action:
            arguments = msgspec.json.encode({"action": action.title}).decode()
            reply = AssistantMessage(action.said, calls=[Call(os.urandom(6).hex(), self.name, arguments)], cost=cost)
        elif (report := self._program.result()).status == "completed":
            reply = AssistantMessage(report.text, cost=cost)
        else:
            problem = f"{self.name}: {report.error or report.status}"
            raise LimitReached("agent", problem) if report.status == "limit" else Failure(problem)
        on_delta(Delta(reply.text))
        return reply

    async def _guarded(self, turn: WholeTurn) -> Report:
        """The whole run is one call, as a subagent's is. Only a call has denied paths hidden and git watched."""
        reports = []

        async def run(call: ToolCall) -> Output:
            reports.append(await self.run(attrs.evolve(turn, call=call)))
            return Output("")

        try:
            output = await self._ctx.perform(turn.call, run)
        except ToolError as error:
            raise Failure(f"{self.name}: {error}") from error
        if output.text:  # what a guard would tell our own model
            warn(self._ctx, output.text)
        return reports[0] if reports else Report("", "failed", output.text)

    async def _step(self, step: Step) -> AssistantMessage:
        log = self._ctx.need(Log)
        if not self._program:  # once it runs, it hears nothing more
            for message in self._ctx.need(Inbox).take():
                log.append(message)
        log.append(StepStart(step.number))
        reply = await ask(self._ctx)
        if action := self._action:  # only now, since the toolbox clears the display of a call that is not its own
            display = CallDisplay(kind=action.kind, title=first_line(action.title, _TITLE))
            reply = msgspec.structs.replace(reply, calls=[msgspec.structs.replace(reply.calls[0], display=display)])
        reply = log.append(reply)
        if action and self._program:
            either: list[asyncio.Future[Any]] = [action.result, self._program]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if action.result.done():
                status, _, text = action.result.result().partition(": ")
                output = text.removeprefix(action.title).lstrip("\n")
                ran = status == "completed" or (status, action.kind) == ("failed", "execute")  # whatever its exit code
                meta = {"cause": "denied"} if status == "declined" else {}
                log.append(ToolResult(reply.calls[0].id, output, is_error=not ran, meta=meta))
            self._ctx.need(Toolbox).close_open_calls()
        return reply


def _task(request: Request) -> str:
    """The messages since the last reply. The program starts afresh for each turn."""
    start = max((n + 1 for n, each in enumerate(request.messages) if not isinstance(each, UserMessage)), default=0)
    return "\n\n".join(message.text for message in request.messages[start:])
