"""Going back to a step: a fork of the conversation, or a rewind of the files."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.conversation import Session
from dshconf.apps.web.session_view import SessionView
from dshconf.plugins.checkpoints.events import Checkpoint
from dshconf.plugins.checkpoints.rewind import Preview, Timeline, open_timeline
from dshconf.session.events import select
from dshconf.util.errors import ConfigError
from dshconf.util.text import user_path


class At(Session):
    step: int | None = None  # by default the latest


class Fork(Choices):
    session: str
    step: int
    copy: bool = False  # work in `folder`, on the files of that step
    folder: str = ""
    text: str = ""


class Point(Session):
    point: str
    shown: str = ""  # the digest of the preview that the user agreed to


async def fork_form(manager: SessionManager, at: At) -> str:
    view = manager.view(at.session)
    names = (f"{view.config['workspace']}-fork{number}" for number in itertools.count(1))
    folder = next(name for name in names if not os.path.lexists(name))
    step = view.transcript.steps if at.step is None else at.step
    has_files = any(taken.step == step for taken in select(view.events, Checkpoint))
    return draw("trajectory.fork", view, step, folder if has_files else "", options(manager))


async def fork(manager: SessionManager, given: Fork) -> dict[str, Any]:
    overrides = [f"fork={manager.view(given.session).name}@{given.step}", *given.as_overrides(manager)]
    if given.copy:
        if (folder := user_path(given.folder)).exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty; the files of the step need a new folder")
        overrides += [f"workspace={folder}", "+bundle=[checkpoints]", "plugins.checkpoints.fork_files=true"]
    live = await manager.open(overrides)
    if given.text.strip():
        await live.conversation.submit(given.text.strip())
    return {"go": f"/s/{live.id}"}


async def rewind_form(manager: SessionManager, given: Point) -> str:
    async with _timeline(manager, view := manager.view(given.session)) as timeline:
        preview = await timeline.preview(given.point)
    return draw("trajectory.rewind", view, preview, _digest(preview))


async def rewind(manager: SessionManager, given: Point) -> dict[str, Any]:
    async with _timeline(manager, manager.view(given.session)) as timeline:
        if _digest(preview := await timeline.preview(given.point)) != given.shown:
            raise ConfigError("the files have changed since this list was made; close it and rewind again")
        await timeline.rewind(preview)
    return {"notice": f"Paths rewound: {preview.count}. “Undo the last rewind”, in the session's menu, leads back."}


@asynccontextmanager
async def _timeline(manager: SessionManager, view: SessionView) -> AsyncIterator[Timeline]:
    if view.busy:
        raise ConfigError("a rewind has to wait until the turn ends")
    async with open_timeline(
        manager.composer.compose([f"--like={view.name}"]), manager.composer, view.name
    ) as timeline:
        yield timeline


def _digest(preview: Preview) -> str:
    return hashlib.sha256(ascii(preview).encode()).hexdigest()
