"""Where the marks of the page's charts go, as percentages of an axis."""

from __future__ import annotations

import math
from collections.abc import Iterable

import attrs

from dshconf.experiments.report.standings import Standing
from dshconf.experiments.report.summary import Summary
from dshconf.experiments.statistics import Estimate


@attrs.frozen
class Axis:
    """A linear scale with round ticks."""

    ticks: list[float]

    @classmethod
    def around(cls, values: Iterable[float], steps: int = 5) -> Axis:
        """Round ticks that span zero and every finite value."""
        finite = [0.0, *filter(math.isfinite, values)]
        low, high = min(finite), max(finite)
        rough = ((high - low) or 1.0) / steps
        unit = 10.0 ** math.floor(math.log10(rough))
        step = unit * next(factor for factor in (1, 2, 2.5, 5, 10, 20) if unit * factor >= rough)
        first = math.floor(low / step)
        return cls([step * number for number in range(first, max(first + 1, math.ceil(high / step)) + 1)])

    def at(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(100 * min(1.0, max(0.0, (value - low) / (high - low))), 2)


@attrs.frozen(eq=False)
class Point:
    """A variant on the chart of cost against score."""

    standing: Standing
    spent: float
    score: Estimate


@attrs.frozen
class Scatter:
    """The chart of cost against score."""

    field: str  # "cost", or "tokens" if those are known of more variants
    points: list[Point]
    frontier: list[Point]  # those that nothing cheaper matches
    axis: Axis
    unknown: list[Standing]  # left out, since nothing says what they used


def score_axis(summary: Summary) -> Axis:
    scores = [standing.score for standing in summary.standings if standing.score]
    return Axis.around([1.0] if summary.bounded else _ends(scores), 4)


def gain_axis(summary: Summary) -> Axis:
    """Zero is in the middle."""
    comparisons = [standing.versus for standing in summary.standings] + [each.comparison for each in summary.effects]
    reach = max(map(abs, filter(math.isfinite, _ends(each.gain for each in comparisons if each))), default=0) or 1
    return Axis([-reach, 0.0, reach])


def scatter(summary: Summary) -> Scatter:
    scores = {standing: standing.score for standing in summary.standings if standing.score}
    field = max(("cost", "tokens"), key=lambda field: sum(each.average(field) is not None for each in scores))
    points = [Point(each, spent, score) for each, score in scores.items() if (spent := each.average(field)) is not None]
    unknown = [each for each in scores if each.average(field) is None]
    frontier: list[Point] = []
    for point in sorted(points, key=lambda point: (point.spent, -point.score.value)):
        if not frontier or point.score.value > frontier[-1].score.value:
            frontier.append(point)
    return Scatter(field, points, frontier, Axis.around(point.spent * 1.04 for point in points), unknown)


def _ends(estimates: Iterable[Estimate]) -> list[float]:
    return [end for estimate in estimates for end in (estimate.low, estimate.value, estimate.high)]
