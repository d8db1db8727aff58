"""The row that has the workspace recorded while the model answers, and offers /rewind and /diff."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs

from dshconf.agent import Agent, Turn
from dshconf.commands import Command, Commands
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, Step
from dshconf.permissions.approval import Approval, approved
from dshconf.plugins.checkpoints import commands, guard
from dshconf.plugins.checkpoints.activity import Activities, only_looks, unrecorded
from dshconf.plugins.checkpoints.events import Checkpoint, Rewound
from dshconf.plugins.checkpoints.preview import one_line
from dshconf.plugins.checkpoints.recorder import Recorder
from dshconf.plugins.checkpoints.rewind import clean, far_place
from dshconf.plugins.checkpoints.store import Owner, Settings, Store
from dshconf.plugins.notices import warn
from dshconf.plugins.subagents.spawned import Spawned
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage, UserMessage, select
from dshconf.session.log import Log
from dshconf.toolbox import Output, ToolCall, ToolError
from dshconf.util.errors import Failure
from dshconf.util.home import private_folder
from dshconf.util.settings import typed
from dshconf.util.text import render, sendable
from dshconf.world.base import World

if TYPE_CHECKING:
    from dshconf.plugins.checkpoints.timeline import Timeline

_PATIENCE = 2  # seconds that an interrupted turn, or closing, waits for a snapshot
_DAY = 86400

NextStep = Callable[[Step], Awaitable[AssistantMessage]]


@attrs.define(kw_only=True, eq=False, repr=False, field_transformer=typed)
class Checkpoints(Settings):
    """Snapshots of the workspace. It is also a service, whose `timeline` rewinds and compares them."""

    fork_files: bool = True  # a fork into a new or empty workspace gets the files of its step
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _store: Store = attrs.field(init=False)
    _recorder: Recorder = attrs.field(init=False)
    _newest: int | None = attrs.field(init=False, default=None)  # the step of this turn's newest snapshot
    _children: list[Context] = attrs.field(init=False, factory=list)  # the running subagents in this workspace
    _forked_at: Checkpoint | None = attrs.field(init=False, default=None)  # of a new fork that got no files of its own

    async def mount(self, ctx: Context) -> None:
        config = ctx.need(Config)
        if ctx.need(Agent).dry:
            self._add_commands(ctx)  # so that they are listed
            return
        log, wants_files = ctx.need(Log), self.fork_files and config["fork"]
        if wants_files and not (self.store or far_place(config.tree)):
            os.makedirs(config["workspace"], exist_ok=True)  # before the world mounts, which refuses a missing one
        self._ctx, self._store = ctx, Store(self, ctx.need(World), log.id, Owner(""))
        activities = Activities(self._before_call, lambda: self._recorder.refresh(), self._job_ended)
        last = next(select(reversed(log.events), Checkpoint), None)
        self._recorder = Recorder(ctx, self._owned_store, activities, last)
        ctx.effect(self._close)
        if log.is_subagent:  # its work is part of a step of its parent
            return
        if last and config["resume"]:
            activities.recent += [
                attrs.evolve(one, end=min(one.end, time.time())) for one in unrecorded(log.events, last)
            ]
        if wants_files and log.parent and log.parent.relation == "fork":
            await self._take_files(log.parent.step)
        ctx.provide(Checkpoints, self)
        ctx.wrap(Turn, self._turn, order=Stage.RECORD)
        ctx.wrap(Step, self._step, order=Stage.PREPARE)
        ctx.wrap(ToolCall, self._tool, order=Stage.RECORD)
        ctx.on(Spawned, self._spawned)
        activities.follow(ctx)
        self._add_commands(ctx)

    def _add_commands(self, ctx: Context) -> None:
        about = "undo the agent's changes of the last turn, or those after a step"
        usage = "[STEP|undo|list] [exact]"
        ctx.need(Commands).add(
            Command("rewind", usage, about, lambda line: commands.rewind(ctx, self.timeline, line)), ctx
        )
        about = "show what the agent has changed in this session"
        ctx.need(Commands).add(Command("diff", "[PATH]", about, lambda path: commands.diff(self.timeline, path)), ctx)

    @property
    def timeline(self) -> Timeline:
        from dshconf.plugins.checkpoints.timeline import Timeline  # most sessions never rewind

        return Timeline(self._owned_store(), self._ctx.need(Log).events, self._catch_up, self._children)

    def _owned_store(self) -> Store:
        log = self._ctx.need(Log)
        self._store.session = log.id
        self._store.owner = Owner(str(log.path or ""), log.parent.session if log.parent else "")
        return self._store

    async def _catch_up(self) -> None:
        if last := self._recorder.last:
            if last.wide:
                await self._store.widen()
            if self._recorder.activities.recent:
                self._recorder.begin("between")
            await self._recorder.finish()

    async def _take_files(self, step: int) -> None:
        world = self._store.world
        if await world.entries("."):
            self._forked_at = self._recorder.last
            return
        if not (taken := list(select(self._ctx.need(Log).events, Checkpoint))):
            warn(self._ctx, "the parent session has no checkpoints, so the fork starts in an empty folder")
            return
        found = next((one for one in taken if one.step == step and one.at != "between"), taken[-1])  # of a running step
        await self.timeline.copy(found.files, world.workspace)
        facts = {"backups": bool(found.whole), "git": bool(await world.stat(".git"))}
        text = render(self.notes["forked"], workspace=self._ctx.need(World).workspace, **facts)
        self._ctx.need(Inbox).post(UserMessage(sendable(text), "checkpoints"))

    async def _compare_with(self, forked_at: Checkpoint) -> None:
        """A fork that meets its parent's later work is no second try from that step."""
        self._forked_at = None
        await self._recorder.finish()
        if (now := self._recorder.last) and now.wide == forked_at.wide and now.tree != forked_at.tree:
            remedy = "to start from those, rewind first or fork with workspace=NEW_FOLDER"
            warn(self._ctx, f"the files differ from those of step {forked_at.step}, where this fork begins; {remedy}")

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        history, recorder = self._ctx.need(Log).history, self._recorder
        recorder.failed = False
        if history.steps:
            await self._tell_of_rewinds()
        recorder.begin("turn")
        self._newest, patience = history.steps, None
        try:
            if self._forked_at:
                await self._compare_with(self._forked_at)
            return await proceed(turn)
        except asyncio.CancelledError:
            patience = _PATIENCE
            raise
        finally:
            self._after_step(may_reuse=False)
            self._newest = None
            await recorder.finish(patience)

    def _step(self, step: Step, proceed: NextStep) -> Awaitable[AssistantMessage]:
        self._after_step(may_reuse=True)
        return proceed(step)

    def _after_step(self, may_reuse: bool) -> None:
        if self._newest not in (None, step := self._ctx.need(Log).history.steps):
            self._newest = step
            self._recorder.begin("step", may_reuse)

    async def _tool(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        if self._recorder.pending and not only_looks(call):
            await self._recorder.finish()
        return await proceed(call)

    def _spawned(self, spawned: Spawned) -> None:
        async def step(step: Step, proceed: NextStep) -> AssistantMessage:
            self._recorder.begin("between")
            return await proceed(step)

        spawned.child.wrap(Step, step, order=Stage.PREPARE)
        spawned.child.wrap(ToolCall, self._tool, order=Stage.RECORD)
        self._recorder.activities.spawned(spawned, workspace := self._ctx.need(World).workspace)
        if spawned.child.need(World).workspace == workspace:
            self._children.append(spawned.child)
            spawned.child.effect(lambda: self._children.remove(spawned.child))

    def _job_ended(self) -> None:
        if self._ctx.get(Checkpoints):  # not while it unmounts
            self._recorder.begin("between")

    async def _before_call(self, ctx: Context, call: ToolCall) -> None:
        """Save what others have changed since the last snapshot, and ask before destroying what is not saved."""
        if call.tool.is_read_only(call.arguments):
            return
        store, recorder, policy = self._store, self._recorder, call.world.policy
        if widens := store.top in policy.writable and not store.wide:
            await store.widen()
        await recorder.refresh(force=widens)
        if policy.mode != "workspace-write" or not (recorder.failed or store.uncopied):
            return
        if recorder.failed:
            paths = guard.sweeping(call.arguments, self.all_rebuildable)
        else:
            paths = guard.at_risk(call.arguments, store.root, store.uncopied)
        if names := [sendable(one_line(path)) for path in paths[:10]]:
            reason = f"It could destroy {', '.join(names)}, which a rewind could not bring back."
            if not (await approved(ctx, Approval(call.id, call.describe(), reason))).allowed:
                raise ToolError(render(self.notes["refused"], paths=names), cause="denied")

    async def _tell_of_rewinds(self) -> None:
        """They may have been made by another process, so the store is what knows of them."""
        log = self._ctx.need(Log)
        try:
            rewinds = await self._owned_store().rewinds()
        except (OSError, ValueError) as error:
            return self._recorder.fail(log.history.steps, error)
        told = max((e.count for e in select(log.events, Rewound) if e.session == log.id), default=0) if rewinds else 0
        for rewind in rewinds[told:]:
            paths = [one_line(path) for path in rewind["paths"] if ".git/objects/" not in path]
            to = "undo" if rewind["to"].startswith("saved-") else rewind["to"]
            log.append(UserMessage(render(self.notes["rewound"], to=to, paths=paths), "checkpoints"))
        if len(rewinds) > told:
            log.append(Rewound(log.id, len(rewinds)))
        return None

    async def _close(self) -> None:
        recorder = self._recorder
        async with contextlib.aclosing(self._store):
            if recorder.last and self._ctx.need(Log).begun and recorder.activities.recent:  # of jobs
                recorder.begin("between")
            await recorder.finish(_PATIENCE)
            if recorder.pending:
                recorder.pending.cancel()
                await asyncio.wait([recorder.pending])
            elif self._ctx.need(Log).events and not recorder.failed and _cleaning_is_due(self._ctx.need(Config)):
                try:
                    await clean(self._owned_store())
                except Failure as error:
                    warn(self._ctx, f"cannot clean the checkpoint store: {error}")


def _cleaning_is_due(config: Config) -> bool:
    """Once a day in each place, as each has its own store."""
    mark = private_folder("cleaned") / hashlib.sha256(far_place(config.tree).encode()).hexdigest()[:16]
    if due := not mark.exists() or time.time() - mark.stat().st_mtime > _DAY:
        mark.touch()
    return due
