"""What a sweep's rows say: each variant's score, and which differences are real."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import attrs

from dshconf.experiments import statistics
from dshconf.experiments.adaptive import selection_p
from dshconf.experiments.report.standings import METRIC, USAGE, Comparison, Standing, is_scored
from dshconf.experiments.report.why import TagSummary, explain
from dshconf.experiments.results import Manifest, Trial, Variant
from dshconf.experiments.tags.store import Tags
from dshconf.session.codec import no_collection

UNSET = "(unset)"
_AT_A_GLANCE = 8  # rows; a longer table puts what matters first


_Pairs = tuple[tuple[Standing, Standing], ...]


@attrs.frozen
class Effect:
    """Changing one key from the baseline's value, averaged over the pairs of variants that differ in nothing else."""

    key: str
    before: str
    after: str
    pairs: int
    comparison: Comparison


@attrs.frozen
class Summary:
    """All that a report says, in numbers."""

    manifest: Manifest
    trials: Sequence[Trial]
    tasks: list[str]
    standings: list[Standing]
    effects: list[Effect]
    keys: list[str]  # those whose value varies
    comparisons: int
    bounded: bool  # every reward is from 0 to 1
    binary: bool  # every reward is 0 or 1
    spent: float  # also on attempts that left no row
    metrics: list[str]  # the scorers' other scores
    differences: Sequence[str]  # between two sweeps
    why: TagSummary

    @property
    def ranked(self) -> list[Standing]:
        """The baseline first, and if there are many, then the best."""
        if len(self.standings) <= _AT_A_GLANCE:
            return self.standings
        rest = sorted(self.standings[1:], key=lambda each: -each.score.value if each.score else math.inf)
        return [self.standings[0], *rest]

    @property
    def not_run(self) -> int:
        """The trials that are still to run. Those that an adaptive sweep spared are not."""
        most, standings = self.manifest.trials, [each for each in self.standings if not each.dropped]
        done = sum(min(len(cell), most) for standing in standings for cell in standing.cells.values())
        return len(standings) * len(self.tasks) * most - done

    @property
    def finished(self) -> int:
        return len(self.trials) - len(self.errors)

    @property
    def untouched(self) -> set[str]:
        """The tasks that pass with no change."""
        return {trial.task for trial in self.trials if trial.passes_untouched}

    @property
    def errors(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == "error"]

    @property
    def cost(self) -> float | None:
        costs = [trial.cost for trial in self.trials if trial.cost is not None]
        return max(sum(costs), self.spent) if costs or self.spent else None

    @property
    def unpriced(self) -> int:
        """The requests that `cost` leaves out. Release 0.1 did not count them, so there the steps stand for them."""
        return sum(trial.unpriced or (trial.steps if trial.cost is None else 0) for trial in self.trials)

    @property
    def ks(self) -> list[int]:
        """The values of k for which pass@k is worth showing."""
        most = self.manifest.trials
        smaller = [k for k in (1, 2, 3, 5, 10) if k < most]
        return sorted({1, *smaller[-2:], most}) if self.bounded else []


