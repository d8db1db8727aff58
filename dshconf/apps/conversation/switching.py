"""The agent of a conversation, and how other settings or another session take its place."""

from __future__ import annotations

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Awaitable, Callable
from typing import cast

import attrs

from dshconf.agent import Agent, require_secrets
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.commands import Commands
from dshconf.kernel import Plugin
from dshconf.loop import Inbox
from dshconf.models.base import Model
from dshconf.permissions.approval import Grants
from dshconf.permissions.effective import Planning, planning
from dshconf.plugins.notices import Notice, warn
from dshconf.session import store
from dshconf.session.config import PER_RUN, ROW_TABLES, Composer, Config, with_secrets
from dshconf.session.events import AssistantMessage, select
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.toolbox.prompt import Prompt
from dshconf.world.base import World

_LOG, _FRONT_END = "plugins.log", "front_end"
_FOUNDATIONS = (Log, Inbox, Commands, Grants, World, Toolbox)  # no shell outlasts the rows that provide these
_RULES = "plugins.rules"  # they choose the sandbox that the shell runs in


@attrs.define(eq=False)
class AgentHolder:
    """The open agent of a conversation. A change that it refuses leaves the agent as it was."""

    composer: Composer
    front_end: FrontEnd
    prepare: Callable[[Agent], Awaitable[None]]  # mounts the conversation's own rows on each new agent
    agent: Agent = attrs.field(init=False)
    is_open: bool = False
    _life: tuple[asyncio.Task[None], asyncio.Event] | None = None
    _early: list[str] | None = None  # the warnings that came while no front end was mounted to hear them

    async def open(self, config: Config, log_id: str = "", check: bool = False) -> None:
        rows = self.front_end.rows(config)
        if log_id:
            rows[_LOG] = log = self.composer.build(config, _LOG)
            log.id = log_id
        agent, opened, closing = Agent(config, self.composer, rows), asyncio.Event(), asyncio.Event()
        self._early = []
        agent.ctx.on(Notice, self._keep_early)
        life = asyncio.create_task(_keep_open(agent, opened, closing))
        life.add_done_callback(lambda _: opened.set())
        self._life = life, closing
        try:
            await opened.wait()
            if life.done():
                life.result()
            self.agent, self.is_open = agent, True
            self._check_key(agent, check)
            await self.prepare(agent)
            await self._attach()
        except BaseException:
            if not opened.is_set():
                life.cancel()
            await self.close()
            self._warn_of_early(agent)
            raise

    async def close(self) -> None:
        self.is_open = False
        if self._life:
            (life, closing), self._life = self._life, None
            if not life.done():
                closing.set()
                await asyncio.wait([life])
                if not life.cancelled():
                    life.result()

    def is_same_session(self, config: Config) -> bool:
        log = self.agent.log
        if config["resume"]:
            return log.path is not None and config["resume"] == store.name_of(log.path)
        return not (config["fork"] or log.events)

    async def switch(self, config: Config) -> str:
        """Go on under `config`. Returns a warning of what that ended, if anything."""
        config, is_same = with_secrets(config, [self.agent.config.tree]), self.is_same_session(config)
        require_secrets(config)
        background, shell = self.agent.ctx.need(Inbox).background[:], []
        if is_same and (rows := self._stale_rows(config)) is not None:
            await self._remount(config, rows)
        else:
            shell = ["the shell, with its folder and variables"] * (is_same and self._has_shell())
            await self._reopen(config, is_same)
        if self.agent.log.inherited:
            self.agent.log.begin()
        left = {work.name for work in self.agent.ctx.need(Inbox).background}  # a row may start its work anew
        ended = [*shell, *(work.name for work in background if work.name not in left)]
        return f"This ended {'; '.join(ended)}." if ended else ""

    def _stale_rows(self, config: Config) -> set[str] | None:
        """The rows to build anew, or None if the agent cannot go on without a new shell."""
        ctx, before = self.agent.ctx, self.agent.config
        old, new = dict(before.rows()), dict(config.rows())
        others = (before.tree.keys() | config.tree.keys()) - {*old, *PER_RUN, *ROW_TABLES}
        if old.keys() != new.keys() or any(before.tree.get(key) != config.tree.get(key) for key in others):
            return None
        changed = {key for key in old if old[key] != new[key] and key != _LOG}
        if _RULES in changed or any(key.startswith("tools.") for key in changed):
            return None
        variable = config["model"].get("key_env") or ""
        if (
            variable != before["model"].get("key_env")
            and variable in os.environ
            and ctx.need(World).policy.passes(variable)
        ):
            return None  # only a new world hides it from commands
        changed |= {key for key in old if key == ctx.provider(Prompt)}  # it may name the model
        stale = ctx.with_dependants(changed) - {_FRONT_END}
        fixed = {*map(ctx.provider, _FOUNDATIONS), *self.front_end.rows(config)}
        return stale if stale <= old.keys() - fixed else None

    async def _remount(self, config: Config, rows: set[str]) -> None:
        agent, before = self.agent, self.agent.config
        await agent.ctx.unmount(_FRONT_END)
        self._early = []
        try:
            await agent.remount(config, rows)
            self._check_key(agent, config["model"] != before["model"])
        except Exception:
            await agent.remount(before, rows)
            raise
        else:
            if agent.log.begun:
                agent.log.record_config()
        finally:
            await self._attach()

    async def _reopen(self, config: Config, is_same: bool) -> None:
        old, log = self.agent, self.agent.log
        check = config["model"] != old.config["model"]
        if log.events:
            await self.rehearse(config, check)
        before = resuming(old)
        unused_id, was_planning = "" if log.path else log.id, planning(old.ctx)
        posted = (inbox := old.ctx.need(Inbox)).waiting[:]
        await self.close()  # a row takes back what it will post again from the log
        unread = [message for message in posted if any(message is other for other in inbox.waiting)]
        try:
            await self.open(config, unused_id if is_same else "", check)
        except Exception:
            is_same = True
            await self.open(before, unused_id)
            raise
        finally:
            if is_same and self.is_open:
                self.agent.ctx.need(Inbox).waiting += unread
                if was_planning and self.agent.ctx.provider(Planning):  # which a log without events has not recorded
                    await self.agent.ctx.need(Commands).run("/plan on")

    async def rehearse(self, config: Config, check: bool) -> None:
        """Mount the config dry, so that it is refused before a shell or a job ends, or a fork's folder is made."""
        may_make_folder = "checkpoints" in config["plugins"] or not self.is_open  # with no agent, none can be lost
        with contextlib.ExitStack() as stack:
            if config["fork"] and may_make_folder and not os.path.isdir(config["workspace"]):
                config = config.changed({"workspace": stack.enter_context(tempfile.TemporaryDirectory())})
            async with Agent(config, self.composer, dry=True) as dry:
                self._check_key(dry, check)

    def _check_key(self, agent: Agent, check: bool) -> None:
        if check and not self.front_end.asks_for_keys:
            agent.ctx.need(Model).check()

    async def _attach(self) -> None:
        await self.agent.ctx.mount({_FRONT_END: cast(Plugin, self.front_end)})
        self.front_end.opened(self.agent)
        self._warn_of_early(self.agent)

    def _keep_early(self, notice: Notice) -> None:
        if self._early is not None:
            self._early.append(notice.take())

    def _warn_of_early(self, agent: Agent) -> None:
        early, self._early = self._early or [], None
        for text in early:
            warn(agent.ctx, text)

    def _has_shell(self) -> bool:
        log, row = self.agent.log, self.agent.config["tools"].get("bash")
        calls = (call for reply in select(log.events[log.inherited :], AssistantMessage) for call in reply.calls)
        return bool(row) and any(call.meant.name == (row.get("name") or "bash") for call in calls)


def resuming(agent: Agent) -> Config:
    """The config that opens this agent's session again as it is."""
    if (log := agent.log).inherited:
        log.begin()
    return agent.config.changed({"resume": log.path and store.name_of(log.path), "fork": None})


async def _keep_open(agent: Agent, opened: asyncio.Event, closing: asyncio.Event) -> None:
    """An agent opens and closes in one task, as the libraries of some plugins require."""
    async with agent:
        opened.set()
        await closing.wait()
