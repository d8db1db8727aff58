"""The action of running a program beside the tool calls."""

import attrs

from dshconf.kernel import Action
from dshconf.world.base import Finished, World


@attrs.frozen
class SideProgram(Action[Finished]):
    """A program that is no tool call and may run the agent's code, as a hook does. Guards treat it as the agent's."""

    world: World
    command: str  # as a shell would be given it
    is_awaited: bool = True  # by the turn
