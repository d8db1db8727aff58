"""Limits on the steps, cost and time of a turn."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

import attrs

from dshconf.agent import Turn
from dshconf.kernel import Context, Stage
from dshconf.loop import LimitReached, Step
from dshconf.models.base import Model
from dshconf.session.events import AssistantMessage
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError

_POSITIVE = attrs.validators.optional(attrs.validators.gt(0))


@attrs.define(kw_only=True, eq=False)
class Limits:
    steps: int | None = attrs.field(default=None, validator=_POSITIVE)
    cost: float | None = attrs.field(default=None, validator=_POSITIVE)  # US dollars, checked between steps
    seconds: float | None = attrs.field(default=None, validator=_POSITIVE)
    outer: Limits | None = attrs.field(init=False, default=None)  # a subagent's parent's, whose cost binds it too
    _ctx: Context = attrs.field(init=False)
    _steps_before: int = attrs.field(init=False, default=0)
    _cost_before: float = attrs.field(init=False, default=0.0)

    def mount(self, ctx: Context) -> None:
        ctx.need(Log)
        self._ctx = ctx
        ctx.provide(Limits, self)
        ctx.wrap(Turn, self._turn, order=Stage.LIMIT)
        ctx.wrap(Step, self._step, order=Stage.LIMIT)
        if self.cost and not ctx.need(Model).priced:
            raise ConfigError(f"limits.cost cannot be kept: model.prices has no entry for {ctx.need(Model).name}")

    @property
    def cost_left(self) -> float | None:
        spent = (self._ctx.need(Log).history.cost or 0.0) - self._cost_before
        return None if self.cost is None else self.cost - spent

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        history = self._ctx.need(Log).history
        self._steps_before, self._cost_before = history.steps, history.cost or 0.0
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
        self._check_cost()
        return await proceed(step)

    def _check_cost(self) -> None:
        if (left := self.cost_left) is not None and left <= 0:
            raise LimitReached("cost", f"the turn reached limits.cost={self.cost:g}")
        if self.outer:
            self.outer._check_cost()
