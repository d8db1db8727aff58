"""Asks whether what the git guard took out should come back. It may be the user's own, so a question waits for them."""

from __future__ import annotations

import posixpath
import time
from pathlib import Path

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.permissions.approval import Approval, Approver, approved
from dshconf.plugins.git.journal import Journal, UndoneChanges, keep_removed
from dshconf.plugins.git.watch import Change, RepositoryWatch
from dshconf.plugins.notices import warn
from dshconf.session.events import ApprovalDecided, select
from dshconf.session.log import Log
from dshconf.util.text import render, sendable
from dshconf.world.sandbox.layout import inside

_ID = "git"  # of its approvals, which come when the call is over


class Questions(msgspec.Struct, frozen=True):
    """The git guard's approvals. Each method returns what to tell the model."""

    ctx: Context
    journal: Journal
    notes: dict[str, str]

    async def decide(self, watch: RepositoryWatch, changes: list[Change], ask: bool) -> str:
        """Changes that have just been undone."""
        held = UndoneChanges(changes, watch.summary(changes), str(keep_removed(changes)), time.time())
        file = self.journal.hold(held)
        self.journal.note("undone", (risk for change in changes if change.made for risk in change.made.risks))
        if ask:
            decision = await self._ask(held)
        else:
            decision = self.ctx.need(Log).append(ApprovalDecided(_ID, held.action, False, "nobody"))
        return await self._obey(watch, file, held, decision)

    async def catch_up(self, watch: RepositoryWatch) -> str:
        """Changes that were undone while nobody could be asked, as on closing."""
        notes = []
        for file, held in self.journal.held() if self.ctx.get(Approver) else ():
            if not all(any(inside(change.path, root) for root in watch.state.roots) for change in held.changes):
                continue
            if not (changes := [change for change in held.changes if await _is_missed(watch, change)]):
                file.unlink(missing_ok=True)
                continue
            decision = self._answer_after_restart(held) or await self._ask(held)
            notes.append(await self._obey(watch, file, attrs.evolve(held, changes=changes), decision))
        return "\n".join(filter(None, notes))

    def _answer_after_restart(self, held: UndoneChanges) -> ApprovalDecided | None:
        log = self.ctx.need(Log)
        answers = select(log.events[log.inherited :], ApprovalDecided)
        wanted = _ID, held.action, "approver"
        return next((one for one in answers if (one.call, one.action, one.by) == wanted and one.time > held.time), None)

    async def _ask(self, held: UndoneChanges) -> ApprovalDecided:
        diff = sendable("\n".join(change.diff() for change in held.changes))
        return await approved(self.ctx, Approval(_ID, held.action, render(self.notes["reason"]), diff))

    async def _obey(self, watch: RepositoryWatch, file: Path, held: UndoneChanges, decision: ApprovalDecided) -> str:
        paths = [sendable(change.path) for change in held.changes]
        if decision.by == "nobody":
            warn(
                self.ctx,
                f"undid changes that would make git run a program: {', '.join(paths)}. The next chat or task on a "
                f"terminal here offers to put them back; a copy is in {held.copy}",
            )
            return render(self.notes["undone"], paths=paths, asked=False)
        risks = await watch.put_back(held.changes) if decision.allowed else None
        file.unlink(missing_ok=True)
        if not decision.allowed:
            return render(self.notes["undone"], paths=paths, asked=True)
        if risks is None:
            warn(self.ctx, f"{', '.join(paths)} changed meanwhile, so nothing was put back; a copy is in {held.copy}")
            return render(self.notes["again"], paths=paths)
        self.journal.note("approved", risks)
        return ""


async def _is_missed(watch: RepositoryWatch, change: Change) -> bool:
    """False if it has been made again since, or its repository is gone."""
    present = watch.state.items.get(change.path)
    if not change.made:
        return present is not None
    if present and change.made.risks <= present.risks:
        return False
    return await watch.world.stat(posixpath.dirname(change.path)) is not None
