"""The status line."""

from __future__ import annotations

import attrs

from dshconf.kernel import Context
from dshconf.models.base import Model
from dshconf.permissions.effective import planning
from dshconf.permissions.policy import Policy
from dshconf.plugins.context.gauge import Gauge
from dshconf.session.events import Event
from dshconf.session.log import Log
from dshconf.tools.jobs import Jobs
from dshconf.transcript.wording import count, total_cost


@attrs.define(eq=False)
class Status:
    """The row that reads the facts of the status line from the open agent."""

    _ctx: Context | None = None
    _gauge: Gauge = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._gauge = ctx.get(Gauge) or Gauge(ctx.need(Model), reserve=0)
        if not ctx.get(Gauge):
            for event in ctx.need(Log).events:
                self._gauge.add(event)
            ctx.on(Event, self._gauge.add)
        self._ctx = ctx
        ctx.effect(lambda: setattr(self, "_ctx", None))

    def line(self) -> str:
        if not (ctx := self._ctx):
            return ""
        history, jobs, policy = ctx.need(Log).history, ctx.get(Jobs), ctx.get(Policy)
        running = sum(job.state == "running" for job in jobs.jobs.values()) if jobs else 0
        facts = [
            "PLAN MODE" if planning(ctx) else policy.mode if policy else "",
            f"context {self._gauge.fraction:.0%}",
            "" if history.cost is None else total_cost(history.cost, history.unpriced),
            f"step {history.steps}" if history.steps else "",
            count(running, "job") if running else "",
            ctx.need(Model).name,
        ]
        return " · ".join(filter(None, facts))
