"""The paths that rules keep from the model, for tools that read files which no argument names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from dshconf.kernel import Context
from dshconf.toolbox.tool import ToolCall
from dshconf.world.base import World


class Denials(Protocol):
    """Provided by the rules row."""

    async def unreadable(self) -> Callable[[str], bool] | None:
        """The test for an absolute path that the model may not read, if there is any such path."""

    async def uncleared(self, call: ToolCall) -> Callable[[str], bool] | None:
        """The test for a path that a rule would have stopped this running call for, had the call named it."""

    async def without_denied(self, world: World) -> World:
        """That sandbox, with the denied paths taken out."""

    async def usual_world(self, given: World) -> World:
        """Where a call runs that is granted nothing more."""


async def unreadable(ctx: Context) -> Callable[[str], bool] | None:
    """For what reads files that no call names, and so no rule has judged."""
    denials = ctx.get(Denials)
    return await denials.unreadable() if denials else None
