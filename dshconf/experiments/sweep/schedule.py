"""The order in which trials run, how many at once, and what follows an infrastructure error."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

import attrs
import msgspec

from dshconf.experiments.results import PENDING, Trial
from dshconf.experiments.scoring.base import Submission
from dshconf.experiments.scoring.panel import Panel, known
from dshconf.experiments.sweep.attempts import marked
from dshconf.experiments.sweep.ledger import Ledger
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.sweep.trial import Job, MakeAttempt, is_final
from dshconf.experiments.sweep.trial_state import OVER_BUDGET, SharedLimits
from dshconf.util.errors import Failure

V = TypeVar("V")
T = TypeVar("T")


def interleaved(variants: Sequence[V], tasks: Sequence[T], trials: int) -> Iterator[tuple[V, T, int]]:
    """Every variant takes a task before the next task begins, and the variants take turns to go first."""
    for trial in range(trials):
        for place, task in enumerate(tasks):
            first = (trial + place) % len(variants)
            for variant in (*variants[first:], *variants[:first]):
                yield variant, task, trial + 1


@attrs.frozen(kw_only=True)
class Scheduler:
    """Runs trials, and stores each one before and after its scorers have had it."""

    ledger: Ledger
    shared: SharedLimits
    progress: Progress
    panel: Panel
    concurrency: int
    retries: int
    retry_wait: float
    hopeless: Sequence[str]
    began: float = attrs.Factory(time.time)

    async def run(self, jobs: Sequence[Job], attempt: MakeAttempt) -> None:
        """Run those that the ledger lacks. Raises `Failure` if the budget ends first."""
        missing = []
        for job in jobs:
            if self.ledger.is_done(job.key) and self.ledger.rows[job.key].scoring != PENDING:
                self.progress.count(self.ledger.rows[job.key], fresh=False)
            else:
                missing.append(job)
        self.progress.begin(len(jobs))
        clock = asyncio.create_task(self._tick())
        try:
            while missing and not self.shared.exhausted:  # again for those that outgrew their share of the budget
                missing = await self._round(missing, attempt)
        except ExceptionGroup as group:  # such as a full disk
            raise group.exceptions[0] from None
        finally:
            clock.cancel()
        if missing:
            raise Failure(f"stopped at budget={self.shared.budget:g}, with ${self.shared.spent:.4f} spent")

    async def _round(self, jobs: Sequence[Job], attempt: MakeAttempt) -> list[Job]:
        """Returns those that the budget ended."""
        waiting, ended = iter(jobs), []

        async def work() -> None:
            for job in waiting:
                if row := await self._finish(job, attempt):
                    self.progress.count(row)
                else:
                    ended.append(job)

        self.shared.slots = min(self.concurrency, len(jobs))
        async with asyncio.TaskGroup() as workers:
            for _ in range(self.shared.slots):
                workers.create_task(work())
        return ended

    async def _finish(self, job: Job, attempt: MakeAttempt) -> Trial | None:
        """The trial's stored row, or None if the budget ended it. A scorer's failure never costs the agent's work."""
        if not self.ledger.is_done(job.key):
            if not (made := await self._settle(job, attempt)):
                return None
            await self.ledger.record(self.panel.pending(made, job.task))
        if (row := self.ledger.rows[job.key]).scoring != PENDING:
            return row
        if self.shared.exhausted:
            return None
        out, spend = self.ledger.out, self.shared.spend
        submission = Submission(task=job.task, out=out, session=row.session, verify=known(row.verified), spend=spend)
        try:
            row = await self.panel.score(row, submission)
        except Failure as error:
            self._say(job, str(error), "not scored")
            return row
        self.ledger.mark_model_labelled(self.panel.model_labelled)
        await self.ledger.record(row)
        return row

    def _say(self, job: Job, error: str, then: str) -> None:
        title = next(each.title for each in self.ledger.manifest.variants if each.name == job.variant)
        self.progress.say(f"{job.task.name} #{job.number} ({title}): {' '.join(error.split())[:300]}; {then}")

    async def _settle(self, job: Job, attempt: MakeAttempt) -> Trial | None:
        """The trial's row, or None if the budget ended it."""
        began = time.monotonic()
        for number in range(1, self.retries + 2):
            if self.shared.exhausted:
                return None
            with marked(self.ledger.out, job.key, self.began) as session:
                made = await attempt(attrs.evolve(job, session=session))
            if made.cause == OVER_BUDGET:
                return None
            if made.row.status != "error":
                break
            last = number > self.retries or made.cause in self.hopeless or is_final(made.cause)
            self._say(job, made.row.error, "not scored" if last else "trying again")
            if last:
                break
            await asyncio.sleep(self.retry_wait * 2 ** (number - 1))
        return msgspec.structs.replace(made.row, attempts=number, elapsed=round(time.monotonic() - began, 3))

    async def _tick(self) -> None:
        while True:
            self.progress.cost = self.shared.spent
            self.progress.draw()
            await asyncio.sleep(0.25)
