"""How often each variant has each tag, and which tags set the winner apart from the loser."""

from __future__ import annotations

from collections.abc import Sequence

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

    rates: dict[str, Rate] = attrs.Factory(lambda: {"all": Rate(), "failed": Rate(), "passed": Rate()})
    example: tuple[Trial, int] | None = None  # a trial and its step; a failed one if there is any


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
class Why:
    """The tags of a sweep, those that differ most between the winner and the loser first."""

    rows: Sequence[TagRow] = ()
    pair: tuple[Standing, Standing] | None = None  # the highest score and the lowest

    @property
    def is_found(self) -> bool:
        return any(row.contrast and row.contrast.comparison.found for row in self.rows)

    @property
    def seen(self) -> list[TagRow]:
        return [row for row in self.rows if row.total().tagged]


def explain(standings: Sequence[Standing], tags: Tags) -> Why:
    """The pair was picked by its scores, so a p-value is corrected for every pair as well as for every tag."""
    scores = {each: each.score.value for each in standings if each.score}
    ranked = sorted(scores, key=lambda each: (each.dropped is not None, -scores[each]))
    pair = (ranked[0], min(reversed(ranked[1:]), key=scores.__getitem__)) if ranked[1:] else None
    rows = [
        TagRow(name, tag, {each: _count(tag, each) for each in standings}, pair and _contrast(tag, *pair))
        for name, tag in tags.items()
    ]
    family = [row.contrast.comparison for row in rows if row.contrast]
    pairs = len(ranked) * (len(ranked) - 1) / 2
    drop = pair and (pair[0].dropped or pair[1].dropped)
    for each, p in zip(family, statistics.holm([each.gain.p for each in family]), strict=True):
        each.p = min(1.0, p * pairs * (drop.chances if drop else 1))
    return Why(sorted(rows, key=_rank), pair)


def _rank(row: TagRow) -> tuple[object, ...]:
    """A tag that only failed trials can have repeats the score, so it follows the other findings."""
    change = row.contrast.comparison if row.contrast else None
    found, size = (change.found, abs(change.gain.value)) if change else (False, 0.0)
    return not found, found and row.tag.only_failed, -round(size, 9), -row.total().tagged


def _count(tag: Tag, standing: Standing) -> TagCount:
    count = TagCount()
    for trial in standing.trials:
        if (step := tag.step(trial)) == UNKNOWN:
            continue
        for outcome in ("all", "passed" if trial.passed else "failed")[: 1 + is_scored(trial)]:
            count.rates[outcome].known += 1
            count.rates[outcome].tagged += step is not None
        if step is not None and (not count.example or count.example[0].passed > trial.passed):
            count.example = trial, step
    return count


def _contrast(tag: Tag, winner: Standing, loser: Standing) -> Contrast | None:
    def has(trial: Trial) -> float | None:
        return None if (step := tag.step(trial)) == UNKNOWN else float(step is not None)

    best, worst = winner.measured(has), loser.measured(has)
    if not (change := statistics.difference([(best, worst)])):
        return None
    rates = (statistics.mean([statistics.mean(side[task]) for task in best if task in worst]) for side in (best, worst))
    return Contrast(next(rates), next(rates), Comparison(change, ("more often", "less often")))
