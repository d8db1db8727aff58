"""Takes the snapshots while the model answers, and offers /rewind."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import time
from collections.abc import Awaitable, Callable
from typing import Literal

import attrs

from dshconf.agent import Agent, Turn
from dshconf.commands import Command, Commands
from dshconf.config import Config
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, Step
from dshconf.permissions.approval import Approval, approved
from dshconf.plugins.checkpoints.events import Checkpoint, CheckpointFailed, Rewound
from dshconf.plugins.checkpoints.rewind import Change, Timeline, clean, far_place
from dshconf.plugins.checkpoints.store import Owner, Settings, Store
from dshconf.plugins.notices import warn
from dshconf.session import codec
from dshconf.session.events import AssistantMessage, UserMessage, select
from dshconf.session.log import Log
from dshconf.session.store import find
from dshconf.toolbox import Output, ToolCall
from dshconf.util.errors import Failure
from dshconf.util.home import private_folder
from dshconf.util.text import render, sendable
from dshconf.world.base import World

_PATIENCE = 2  # seconds that an interrupted turn, or closing, waits for a snapshot
_DAY = 86400


@attrs.define(kw_only=True, eq=False)
class Checkpoints(Settings):
    fork_files: bool = True  # a fork into a new or empty workspace gets the files of its step
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _store: Store = attrs.field(init=False)
    _pending: asyncio.Task[None] | None = attrs.field(init=False, default=None)
    _newest: int | None = attrs.field(init=False, default=None)  # the step of this turn's newest snapshot
    _failed: bool = attrs.field(init=False, default=False)  # in this turn
    _reported: str = attrs.field(init=False, default="")

    async def mount(self, ctx: Context) -> None:
        config = ctx.need(Config)
        if ctx.need(Agent).dry:
            return
        log, wants_files = ctx.need(Log), self.fork_files and config["fork"]
        if wants_files and not (self.store or far_place(config.tree)):
            os.makedirs(config["workspace"], exist_ok=True)  # before the world mounts, which refuses a missing one
        self._ctx, self._store = ctx, Store(self, ctx.need(World), log.id, Owner(""))
        ctx.effect(self._close)
        if wants_files and log.parent and log.parent.relation == "fork":
            await self._take_files(config["fork"].rpartition("@")[0] or config["fork"], log.parent.step)
        ctx.provide(Checkpoints, self)
        ctx.wrap(Turn, self._turn, order=Stage.RECORD)
        ctx.wrap(Step, self._step, order=Stage.PREPARE)
        ctx.wrap(ToolCall, self._tool, order=Stage.RECORD)
        about = "put the files back as they were before the last turn, or after a step"
        ctx.need(Commands).add(Command("rewind", "[STEP|undo]", about, self._command), ctx)

    @property
    def timeline(self) -> Timeline:
        log = self._ctx.need(Log)
        self._store.session = log.id
        self._store.owner = Owner(str(log.path or ""), log.parent.session if log.parent else "")
        return Timeline(self._store, log.events)

    async def _take_files(self, parent: str, step: int) -> None:
        world = self._store.world
        if not await world.entries("."):
            events = codec.read(find(parent if parent.endswith(".jsonl") else self.timeline.store.owner.parent))
            if any(select(events, Checkpoint)):
                await Timeline(self._store, events).export(str(step), world.workspace)
                text = render(self.notes["forked"], workspace=self._ctx.need(World).workspace)
                self._ctx.need(Inbox).post(UserMessage(sendable(text), "checkpoints"))
            else:
                warn(self._ctx, "the parent session has no checkpoints, so the fork starts in an empty folder")

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        log = self._ctx.need(Log)
        if log.parent and log.parent.relation == "subagent":  # its work is part of a step of its parent
            return await proceed(turn)
        self._failed = False
        if log.history.steps:
            await self._tell_of_rewinds()
        self._begin("turn")
        patience = None
        try:
            return await proceed(turn)
        except asyncio.CancelledError:
            patience = _PATIENCE
            raise
        finally:
            self._begin("step")
            self._newest = None
            await self._finish(patience)

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        self._begin("step")
        return await proceed(step)

    async def _tool(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        await self._finish()
        return await proceed(call)

    def _begin(self, at: Literal["step", "turn"]) -> None:
        step = self._ctx.need(Log).history.steps
        if at == "turn" or self._newest not in (None, step):
            self._newest, self._pending = step, asyncio.create_task(self._take(step, at, self._pending))

    async def _finish(self, patience: float | None = None) -> None:
        """Wait for the snapshots under way. Cancelling the wait leaves them running."""
        if pending := self._pending:
            if not pending.done():
                await asyncio.wait([pending], timeout=patience)
            if pending.done() and pending is self._pending:
                self._pending = None
                pending.result()

    async def _take(self, step: int, at: Literal["step", "turn"], earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        if not self._failed:
            try:
                tree = await self.timeline.store.ask("snapshot")
            except Failure as error:
                self._fail(step, error)
            else:
                self._reported = ""
                self._ctx.need(Log).append(Checkpoint(step, tree, at))

    def _fail(self, step: int, error: Exception) -> None:
        self._failed, message = True, sendable(str(error))
        self._ctx.need(Log).append(CheckpointFailed(step, message))
        if message != self._reported:
            self._reported = message
            warn(self._ctx, f"no checkpoints for the rest of this turn: {message}")

    async def _tell_of_rewinds(self) -> None:
        """They may have been made by another process, so the store is what knows of them."""
        log = self._ctx.need(Log)
        try:
            rewinds = await self.timeline.store.rewinds()
        except (OSError, ValueError) as error:
            return self._fail(log.history.steps, error)
        told = max((e.count for e in select(log.events, Rewound) if e.session == log.id), default=0) if rewinds else 0
        for rewind in rewinds[told:]:
            paths = [Change("", path).name for path in rewind["paths"]]
            log.append(UserMessage(render(self.notes["rewound"], to=rewind["to"], paths=paths), "checkpoints"))
        if len(rewinds) > told:
            log.append(Rewound(log.id, len(rewinds)))
        return None

    async def _command(self, point: str) -> str:
        await self._finish()
        preview = await self.timeline.preview(point or "turn")
        if not preview.count:
            return str(preview)
        request = Approval("rewind", str(preview), "The files are saved first, so /rewind undo leads back.")
        if not (await approved(self._ctx, request)).allowed:
            return "Nothing was rewound."
        await self.timeline.rewind(preview)
        return f"Paths rewound: {preview.count}. /rewind undo leads back."

    async def _close(self) -> None:
        async with contextlib.aclosing(self._store):
            await self._finish(_PATIENCE)
            if self._pending:
                self._pending.cancel()
                await asyncio.wait([self._pending])
            elif self._ctx.need(Log).events and not self._failed and _cleaning_is_due(self._ctx.need(Config)):
                try:
                    await clean(self.timeline.store)
                except Failure as error:
                    warn(self._ctx, f"cannot clean the checkpoint store: {error}")


def _cleaning_is_due(config: Config) -> bool:
    """Once a day in each place, as each has its own store."""
    mark = private_folder("cleaned") / hashlib.sha256(far_place(config.tree).encode()).hexdigest()[:16]
    if due := not mark.exists() or time.time() - mark.stat().st_mtime > _DAY:
        mark.touch()
    return due
