"""One variant's results, and how they compare with its baseline's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import attrs

from dshconf.experiments import statistics
from dshconf.experiments.results import Drop, Trial, Variant
from dshconf.experiments.statistics import Estimate, Rewards, mean

_USED: dict[str, Callable[[Trial], float | None]] = {
    "cost": lambda trial: trial.cost,
    "steps": lambda trial: trial.steps,
    "seconds": lambda trial: trial.seconds,
    "tool_errors": lambda trial: trial.tool_errors,
    "tokens": lambda trial: trial.usage.input + trial.usage.output or None,  # some agents report none
    "input": lambda trial: trial.usage.input,
    "cached": lambda trial: trial.usage.cached,
}

# The verdicts on a rise and on a fall. Nothing says which way a scorer's metric is better.
SCORE, METRIC = ("better", "worse"), ("higher", "lower")
USAGE = {
    "cost": ("dearer", "cheaper"),
    "tokens": ("more", "fewer"),
    "steps": ("more", "fewer"),
    "seconds": ("slower", "faster"),
}


def is_scored(trial: Trial) -> bool:
    return trial.reward is not None and trial.status != "error"


@attrs.define(eq=False)
class Comparison:
    """A paired difference and the verdict on it."""

    gain: Estimate
    words: tuple[str, str] = SCORE
    p: float = 1.0  # corrected for the other comparisons of its family

    @property
    def found(self) -> bool:
        return self.p < statistics.ALPHA

    @property
    def verdict(self) -> str:
        return self.words[self.gain.value < 0] if self.found else "not distinguishable"


@attrs.define(eq=False)
class Standing:
    """One variant's results."""

    number: int  # from 1
    variant: Variant
    cells: dict[str, list[Trial]] = attrs.Factory(dict)  # by task
    rewards: dict[str, list[float]] = attrs.Factory(dict)
    score: Estimate | None = None
    metrics: dict[str, Estimate] = attrs.Factory(dict)
    baseline: Standing | None = attrs.field(default=None, repr=False)  # None for a baseline itself
    versus: Comparison | None = None
    metric_changes: dict[str, Comparison] = attrs.Factory(dict)
    usage_changes: dict[str, Comparison] = attrs.Factory(dict)  # as shares of what the baseline used
    dropped: Drop | None = None  # by an adaptive sweep
    _used: dict[str, Rewards] = attrs.field(init=False, factory=dict, repr=False)

    @property
    def trials(self) -> list[Trial]:
        return [trial for cell in self.cells.values() for trial in cell]

    @property
    def scored(self) -> int:
        return sum(map(len, self.rewards.values()))

    @property
    def statuses(self) -> Counter[str]:
        return Counter(trial.status for trial in self.trials)

    def pass_at(self, k: int) -> float | None:
        return statistics.pass_at(k, self.rewards)

    def measured(self, measure: Callable[[Trial], float | None]) -> Rewards:
        """The known values by task. Errors are left out."""
        known = {
            task: [value for trial in cell if trial.status != "error" and (value := measure(trial)) is not None]
            for task, cell in self.cells.items()
        }
        return {task: values for task, values in known.items() if values}

    def used(self, field: str) -> Rewards:
        if field not in self._used:
            self._used[field] = self.measured(_USED[field])
        return self._used[field]

    def average(self, field: str) -> float | None:
        """A trial's mean use of something, with tasks weighed as in the score."""
        means = [*map(mean, self.used(field).values())]
        return mean(means) if means else None
