"""The money and the time that a variant's trials take."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from statistics import fmean

import msgspec

from dshconf.experiments import statistics
from dshconf.experiments.estimate.pilot import Pilot
from dshconf.experiments.results import Trial
from dshconf.experiments.sweep.variants import BuiltVariant, other_agent
from dshconf.models.prices import Prices
from dshconf.session.config import Composer
from dshconf.session.events import Usage

_CHARACTERS_A_TOKEN = 4


class Assumed(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A trial, where no earlier sweep shows one."""

    steps: tuple[int, int, int]  # few, likely, many
    result_tokens: int  # each of these in a step
    output_tokens: int
    seconds: float
    variance: float  # of a reward from 0 to 1


class Range(msgspec.Struct, frozen=True):
    """A likely amount, between its bounds."""

    low: float
    likely: float
    high: float | None  # None where the evidence gives none


def use_of(
    assumed: Assumed, built: BuiltVariant, prices: Prices | None, pilot: Pilot | None, weights: dict[str, float]
) -> tuple[Range | None, Range]:
    """The cost and the seconds of so many trials of each task."""
    if pilot:
        rows = pilot.like(built)
        is_same = any(each.config == built.variant.config for each in pilot.manifest.variants)

        def cost(trial: Trial) -> float | None:
            is_known = is_same and trial.cost is not None  # it may hold a subagent's, at other prices
            return (
                trial.cost
                if is_known or not prices or not trial.usage.input
                else _priced(prices, trial.usage, trial.steps)
            )

        priced = (prices or is_same) and all(cost(row) is not None for row in rows)
        paid = _scaled(rows, lambda row: cost(row) or 0.0, weights) if priced else None
        return paid, _scaled(rows, lambda row: row.elapsed or row.seconds, weights)
    limits, trials = built.config["limits"], sum(weights.values())
    steps = [min(each, limits.get("steps") or each) for each in assumed.steps]
    seconds = Range(*(trials * min(each * assumed.seconds, limits.get("seconds") or math.inf) for each in steps))
    if not prices:
        return None, seconds
    first, growth = len(built.variant.request) // _CHARACTERS_A_TOKEN, assumed.result_tokens + assumed.output_tokens
    requests = [
        prices.cost(Usage(first + n * growth, assumed.output_tokens, (first + (n - 1) * growth) * (n > 0)))
        for n in range(max(steps))
    ]
    return Range(*(trials * min(sum(requests[:each]), limits.get("cost") or math.inf) for each in steps)), seconds


def prices_of(built: BuiltVariant, composer: Composer) -> Prices | None:
    if agent := other_agent(built.config):
        prices: Prices | None = getattr(composer.build(built.config, f"plugins.{agent}"), "prices", None)
        return prices
    model = composer.build(built.config, "model")
    return model.prices_of(model.name) if hasattr(model, "prices_of") else None


def _priced(prices: Prices, usage: Usage, steps: int) -> float:
    """As so many equal requests, since a price may depend on a request's size."""
    tier = max((tokens for tokens in prices.above if usage.input > tokens * max(steps, 1)), default=None)
    return msgspec.structs.replace(prices if tier is None else prices.above[tier], above={}).cost(usage)


def _scaled(rows: Sequence[Trial], measure: Callable[[Trial], float], weights: dict[str, float]) -> Range:
    """A task that the rows lack counts as their mean. The bounds are those of that mean."""
    cells: dict[str, list[float]] = {}
    for row in rows:
        cells.setdefault(row.task, []).append(measure(row))
    level = statistics.score(cells, bounded=False)
    assert level
    likely = sum(weight * (fmean(cells[task]) if task in cells else level.value) for task, weight in weights.items())
    if not likely or (rows[1:] and len({*map(measure, rows)}) == 1):
        return Range(likely, likely, likely)
    margin = (level.high - level.value) / level.value
    return Range(likely / (1 + margin), likely, likely * (1 + margin) if math.isfinite(margin) else None)


def total(parts: Sequence[Range], factor: float) -> Range:
    highs = [part.high for part in parts if part.high is not None]
    high = factor * sum(highs) if len(highs) == len(parts) else None
    return Range(factor * sum(part.low for part in parts), factor * sum(part.likely for part in parts), high)


def spelled(amount: Range, spell: Callable[[float], str]) -> str:
    if amount.high is None:
        return f"about {spell(amount.likely)} (too few trials for a range)"
    low, high = spell(amount.low), spell(amount.high)
    return f"about {spell(amount.likely)}" + f" ({low} to {high})" * (low != high)
