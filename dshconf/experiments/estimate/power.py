"""The least difference that a sweep would find."""

from __future__ import annotations

import math
from collections.abc import Sequence

from dshconf.experiments import statistics
from dshconf.experiments.estimate.pilot import Noise
from dshconf.experiments.sweep.variants import BuiltVariant

_POWER = 0.8


def detectable(noise: Noise, tasks: int, trials: int, comparisons: int, span: float = 1.0) -> float | None:
    """By the paired t-test after correction. A gain brings noise of its own, even where a pilot showed none."""
    freedom = tasks - 1 if tasks > 1 else 2 * (trials - 1)
    if not (freedom and comparisons):
        return None
    errors = statistics.critical_t(freedom, statistics.ALPHA / comparisons) + statistics.critical_t(
        freedom, 2 * (1 - _POWER)
    )
    by_noise = errors * math.sqrt((2 * noise.trial / trials + noise.task * (tasks > 1)) / tasks)
    # The more alike a task's trials are, the more a gain must come from whole tasks that turn.
    alike = max(0.0, 1 - 4 * noise.trial / span**2) * (tasks > 1)
    units = tasks / (alike + (1 - alike) / trials)
    least = max(by_noise, span * errors**2 / (units + errors**2))
    return least if least <= span else None


def comparisons_of(variants: Sequence[BuiltVariant]) -> int:
    """As many as the report corrects for."""
    values = [len({each.variant.values.get(key) for each in variants}) - 1 for key in variants[0].variant.values]
    return len(variants) - 1 + (sum(values) if sum(map(bool, values)) > 1 else 0)
