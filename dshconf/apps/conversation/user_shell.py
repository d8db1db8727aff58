"""`!COMMAND`: the user's own command in the agent's shell."""

from __future__ import annotations

import attrs

from dshconf.agent import Agent
from dshconf.kernel import Context
from dshconf.session.events import UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import ToolError
from dshconf.toolbox.denials import CallDenials
from dshconf.tools.bash import Bash
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import LONGEST_TEXT, render, sendable
from dshconf.world.base import Finished, World
from dshconf.world.side_program import SideProgram


@attrs.define(kw_only=True, eq=False)
class UserShell:
    """The row that runs such a command and logs its output for the model. It starts no turn."""

    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._ctx = ctx
        ctx.provide(UserShell, self)

    async def run(self, command: str) -> str:
        """Returns the output as the model gets it. No rule is asked, but the sandbox holds."""
        log, world = self._ctx.need(Log), self._ctx.need(World)
        if not (bash := self._ctx.get(Bash)):
            raise ConfigError("this agent has no shell; add +tools=[bash]")
        if not command or len(command) > LONGEST_TEXT:
            raise ConfigError(f"write !COMMAND, in at most {LONGEST_TEXT:,} characters")
        if log.history.open_calls:
            raise ConfigError("the last turn was left with calls that have no result; go on with it first")
        if denials := self._ctx.get(CallDenials):
            world = await denials.usual_world(world)

        async def run(_: SideProgram) -> Finished:
            result = await bash.run(world, command, self.timeout)
            return Finished(result.meta["exit_code"], sendable(result.text).encode(), b"")

        try:  # the shell's functions and the project's scripts are the agent's, so the guards watch them
            output = (await self._ctx.perform(SideProgram(world, command), run)).stdout.decode()
        except ToolError as error:
            raise Failure(str(error)) from None
        await log.secrets.update()  # the command may have written one
        log.append(UserMessage(sendable(render(self.notes["ran"], command=command, output=output)), "shell"))
        log.sync()
        return log.secrets.mask(output) or "(no output)"


async def user_shell_of(agent: Agent) -> UserShell:
    """The agent's row, which is mounted from its bundle if the config has none."""
    if not agent.ctx.get(UserShell):
        source = agent.composer.compose(["--no-home-patch", "bundle=[_user_shell]"])
        await agent.ctx.mount({"conversation.user_shell": agent.composer.build(source, "plugins.user_shell")})
    return agent.ctx.need(UserShell)
