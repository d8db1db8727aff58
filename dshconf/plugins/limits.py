"""Limits on the steps, cost, time and repetition of a turn."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import attrs

from dshconf.agent import Turn
from dshconf.kernel import Context, Stage
from dshconf.loop import LimitReached, Step
from dshconf.models.base import Model
from dshconf.permissions.approval import Approval, Approver, approved
from dshconf.plugins.repeats import outcomes
from dshconf.session.events import AssistantMessage
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError

_POSITIVE: Any = attrs.validators.optional(attrs.validators.gt(0))
_SEVERAL: Any = attrs.validators.optional(attrs.validators.gt(1))
_LONGEST_CYCLE = 4  # steps; going round a few calls is repetition too
_WAITING = 10  # seconds; calls that take longer are waiting for something, so they are not counted


@attrs.define(kw_only=True, eq=False, repr=False)
class Limits:
    """The `limits` row. Each limit applies to one turn, and ends it with the status `limit`."""

    steps: int | None = attrs.field(default=None, validator=_POSITIVE)
    cost: float | None = attrs.field(default=None, validator=_POSITIVE)  # US dollars, checked between steps
    seconds: float | None = attrs.field(default=None, validator=_POSITIVE)
    cost_ceiling: float | None = attrs.field(default=10, validator=_POSITIVE)  # without `cost`; a user may go past it
    repeats: int | None = attrs.field(default=30, validator=_SEVERAL)
    outer: Limits | None = attrs.field(init=False, default=None)  # a subagent's parent's, whose cost binds it too
    _ctx: Context = attrs.field(init=False)
    _steps_before: int = attrs.field(init=False, default=0)
    _cost_before: float = attrs.field(init=False, default=0.0)
    _cost_approved: float = attrs.field(init=False, default=0.0)  # the session's cost when the ceiling was last passed
    _asking: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock)  # subagents reach the ceiling together
    _recent: deque[object] = attrs.field(init=False, factory=lambda: deque(maxlen=_LONGEST_CYCLE))
    _repeated: int = attrs.field(init=False, default=0)

    def mount(self, ctx: Context) -> None:
        ctx.need(Log)
        self._ctx = ctx
        self._count_from_here()
        ctx.provide(Limits, self)
        ctx.wrap(Turn, self._turn, order=Stage.LIMIT)
        ctx.wrap(Step, self._step, order=Stage.LIMIT)
        if self.cost and not ctx.need(Model).priced:
            raise ConfigError(f"limits.cost cannot be kept: model.prices has no entry for {ctx.need(Model).name}")

    @property
    def cost_left(self) -> float | None:
        spent = (self._ctx.need(Log).history.cost or 0.0) - self._cost_before
        return None if self.cost is None else self.cost - spent

    def _count_from_here(self) -> None:
        history = self._ctx.need(Log).history
        self._steps_before, self._cost_before = history.steps, history.cost or 0.0
        self._cost_approved = self._cost_before

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        if not turn.is_wake_up:  # or else an agent that wakes itself could spend without end
            self._count_from_here()
        self._recent.clear()
        try:
            async with asyncio.timeout(self.seconds) as timer:
                await proceed(turn)
        except TimeoutError:
            if timer.expired():
                raise LimitReached("seconds", f"the turn reached limits.seconds={self.seconds:g}") from None
            raise

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        if self.steps and step.number > self._steps_before + self.steps:
            raise LimitReached("steps", f"the turn reached limits.steps={self.steps}")
        await self._check_cost()
        reply = await proceed(step)
        if self.repeats and reply.calls:
            self._count_repeats(reply, self.repeats)
        return reply

    def _count_repeats(self, reply: AssistantMessage, limit: int) -> None:
        log = self._ctx.need(Log)
        if (outcome := outcomes(log, reply)) not in self._recent:
            self._repeated = 1
        elif log.events[-1].time - reply.time < _WAITING:
            self._repeated += 1
        self._recent.append(outcome)
        if self._repeated >= limit:
            problem = f"the model kept repeating its {reply.calls[0].name} call with the same result"
            raise LimitReached("repeats", f"the turn reached limits.repeats={limit}: {problem}")

    async def _check_cost(self) -> None:
        if (left := self.cost_left) is not None and left <= 0:
            raise LimitReached("cost", f"the turn reached limits.cost={self.cost:g}")
        if self.outer:
            await self.outer._check_cost()
        elif self.cost is None and self.cost_ceiling:
            await self._check_ceiling(self.cost_ceiling)

    async def _check_ceiling(self, ceiling: float) -> None:
        history = self._ctx.need(Log).history
        async with self._asking:
            if (cost := history.cost or 0.0) - self._cost_approved < ceiling:
                return
            reason = f"This turn has cost ${cost - self._cost_before:.2f} (limits.cost_ceiling={ceiling:g})."
            request = Approval(f"cost-ceiling-{history.steps}", f"Go on for another ${ceiling:g}", reason)
            if not (self._ctx.get(Approver) and (await approved(self._ctx, request)).allowed):
                raise LimitReached("cost", f"the turn reached limits.cost_ceiling={ceiling:g}; limits.cost replaces it")
            self._cost_approved = cost
