"""What is allowed right now, for subagents and front ends. A tool finds it in its call's `world.policy`."""

from __future__ import annotations

import attrs

from dshconf.kernel import Context
from dshconf.session.events import Event, EventDisplay


class PlanChanged(Event, tag="plan/mode"):
    on: bool
    start: bool = False  # the row's setting at the time

    def event_display(self) -> EventDisplay:
        title = "on: nothing changes until a plan is approved" if self.on else "off"
        return EventDisplay("plan mode", title, quiet=True)


@attrs.define
class Planning:
    """Provided by the plan row."""

    on: bool = False


def planning(ctx: Context) -> bool:
    state = ctx.get(Planning)
    return state is not None and state.on
