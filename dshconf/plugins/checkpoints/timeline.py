"""Going back: what the command line, the slash commands and other front ends call."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from itertools import pairwise
from typing import Any

import attrs

from dshconf.plugins.checkpoints.activity import unrecorded
from dshconf.plugins.checkpoints.events import Checkpoint, Rewound
from dshconf.plugins.checkpoints.preview import Change, FileDiff, Preview, SavedState
from dshconf.plugins.checkpoints.store import Store
from dshconf.session.events import Event, TurnStart, select
from dshconf.util.errors import ConfigError, Failure

Position = tuple[float, int]  # a place in the log, then a rewind's number among those that were made there
Rewinds = list[dict[str, Any]]


@attrs.frozen(repr=False)
class Timeline:
    """A session's checkpoints. A point is a step's number (0 is the start), `turn`, `undo` or `saved-N`."""

    store: Store
    events: Sequence[Event]
    catch_up: Callable[[], Awaitable[None]] | None = None  # of a live agent: logs a checkpoint of the present
    at_work: Collection[object] = ()  # its subagents that are working in the same folder

    async def tree(self, point: str) -> str:
        """Git's id for the source files after a step or at `turn`, and for all that a rewind saved."""
        _, found = self._find(point, await self.store.rewinds())
        return found if isinstance(found, str) else found.tree

    async def saved(self) -> list[SavedState]:
        """Every state that a rewind left, oldest first."""
        return [
            SavedState(f"saved-{number}", one.get("time", 0), one["to"], one["paths"], one.get("done", True))
            for number, one in enumerate(await self.store.rewinds(), 1)
        ]

    async def preview(
        self, point: str, exact: bool = False, overwrite: Collection[str] = (), only: str | None = None
    ) -> Preview:
        """What undoing this session's changes since a point would do.

        `overwrite` names the conflicts to rewind all the same, `exact` undoes everyone's changes, `only` is one path.
        """
        if self.at_work:
            raise Failure("a subagent is still working on these files; wait for it, or stop it with /subagents stop ID")
        rewinds = await self.store.rewinds()
        position, found = self._find(point, rewinds)
        tree, (now, parts) = found if isinstance(found, str) else found.files, await self._history(rewinds)
        later = [part for at, part in parts if at > position]
        request = {"tree": tree, "first": self._taken[0].files, "parts": [] if exact else later, "exact": exact}
        request |= {"overwrite": list(overwrite), "only": only}
        if isinstance(found, Checkpoint) and not found.wide:
            request["widened"] = next((one.files for one in self._taken if one.wide and one.seq > found.seq), "")
        answer = await self.store.ask("preview", now, request)
        return Preview(
            self.store.root, point, tree, [Change(*row) for row in answer["changes"]], answer["kept"], request
        )

    async def rewind(self, preview: Preview) -> None:
        """Save the present files, then make exactly the edits that were shown. `undo` leads back."""
        if not preview.count:
            return
        for earlier in await self.saved():
            if not earlier.finished:
                await self.store.ask("remove_drafts", earlier.paths)
        now, shown = await self.store.snapshot(), [[change.action, change.path] for change in preview.edits]
        label = {"to": preview.point, "time": time.time(), "events": len(self.events)}
        _check(await self.store.ask("rewind", now.whole, preview.request, shown, label))

    async def diff(self) -> list[FileDiff]:
        """What the agent has changed in the whole session and no rewind has undone, by file, without ignored ones."""
        _, parts = await self._history(await self.store.rewinds())
        agents = [part for (_, rewind), part in parts if not rewind]
        return [FileDiff(*row) for row in await self.store.ask("diff", [part for _, part in parts], agents)]

    async def revert(self, path: str, overwrite: bool = False) -> None:
        """Undo all the session's changes to one file. If someone else changed it too, that takes `overwrite`."""
        path = os.path.relpath(os.path.join(self.store.root, path), self.store.root)
        preview = await self.preview(str(self._taken[0].step), overwrite=[path] * overwrite, only=path)
        if not preview.count:
            why = preview.changes[0].reason if preview.changes else "this session has not changed it"
            raise Failure(f"{path!a} was not reverted: {why}")
        await self.rewind(preview)

    async def export(self, point: str, folder: str, backups: bool = False) -> str:
        """Write a checkpoint into a new or empty folder, and return its path. `backups` adds ignored files and .git."""
        _, found = self._find(point, await self.store.rewinds())
        return await self.copy(found if isinstance(found, str) else found.files if backups else found.tree, folder)

    async def copy(self, tree: str, folder: str) -> str:
        root = await self.store.host.resolve(folder)
        await self.store.make_folder(root)
        async with contextlib.aclosing(attrs.evolve(self.store, root=root, wide=False)) as target:
            _check(await target.ask("fill", tree, self._taken[0].files))
        return root

    @property
    def _taken(self) -> list[Checkpoint]:
        if not (taken := list(select(self.events, Checkpoint))):
            raise Failure(f"session {self.store.session} has no checkpoints")
        return taken

    def _find(self, point: str, rewinds: Rewinds, before: float = float("inf")) -> tuple[Position, Checkpoint | str]:
        """A point's checkpoint, or the tree that a rewind saved."""
        taken = [one for one in self._taken if one.seq < before]
        if point == "undo" or point.startswith("saved-"):
            number = _undoable(rewinds) if point == "undo" else int(point[6:]) if point[6:].isdecimal() else 0
            if not 0 < number <= len(rewinds):
                raise Failure("there is no rewind to undo" if point == "undo" else f"there is no state {point!r}")
            return (self._place(rewinds, number), number - 1), str(rewinds[number - 1]["before"])
        if point == "turn":
            began = max(start.seq for start in select(self.events, TurnStart) if start.seq < before)
            found = [one for one in taken if one.at == "turn" and one.seq > began][-1:]
        elif point.isdecimal():
            found = [one for one in taken if one.step == int(point) and one.at != "between"]
        else:
            raise ConfigError(f"cannot rewind to {point!r}; give a step's number, turn, undo or saved-N")
        if not found:
            raise ConfigError(
                f"no checkpoint was taken at {point}; they span steps {taken[0].step} to {taken[-1].step}"
            )
        return (found[0].seq, 0), found[0]

    def _place(self, rewinds: Rewinds, number: int) -> float:
        """Where in the log a rewind was made. Release 0.1 noted only when the model was told of it."""
        if "events" in rewinds[number - 1]:
            return float(rewinds[number - 1]["events"]) - 0.5
        told = [e.seq for e in select(self.events, Rewound) if e.session == self.store.session and e.count >= number]
        return float(min(len(self.events), *told, *(one.get("events", len(self.events)) for one in rewinds))) - 0.5

    async def _history(self, rewinds: Rewinds) -> tuple[str, list[tuple[Position, Any]]]:
        """The present tree, and the worker's names for the changes that this session made, in order."""
        if self.catch_up:
            await self.catch_up()
        taken, parts = self._taken, list[tuple[Position, Any]]()
        for earlier, one in pairwise(taken):
            if one.record or (not one.whole and one.at == "step"):
                parts.append(((one.seq, 0), one.record or [earlier.tree, one.tree, None]))
        last = taken[-1]
        now = await self.store.snapshot(last.files, last.time, list(unrecorded(self.events, last)))
        if now.record:
            parts.append(((last.seq + 0.25, 0), now.record))
        for number, rewind in enumerate(rewinds, 1):
            place, part = self._place(rewinds, number), rewind.get("record")
            if not part:
                to = rewinds[number - 2]["before"] if rewind["to"] == "undo" else self._find(rewind["to"], [], place)[1]
                part = [rewind["before"], to if isinstance(to, str) else to.tree, rewind["paths"]]
            parts.append(((place, number), part))
        return now.whole, sorted(parts, key=lambda part: part[0])


def _undoable(rewinds: Rewinds) -> int:
    """The number of the newest rewind that has not been undone, or 0."""
    waiting: list[int] = []
    for number, rewind in enumerate(rewinds, 1):
        if rewind["to"] != "undo":
            waiting.append(number)
        elif rewind.get("done", True):
            del waiting[-1:]
    return waiting[-1] if waiting else 0


def _check(problems: dict[str, str]) -> None:
    if problems:
        listed = "; ".join(f"{path!a}: {why}" for path, why in list(problems.items())[:10])
        raise Failure(f"all is restored but for {len(problems)} of the paths: {listed}")
