"""The git repository around a world's workspace."""

from __future__ import annotations

import contextlib
import posixpath
from pathlib import PurePosixPath

from dshconf.world.base import World
from dshconf.world.sandbox.layout import TEMP_FOLDERS, inside


async def top_folder(world: World) -> str:
    """The top of the repository that the sandbox shows around the workspace, or else the workspace."""
    workspace, home = PurePosixPath(world.workspace), await world.resolve("~")
    with contextlib.suppress(OSError):
        for folder in map(str, (workspace, *workspace.parents)):
            if folder in TEMP_FOLDERS or inside(home, folder):
                break
            if await world.stat(posixpath.join(folder, ".git")):
                return folder
    return world.workspace
