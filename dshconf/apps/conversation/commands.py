"""The commands that change what the user has saved: /default, /trust and /allowed."""

from __future__ import annotations

import attrs

from dshconf.agent import Agent
from dshconf.apps.conversation.switching import resuming
from dshconf.commands import Command, Commands, Switch
from dshconf.compose.default_model import save_model
from dshconf.compose.project import Project, Settings
from dshconf.compose.trusting import accept, carried_over, default_config, settled
from dshconf.kernel import Context
from dshconf.permissions.saved import saved_grants
from dshconf.plugins.session_commands import SessionCommands
from dshconf.session.config import Composer, Config
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError

_SHORT_ID = 8


async def mount_commands(agent: Agent) -> None:
    """Add the commands that every conversation has, whatever its config."""
    if "help" not in agent.ctx.need(Commands).built_in:
        await agent.ctx.mount({"conversation.commands": SessionCommands()})
    await agent.ctx.mount({"conversation.settings": SettingsCommands()})


@attrs.define(eq=False)
class SettingsCommands:
    """The row that a conversation mounts on each of its agents."""

    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._ctx, commands = ctx, ctx.need(Commands)
        for command in (
            Command("default", "", "save this model as the default for new sessions", self._default, while_busy=True),
            Command("trust", "[CODE or forget]", "review the project's settings, and load them", self._trust),
            Command("allowed", "[forget ID]", "list what is allowed for good, or take it back", self._allowed, True),
        ):
            if command.name not in commands.built_in:
                commands.add(command, ctx)

    async def _default(self, rest: str) -> str:
        if rest:
            raise ConfigError(f"/default saves the model in use; choose it first, with /model {rest}")
        config = self._ctx.need(Config)
        option = save_model(config)
        name = config["model"].get("name")
        return f"New sessions use {name} (model={option}), unless their command line or project picks another."

    async def _trust(self, code: str) -> str | Switch:
        config = self._ctx.need(Config)
        project = Project.around(config["workspace"])
        if code == "forget":
            project.forget()
            return f"New sessions do not use the settings in {project.root}. This one keeps those that it has."
        settings = Settings.read(project.root)
        if not code:
            how = f"To trust them, send: /trust {settings.code}"
            return settled(project, settings) or f"{project.review(settings)}\n{how}"
        before, log = default_config(project), self._ctx.need(Log)
        accept(project, settings, code)
        if config.takes_project and not log.history.messages:
            args = [arg for arg in config.args if not arg.startswith(("task=", "task_file="))]
            return Switch(self._ctx.need(Composer).compose(args), "Trusted. This new session uses them.")
        if not (log.path and (config.takes_project or _is_continued(config))):
            return "Trusted, for other sessions. This one takes no project settings."
        changed = carried_over(resuming(self._ctx.need(Agent)), before, default_config(project))
        return Switch(changed, "Trusted. This session uses them from now on, except where you chose otherwise.")

    async def _allowed(self, rest: str) -> str:
        grants = {grant.id[:_SHORT_ID]: grant for grant in saved_grants()}
        match rest.split():
            case []:
                rows = (f"{id}  {grant.place}  {grant.action!r}" for id, grant in grants.items())
                return "\n".join(rows) or "Nothing is saved as allowed."
            case ["forget", id] if id in grants:
                grants[id].path.unlink(missing_ok=True)
                return f"{grants[id].action!r} needs approval again."
        raise ConfigError("write /allowed forget ID, with an ID that /allowed lists")


def _is_continued(config: Config) -> bool:
    return bool(config["resume"] or config["fork"]) or any(arg.startswith("--like") for arg in config.args)
