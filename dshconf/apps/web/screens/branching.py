"""Going back to a step: a fork of the conversation, or a rewind of the files."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.conversation import Session
from dshconf.apps.web.session_view import SessionView
from dshconf.plugins.checkpoints.events import Checkpoint
from dshconf.plugins.checkpoints.plugin import Checkpoints
from dshconf.plugins.checkpoints.preview import Change, Preview
from dshconf.plugins.checkpoints.rewind import open_timeline
from dshconf.plugins.checkpoints.timeline import Timeline
from dshconf.session import trust
from dshconf.session.events import select
from dshconf.session.fork_copy import unused_folder
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import user_path


class At(Session):
    """A request about one step of a session."""

    step: int | None = None  # by default the latest


class Fork(Choices):
    """The fields of the fork dialog."""

    session: str
    step: int
    whole: bool = False
    copy: bool = False  # work in `folder`, on the files of that step
    folder: str = ""
    text: str = ""


class Point(Session):
    """The fields of the rewind dialog."""

    point: str  # or `list`, for the saved states
    only: str | None = None  # the one file to revert
    exact: bool = False
    overwrite: str = ""  # the numbers of the conflicts that the user chose to rewind, with commas between
    shown: str = ""  # the digest of the preview that the user agreed to


def _workspace(manager: SessionManager, view: SessionView) -> str:
    """Someone else's log does not pick where a fork works."""
    is_foreign = trust.foreign_count(view.events) == len(view.events)
    return str((manager.launch.config if is_foreign else view.config)["workspace"])


def _reference(view: SessionView, step: int, is_whole: bool) -> str:
    """The `fork=` override. Unlike one at the last step, a fork of the whole has the settings changed since."""
    return f"fork={view.name}" if is_whole and step == view.transcript.steps else f"fork={view.name}@{step}"


async def fork_form(manager: SessionManager, at: At) -> str:
    view = manager.view(at.session)
    step, is_whole = view.transcript.steps if at.step is None else at.step, at.step is None and not view.busy
    config, workspace = manager.composer.compose([_reference(view, step, is_whole)]), _workspace(manager, view)
    taken = next((one for one in select(view.events, Checkpoint) if one.step == step and one.at != "between"), None)
    folder = unused_folder(str(manager.launch.config["workspace"]) if view.is_trial else workspace)
    return draw("branching.fork", view, step, is_whole, config, workspace, folder, taken, options(manager))


async def fork(manager: SessionManager, given: Fork) -> dict[str, Any]:
    view = manager.view(given.session)
    overrides, folder = [_reference(view, given.step, given.whole), *given.as_overrides(manager)], None
    if given.copy:
        if not given.folder.strip():
            raise ConfigError("name a new folder for the files of the step")
        if (folder := user_path(given.folder)).exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty; the files of the step need a new folder")
        overrides += [f"workspace={folder}", "+bundle=[checkpoints]", "plugins.checkpoints.fork_files=true"]
    elif given.folder and not view.is_trial:  # a copy was offered and declined
        overrides.append(f"workspace={_workspace(manager, view)}")
    live, was_there = None, folder is not None and folder.exists()
    try:
        live = await manager.open(manager.composer.compose(overrides))
        if given.text.strip():
            await live.conversation.submit(given.text.strip())
    except Failure:
        if live:
            folder = Path(live.agent.config["workspace"]) if live.agent.is_in_copy else folder
            await manager.delete(live.id)
        if folder and folder.is_dir() and (not was_there or any(folder.iterdir())):  # it holds only the fork's copy
            shutil.rmtree(folder, ignore_errors=True)
            if was_there:
                folder.mkdir(exist_ok=True)
        raise
    return {"go": f"/s/{live.id}"}


async def rewind_form(manager: SessionManager, given: Point) -> str:
    async with timeline_of(manager, view := _idle(manager, given)) as timeline:
        if given.point == "list":
            return draw("branching.saved", view, await timeline.saved())
        preview, conflicts = await _preview(timeline, given)
    return draw("branching.rewind", view, given, preview, conflicts, _digest(preview))


async def rewind(manager: SessionManager, given: Point) -> dict[str, Any]:
    async with timeline_of(manager, _idle(manager, given)) as timeline:
        preview, _ = await _preview(timeline, given)
        if _digest(preview) != given.shown:
            raise ConfigError("the files have changed since this list was made; close it and rewind again")
        await timeline.rewind(preview)
    return {"changed": True, "notice": f"{preview.outcome()} “Saved states”, in the session's menu, leads back."}


async def _preview(timeline: Timeline, given: Point) -> tuple[Preview, list[Change]]:
    """The preview with the user's choices, and the conflicts that there were to choose from."""
    preview = await timeline.preview(given.point, given.exact, only=given.only)
    conflicts, numbers = preview.conflicts, given.overwrite.split(",")
    if chosen := [conflict.path for number, conflict in enumerate(conflicts) if str(number) in numbers]:
        preview = await timeline.preview(given.point, overwrite=chosen, only=given.only)
    return preview, conflicts


def _idle(manager: SessionManager, given: Point) -> SessionView:
    if (view := manager.view(given.session)).busy:
        raise ConfigError("a rewind has to wait until the turn ends")
    return view


@asynccontextmanager
async def timeline_of(manager: SessionManager, view: SessionView) -> AsyncIterator[Timeline]:
    """An idle agent's own, which knows of the jobs that run, or else one that only reads the log."""
    if view.live and not view.busy and (checkpoints := view.live.agent.ctx.get(Checkpoints)):
        yield checkpoints.timeline
        return
    async with open_timeline(
        manager.composer.compose([f"--like={view.name}"]), manager.composer, view.name
    ) as timeline:
        yield timeline


def _digest(preview: Preview) -> str:
    return hashlib.sha256(ascii(preview).encode()).hexdigest()
