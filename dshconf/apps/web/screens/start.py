"""Starting a session, and choosing its folder."""

from __future__ import annotations

import os
from typing import Any

import msgspec

from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.conversation import Message, deliver, taken_before
from dshconf.session.config import Config
from dshconf.session.events import Image
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import find_key
from dshconf.util.text import user_path


class Opening(Choices):
    """The form that starts a session."""

    text: str = ""
    images: list[Image] = []  # noqa: RUF012
    once: str = ""


class Folder(msgspec.Struct):
    """A request for what the folder picker shows at a path."""

    workspace: str = ""


async def page(manager: SessionManager, _: Folder) -> str:
    config = manager.composer.compose(Choices().for_new_session(manager))
    variable = config["model"].get("key_env")
    recent = dict.fromkeys(entry.workspace for entry, _ in manager.library.recent())
    lacks_key = bool(variable) and not find_key(variable)
    return draw("start.page", config["workspace"], options(manager), _names(config), list(recent), lacks_key)


async def defaults(manager: SessionManager, given: Choices) -> dict[str, Any]:
    return _names(manager.composer.compose(given.for_new_session(manager)))


def _names(config: Config) -> dict[str, Any]:
    """What an empty picker stands for."""
    return {"model": config["model"].get("name"), "permissions": config["permissions"].get("mode")}


async def begin(manager: SessionManager, opening: Opening) -> dict[str, Any]:
    if not (opening.text.strip() or opening.images):
        raise ConfigError("write what the agent should do")
    if earlier := taken_before(manager, opening.once, opening.text):
        return {"go": f"/s/{earlier[0]}"} | earlier[1]
    live = await manager.open(manager.composer.compose(opening.for_new_session(manager)))
    message = Message(live.id, opening.text, opening.images, once=opening.once)
    try:
        return {"go": f"/s/{live.id}"} | await deliver(manager, live, message)
    except Failure:
        if not manager.view(live.id).history.messages:  # a refused message leaves no empty session behind
            await manager.delete(live.id)
        raise


async def folders(manager: SessionManager, folder: Folder) -> str:
    path = user_path(folder.workspace.replace("\0", "") or manager.launch.config["workspace"]).resolve()
    path = next(place for place in (path, *path.parents) if os.path.isdir(place) and os.access(place, os.R_OK))
    inside = (child for child in path.iterdir() if not child.name.startswith(".") and os.path.isdir(child))
    names = sorted((str(child) for child in inside if child.name.isprintable()), key=str.casefold)
    return draw("start.folders", str(path), str(path.parent), names)
