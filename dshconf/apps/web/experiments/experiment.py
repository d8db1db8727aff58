"""What state an experiment is in, by its folder and by the process that a page may have started on it."""

from __future__ import annotations

import collections
import functools
import os
from pathlib import Path

import attrs

from dshconf.apps.web.experiments.board import Count, SweepState, count_of
from dshconf.apps.web.experiments.process import Process, error_in, is_locked
from dshconf.experiments import results
from dshconf.experiments.mining.events import Outcome
from dshconf.experiments.mining.store import OUTCOMES, MiningProgress, read_outcomes
from dshconf.experiments.sweep.ledger import ran_here
from dshconf.experiments.sweep.stored_command import without_secrets
from dshconf.experiments.tune.journal import HELD_OUT, SEARCH, Journal
from dshconf.util.errors import Failure
from dshconf.util.text import count

REPORT = "report.html"
PHASES = (SEARCH, HELD_OUT)
MARKERS = {"sweep": results.MANIFEST, "tune": results.JOURNAL, "mine": OUTCOMES}  # what each writes as it begins
_INTERRUPTED = 130


def kind_of(out: Path) -> str:
    """`sweep`, `tune` or `mine`, or nothing if none has begun in this folder."""
    return next((kind for kind, name in MARKERS.items() if os.path.isfile(out / name)), "")


def modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0


@attrs.frozen
class Experiment:
    """A sweep, a tuning run or a mined suite, at one moment."""

    name: str
    out: Path

    @functools.cached_property
    def kind(self) -> str:
        return kind_of(self.out)

    @property
    def process(self) -> Process:
        return Process(self.out)

    @functools.cached_property
    def sweeps(self) -> list[Path]:
        """The folders that hold its trials."""
        folders = [self.out / phase for phase in PHASES] if self.kind == "tune" else [self.out]
        return [folder for folder in folders if (folder / results.MANIFEST).is_file()]

    @functools.cached_property
    def is_ours(self) -> bool:
        """Whether it is running, and a page started it."""
        return self.process.is_running

    @functools.cached_property
    def is_running(self) -> bool:
        return self.is_ours or any(map(is_locked, [*self.sweeps, self.out / OUTCOMES]))

    @functools.cached_property
    def updated(self) -> float:
        files = [self.out / name for name in MARKERS.values()] + [each / results.RESULTS for each in self.sweeps]
        return max(map(modified, files)) or modified(self.out)

    @functools.cached_property
    def status(self) -> int | None:
        """The exit status of the page's command, unless another has run since."""
        ending = None if self.is_running else self.process.ending
        return ending[0] if ending and ending[1] >= self.updated else None

    @property
    def error(self) -> str:
        return "" if self.status in (None, 0, _INTERRUPTED) or self.process.is_stopping else error_in(self.output)

    @property
    def output(self) -> str:
        return self.process.output if self.is_ours or self.status is not None else ""

    @functools.cached_property
    def count(self) -> Count:
        return sum(map(count_of, self.sweeps), Count())

    @functools.cached_property
    def journal(self) -> Journal:
        return Journal.read(self.out)

    @functools.cached_property
    def commits(self) -> list[Outcome]:
        return list(read_outcomes(self.out).values()) if self.kind == "mine" else []

    @property
    def spent(self) -> float:
        return sum(map(results.read_spent, self.sweeps))

    @property
    def is_searching(self) -> bool:
        """Whether it is a tuning run before its final comparison, which picks its trials as it goes."""
        return self.kind == "tune" and len(self.sweeps) < len(PHASES)

    def seconds_left(self) -> float | None:
        """At the pace of the run that is under way, once that has one. A search may end before its limits."""
        if self.kind == "mine":
            return progress.seconds_left() if (progress := MiningProgress.read(self.out)) else None
        if not self.sweeps:
            return None
        board, journal, limits = SweepState.read(self.sweeps[-1]), self.journal, []
        if not self.is_searching:
            return board.seconds_for(board.trials_left)
        if journal.max_trials:
            limits.append(float(journal.max_trials))
        if journal.budget and (spent := self.spent):
            limits.append(journal.budget / spent * len(board.rows))
        return board.seconds_for(max(min(limits) - len(board.rows), 0)) if limits else None

    @functools.cached_property
    def damage(self) -> str:
        """Why its folder cannot be read."""
        try:
            self._summary()
        except (Failure, OSError) as error:
            return str(error)
        return "" if self.out.is_dir() else f"{self.out} is gone"

    @functools.cached_property
    def state(self) -> str:
        if self.damage:
            return "unreadable"
        if self.is_running:
            return "stopping" if self.is_ours and self.process.is_stopping else "running" if self.kind else "starting"
        if self.status == 0 or (not self.error and self._is_whole()):
            return "finished"
        if self.kind == "sweep" and self.count.errors and not self.count.left:
            return "ended with errors"
        return "failed" if self.error else "not running" if self.kind == "mine" and self.status is None else "stopped"

    def _is_whole(self) -> bool:
        if self.kind == "tune":
            final = count_of(self.out / HELD_OUT) if self.out / HELD_OUT in self.sweeps else None
            return bool(self.journal.ended) and (not self.journal.winner or bool(final and final.done == final.planned))
        return self.kind == "sweep" and self.count.done == self.count.planned

    @property
    def summary(self) -> str:
        return "" if self.damage else self._summary()

    def _summary(self) -> str:
        if self.kind == "mine":
            found = collections.Counter(outcome.status for outcome in self.commits)
            text, errors = f"kept {found['kept']:,} of {len(self.commits):,} commits", found["error"]
        elif self.kind == "tune":
            edits, errors = len(self.journal.edits), self.count.errors
            text = f"{self.count.done:,} trials, {count(edits, 'edit')}"
        else:
            text, errors = f"{self.count.done:,} of {self.count.planned:,} trials" * bool(self.kind), self.count.errors
        return text + f", {count(errors, 'error')}" * bool(errors)

    @functools.cached_property
    def command(self) -> tuple[list[str], str]:
        """The arguments of its last run, and the folder that it ran in. That is empty if it was someone else's."""
        record = self.process.record
        if self.sweeps and not self.damage and not (record and (self.is_ours or self.status is not None)):
            manifest = results.read_manifest(self.sweeps[0])
            return without_secrets(manifest.command), manifest.folder * ran_here(manifest)
        return (record.args, record.folder) if record else ([], "")

    @property
    def report(self) -> float:
        """When it was written, or 0."""
        return modified(self.out / REPORT)

    @property
    def is_report_old(self) -> bool:
        return self.report < self.updated
