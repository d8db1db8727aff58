"""The slash commands that concern the session itself."""

from __future__ import annotations

import itertools
import os

import attrs

from dshconf.commands import Command, Commands, Switch
from dshconf.kernel import Context
from dshconf.session import store
from dshconf.session.config import Composer, Config, unsaved, with_secrets
from dshconf.session.log import Log
from dshconf.session.overrides import extended, literal
from dshconf.session.past import StoredSession
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import split_command, total_cost


@attrs.define(kw_only=True, eq=False, repr=False)
class SessionCommands:
    """The row that offers /help, /cost, /context, /new, /resume, /fork, /model and /permissions."""

    listed: int = 10
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        ctx.need(Log)
        self._ctx = ctx
        for command in (
            Command("help", "", "list the commands", self._help, while_busy=True),
            Command("cost", "", "show the tokens and the cost of this session", self._cost, while_busy=True),
            Command("context", "", "show what fills the context window", self._context, while_busy=True),
            Command("new", "[KEY=VALUE ...]", "start a new session with these settings", self._new),
            Command("resume", "[ID]", "go on with another session, or list them", self._resume),
            Command("fork", "[STEP] [KEY=VALUE ...]", "branch after a step, by default the latest", self._fork),
            Command("model", "[OPTION or NAME]", "show or change the model", self._model),
            Command("permissions", "[PRESET]", "show or change the permissions", self._permissions),
        ):
            ctx.need(Commands).add(command, ctx)

    async def _help(self, _: str) -> str:
        commands = sorted(self._ctx.need(Commands).by_name.items())
        rows = {f"/{name} {command.usage}": command.help for name, command in commands}
        return "\n".join(f"{usage:<{max(map(len, rows))}}  {text}" for usage, text in rows.items())

    async def _cost(self, _: str) -> str:
        history = self._ctx.need(Log).history
        usage, price = history.usage, total_cost(history.cost, history.unpriced)
        return f"{usage.input:,} tokens in ({usage.cached:,} cached), {usage.output:,} out · {price}"

    async def _context(self, _: str) -> str:
        from dshconf.plugins.context.breakdown import breakdown

        return breakdown(self._ctx)

    async def _new(self, rest: str) -> Switch:
        name, overrides = self._stored(), split_command(rest)
        return self._switch([f"--like={name}", *overrides] if name else self._relaunched(overrides), "New session.")

    async def _resume(self, rest: str) -> str | Switch:
        current, workspace = self._ctx.need(Log).id, self._ctx.need(Config)["workspace"]
        others = (entry for entry in store.entries() if entry.id != current and not entry.is_subagent)
        if not rest or rest == "last":
            newest = list(itertools.islice((entry for entry in others if entry.workspace == workspace), self.listed))
            if not (rest and newest):
                return "\n".join(entry.row() for entry in newest) or "This workspace has no other session."
            rest = newest[0].path
        reference, *more = split_command(rest) if not rest.endswith(".jsonl") else [rest]
        entry = store.describe(path := store.find(reference))
        if entry.id == current and not more:
            return "That is this session."
        if entry.running and entry.id != current:
            raise store.InUse(path)
        StoredSession.read(path)  # damage is refused while this agent is still open
        config = self._ctx.need(Composer).compose([f"resume={store.name_of(path)}", *more])
        return Switch(config, f"Resumed {entry.id}.")

    async def _fork(self, rest: str) -> Switch:
        log, overrides = self._ctx.need(Log), split_command(rest)
        if not (name := self._stored()):
            raise ConfigError("there is nothing to fork yet")
        step = (
            overrides.pop(0).lstrip("@")
            if overrides and "=" not in overrides[0] and not overrides[0].startswith(("--", "~"))
            else ""
        )
        fork = f"fork={name}@{step}" if step else f"fork={name}"
        return self._switch([fork, *overrides], f"Forked {log.id} after step {step or log.history.steps}.")

    async def _model(self, rest: str) -> str | Switch:
        from dshconf.plugins import model_choice

        config, composer, given = self._ctx.need(Config), self._ctx.need(Composer), split_command(rest)
        if not given:
            return await model_choice.listing(config, composer)
        own = (folder / "model" / f"{given[0]}.yaml" for folder in config.folders)  # a project's options, too
        if given[0] in composer.options("model") or any(map(os.path.isfile, own)):
            given[0] = f"model={given[0]}"
        if len(names := [text for text in given if "=" not in text]) > 1:
            raise ConfigError(f"there is no provider {names[0]}; {nearest(names[0], composer.options('model'))}")
        switch = self._changed(
            [text if "=" in text else literal("model.name", text) for text in given], f"Model: {rest}"
        )
        if names:
            await model_choice.check_name(switch.config, composer)
        return switch

    async def _permissions(self, rest: str) -> str | Switch:
        if not rest:
            mode, options = self._ctx.need(Config)["permissions"].get("mode"), self._ctx.need(Composer).options
            return f"The permissions are {mode}. Choose from: {', '.join(options('permissions'))}"
        return self._changed([f"permissions={rest}"], f"Permissions: {rest}")

    def _changed(self, overrides: list[str], message: str) -> Switch:
        """This session, under more overrides."""
        if name := self._stored():
            return self._switch([f"resume={name}", *overrides], message)
        if self._ctx.need(Log).history.messages:
            raise ConfigError("this session is not stored, so it cannot be reopened with other settings")
        return self._switch(self._relaunched(overrides), message)

    def _stored(self) -> str:
        """The name of this session's log, which then holds the present settings; empty if there is none yet."""
        if (log := self._ctx.need(Log)).inherited:
            log.begin()
        return store.name_of(log.path) if log.path else ""

    def _relaunched(self, overrides: list[str]) -> list[str]:
        """This command line, without its task and with more overrides."""
        config = self._ctx.need(Config)
        args = [arg for arg in config.args if not arg.startswith(("task=", "task_file="))]
        return extended(self._ctx.need(Composer), config, args, overrides)

    def _switch(self, overrides: list[str], message: str) -> Switch:
        """Refuses a mistake while this agent is still open, and hands on the secrets that its log lacks."""
        config = with_secrets(self._ctx.need(Composer).compose(overrides), [self._ctx.need(Config).tree])
        if path := next(unsaved({key: node for key, node in config.tree.items() if isinstance(node, dict)}), None):
            key = ".".join(map(str, path))
            raise ConfigError(f"{key} holds a secret, which was not saved for that address; add {key}=VALUE")
        return Switch(config, message)
