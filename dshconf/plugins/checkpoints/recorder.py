"""Takes an agent's snapshots in the background, one after another, and logs them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Literal

import attrs

from dshconf.kernel import Context
from dshconf.plugins.checkpoints.activity import Activities
from dshconf.plugins.checkpoints.events import Checkpoint, CheckpointFailed
from dshconf.plugins.checkpoints.store import Snapshot, Store
from dshconf.plugins.notices import warn
from dshconf.session.log import Log
from dshconf.util.errors import Failure
from dshconf.util.text import sendable
from dshconf.world.base import OtherMachine

At = Literal["step", "turn", "between"]
_FRESH_PER_PATH = 150e-6  # seconds; about fifty times what it takes to look at one
_FRESH = 0.05, 3  # the least and the most


@attrs.define(eq=False, repr=False)
class Recorder:
    """`begin` starts a snapshot and `finish` waits for it."""

    ctx: Context
    store: Callable[[], Store]
    activities: Activities
    last: Checkpoint | None = None
    failed: bool = False  # in this turn
    pending: asyncio.Task[None] | None = None
    _since: float = 0  # when the newest snapshot began
    _fresh_until: float = 0
    _reported: str = ""
    _is_cut_off: bool = False  # the failure was that of a link, which may come back

    @property
    def _is_stale(self) -> bool:
        """Whether so long has passed that someone may have edited a file, and another look adds little to the wait."""
        return time.time() > self._fresh_until

    def begin(self, at: At, may_reuse: bool = False) -> None:
        """With `may_reuse`, the last snapshot stands for this one if it is fresh and the agent has only read since."""
        step = self.ctx.need(Log).history.steps
        self.pending = asyncio.create_task(self._take(step, at, may_reuse, self.pending))

    async def finish(self, patience: float | None = None) -> None:
        """Wait for the snapshots under way. Cancelling the wait leaves them running."""
        if pending := self.pending:
            if not pending.done():
                await asyncio.wait([pending], timeout=patience)
            if pending.done() and pending is self.pending:
                self.pending = None
                pending.result()

    async def refresh(self, force: bool = False) -> None:
        """Wait for a snapshot that is not stale."""
        await self.finish()
        if force or self._is_stale:
            self.begin("between")
            await self.finish()

    async def _take(self, step: int, at: At, may_reuse: bool, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        if self.failed and not self._is_cut_off:
            return
        store, last, began = self.store(), self.last, time.time()
        if may_reuse and last and not (self._is_stale or any(one.may_write for one in self.activities.recent)):
            self.last = self.ctx.need(Log).append(Checkpoint(step, last.tree, at, last.whole, wide=last.wide))
            return
        try:
            now = await self._snapshot(store)
        except (Failure, OSError) as error:
            self.fail(step, error)
            return
        self.activities.forget(began)
        self._since, self._reported, self.failed = began, "", False
        self._fresh_until = time.time() + min(max(now.paths * _FRESH_PER_PATH, _FRESH[0]), _FRESH[1])
        if at != "between" or not last or now.whole != last.whole:
            self.last = self.ctx.need(Log).append(Checkpoint(step, now.tree, at, now.whole, now.record, store.wide))

    async def _snapshot(self, store: Store) -> Snapshot:
        previous, since = (self.last.files, self._since or self.last.time) if self.last else ("", self._since)
        try:
            return await store.snapshot(previous, since, self.activities.recent[:])
        except (Failure, OSError) as error:
            if not self._is_link_failure(error):
                raise
        return await store.snapshot(previous, since, self.activities.recent[:])  # on a new connection

    def _is_link_failure(self, error: Exception) -> bool:
        return isinstance(self.store().world, OtherMachine) and isinstance(error.__cause__ or error, OSError)

    def fail(self, step: int, error: Exception) -> None:
        self.failed, message = True, sendable(str(error))
        self._is_cut_off = self._is_link_failure(error)
        self.ctx.need(Log).append(CheckpointFailed(step, message))
        if message != self._reported:
            self._reported = message
            span = "until the link is back" if self._is_cut_off else "for the rest of this turn"
            warn(self.ctx, f"no checkpoints {span}: {message}")
