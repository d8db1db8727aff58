"""Stored sessions: finding, renaming and deleting them, and handing one over to a terminal."""

from __future__ import annotations

import asyncio
import itertools
import shlex
from typing import Any

import msgspec

from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.conversation import Session
from dshconf.apps.web.session_view import SessionView
from dshconf.plugins.checkpoints.events import Checkpoint
from dshconf.plugins.checkpoints.rewind import clean, open_store
from dshconf.session import store
from dshconf.session.events import select
from dshconf.session.search import excerpt, words_of
from dshconf.util.errors import ConfigError, Failure

_FOUND = 200


class Query(msgspec.Struct):
    """A search of the stored sessions."""

    q: str = ""


class Title(Session):
    """The field of the rename dialog."""

    title: str


async def search(manager: SessionManager, query: Query) -> str:
    library = manager.library
    excerpts = ((entry, excerpt(entry, query.q)) for entry in store.entries(library.folder))
    found = ((entry, library.title(entry), text) for entry, text in excerpts if text is not None)
    newest = await asyncio.to_thread(lambda: [*itertools.islice(found, _FOUND)])
    return draw("sessions.found", query.q, words_of(query.q), newest, _FOUND)


def _changeable(manager: SessionManager, given: Session) -> SessionView:
    if (view := manager.view(given.session)).is_trial:
        raise ConfigError("a trial's log is a record of its sweep, so it stays as it is")
    return view


async def rename_form(manager: SessionManager, given: Session) -> str:
    return draw("sessions.rename", _changeable(manager, given), store.LONGEST_TITLE)


async def rename(manager: SessionManager, given: Title) -> dict[str, Any]:
    store.rename((view := _changeable(manager, given)).path, given.title)
    view.check_file()
    manager.library.recent(fresh=True)
    manager.wake()
    return {}


async def delete_form(manager: SessionManager, given: Session) -> str:
    view = _changeable(manager, given)
    return draw("sessions.delete", view, len(store.with_subagents(view.path)) - 1)


async def delete(manager: SessionManager, given: Session) -> dict[str, Any]:
    view, notice = _changeable(manager, given), "The session is deleted."
    await manager.delete(view.id)
    if any(select(view.events, Checkpoint)):
        try:
            async with open_store(manager.launch.config, manager.composer) as checkpoints:
                await clean(checkpoints)
        except Failure as error:
            notice = f"The session is deleted, but not its checkpoints: {error}"
    return {"go": "/", "notice": notice}


async def hand_over(manager: SessionManager, given: Session) -> dict[str, Any]:
    if live := (view := _changeable(manager, given)).live:
        await manager.release(live)
    view.check_file()
    if view.elsewhere:
        raise ConfigError("Another process runs this session, and only that one can stop it.")
    view.is_handed_over, view.version = True, view.version + 1
    manager.wake()
    return {"notice": f"Closed here. In a terminal: {shlex.join(['dshconf', view.resuming])}"}
