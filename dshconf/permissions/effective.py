"""What is allowed right now, for subagents and front ends. A tool finds it in its call's `world.policy`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import msgspec

from dshconf.kernel import Context
from dshconf.session.events import Event, EventDisplay


class PlanChanged(Event, tag="plan/mode"):
    """The event that switches plan mode on or off."""

    on: bool
    start: bool = False  # the row's setting at the time

    def event_display(self) -> EventDisplay:
        title = "on: nothing changes until a plan is approved" if self.on else "off"
        return EventDisplay("plan mode", title, quiet=True)


class Planning(msgspec.Struct):
    """Provided by the plan row."""

    on: bool = False


class ReadDenials(Protocol):
    """The service that knows which paths the rules keep from the model. The rules row provides it."""

    async def unreadable(self) -> Callable[[str], bool] | None:
        """The test for an absolute path that the model may not read, if there is any such path."""


async def unreadable(ctx: Context) -> Callable[[str], bool] | None:
    """For what reads files that no call names, and so no rule has judged."""
    denials = ctx.get(ReadDenials)
    return await denials.unreadable() if denials else None


def planning(ctx: Context) -> bool:
    state = ctx.get(Planning)
    return state is not None and state.on
