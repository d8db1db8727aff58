"""Scores, differences and their uncertainty. Tasks weigh the same and are the unit of evidence.

`docs/reports.md` gives the methods, and `tests/experiments/test_statistics.py` their error rates.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import attrs
import mpmath  # type: ignore[import-untyped]

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_SHAKY_TASKS = 4  # beyond so many, the spread between tasks is trusted more and more

Rewards = Mapping[str, Sequence[float]]  # one variant's, by task; a task with none is absent
_Pair = tuple[Sequence[float], Sequence[float]]


@attrs.frozen
class Estimate:
    """A value with its 95% interval, whose ends are infinite where the data give none."""

    value: float
    low: float
    high: float
    tasks: int
    p: float = 1.0  # of a difference, against zero


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def score(rewards: Rewards, bounded: bool = True) -> Estimate | None:
    """The mean of the tasks' means. `bounded` says that rewards lie from 0 to 1."""
    if not rewards:
        return None
    every = [reward for cell in rewards.values() for reward in cell]
    units = [mean(cell) for cell in rewards.values()] if len(rewards) > 1 else every
    n, value, squares = len(units), mean(units), sum_of_squares(units)
    if not bounded:
        margin = _t(n - 1) * math.sqrt(squares / n / (n - 1)) if squares else math.inf
        return Estimate(value, value - margin, value + margin, len(rewards))
    # Wilson's interval for as many pass-or-fail trials as the units are worth (Korn and Graubard's effective size).
    # A few tasks that agree may do so by luck, so their spread is drawn towards the largest that is possible.
    prior = ((max(every) - min(every)) or 1.0) ** 2 / 8
    spread = (squares + prior) / (n * value * (1 - value) + prior)
    size = max(n, (n - 1) / spread * _Z / _t(n - 1)) if n > 1 else 1  # less for a spread that is estimated
    centre = (value * size + _Z**2 / 2) / (size + _Z**2)
    margin = _Z * math.sqrt(size * value * (1 - value) + _Z**2 / 4) / (size + _Z**2)
    return Estimate(value, max(0.0, min(value, centre - margin)), min(1.0, max(value, centre + margin)), len(rewards))


def pass_at(k: int, rewards: Rewards) -> float | None:
    """The unbiased chance that one of k trials earns the full reward. None unless every task has k trials."""
    if not rewards or any(len(cell) < k for cell in rewards.values()):
        return None
    cells = rewards.values()
    return mean([1 - math.comb(sum(reward < 1 for reward in cell), k) / math.comb(len(cell), k) for cell in cells])


def difference(pairs: Sequence[tuple[Rewards, Rewards]], bounded: bool = True) -> Estimate | None:
    """How much the second of each pair gains on the first, over the tasks that both ran.

    No variant may be in two pairs. A difference must stand out from the spread between tasks (a paired t-test).
    A few tasks may agree by luck, so it must also stand out from what shuffling the labels within each would give.
    """
    by_task: dict[str, list[_Pair]] = {}
    for before, after in pairs:
        for task in before:
            if task in after:
                by_task.setdefault(task, []).append((before[task], after[task]))
    if not by_task:
        return None
    tasks = list(by_task.values())
    gains = [mean([mean(after) - mean(before) for before, after in cells]) for cells in tasks]
    n, value = len(gains), mean(gains)
    error, freedom = (math.sqrt(sum_of_squares(gains) / n / (n - 1)), n - 1.0) if n > 1 else _welch(tasks[0])
    noise = math.sqrt(sum(sum(map(_shuffled_variance, cells)) / len(cells) ** 2 for cells in tasks)) / n
    noise *= min(1.0, math.sqrt(_SHAKY_TASKS / n))
    if bounded:
        noise = max(noise, _unseen(tasks, gains) / _Z)
    if not freedom or not noise:
        margin, p = math.inf, 1.0
    else:
        margin = max(_t(freedom) * error, _Z * noise)
        between = _t_tails(freedom, value / error) if error else 0.0
        p = max(between, math.erfc(abs(value) / noise / math.sqrt(2)))
    limit = 1.0 if bounded else math.inf
    return Estimate(value, max(-limit, value - margin), min(limit, value + margin), n, p)


