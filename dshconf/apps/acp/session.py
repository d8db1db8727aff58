"""A conversation in the editor. It keeps its id while commands such as /new and /fork swap the agent under it."""

from __future__ import annotations

import asyncio
import logging
import shlex
from collections.abc import Sequence
from typing import Any

from acp import schema

from dshconf.agent import Agent
from dshconf.apps.acp.approver import EditorApprover
from dshconf.apps.acp.pickers import PROVIDER, pickers
from dshconf.apps.acp.settings import Settings
from dshconf.apps.acp.sign_in import SignInNeeded
from dshconf.apps.conversation.driver import Conversation
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.apps.conversation.switching import resuming
from dshconf.commands import Commands, CommandsChanged
from dshconf.kernel import Context, Plugin
from dshconf.models.base import Delta, Model
from dshconf.models.listing import available_models, known_models
from dshconf.models.silence import Silence
from dshconf.permissions.effective import PlanChanged, Planning, planning
from dshconf.plugins.context.gauge import Gauge
from dshconf.plugins.mcp.servers import Server
from dshconf.plugins.notices import Notice
from dshconf.session import store
from dshconf.session.config import Composer, Config
from dshconf.session.events import AssistantMessage, Event, Image, Spend, Summary, TurnEnd, select
from dshconf.session.overrides import literal
from dshconf.toolbox import ToolProgress, ToolStarted
from dshconf.transcript.markdown import fence
from dshconf.util.errors import ConfigError, Failure, nearest
from dshconf.util.home import home, private_folder, write_private
from dshconf.util.text import printable
from dshconf.world.base import World


def latest_log(id: str) -> str:
    """The name of the log in which a session goes on."""
    moved = home() / "acp" / id
    return moved.read_text(encoding="utf-8") if moved.is_file() else id


