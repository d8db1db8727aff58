"""What the git guard asks of the agent's worlds: where they can write, and whether anything runs in them."""

from __future__ import annotations

from collections.abc import Iterable

from dshconf.world.base import World, also_writing
from dshconf.world.local.world import LocalWorld
from dshconf.world.repository import git_folder, top_folder
from dshconf.world.sandbox.layout import from_above, inside


async def roots_of(world: World, top: str) -> list[str]:
    """Where the agent can write, and its files last. `top` is the top folder of its repository."""
    git = await git_folder(world, top)
    paths = {world.workspace, *[await world.resolve(path) for path in world.policy.writable]}
    paths |= {git} if await world.may_write(git) else set()
    return sorted(path for path in paths if not any(inside(path, other) for other in paths - {path}))


async def covering(world: World, roots: list[str]) -> World:
    """The world, with the whole repository writable if that is among the roots."""
    if (top := await top_folder(world)) == world.workspace or top not in roots:
        return world
    return also_writing(world, top)


async def hidden_in(world: World, top: str) -> list[str]:
    """The paths in the repository that the world hides."""
    named = [path for path in world.policy.hidden if not path.startswith(("~", "/")) or inside(path, top)]
    named += from_above(named, world.workspace, top)
    return [real for path in named if inside(real := await world.resolve(path), top)]


async def activity(worlds: Iterable[World], remote: bool = False) -> list[int] | None:
    """How many processes each world has started, or None if one of them may be running.

    Asking a `remote` world costs a search of its processes, so that is done only between turns.
    """
    counts = []
    for world in worlds:
        if isinstance(world, LocalWorld):
            if world.busy:
                return None
        elif not (remote and hasattr(world, "is_busy")) or await world.is_busy():
            return None
        counts.append(world.started)  # type: ignore[attr-defined]
    return counts
