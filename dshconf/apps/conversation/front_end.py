"""What a `Conversation` needs from the program that shows it."""

from __future__ import annotations

from dshconf.agent import Agent, Result
from dshconf.kernel import Context, Plugin
from dshconf.models.base import Model
from dshconf.session.config import Config


class FrontEnd:
    """The base class of the chat, the web UI's live session and the editor's session. Every method has a default."""

    asks_for_keys = False  # otherwise a change to a model without a key is refused
    follows_switches = True  # otherwise a command that leads to another session leaves this one open

    def rows(self, config: Config) -> dict[str, Plugin]:
        """Ready objects that replace rows of an agent that is about to open."""
        return {}

    def mount(self, ctx: Context) -> None:
        """Listen to the agent, and offer an approver. It is called after the config's rows, at each change of them."""

    def opened(self, agent: Agent) -> None:
        """The conversation goes on with this agent, or with its new settings. A `Failure` refuses them."""

    async def check(self, agent: Agent) -> None:
        """Raise `Failure` if no turn could begin."""
        agent.ctx.need(Model).check()

    async def retries(self, agent: Agent, result: Result) -> bool:
        """Whether a turn that failed should run on, as after a new key."""
        return False

    def command_began(self, line: str) -> None:
        """A typed line turned out to be this command."""

    def changed(self) -> None:
        """The conversation became busy or idle."""

    def stopped(self, error: BaseException | None) -> None:
        """The turns have ended. An error is one that no turn's result tells of."""