class EditorSession(FrontEnd):
    """The editor's side of a conversation: its prompts, its modes, and the updates that it is sent."""

    def __init__(
        self, settings: Settings, composer: Composer, approver: EditorApprover, servers: dict[str, Server]
    ) -> None:
        self.settings, self.updates, self._composer, self._approver = settings, approver.updates, composer, approver
        self.conversation = Conversation(composer, self)
        self._servers = servers  # the editor's, which are not saved with the session
        self._log_id = ""
        self._prompts = 0  # that wait for their answers
        self._cancels = 0
        self._models: list[str] = []  # the names that the picker offers
        self._is_announced = False  # the editor has been sent the commands

    @property
    def agent(self) -> Agent:
        return self.conversation.agent

    def rows(self, config: Config) -> dict[str, Plugin]:
        if not (self._servers and self.settings.mcp):
            return {}
        bundle = ["--no-home-patch", f"bundle=[{self.settings.mcp}]"]
        source = config if "mcp" in config["plugins"] else self._composer.compose(bundle)
        mcp = self._composer.build(source, "plugins.mcp")
        mcp.servers = self._servers | mcp.servers
        return {"plugins.mcp": mcp}

    def mount(self, ctx: Context) -> None:
        self._approver.mount(ctx)
        for kind in (Event, Delta, Silence, ToolStarted, ToolProgress, Notice):
            ctx.on(kind, self._hear)
        ctx.on(CommandsChanged, self._announce_again)

    def opened(self, agent: Agent) -> None:
        log, before, self._log_id = agent.log, self._log_id, agent.log.id
        self.updates.session, self.updates.workspace = self.updates.session or log.id, agent.ctx.need(World).workspace
        if before not in ("", log.id):
            log.begin()
            if log.path:
                write_private(private_folder("acp") / self.updates.session, store.name_of(log.path))
        if before:
            self.announce()
            self.report_usage()

    def stopped(self, error: BaseException | None) -> None:
        if error and not self._prompts:  # a plugin woke the agent, so no answer tells of it
            self.updates.say(f"*error:* {printable(str(error))}")
            if not isinstance(error, Failure):
                logging.getLogger(__name__).error("dshconf: a turn failed", exc_info=error)

    def _hear(self, event: object) -> None:
        self.updates.hear(event)
        if isinstance(event, AssistantMessage | Spend | Summary):
            self.report_usage()
        elif isinstance(event, PlanChanged):
            self._report_mode()
        elif isinstance(event, TurnEnd) and event.status == "failed" and not self._prompts:
            self.updates.say(f"*failed:* {printable(event.error)}")

    def cancel(self) -> None:
        self._cancels += 1
        self.conversation.cancel()

    async def prompt(self, text: str, images: Sequence[Image]) -> schema.StopReason:
        """During a turn it steers, and is answered when the turn is."""
        self._prompts += 1
        try:
            return await self._answer(text, images)
        finally:
            self._prompts -= 1
            await self.updates.flush()

    async def _answer(self, text: str, images: Sequence[Image]) -> schema.StopReason:
        cancels = self._cancels
        if not (text or images or self.conversation.busy) and self.conversation.unanswered:
            self.updates.reopen(self.agent.log.history.open_calls.values())
        was_in_turn = self.conversation.in_turn
        if reply := await self.conversation.submit(text, images):
            if reply.cancelled:
                return "cancelled"
            if reply.text:
                self.updates.say(fence(reply.text))
            if reply.switched:
                await self.list_models(ask=False)
            self._report_mode()
            if was_in_turn or not self.conversation.in_turn:  # or else the command began a turn, as /goal does
                return "end_turn"
        if cancels != self._cancels:  # before the turn had begun
            self.conversation.cancel()
        result = await self.conversation.finished()
        if result is None or result.status == "interrupted":
            return "cancelled"
        if result.status == "failed":
            raise (SignInNeeded if result.cause == "auth" else Failure)(result.error)
        if result.status == "limit":
            return "max_tokens" if result.cause == "output" else "max_turn_requests"
        return "end_turn"

    @property
    def _preset(self) -> str:
        return self.agent.ctx.need(World).policy.mode

    def modes(self) -> schema.SessionModeState:
        current = "plan" if planning(self.agent.ctx) else self._preset
        offered = [
            schema.SessionMode(id=id, name=id.replace("-", " ").capitalize(), description=about)
            for id, about in self.settings.modes.items()
            if (about or id in (current, self._preset)) and (id != "plan" or self.agent.ctx.get(Planning) is not None)
        ]
        return schema.SessionModeState(current_mode_id=current, available_modes=offered)

    def choices(self) -> dict[str, Any]:
        """The fields that tell an editor what can be picked."""
        providers = [name for name in self._composer.options("model") if name not in self.settings.unlisted]
        modes, current = self.modes(), self.agent.ctx.need(Model).name
        return {"modes": modes, "config_options": pickers(modes, current, self._models, providers)}

    async def list_models(self, ask: bool) -> None:
        """The provider is also asked if no other model of its is known, as for a server of one's own."""
        models = await asyncio.to_thread(known_models, self.agent.ctx.need(Model))
        if ask or len(models) == 1:
            models, _ = await available_models(self.agent.config, self._composer, timeout=2)
        self._models = [model.name for model in models]

    async def set_model(self, value: str) -> None:
        is_provider = value.startswith(PROVIDER) and value.removeprefix(PROVIDER) in self._composer.options("model")
        if not (is_provider or value in (*self._models, self.agent.ctx.need(Model).name)):
            raise ConfigError(f"there is no model {value!r}; {nearest(value, self._models)}")
        reply = await self.conversation.submit(
            f"/model {shlex.quote(value if is_provider else literal('model.name', value))}"
        )
        if reply and (warning := reply.text.partition("\n")[2]):
            self.updates.say(printable(warning))
        await self.list_models(ask=True)
        await self.updates.flush()

    async def set_mode(self, mode: str) -> None:
        if mode not in (offered := [one.id for one in self.modes().available_modes]):
            raise ConfigError(f"there is no mode {mode!r}; {nearest(mode, offered)}")
        try:
            if mode not in ("plan", self._preset):
                if self.agent.log.events and not self.agent.log.path:
                    raise ConfigError("this session is not stored, so it cannot be reopened with other settings")
                config = resuming(self.agent).changed({"permissions.mode": mode})
                if warning := await self.conversation.change(config):
                    self.updates.say(printable(warning))
            if self.agent.ctx.get(Planning):
                await self.conversation.submit("/plan on" if mode == "plan" else "/plan off")
        finally:
            self._report_mode()
            await self.updates.flush()

    def _announce_again(self, _: CommandsChanged) -> None:
        if self._is_announced and self.conversation.is_open:
            self.announce()

    def announce(self) -> None:
        self._is_announced = True
        commands = [
            {"name": name, "description": command.help, "input": {"hint": command.usage} if command.usage else None}
            for name, command in sorted(self.agent.ctx.need(Commands).by_name.items())
        ]
        self.updates.send(schema.AvailableCommandsUpdate.model_validate({"availableCommands": commands}))

    def _report_mode(self) -> None:
        self.updates.send(schema.CurrentModeUpdate(current_mode_id=self.modes().current_mode_id))
        self.updates.send(schema.ConfigOptionUpdate(config_options=self.choices()["config_options"]))

    def report_usage(self) -> None:
        log = self.agent.log
        last, usage = next(select(reversed(log.events), AssistantMessage), AssistantMessage()).usage, log.history.usage
        total = schema.CumulativeUsage(
            total_tokens=usage.input + usage.output,
            input_tokens=usage.input,
            output_tokens=usage.output,
            thought_tokens=usage.reasoning,
            cached_read_tokens=usage.cached,
            cached_write_tokens=usage.cache_write,
        )
        amount, left_out = log.history.cost, {"unpriced_requests": n} if (n := log.history.unpriced) else None
        cost = None if amount is None else schema.Cost(amount=amount, currency="USD", field_meta=left_out)
        size, gauge = self.agent.ctx.need(Model).context_window, self.agent.ctx.get(Gauge)
        used = gauge.tokens if gauge else last.input + last.output
        self.updates.send(schema.UsageUpdate(used=used, size=size, cost=cost, cumulative_usage=total))
