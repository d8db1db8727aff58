"""The sessions that pages look at, and the agents that are open."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from dshconf.apps.base import Launch
from dshconf.apps.cli.export import Format
from dshconf.apps.web.access import Access
from dshconf.apps.web.library import Library
from dshconf.apps.web.live import LiveSession
from dshconf.apps.web.session_view import SessionView
from dshconf.compose import unused
from dshconf.compose.default_model import default_model
from dshconf.session import store
from dshconf.session.config import Composer, Config
from dshconf.util.errors import Failure
from dshconf.util.home import private_folder
from dshconf.util.text import printable

_KEPT = 40  # logs held in memory, besides those of open agents
_SCHEDULED = "scheduled"  # the folder with an empty file for each session that a server keeps open for its wake-ups


@attrs.define(eq=False)
class SessionManager:
    """The server's state: the sessions that pages look at, and those that it has open."""

    launch: Launch
    access: Access
    idle: float
    placeholder: str
    formats: dict[str, Format]
    library: Library = attrs.Factory(lambda self: Library(self.launch.config), takes_self=True)
    views: dict[str, SessionView] = attrs.Factory(dict)  # the most recently used last
    watchers: set[asyncio.Event] = attrs.Factory(set)
    closed: bool = False
    launch_model: str = attrs.Factory(lambda self: default_model(self.composer, self.launch.config.args), True)
    has_new_default: bool = False  # the user has made a model the default since, which wins over the command line
    _idle_watch: dict[LiveSession, asyncio.Task[None]] = attrs.Factory(dict)
    _locks: dict[str, asyncio.Lock] = attrs.Factory(dict)  # by session, held while it opens or closes
    _scheduled: set[str] = attrs.Factory(set)  # the sessions that this server has noted there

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
            for old in [old for old in self.views.values() if not old.live and old is not view][:-_KEPT]:
                del self.views[old.id]
        view.refresh()
        if (children := self.library.children(session) if view.busy else []) != view.children:
            view.children, view.version = children, view.version + 1
        return view

    async def live(self, session: str) -> LiveSession:
        """The open session, which is resumed if need be."""
        async with self._locks.setdefault(session, asyncio.Lock()):
            view = self.view(session)
            return view.live or await self._open(self._compose([view.resuming]))

    async def open(self, config: Config) -> LiveSession:
        """Open the session of this config. One that is open already goes on under it."""
        config = _hiding_output(config)
        if not config["resume"]:
            return await self._open(config)
        async with self._locks.setdefault(session := Path(config["resume"]).stem, asyncio.Lock()):
            if not (live := self.views[session].live if session in self.views else None):
                return await self._open(config)
        await live.conversation.change(config)
        return live

    async def reopen_scheduled(self) -> None:
        """Open the sessions that had wake-ups waiting when a server stopped."""
        for mark in sorted(private_folder(_SCHEDULED).iterdir()):
            try:
                if not (self.closed or self.view(mark.name).elsewhere):
                    self._scheduled.add(mark.name)
                    await self.live(mark.name)
            except Failure as error:
                mark.unlink(missing_ok=True)
                self._scheduled.discard(mark.name)
                problem = printable(f"the wake-ups of session {mark.name} wait until it is opened: {error}")
                logging.getLogger(__name__).warning("dshconf: %s", problem)

    async def change(self, session: str, overrides: Sequence[str]) -> str:
        """Go on under other settings. Returns a warning of what that ended, if anything."""
        config = self._compose([self.view(session).resuming, *overrides])
        async with self._locks.setdefault(session, asyncio.Lock()):
            if not (live := self.view(session).live):
                await self._open(config, check_key=True)
                return ""
        return await live.conversation.change(config)

    async def release(self, live: LiveSession) -> None:
        async with self._locks.setdefault(live.id, asyncio.Lock()):
            if not (watch := self._idle_watch.pop(live, None)):
                return
            if watch is not asyncio.current_task():
                watch.cancel()
            try:
                await live.conversation.close()
            except Exception:
                logging.getLogger(__name__).exception("dshconf: an agent did not close cleanly")
            finally:
                self._changed(live)
                self.views[live.id].live = None
                if not self.closed:
                    self._note_scheduled(live.id, False)

    async def delete(self, session: str) -> None:
        """Close it here, and remove its log and those of its subagents."""
        if live := (view := self.view(session)).live:
            await self.release(live)
        store.delete(view.path)
        self.views.pop(session, None)
        self.library.recent(fresh=True)
        self.wake()

    async def close(self) -> None:
        self.closed = True
        self.wake()
        await asyncio.gather(
            *map(self.release, list(self._idle_watch)), *(_free(lock) for lock in self._locks.values())
        )

    def _compose(self, overrides: Sequence[str]) -> Config:
        return _hiding_output(self.composer.compose(overrides))

    async def _open(self, config: Config, check_key: bool = False) -> LiveSession:
        live = LiveSession(self.composer, self._changed)
        live.notices += unused.warnings(config.unused)
        await live.conversation.open(config, check_key or not config["resume"])
        live.conversation.mention_project()
        view = self.view(live.id, live.agent.log.path)
        view.live, view.elsewhere, view.is_handed_over = live, False, False
        view.notices = live.notices = [*dict.fromkeys([*view.notices, *live.notices])]
        self._idle_watch[live] = asyncio.create_task(self._close_when_idle(live))
        self._changed(live)
        return live

    async def _close_when_idle(self, live: LiveSession) -> None:
        while live.is_in_use or (live.conversation.is_open and time.monotonic() - live.used < self.idle):
            await asyncio.sleep(min(self.idle, 60))
        await self.release(live)

    def _changed(self, live: LiveSession) -> None:
        if view := self.views.get(live.id):
            view.version += 1
            if view.live is live and live.conversation.is_open:
                self._note_scheduled(live.id, live.has_wake_ups)
        self.wake()

    def _note_scheduled(self, session: str, has_wake_ups: bool) -> None:
        if has_wake_ups != (session in self._scheduled):
            self._scheduled ^= {session}
            mark = private_folder(_SCHEDULED) / session
            mark.touch() if has_wake_ups else mark.unlink(missing_ok=True)


def hidden_with_output(config: Config) -> list[str]:
    """`permissions.hidden` and the file that took the printed link, as under nohup, if that list lacks it."""
    output, hidden = os.path.realpath("/dev/stdout"), config["permissions"].get("hidden", [])
    return [*hidden, output] if os.path.isfile(output) and output not in hidden else []


async def _free(lock: asyncio.Lock) -> None:
    async with lock:
        pass


def _hiding_output(config: Config) -> Config:
    return config.changed({"permissions.hidden": hidden}) if (hidden := hidden_with_output(config)) else config
