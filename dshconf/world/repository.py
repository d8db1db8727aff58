"""The git repository around a world's workspace."""

from __future__ import annotations

import contextlib
import posixpath
from pathlib import PurePosixPath

from dshconf.session.config import WORKTREES
from dshconf.world.base import World
from dshconf.world.sandbox.layout import TEMP_FOLDERS, folders_above, inside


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


async def git_folder(world: World, top: str) -> str:
    """Where the history of the checkout at `top` is said to lie. The workspace is untrusted, so it may be wrong."""
    git = f"{top}/.git"
    with contextlib.suppress(OSError):  # it is a file in a worktree or a submodule
        pointer = (await world.read(git, 1 << 16)).decode(errors="surrogateescape")
        git = await world.resolve(posixpath.join(top, pointer.removeprefix("gitdir:").strip()))
    return posixpath.dirname(posixpath.dirname(git)) if posixpath.dirname(git).endswith("/worktrees") else git


async def starting_folders(world: World, top: str) -> list[str]:
    """The workspace and the folders above it in its repository, then the same in a checkout that holds its worktree."""
    folders = [world.workspace, *folders_above(world.workspace, top)]
    if f"/{WORKTREES}/" in top:
        folders += folders_above(top, posixpath.dirname(await git_folder(world, top)))
    return folders
