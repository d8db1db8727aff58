"""Opens the checkpoints of a stored session, and cleans the store."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from dshconf.plugins.checkpoints.events import Checkpoint
from dshconf.plugins.checkpoints.store import Owner, Store
from dshconf.session import codec, trust
from dshconf.session.config import Composer, Config, Tree
from dshconf.session.events import ConfigChange, SessionStart, select
from dshconf.session.store import entries, find
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import home
from dshconf.world.base import world_of

if TYPE_CHECKING:
    from dshconf.plugins.checkpoints.timeline import Timeline


def has_checkpoints(log: Path) -> bool:
    """It reads a damaged log too."""
    return f'"{Checkpoint.__struct_config__.tag}"'.encode() in log.read_bytes()


async def clean(store: Store) -> list[str]:
    """Delete the checkpoints of the sessions whose logs are gone. Returns their ids."""
    owners = {session: Owner(**fields) for session, fields in (await store.ask("owners")).items()}
    kept: set[str] = set()
    alive = [session for session, owner in owners.items() if _log_exists(owner.log)]
    if len(alive) < len(owners):  # a fork or a salvaged copy may have taken no snapshot of its own yet
        alive += [entry.parent.session for entry in entries() if entry.parent and not entry.is_subagent]
    for session in alive:
        while session in owners and session not in kept:
            kept.add(session)
            session = owners[session].parent
    if gone := sorted(owners.keys() - kept):
        await store.ask("forget", gone)
    return gone


def _log_exists(log: str) -> bool:
    """Where it was written, or at the same place in a state folder that has been moved since."""
    parts = PurePath(log).parts
    return any(os.path.isfile(home().joinpath(*parts[start:])) for start in range(len(parts)))


def far_place(tree: Tree) -> str:
    """The overrides that name the host or the running container of a config's workspace; '' if it is local."""
    world = tree.get("world", {})
    for kind, key in (("ssh", "host"), ("container", "container")):
        if world.get(key):
            named = [f"world.{name}={world[name]}" for name in (key, "port", "config", "folder") if world.get(name)]
            return " ".join([f"world={kind}", *named])
    return ""


@contextlib.asynccontextmanager
async def open_store(config: Config, composer: Composer, session: str = "", log: str = "") -> AsyncIterator[Store]:
    """The store, in the world of this config, with no agent."""
    if "checkpoints" not in config["plugins"]:
        row = composer.compose([*config.args, "+bundle=[checkpoints]"])["plugins"]["checkpoints"]
        config = config.changed({"plugins.checkpoints": row})
    async with world_of(config, composer) as world:
        store = Store(composer.build(config, "plugins.checkpoints"), world, session, Owner(log))
        async with contextlib.aclosing(store):
            yield store


@contextlib.asynccontextmanager
async def open_timeline(
    config: Config, composer: Composer, session: str, workspace: str | None = None
) -> AsyncIterator[Timeline]:
    """A stored session's checkpoints, by default in its own workspace. A live agent's are `Checkpoints.timeline`."""
    from dshconf.plugins.checkpoints.timeline import Timeline

    path = find(session, config["workspace"], config["worktree"])
    events = codec.read(path)
    configs = [event.config for event in events if isinstance(event, SessionStart | ConfigChange)]
    if not any(select(events, Checkpoint)):
        raise Failure(f"session {path.stem} has no checkpoints")
    if (place := far_place(configs[-1])) != far_place(config.tree):  # the same path here would be other files
        raise ConfigError(f"session {path.stem} ran in another world; add {place or 'world=local'}")
    hidden = [*config["permissions"]["hidden"], *configs[-1]["permissions"].get("hidden", ())]
    is_foreign = trust.foreign_count(events) == len(events)  # then it may not pick the folder that is changed
    values = {
        "workspace": workspace or (config.tree if is_foreign else configs[-1])["workspace"],
        "permissions.hidden": hidden,
    }
    if not (place or workspace or os.path.isdir(str(values["workspace"]))):
        raise ConfigError(
            f"session {path.stem} ran in {values['workspace']}, which is gone; if it has moved, add workspace=DIR"
        )
    async with open_store(config.changed(values), composer, path.stem, str(path)) as store:
        if any(taken.wide for taken in select(events, Checkpoint)):
            await store.widen()
        yield Timeline(store, events)