def relative_difference(before: Rewards, after: Rewards) -> Estimate | None:
    """The change in something that trials use up, as a share of what `before` used on the tasks that both ran."""
    base = mean([mean(cell) for task, cell in before.items() if task in after] or [0.0])
    if base <= 0 or not (change := difference([(before, after)], bounded=False)):
        return None
    share, margin = change.value / base, change.high - change.value
    if share > 0:  # the base is an estimate too, and its error grows with the ratio (the delta method)
        scaled = {task: [value * (1 + share) for value in cell] for task, cell in before.items()}
        if (rest := difference([(scaled, after)], bounded=False)) and math.isfinite(rest.high):
            margin = max(margin, rest.high - rest.value)
    low = max(-1.0, share - margin / base) if math.isfinite(margin) else -math.inf
    return Estimate(share, low, share + margin / base, change.tasks, change.p)


def largest_loss(gain: Estimate, variants: int) -> float:
    """How much may be lost, at most. The bounds of so many variants hold together, by Bonferroni's correction."""
    widening = max(1.0, NormalDist().inv_cdf(1 - ALPHA / variants) / _Z)
    return max(0.0, (gain.value - gain.low) * widening - gain.value)


def holm(ps: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false finding among them stays within the level."""
    adjusted, highest = [1.0] * len(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, ps[index] * (len(ps) - rank)))
    return adjusted


def critical_t(freedom: float, alpha: float) -> float:
    """The value that Student's t passes, on either side, with the chance `alpha`."""
    return math.exp(
        mpmath.findroot(
            lambda x: _t_tails(freedom, math.exp(x)) - alpha, (-5, 20), solver="bisect", tol=1e-6, verify=False
        )
    )


def _t_tails(freedom: float, t: float) -> float:
    """The chance that Student's t lies further from zero than `t`."""
    return float(mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t * t), regularized=True))


@functools.cache
def _t(freedom: float) -> float:
    """The critical value of Student's t, which lies between 1.9 and 13 from one degree of freedom up."""
    return float(mpmath.findroot(lambda t: _t_tails(freedom, t) - ALPHA, (1.9, 13), solver="anderson", verify=False))


def sum_of_squares(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.fsum([(value - centre) ** 2 for value in values]) if min(values) < max(values) else 0.0


def _shuffled_variance(pair: _Pair) -> float:
    """The exact variance of the gain over all ways to deal these rewards to the two variants."""
    before, after = pair
    return sum_of_squares([*before, *after]) / (len(before) + len(after) - 1) * (1 / len(before) + 1 / len(after))


def _welch(pairs: Sequence[_Pair]) -> tuple[float, float]:
    """The standard error and degrees of freedom on a single task, where trials are the unit."""
    cells = [cell for pair in pairs for cell in pair]
    if min(map(len, cells)) < 2:
        if len(pairs) < 2:
            return 0.0, 0.0
        gains = [mean(after) - mean(before) for before, after in pairs]
        return math.sqrt(sum_of_squares(gains) / len(gains) / (len(gains) - 1)), len(gains) - 1
    parts = [(sum_of_squares(cell) / len(cell) / (len(cell) - 1), len(cell) - 1) for cell in cells]
    variance = sum(part for part, _ in parts)
    freedom = 1 / sum((part / variance) ** 2 / count for part, count in parts) if variance else 1.0
    return math.sqrt(variance) / len(pairs), freedom


def _unseen(tasks: Sequence[Sequence[_Pair]], gains: Sequence[float]) -> float:
    """A least margin: variants that tie on every task may still differ on a share that the sample missed.

    It is the exact binomial bound on that share, and it fades with the chance of resampling nothing but ties.
    """
    n = len(gains) if len(gains) > 1 else sum(min(map(len, pair)) for pair in tasks[0])
    ties = sum(abs(gain) < 1e-12 for gain in gains) / len(gains)
    return float((1 - (ALPHA / 2) ** (1 / n)) * ties**n)
