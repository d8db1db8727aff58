"""The paths that rules keep from the model, for tools that read files which no argument names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from dshconf.toolbox.tool import ToolCall
from dshconf.world.base import World


class CallDenials(Protocol):
    """The service that applies the rules to a running call's files and sandbox. The rules row provides it."""

    async def uncleared(self, call: ToolCall) -> Callable[[str], bool] | None:
        """The test for a path that a rule would have stopped this running call for, had the call named it."""

    async def without_denied(self, world: World) -> World:
        """That sandbox, with the denied paths taken out."""

    async def usual_world(self, given: World) -> World:
        """Where a call runs that is granted nothing more."""
