"""A summary's numbers and conclusions in words, the same on the terminal and on the page."""

from __future__ import annotations

import math
from collections.abc import Callable

import attrs

from dshconf.experiments.report.standings import Comparison, Standing, is_scored
from dshconf.experiments.report.summary import UNSET, Summary
from dshconf.experiments.results import PENDING, shortened
from dshconf.experiments.statistics import ALPHA, Estimate, largest_loss
from dshconf.util.text import count as count

NONE = "–"
USAGE_TITLES = {"cost": "Cost", "tokens": "Tokens", "steps": "Steps", "seconds": "Time"}
_FEW_TASKS = 6  # fewer all turn the same way by luck more than one time in twenty
_NO_WORSE = 0.1  # the largest possible loss of reward that is still called "no worse"
_SAVINGS = {"cost": "is {} cheaper", "tokens": "uses {} fewer tokens", "steps": "takes {} fewer steps"}
_SAVINGS |= {"seconds": "takes {} less time"}


def percent(share: float | None) -> str:
    """Rounding never turns nearly all into all, or a few into none."""
    if share is None:
        return NONE
    return ">99%" if 0.99 < share < 1 else "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return NONE
    return f"${cost:,.{min(8, max(2, 1 - math.floor(math.log10(cost)))) if cost > 0 else 2}f}"


def amount(value: float | None) -> str:
    return NONE if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def share(value: float) -> str:
    return f"{value:+.0%}" if abs(value) >= 0.005 else "0%"