@no_collection()
def summarise(
    manifest: Manifest,
    trials: Sequence[Trial],
    spent: float = 0.0,
    baselines: Mapping[str, str | None] | None = None,
    differences: Sequence[str] = (),
    tags: Tags | None = None,
) -> Summary:
    """Each variant is compared with the first, or with the one that `baselines` gives it."""
    named = {variant.name: Standing(number, variant) for number, variant in enumerate(manifest.variants, 1)}
    for trial in sorted(trials, key=lambda trial: trial.key):
        if trial.variant not in named:
            named[trial.variant] = Standing(len(named) + 1, Variant(name=trial.variant))
        standing = named[trial.variant]
        standing.cells.setdefault(trial.task, []).append(trial)
        if is_scored(trial):
            standing.rewards.setdefault(trial.task, []).append(trial.reward or 0.0)
    standings = list(named.values())
    for standing in standings:
        has_caught_up = not differences and len(standing.trials) >= len(manifest.tasks) * manifest.trials
        if manifest.adaptive and not has_caught_up:
            standing.dropped = manifest.adaptive.dropped.get(standing.variant.name)
    rewards = {trial.reward or 0.0 for trial in trials if is_scored(trial)}
    bounded = all(0 <= reward <= 1 for reward in rewards) and all(trial.full_reward == 1 for trial in trials)
    compared: dict[_Pairs, Comparison] = {}  # a key's effect may be the same question as a variant's, and counts once

    def compare(pairs: _Pairs) -> Comparison | None:
        gain = statistics.difference([(before.rewards, after.rewards) for before, after in pairs], bounded)
        return compared.setdefault(pairs, Comparison(gain)) if gain else None

    for standing in standings:
        standing.score = statistics.score(standing.rewards, bounded)
    for standing in standings[1:]:
        if name := (baselines or {}).get(standing.variant.name, standings[0].variant.name):
            standing.baseline = named[name]
            standing.versus = compare(((standing.baseline, standing),))
    mentioned = dict.fromkeys(key for standing in standings for key in standing.variant.values)
    keys = [key for key in mentioned if len({_value(standing, key) for standing in standings}) > 1]
    effects = [
        Effect(key, _value(standings[0], key), value, len(pairs), comparison)
        for key in keys
        for value, pairs in _matched(standings, key, keys)
        if (comparison := compare(pairs)) and (_is_versus(pairs) or not _has_dropped(pairs))
    ]
    metrics = sorted({name for trial in trials for name in trial.metrics})
    for name in metrics:
        _compare_metric(standings, name)
    for standing in standings:
        _compare_usage(standing)
    # Two families, so that adding a measure never hides a difference in score.
    _correct({each: _score_p(each, pairs, bool(manifest.adaptive)) for pairs, each in compared.items()})
    _correct({
        change: 1.0 if _has_dropped(((each.baseline or each, each),)) else change.gain.p
        for each in standings
        for change in (*each.metric_changes.values(), *each.usage_changes.values())
    })  # fmt: skip
    if len(effects) > _AT_A_GLANCE:
        effects.sort(key=lambda effect: effect.comparison.gain.p)
    tasks = list(dict.fromkeys([*manifest.tasks, *(trial.task for trial in trials)]))
    binary = bounded and rewards <= {0, 1}
    return Summary(
        manifest, trials, tasks, standings, effects, keys, len(compared), bounded, binary, spent, metrics, differences,
        explain(standings, tags) if tags else TagSummary(),
    )  # fmt: skip


def _compare_metric(standings: Sequence[Standing], name: str) -> None:
    values = {standing: standing.measured(lambda trial: trial.metrics.get(name)) for standing in standings}
    bounded = all(0 <= value <= 1 for cells in values.values() for cell in cells.values() for value in cell)
    for standing, own in values.items():
        if level := statistics.score(own, bounded):
            standing.metrics[name] = level
        if standing.baseline and (gain := statistics.difference([(values[standing.baseline], own)], bounded)):
            standing.metric_changes[name] = Comparison(gain, METRIC)


def _compare_usage(standing: Standing) -> None:
    if baseline := standing.baseline:
        for field, words in USAGE.items():
            if change := statistics.relative_difference(baseline.used(field), standing.used(field)):
                lower = standing if change.value < 0 else baseline
                if field != "cost" or not any(row.unpriced and row.status != "error" for row in lower.trials):
                    standing.usage_changes[field] = Comparison(change, words)


def _correct(family: Mapping[Comparison, float]) -> None:
    for each, p in zip(family, statistics.holm([*family.values()]), strict=True):
        each.p = p


def _score_p(comparison: Comparison, pairs: _Pairs, is_adaptive: bool) -> float:
    """A dropped variant's trials were cut short by their own scores, so they count only where that is allowed for."""
    gain, (before, after) = comparison.gain, pairs[0]
    if not (is_adaptive and _is_versus(pairs)):
        return 1.0 if _has_dropped(pairs) else gain.p
    if before.dropped and gain.value > 0:
        return 1.0
    return selection_p(gain.value, gain.p, after.dropped or before.dropped)


def _is_versus(pairs: _Pairs) -> bool:
    return len(pairs) == 1 and pairs[0][1].baseline is pairs[0][0]


def _has_dropped(pairs: _Pairs) -> bool:
    return any(standing.dropped for pair in pairs for standing in pair)


def _value(standing: Standing, key: str) -> str:
    return standing.variant.values.get(key, UNSET)


def _matched(standings: Sequence[Standing], key: str, keys: Sequence[str]) -> Iterator[tuple[str, _Pairs]]:
    """For each other value of a key, the pairs of variants in which it alone replaces the baseline's."""
    by_value: dict[str, dict[tuple[str, ...], Standing]] = {}
    for standing in standings:
        rest = tuple(_value(standing, other) for other in keys if other != key)
        by_value.setdefault(_value(standing, key), {}).setdefault(rest, standing)
    before = by_value.pop(_value(standings[0], key))
    for value, after in by_value.items():
        yield value, tuple((before[rest], standing) for rest, standing in after.items() if rest in before)
