"""A conversation in the editor. It keeps its id while commands such as /model and /rewind swap the agent under it."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

import attrs
from acp import schema

from dshconf.agent import Agent
from dshconf.apps.acp.approver import EditorApprover
from dshconf.apps.acp.settings import Settings
from dshconf.apps.acp.updates import UpdateSender
from dshconf.commands import Commands, Switch
from dshconf.config import Composer, Config
from dshconf.kernel import Plugin
from dshconf.models.base import Delta, Model
from dshconf.permissions.effective import PlanChanged, Planning, planning
from dshconf.plugins.context.gauge import Gauge
from dshconf.plugins.mcp.servers import Server
from dshconf.plugins.notices import Notice
from dshconf.session import store
from dshconf.session.events import AssistantMessage, Event, Image, Spend, Summary, select
from dshconf.toolbox import ToolProgress, ToolStarted
from dshconf.transcript.markdown import fence
from dshconf.util.errors import ConfigError, Failure, nearest
from dshconf.util.home import home, private_folder, write_private
from dshconf.world.base import World

T = TypeVar("T")


def latest_log(id: str) -> str:
    """The name of the log in which a session goes on."""
    moved = home() / "acp" / id
    return moved.read_text(encoding="utf-8") if moved.is_file() else id


@attrs.define(eq=False)
class EditorSession:
    settings: Settings
    composer: Composer
    approver: EditorApprover
    servers: dict[str, Server]  # the editor's, which are not saved with the session
    agent: Agent = attrs.field(init=False)
    _lock: asyncio.Lock = attrs.Factory(asyncio.Lock)  # held by a prompt, and while the agent is swapped
    _work: asyncio.Task[Any] | None = None

    @property
    def updates(self) -> UpdateSender:
        return self.approver.updates

    async def open(self, config: Config, log_id: str = "") -> None:
        rows: dict[str, Plugin] = {"editor": self.approver}
        if log_id:
            rows["plugins.log"] = log = self.composer.build(config, "plugins.log")
            log.id = log_id
        if self.servers and self.settings.mcp:
            bundle = ["--no-home-patch", f"bundle=[{self.settings.mcp}]"]
            source = config if "mcp" in config["plugins"] else self.composer.compose(bundle)
            rows["plugins.mcp"] = mcp = self.composer.build(source, "plugins.mcp")
            mcp.servers = self.servers | mcp.servers
        self.agent = agent = await Agent(config, self.composer, rows).__aenter__()
        self.updates.session, self.updates.workspace = (
            self.updates.session or agent.log.id,
            agent.ctx.need(World).workspace,
        )
        for kind in (Event, Delta, ToolStarted, ToolProgress, Notice):
            agent.ctx.on(kind, self._hear)

    def _hear(self, event: object) -> None:
        self.updates.hear(event)
        if isinstance(event, AssistantMessage | Spend | Summary):
            self.report_usage()
        elif isinstance(event, PlanChanged):
            self._report_mode()

    async def close(self) -> None:
        self.cancel()
        async with self._lock:
            await self.agent.ctx.close()

    def cancel(self) -> None:
        if self._work and not self._work.cancelling():
            self._work.cancel()

    async def prompt(self, text: str, images: Sequence[Image]) -> schema.StopReason:
        if self._work:
            raise Failure("this session is in the middle of a turn; cancel it or wait")
        try:
            async with self._lock:
                if self._is_command(text) and not images:
                    return await self._command(text)
                return await self._turn(text, images)
        finally:
            await self.updates.flush()

    def _is_command(self, text: str) -> bool:
        """A message may also begin with a path."""
        found = re.match(r"/([\w-]+)(\s|$)", text)
        return found is not None and (not found[2] or found[1] in self.agent.ctx.need(Commands).by_name)

    async def _turn(self, text: str, images: Sequence[Image]) -> schema.StopReason:
        if not (text or images or self.agent.log.history.unanswered):
            raise ConfigError("the message is empty")
        result = await self._cancellable(self.agent.run(text, images))
        if result is None or result.status == "interrupted":
            return "cancelled"
        if result.status == "failed":
            raise Failure(result.error)
        if result.status == "limit":
            return "max_tokens" if result.cause == "output" else "max_turn_requests"
        return "end_turn"

    async def _command(self, line: str) -> schema.StopReason:
        outcome = await self._cancellable(self.agent.ctx.need(Commands).run(re.sub(r"\s", " ", line, count=1)))
        if outcome is None:
            return "cancelled"
        if isinstance(outcome, Switch):
            await self._swap(self.composer.compose(outcome.args))
            outcome = outcome.message
        self.updates.say(fence(outcome))
        self._report_mode()
        return "end_turn"

    async def _cancellable(self, work: Coroutine[Any, Any, T]) -> T | None:
        """None if the editor cancels it."""
        self._work = task = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        finally:
            self.cancel()
            await asyncio.wait([task])
            self._work = None
        return None if task.cancelled() else task.result()

    def _reopening_config(self) -> Config:
        log = self.agent.log
        if log.inherited:
            log.begin()
        if log.events and not log.path:
            raise ConfigError("this session is not stored, so it cannot be reopened with other settings")
        return self.agent.config.changed({"resume": log.path and store.name_of(log.path), "fork": None})

    async def _swap(self, config: Config) -> None:
        before, old, was_planning = self._reopening_config(), self.agent.log, planning(self.agent.ctx)
        unused_id = "" if old.path else old.id
        await self.agent.ctx.close()
        try:
            await self.open(config, "" if config["fork"] else unused_id)
        except Failure:
            await self.open(before, unused_id)
            raise
        finally:
            if was_planning and self.agent.log.id == old.id:
                await self._plan("on")  # which a log without events has not recorded
        if (log := self.agent.log).id != old.id:
            log.begin()
            if log.path:
                write_private(private_folder("acp") / self.updates.session, store.name_of(log.path))
        self.announce()
        self.report_usage()

    async def _plan(self, word: str) -> None:
        if self.agent.ctx.get(Planning):
            await self.agent.ctx.need(Commands).run(f"/plan {word}")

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

    async def set_mode(self, mode: str) -> None:
        async with contextlib.nullcontext() if self._work else self._lock:
            if mode not in (offered := [one.id for one in self.modes().available_modes]):
                raise ConfigError(f"there is no mode {mode!r}; {nearest(mode, offered)}")
            if mode not in ("plan", self._preset):
                if self._work:
                    self._report_mode()
                    raise ConfigError("the permissions cannot change in the middle of a turn; cancel it or wait")
                await self._swap(self._reopening_config().changed({"permissions.mode": mode}))
            await self._plan("on" if mode == "plan" else "off")
            self._report_mode()
        await self.updates.flush()

    def announce(self) -> None:
        commands = [
            {"name": name, "description": command.help, "input": {"hint": command.usage} if command.usage else None}
            for name, command in sorted(self.agent.ctx.need(Commands).by_name.items())
        ]
        self.updates.send(schema.AvailableCommandsUpdate.model_validate({"availableCommands": commands}))

    def _report_mode(self) -> None:
        self.updates.send(schema.CurrentModeUpdate(current_mode_id=self.modes().current_mode_id))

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
        cost = None if log.history.cost is None else schema.Cost(amount=log.history.cost, currency="USD")
        size, gauge = self.agent.ctx.need(Model).context_window, self.agent.ctx.get(Gauge)
        used = gauge.tokens if gauge else last.input + last.output
        self.updates.send(schema.UsageUpdate(used=used, size=size, cost=cost, cumulative_usage=total))
