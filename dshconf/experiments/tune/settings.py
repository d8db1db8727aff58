"""The settings of `dshconf tune`, and those of the two sweeps that it runs."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from dshconf.experiments.sweep.isolation import secrets
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.settings import SweepSettings
from dshconf.experiments.tasks.suite import Suite
from dshconf.experiments.tasks.task import Task
from dshconf.experiments.tune.journal import Journal
from dshconf.experiments.tune.problem import CANDIDATE
from dshconf.experiments.tune.texts import patch_for, patched
from dshconf.session.config import Composer, Config
from dshconf.util.errors import ConfigError
from dshconf.util.settings import typed

_FEWEST = 2  # tasks on each side of the split
_DATE = re.compile(r"\d{4}-\d\d-\d\d-")  # with which `dshconf mine` begins a name


@attrs.frozen(kw_only=True, field_transformer=typed)
class TuneSettings(SweepSettings):
    """What `conf/app/tune.yaml` gives."""

    tune: Any  # a key, or a list of them
    held_out: float = attrs.field(validator=[attrs.validators.gt(0), attrs.validators.lt(1)])
    by_date: bool = True
    final_trials: int = attrs.field(validator=attrs.validators.gt(0))
    max_trials: int | None = attrs.field(validator=attrs.validators.optional(attrs.validators.gt(0)))
    max_proposals: int = attrs.field(validator=attrs.validators.gt(0))
    gate: bool = False
    search: Any
    proposer: Any
    # The starting config, which every candidate of both sweeps patches. By command, since a stored one may differ.
    composed: dict[tuple[str, ...], Config] = attrs.field(init=False, factory=dict, eq=False, repr=False)

    @property
    def keys(self) -> list[str]:
        given = self.tune if isinstance(self.tune, list) else [] if self.tune is None else [self.tune]
        return list(dict.fromkeys(map(str, given)))

    def split(self, tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
        """The search tasks and the held-out ones. Their contents play no part."""
        if len(tasks) < 2 * _FEWEST:
            raise ConfigError(f"tune needs at least {2 * _FEWEST} tasks, half to hold out, and has {len(tasks)}")
        size = min(max(round(len(tasks) * self.held_out), _FEWEST), len(tasks) - _FEWEST)
        drawn = sorted(tasks, key=lambda task: hashlib.sha256(f"held-out:{self.seed}:{task.name}".encode()).digest())
        is_history = self.by_date and all(task.commit and _DATE.match(task.name) for task in tasks)
        names = _newest(tasks, size) if is_history else {task.name for task in drawn[:size]}
        return [task for task in tasks if task.name not in names], [task for task in tasks if task.name in names]


def _newest(tasks: Sequence[Task], size: int) -> set[str]:
    """About so many, from some day on. A mined task's files hold the tests and solutions of all earlier ones."""
    cuts = [{task.name for task in tasks if task.name >= day} for day in sorted({task.name[:10] for task in tasks})]
    if not (cuts := [names for names in cuts if _FEWEST <= len(names) <= len(tasks) - _FEWEST]):
        raise ConfigError(
            f"tune holds out the newest mined tasks, and no day has {_FEWEST} before it and {_FEWEST} from it on; "
            "mine more commits, or give by_date=false and let the search see later code"
        )
    return min(cuts, key=lambda names: abs(len(names) - size))


@attrs.frozen(kw_only=True)
class PhaseSettings(SweepSettings):
    """A sweep whose variants are a journal's candidates, and whose tasks are one side of the split."""

    tuning: TuneSettings
    root: Path
    journal: Journal
    is_final: bool
    every_task: list[Task] = attrs.Factory(list)  # filled in when the suite is read

    @classmethod
    def of(cls, settings: TuneSettings, root: Path, journal: Journal, is_final: bool) -> PhaseSettings:
        shared = {field.alias: getattr(settings, field.name) for field in attrs.fields(SweepSettings)}
        shared["labels"] = ["start", "tuned"] if is_final else []
        return cls(**shared, tuning=settings, root=root, journal=journal, is_final=is_final)

    def compose(self, overrides: SweepOverrides, composer: Composer, values: dict[str, str]) -> Config:
        patch = patch_for(self.journal.plan.start, self.journal.texts(values[CANDIDATE])) if values else {}
        if (args := tuple(overrides.given)) not in self.tuning.composed:
            self.tuning.composed[args] = super().compose(overrides, composer, {})
        return patched(self.tuning.composed[args], patch)

    def read_tasks(self, config: Config, instruction: str | None, out: Path, store: Path) -> Suite:
        suite = super().read_tasks(config, instruction, self.root, store)
        self.every_task[:] = suite.tasks
        return attrs.evolve(suite, tasks=self.tuning.split(suite.tasks)[self.is_final])

    def hiding(self, config: Config, paths: Sequence[str]) -> Config:
        inner = [path for path in paths if not Path(path).is_relative_to(self.root)]
        return super().hiding(config, [*inner, *secrets(Suite([], [], []), self.root)])
