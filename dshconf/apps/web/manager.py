"""The sessions that pages look at, and the agents that are open."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from dshconf.agent import Agent
from dshconf.apps.base import Launch
from dshconf.apps.cli.export import Format
from dshconf.apps.web.access import Access
from dshconf.apps.web.library import Library
from dshconf.apps.web.runner import Runner
from dshconf.apps.web.session_view import SessionView
from dshconf.config import Composer, Config
from dshconf.models.base import Model
from dshconf.util.errors import ConfigError, Failure

_KEPT = 40  # logs held in memory, besides those of open agents


@attrs.define(eq=False)
class SessionManager:
    launch: Launch
    access: Access
    idle: float
    placeholder: str
    formats: dict[str, Format]
    library: Library = attrs.Factory(lambda self: Library(self.launch.config), takes_self=True)
    views: dict[str, SessionView] = attrs.Factory(dict)  # the most recently used last
    watchers: set[asyncio.Event] = attrs.Factory(set)
    closed: bool = False
    _open: dict[Runner, tuple[asyncio.Task[None], asyncio.Event]] = attrs.Factory(dict)
    _opening: dict[str, asyncio.Lock] = attrs.Factory(dict)

    @property
    def composer(self) -> Composer:
        return self.launch.composer

    def wake(self) -> None:
        for watcher in self.watchers:
            watcher.set()

    def view(self, session: str, path: Path | None = None) -> SessionView:
        if not (view := self.views.pop(session, None)):
            view = SessionView(path := path or self.library.find(session), self.library.is_trial(path))
        self.views[session] = view
        if len(self.views) > _KEPT:
            for old in [old for old in self.views.values() if not old.runner and old is not view][:-_KEPT]:
                del self.views[old.id]
        view.refresh()
        if (children := self.library.children(session) if view.busy else []) != view.children:
            view.children, view.version = children, view.version + 1
        return view

    async def runner(self, session: str) -> Runner:
        """The session's agent, which is resumed if it is not open."""
        async with self._opening.setdefault(session, asyncio.Lock()):
            view = self.view(session)
            if view.runner and self._open[view.runner][1].is_set():  # it is closing
                await self.release(view.runner)
            return view.runner or await self.open([view.resuming])

    async def open(self, overrides: Sequence[str]) -> Runner:
        """Open the agent that these overrides compose. One that they resume is closed first."""
        config = self._compose(overrides)
        if (view := self.views.get(Path(config["resume"] or "").stem)) and view.runner:
            if view.busy:
                raise ConfigError("that has to wait until the turn ends")
            await self.release(view.runner)
        runner, ready, closing = Runner(self.wake), asyncio.get_running_loop().create_future(), asyncio.Event()
        runner.agent = Agent(config, self.composer, {"web": runner})
        self._open[runner] = asyncio.create_task(self._keep(runner, ready, closing)), closing
        await ready
        return runner

    async def release(self, runner: Runner) -> None:
        if held := self._open.get(runner):
            held[1].set()
            await asyncio.wait([held[0]])

    async def close(self) -> None:
        self.closed = True
        self.wake()
        await asyncio.gather(*map(self.release, list(self._open)))

    def _compose(self, overrides: Sequence[str]) -> Config:
        """With the slash commands, and without sight of a file that took the printed link, as under nohup."""
        config = self.composer.compose(overrides)
        if "session_commands" not in config["plugins"]:
            config = self.composer.compose([*overrides, "+bundle=[commands]"])
        output, hidden = os.path.realpath("/dev/stdout"), config["permissions"].get("hidden", [])
        if os.path.isfile(output) and output not in hidden:
            return config.changed({"permissions.hidden": [*hidden, output]})
        return config

    async def _keep(self, runner: Runner, ready: asyncio.Future[None], closing: asyncio.Event) -> None:
        """An agent's whole life is in one task, as the libraries of some plugins require."""
        try:
            async with runner.agent as agent:
                if not agent.config["fork"]:
                    agent.ctx.need(Model).check()
                agent.log.begin()
                if not agent.log.path:
                    raise Failure("the web UI reads sessions from their files, and plugins.log stores none")
                runner.view = self.view(agent.log.id, agent.log.path)
                runner.view.runner, runner.view.elsewhere = runner, False
                ready.set_result(None)
                self.wake()
                while not closing.is_set():
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(closing.wait(), min(self.idle, 60))
                    if self._is_idle(runner):
                        closing.set()
                await runner.close()
        except Exception as error:
            if ready.done():
                logging.getLogger(__name__).exception("dshconf: an agent did not close cleanly")
            else:
                ready.set_exception(error)
        finally:
            del self._open[runner]
            if view := runner.view:
                view.runner, view.version = None, view.version + 1
            self.wake()

    def _is_idle(self, runner: Runner) -> bool:
        in_use = runner.busy or runner.asks or any(job.state == "running" for job in runner.jobs)
        return not in_use and time.monotonic() - runner.used > self.idle
