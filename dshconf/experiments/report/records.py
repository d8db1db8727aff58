"""A report as flat records, for a spreadsheet, JSON or a data frame."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

from dshconf.experiments.report import tag_wording
from dshconf.experiments.report.standings import USAGE, Comparison, Standing
from dshconf.experiments.report.summary import Summary
from dshconf.experiments.report.why import TagRow
from dshconf.experiments.report.wording import Wording
from dshconf.experiments.statistics import Estimate
from dshconf.experiments.tags.base import UNKNOWN
from dshconf.session.events import Usage

Record = dict[str, Any]

_FIELDS = (
    "variant", "task", "trial", "status", "reward", "session", "steps", "cost", "seconds", "tool_errors", "attempts",
    "error",
)  # fmt: skip
_TOKENS = Usage.__struct_fields__
_HASHES = ("config", "prompt", "tools")


def columns(summary: Summary) -> list[str]:
    return [
        *_FIELDS, *(f"{name}_tokens" for name in _TOKENS), *(f"{name}_hash" for name in _HASHES),
        *(f"key:{key}" for key in summary.keys), "label", "flagged", "passes_untouched",
        *(f"metric:{name}" for name in summary.metrics), *(f"tag:{name}" for name in _tags(summary)),
    ]  # fmt: skip


def cells(summary: Summary) -> Iterator[list[Any]]:
    """Each trial's values, in the order of `columns`."""
    fields, tags = operator.attrgetter(*_FIELDS, *(f"usage.{name}" for name in _TOKENS)), _tags(summary).values()
    for standing in summary.standings:
        values = [*map(standing.variant.values.get, summary.keys), standing.variant.title]
        has = ([None if step == UNKNOWN else step is not None for step in tag.counts[standing].steps] for tag in tags)
        for trial, *tagged in zip(standing.trials, *has, strict=True):
            yield [
                *fields(trial), *map(trial.fingerprint.get, _HASHES), *values, " ".join(trial.flagged),
                trial.passes_untouched, *map(trial.metrics.get, summary.metrics), *tagged,
            ]  # fmt: skip


def rows(summary: Summary) -> list[Record]:
    names = columns(summary)
    return [dict(zip(names, values, strict=True)) for values in cells(summary)]


def verdicts(summary: Summary) -> list[Record]:
    """A record for each variant and measure."""
    found = []
    for each in summary.standings:
        found.append(_about(each, "reward", each.score) | _judged(each.versus))
        found[-1]["model_labelled"] = "reward" in summary.manifest.model_labelled
        for name, level in each.metrics.items():
            found.append(_about(each, f"metric:{name}", level) | _judged(each.metric_changes.get(name)))
            found[-1]["model_labelled"] = name in summary.manifest.model_labelled
        for field in USAGE:
            used = _about(each, field, None) | {"value": each.average(field)}
            found.append(used | _judged(each.usage_changes.get(field)) | {"model_labelled": False})
    return found


def effects(summary: Summary) -> list[Record]:
    return [
        {"key": each.key, "before": each.before, "after": each.after, "pairs": each.pairs} | _judged(each.comparison)
        for each in summary.effects
    ]


def tags(summary: Summary) -> list[Record]:
    """A record for each tag, variant and outcome."""
    return [
        {"tag": row.name, "variant": each.variant.name, "label": each.variant.title, "outcome": outcome}
        | {"tagged": rate.tagged, "trials": rate.known, "rate": rate.share, "model_labelled": bool(row.tag.question)}
        for row in summary.why.rows
        for each, count in row.counts.items()
        for outcome, rate in count.rates.items()
        if rate.known
    ]


def dropped(summary: Summary) -> list[Record]:
    return [
        {"variant": each.variant.name, "after": drop.after, "leader": drop.leader, "behind": drop.behind}
        for each in summary.standings
        if (drop := each.dropped)
    ]


def document(summary: Summary) -> Record:
    """What `output=json` prints."""
    words = Wording(summary)
    return {
        "headline": words.headline(),
        "savings": words.savings(),
        "cautions": words.cautions(),
        "differences": summary.differences,
        "verdicts": verdicts(summary),
        "effects": effects(summary),
        "why": tag_wording.findings(summary.why),
        "tags": tags(summary),
        "dropped": dropped(summary),
    }


def _tags(summary: Summary) -> dict[str, TagRow]:
    return {row.name: row for row in sorted(summary.why.rows, key=lambda row: row.name)}


def _about(standing: Standing, measure: str, level: Estimate | None) -> Record:
    variant, baseline = standing.variant, standing.baseline and standing.baseline.variant.name
    names = {"variant": variant.name, "label": variant.title, "baseline": baseline, "measure": measure}
    return names | dict(zip(("value", "low", "high"), _ends(level), strict=True))


def _judged(comparison: Comparison | None) -> Record:
    names = "difference", "difference_low", "difference_high", "tasks", "p", "verdict"
    if not comparison:
        return dict.fromkeys(names)
    values = *_ends(comparison.gain), comparison.gain.tasks, comparison.p, comparison.verdict
    return dict(zip(names, values, strict=True))


def _ends(estimate: Estimate | None) -> list[float | None]:
    ends = (estimate.value, estimate.low, estimate.high) if estimate else (math.nan,) * 3
    return [end if math.isfinite(end) else None for end in ends]
