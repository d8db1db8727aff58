"""All that the agent has changed in a session, by file."""

from __future__ import annotations

from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.branching import timeline_of
from dshconf.apps.web.screens.conversation import Session
from dshconf.apps.web.session_view import SessionView
from dshconf.plugins.checkpoints.events import Checkpoint
from dshconf.plugins.checkpoints.preview import FileDiff
from dshconf.session.events import select
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import sendable

_FILES = 1000  # that are listed
_DRAWN = 200_000  # characters of hunks that come with the list; other files load theirs on request


class File(Session):
    """A request for the changes to one file."""

    path: str


async def page(manager: SessionManager, given: Session) -> str:
    view = manager.view(given.session)
    return draw("changes.page", view, await files(manager, given))


async def files(manager: SessionManager, given: Session) -> str:
    view = manager.view(given.session)
    if not (first := next(select(view.events, Checkpoint), None)):
        return draw("changes.unknown", view)
    try:
        diffs = await _diffs(manager, view)
    except (Failure, OSError) as error:
        return draw("changes.unknown", view, str(error))
    listed, room = [], _DRAWN
    for diff in diffs[:_FILES]:
        listed.append((diff, sendable(diff.path), fits := len(diff.hunks) <= room))
        room -= len(diff.hunks) * fits
    return draw("changes.files", view, diffs, listed, first.step)


async def hunks(manager: SessionManager, given: File) -> str:
    for diff in await _diffs(manager, manager.view(given.session)):
        if sendable(diff.path) == given.path:
            return draw("changes.hunks", diff)
    raise ConfigError("the session no longer has changes to that file")


async def _diffs(manager: SessionManager, view: SessionView) -> list[FileDiff]:
    async with timeline_of(manager, view) as timeline:
        return await timeline.diff()