def figure(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"


def signed(value: float) -> str:
    return "+" * (value > 0) + figure(round(value, 12) + 0.0)


def span(estimate: Estimate, spell: Callable[[float], str]) -> str:
    return f"{spell(estimate.low)} to {spell(estimate.high)}" if math.isfinite(estimate.low) else "no interval"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{math.floor(p * 1000) / 1000:.3f}" if p < 0.1 else f"{p:.2f}"


def evidence(comparison: Comparison) -> str:
    """Says so where the interval alone would suggest a finding."""
    undone = comparison.gain.p < ALPHA and not comparison.found
    return f"p {p_value(comparison.p)}{' once corrected' if undone else ''}"


def _scope(tasks: int) -> str:
    """On a few tasks, a finding says nothing about others."""
    return "" if tasks >= _FEW_TASKS else f" on these {tasks} tasks" if tasks > 1 else " on this task"


@attrs.frozen
class Wording:
    """Spells the figures whose form depends on the kind of reward."""

    summary: Summary

    @property
    def measure(self) -> str:
        return self.marked("Pass rate" if self.summary.binary else "Mean reward", "reward")

    def marked(self, title: str, metric: str) -> str:
        return f"{title} (model-labelled)" if metric in self.summary.manifest.model_labelled else title

    def value(self, key: str, value: str) -> str:
        """A swept value in short, or the label that stands for it where no other key varies."""
        if len(self.summary.keys) == 1:
            for standing in self.summary.standings:
                if standing.variant.label and standing.variant.values.get(key, UNSET) == value:
                    return standing.variant.label
        return shortened(value)

    @property
    def _digits(self) -> str:
        return ".3f" if self.summary.bounded else ".5g"

    def score(self, value: float) -> str:
        return percent(value) if self.summary.binary else format(value, self._digits)

    def gain(self, value: float) -> str:
        """Of a pass rate, in percentage points."""
        if abs(value) < 1e-12:
            return "0"
        return (
            f"{value * 100:+.{0 if abs(value) >= 0.01 else 1}f}"
            if self.summary.binary
            else format(value, f"+{self._digits}")
        )

    def change(self, value: float) -> str:
        return self.gain(value) + (" pts" if self.summary.binary else "")

    def interval(self, estimate: Estimate, of_gain: bool = False) -> str:
        return span(estimate, self.gain if of_gain else self.score)

    def headline(self) -> str:
        standings = self.summary.standings
        if not any(standing.score for standing in standings):
            return "No trial has a score"
        if len(standings) == 1 and (only := standings[0].score):
            return f"{self.measure} {self.score(only.value)} (95% interval: {self.interval(only)})"
        if found := [effect for effect in self.summary.effects if effect.comparison.found]:
            top = min(found, key=lambda effect: effect.comparison.gain.p)
            gain, more = top.comparison.gain.value, f" (one of {len(found):,} effects found)" if found[1:] else ""
            moves = f"{'raises' if gain > 0 else 'lowers'} the {self.measure.lower()}"
            by = self.change(abs(gain)).lstrip("+") + _scope(top.comparison.gain.tasks)
            return f"{top.key}={self.value(top.key, top.after)} {moves} by {by}{more}"
        verdicts = [standing.versus.verdict for standing in standings if standing.versus]
        better, worse = verdicts.count("better"), verdicts.count("worse")
        if better or worse:
            number = better or worse
            rest = f", and {worse:,} worse" if better and worse else ""
            subject = f"{count(number, 'variant')} {'is' if number == 1 else 'are'}"
            tasks = max(each.versus.gain.tasks for each in standings if each.versus and each.versus.found)
            return f"{subject} {'better' if better else 'worse'} than the baseline{rest}{_scope(tasks)}"
        if not verdicts:
            return "No variant shares a scored task with the baseline"
        if savings := self.savings():
            return savings[0]
        return "The variants are not distinguishable from the baseline"

    def lead(self) -> list[str]:
        """The headline, then the largest savings."""
        return list(dict.fromkeys([self.headline(), *self.savings()[:3]]))

    def savings(self) -> list[str]:
        """A sentence for each variant that is found to use less than its baseline, and is not found to be worse."""
        compared = [standing for standing in self.summary.standings if standing.versus]
        found = [saving for standing in compared if (saving := self._saving(standing, len(compared)))]
        return [sentence for *_, sentence in sorted(found)]

    def _saving(self, standing: Standing, variants: int) -> tuple[bool, int, float, str] | None:
        """The sentence, after what it is ranked by."""
        changes, versus, title = standing.usage_changes, standing.versus, standing.variant.title
        field = next((field for field in _SAVINGS if field in changes and changes[field].found), None)
        if not versus or versus.verdict == "worse" or not field or (saved := -changes[field].gain.value) < 0.005:
            return None
        saving, loss = _SAVINGS[field].format(percent(saved)), largest_loss(versus.gain, variants)
        points = count(min(100, math.ceil(loss * 100)), "point") if self.summary.binary else format(loss, self._digits)
        if versus.found:
            sentence = f"{title} is better, and {saving.removeprefix('is ')}"
        elif self.summary.bounded and loss <= _NO_WORSE:
            sentence = f"{title} is no worse,{f' within {points},' if loss else ''} and {saving.removeprefix('is ')}"
        else:
            bound = f"up to {points} " if math.isfinite(loss) else ""
            sentence = f"{title} {saving}, but its {self.measure.lower()} may be {bound}lower"
        return loss > _NO_WORSE, list(_SAVINGS).index(field), -saved, sentence

    def dropped(self, standing: Standing) -> str:
        """When an adaptive sweep dropped it."""
        if not (drop := standing.dropped):
            return ""
        if drop.leader == standing.variant.name:
            return f"stopped after {count(drop.after, 'trial')}, as no other was left"
        leader = next((each.number for each in self.summary.standings if each.variant.name == drop.leader), "?")
        place = f"{self.change(drop.behind).lstrip('+')} behind" if drop.behind > 1e-12 else "level with"
        return f"dropped after {count(drop.after, 'trial')}, {place} #{leader}"

    def size(self) -> str:
        summary = self.summary
        parts = (len(summary.standings), "variant"), (len(summary.tasks), "task"), (summary.manifest.trials, "trial")
        rest = f"+ {count(summary.unpriced, 'unpriced request')}" if summary.unpriced else "in all"
        spent = "" if summary.cost is None else f", {dollars(summary.cost)} {rest}"
        return " × ".join(count(*part) for part in parts) + spent + self._spared()

    def _spared(self) -> str:
        if not (summary := self.summary).manifest.adaptive or summary.differences:
            return ""
        grid = len(summary.standings) * len(summary.tasks) * summary.manifest.trials
        return f"; adaptive, with {len(summary.trials):,} of {count(grid, 'trial')} run"

    def cautions(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        summary, notes = self.summary, []
        if missing := summary.not_run:
            notes.append(f"Not run: {missing:,} of {count(len(summary.trials) + missing, 'trial')}.")
        if errors := len(summary.errors):
            notes.append(f"{count(errors, 'trial')} ended in an infrastructure error, which no score counts.")
        if pending := sum(trial.scoring == PENDING for trial in summary.trials):
            notes.append(f"Still to be scored: {count(pending, 'trial')}.")
        if unscored := len(summary.trials) - errors - pending - sum(map(is_scored, summary.trials)):
            notes.append(f"{count(unscored, 'trial')} had no verifier's reward.")
        if flagged := [trial for trial in summary.trials if trial.flagged]:
            passed = sum(trial.passed for trial in flagged)
            notes.append(f"{count(len(flagged), 'trial')} changed test or runner files, and {passed:,} of them passed.")
        if written := len(summary.manifest.model_written):
            notes.append(f"The instruction of {written:,} of {count(len(summary.tasks), 'task')} is model-written.")
        if untouched := sorted(summary.untouched):
            names = ", ".join(untouched[:5]) + ", …" * (len(untouched) > 5)
            notes.append(f"Doing nothing passes {count(len(untouched), 'task')}: {names}.")
        if any(len({t.fingerprint.get("config") for t in each.trials} - {None}) > 1 for each in summary.standings):
            notes.append("dshconf's defaults changed while this sweep ran. Each row's config hash tells which it had.")
        if any(standing.dropped for standing in summary.standings):
            notes.append(
                "A dropped variant's figures come from fewer trials, and tend to be low. The verdicts allow for that."
            )
        notes += [f"The tagger {row.name} failed: {row.tag.problem}" for row in summary.why.rows if row.tag.problem]
        scored = [standing for standing in summary.standings if standing.rewards]
        covered = {frozenset(each.rewards) for each in [each for each in scored if not each.dropped] or scored}
        if len(covered) > 1:
            notes.append("The scores cover different tasks. Go by the differences, which use shared tasks only.")
        tasks = max(map(len, covered), default=0)
        if tasks == 1:
            notes.append("One task has scores, so the intervals hold for that task only.")
        elif 1 < tasks < _FEW_TASKS:
            notes.append(f"With {tasks} tasks only a very large difference can show, and it may hold for them alone.")
        return notes
