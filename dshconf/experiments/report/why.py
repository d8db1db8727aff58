"""How often each variant has each tag, and which tags set the winner apart from the loser."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import attrs

from dshconf.experiments import statistics
from dshconf.experiments.report.standings import Comparison, Standing, is_scored
from dshconf.experiments.results import Trial
from dshconf.experiments.tags.base import UNKNOWN, Tag
from dshconf.experiments.tags.store import Tags


@attrs.define
class Rate:
    """How many trials have a tag, of those whose logs can tell."""

    tagged: int = 0
    known: int = 0

    @property
    def share(self) -> float | None:
        return self.tagged / self.known if self.known else None


@attrs.define
class TagCount:
    """One tag among one variant's trials."""

    steps: list[int | None]  # of each trial
    rates: dict[str, Rate]  # of "all", "failed" and "passed"
    example: tuple[Trial, int] | None  # a trial and its step; a failed one if there is any


@attrs.frozen
class Contrast:
    """A tag's rate in the winner and in the loser, on the tasks that both ran."""

    winner: float
    loser: float
    comparison: Comparison


@attrs.frozen
class TagRow:
    """One tag in every variant."""

    name: str
    tag: Tag
    counts: dict[Standing, TagCount]
    contrast: Contrast | None

    @property
    def title(self) -> str:
        return f"{self.tag.title} (model-labelled)" if self.tag.question else self.tag.title

    def total(self, outcome: str = "all") -> Rate:
        rates = [count.rates[outcome] for count in self.counts.values()]
        return Rate(sum(rate.tagged for rate in rates), sum(rate.known for rate in rates))


@attrs.frozen
class TagSummary:
    """The tags of a sweep, those that differ most between the winner and the loser first."""

    rows: Sequence[TagRow] = ()
    pair: tuple[Standing, Standing] | None = None  # the highest score and the lowest

    @property
    def is_found(self) -> bool:
        return any(row.contrast and row.contrast.comparison.found for row in self.rows)

    @property
    def seen(self) -> list[TagRow]:
        return [row for row in self.rows if row.total().tagged]


def explain(standings: Sequence[Standing], tags: Tags) -> TagSummary:
    """The pair was picked by its scores, so a p-value is corrected for every pair as well as for every tag."""
    scores = {each: each.score.value for each in standings if each.score}
    ranked = sorted(scores, key=lambda each: (each.dropped is not None, -scores[each]))
    pair = (ranked[0], min(reversed(ranked[1:]), key=scores.__getitem__)) if ranked[1:] else None
    counts = {each: _counts(tags, each.trials) for each in standings}
    rows = []
    for name, tag in tags.items():
        own = {each: counts[each][name] for each in standings}
        rows.append(TagRow(name, tag, own, pair and _contrast(*(_by_task(each, own[each]) for each in pair))))
    family = [row.contrast.comparison for row in rows if row.contrast]
    pairs = len(ranked) * (len(ranked) - 1) / 2
    drop = pair and (pair[0].dropped or pair[1].dropped)
    for each, p in zip(family, statistics.holm([each.gain.p for each in family]), strict=True):
        each.p = min(1.0, p * pairs * (drop.chances if drop else 1))
    return TagSummary(sorted(rows, key=_rank), pair)


def _rank(row: TagRow) -> tuple[object, ...]:
    """A tag that only failed trials can have repeats the score, so it follows the other findings."""
    change = row.contrast.comparison if row.contrast else None
    found, size = (change.found, abs(change.gain.value)) if change else (False, 0.0)
    return not found, found and row.tag.only_failed, -round(size, 9), -row.total().tagged


def _counts(tags: Tags, trials: Sequence[Trial]) -> dict[str, TagCount]:
    passed, failed = [trial.passed for trial in trials], [is_scored(trial) and not trial.passed for trial in trials]

    def rate(steps: list[int | None]) -> Rate:
        known = len(steps) - steps.count(UNKNOWN)
        return Rate(known - steps.count(None), known)

    def count(steps: list[int | None]) -> TagCount:
        groups = {"all": steps, "failed": [*compress(steps, failed)], "passed": [*compress(steps, passed)]}
        found = ((trials[at], step) for at, step in enumerate(steps) if step is not None and step != UNKNOWN)
        example = min(found, key=lambda each: each[0].passed, default=None)
        return TagCount(steps, {outcome: rate(group) for outcome, group in groups.items()}, example)

    return {name: count(tag.steps_of(trials)) for name, tag in tags.items()}


def _by_task(standing: Standing, count: TagCount) -> statistics.Rewards:
    """1 for each trial with the tag, and 0 for each without."""
    found: dict[str, list[float]] = {}
    for trial, step in zip(standing.trials, count.steps, strict=True):
        if step != UNKNOWN:
            found.setdefault(trial.task, []).append(float(step is not None))
    return found


def _contrast(best: statistics.Rewards, worst: statistics.Rewards) -> Contrast | None:
    if not (change := statistics.difference([(best, worst)])):
        return None
    rates = (statistics.mean([statistics.mean(side[task]) for task in best if task in worst]) for side in (best, worst))
    return Contrast(next(rates), next(rates), Comparison(change, ("more often", "less often")))
