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
from dshconf.apps.web.hub import Hub
from dshconf.apps.web.room import Room
from dshconf.apps.web.screens.conversation import Session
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


async def fork_form(hub: Hub, at: At) -> str:
    room = hub.room(at.session)
    names = (f"{room.config['workspace']}-fork{number}" for number in itertools.count(1))
    folder = next(name for name in names if not os.path.lexists(name))
    step = room.view.steps if at.step is None else at.step
    has_files = any(taken.step == step for taken in select(room.events, Checkpoint))
    return draw("trajectory.fork", room, step, folder if has_files else "", options(hub))


async def fork(hub: Hub, given: Fork) -> dict[str, Any]:
    words = [f"fork={hub.room(given.session).name}@{given.step}", *given.words(hub)]
    if given.copy:
        if (folder := user_path(given.folder)).exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty; the files of the step need a new folder")
        words += [f"workspace={folder}", "+bundle=[checkpoints]", "plugins.checkpoints.fork_files=true"]
    runner = await hub.open(words)
    if given.text.strip():
        runner.send(given.text.strip())
    return {"go": f"/s/{runner.agent.log.id}"}


async def rewind_form(hub: Hub, given: Point) -> str:
    async with _timeline(hub, room := hub.room(given.session)) as timeline:
        preview = await timeline.preview(given.point)
    return draw("trajectory.rewind", room, preview, _digest(preview))


async def rewind(hub: Hub, given: Point) -> dict[str, Any]:
    async with _timeline(hub, hub.room(given.session)) as timeline:
        if _digest(preview := await timeline.preview(given.point)) != given.shown:
            raise ConfigError("the files have changed since this list was made; close it and rewind again")
        await timeline.rewind(preview)
    return {"notice": f"Paths rewound: {preview.count}. “Undo the last rewind”, in the session's menu, leads back."}


@asynccontextmanager
async def _timeline(hub: Hub, room: Room) -> AsyncIterator[Timeline]:
    if room.busy:
        raise ConfigError("a rewind has to wait until the turn ends")
    async with open_timeline(hub.composer.compose([f"--like={room.name}"]), hub.composer, room.name) as timeline:
        yield timeline


def _digest(preview: Preview) -> str:
    return hashlib.sha256(ascii(preview).encode()).hexdigest()
