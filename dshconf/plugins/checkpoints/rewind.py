"""Going back: what the command line, the slash command and other front ends call."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator, Sequence

import attrs

from dshconf.config import Composer, Config, Tree
from dshconf.kernel import Context
from dshconf.plugins.checkpoints.events import Checkpoint
from dshconf.plugins.checkpoints.store import Owner, Store
from dshconf.session import codec
from dshconf.session.events import ConfigChange, Event, SessionStart, TurnStart, select
from dshconf.session.store import entries, find
from dshconf.util.errors import ConfigError, Failure
from dshconf.world.base import World


@attrs.frozen
class Change:
    action: str  # create, change or delete; or keep, for a path that is now ignored, hidden or too large
    path: str  # a folder's ends in a slash

    @property
    def name(self) -> str:
        """The path as one line of safe text."""
        return self.path if self.path.isprintable() else ascii(self.path)


@attrs.frozen
class Preview:
    workspace: str
    point: str  # a step's number, `turn` or `undo`
    tree: str
    changes: list[Change]

    @property
    def count(self) -> int:
        return sum(change.action != "keep" for change in self.changes)

    def __str__(self) -> str:
        when = {"turn": "before the last turn", "undo": "before the last rewind", "0": "before step 1"}
        when_then = when.get(self.point, f"after step {self.point}")
        head = f"Put {self.workspace} back as it was {when_then}:" if self.count else "There is nothing to change."
        reason = {"keep": " (now ignored, hidden or too large)"}
        return "\n".join([head, *(f"  {c.action:6}  {c.name}{reason.get(c.action, '')}" for c in self.changes)])


@attrs.frozen
class Timeline:
    """A session's checkpoints. A point is a step's number (0 is the start), `turn` or `undo`."""

    store: Store
    events: Sequence[Event]

    async def tree(self, point: str) -> str:
        taken = list(select(self.events, Checkpoint))
        if not taken:
            raise Failure(f"session {self.store.session} has no checkpoints")
        if point == "undo":
            if not (rewinds := await self.store.rewinds()):
                raise Failure("there is no rewind to undo")
            return str(rewinds[-1]["before"])
        if point == "turn":
            began = max(start.seq for start in select(self.events, TurnStart))
            found = [one for one in taken if one.at == "turn" and one.seq > began][-1:]
        elif point.isdecimal():
            found = [one for one in taken if one.step == int(point)]
        else:
            raise ConfigError(f"cannot rewind to {point!r}; give a step's number, turn or undo")
        if not found:
            raise ConfigError(
                f"no checkpoint was taken at {point}; they span steps {taken[0].step} to {taken[-1].step}"
            )
        return found[0].tree

    async def preview(self, point: str) -> Preview:
        """What a rewind would change."""
        tree = await self.tree(point)
        return Preview(self.store.root, point, tree, [Change(*row) for row in await self.store.ask("preview", tree)])

    async def rewind(self, preview: Preview) -> None:
        """Snapshot the workspace, then make exactly the changes that were shown. `undo` leads back."""
        if preview.count:
            shown = [attrs.astuple(change) for change in preview.changes]
            _check(await self.store.ask("rewind", preview.tree, preview.point, shown))

    async def export(self, point: str, folder: str) -> str:
        """Write the files of a checkpoint into a new or empty folder. Returns its full path."""
        tree, root = await self.tree(point), await self.store.host.resolve(folder)
        await self.store.make_folder(root)
        async with contextlib.aclosing(attrs.evolve(self.store, root=root)) as target:
            _check(await target.ask("fill", tree))
        return root


def _check(problems: dict[str, str]) -> None:
    if problems:
        listed = "; ".join(f"{path!a}: {why}" for path, why in list(problems.items())[:10])
        raise Failure(f"all is restored but for {len(problems)} of the paths: {listed}")


async def clean(store: Store) -> list[str]:
    """Delete the checkpoints of the sessions whose logs are gone. Returns their ids."""
    owners = {session: Owner(**fields) for session, fields in (await store.ask("owners")).items()}
    kept: set[str] = set()
    alive = [session for session, owner in owners.items() if os.path.exists(owner.log)]
    if len(alive) < len(owners):  # a fork or a salvaged copy may have taken no snapshot of its own yet
        alive += [entry.parent.session for entry in entries() if entry.parent and not entry.is_subagent]
    for session in alive:
        while session in owners and session not in kept:
            kept.add(session)
            session = owners[session].parent
    if gone := sorted(owners.keys() - kept):
        await store.ask("forget", gone)
    return gone


def far_place(tree: Tree) -> str:
    """The words that name the host or the running container of a config's workspace; '' if it is on this machine."""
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
    ctx = Context()
    try:
        ctx.provide(Config, config)
        await ctx.mount({key: composer.build(config, key) for key in ("permissions", "world")})
        store = Store(composer.build(config, "plugins.checkpoints"), ctx.need(World), session, Owner(log))
        async with contextlib.aclosing(store):
            yield store
    finally:
        await ctx.close()


@contextlib.asynccontextmanager
async def open_timeline(
    config: Config, composer: Composer, session: str, workspace: str | None = None
) -> AsyncIterator[Timeline]:
    """A stored session's checkpoints, by default in its own workspace. A live agent's are `Checkpoints.timeline`."""
    path = find(session, config["workspace"])
    events = codec.read(path)
    configs = [event.config for event in events if isinstance(event, SessionStart | ConfigChange)]
    if not any(select(events, Checkpoint)):
        raise Failure(f"session {path.stem} has no checkpoints")
    if (place := far_place(configs[-1])) != far_place(config.tree):  # the same path here would be other files
        raise ConfigError(f"session {path.stem} ran in another world; add {place or 'world=local'}")
    hidden = [*config["permissions"]["hidden"], *configs[-1]["permissions"].get("hidden", ())]
    values = {"workspace": workspace or configs[-1]["workspace"], "permissions.hidden": hidden}
    async with open_store(config.changed(values), composer, path.stem, str(path)) as store:
        yield Timeline(store, events)
