"""Which variants of an adaptive sweep get more trials, and what that does to their verdicts.

`docs/adaptive.md` gives the method, and `benchmarks/adaptive.py` its error rates.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import attrs

from dshconf.experiments.results import Drop, Trial

Slot = tuple[str, int]  # a task and a trial's number
Rows = Mapping[tuple[str, str, int], Trial]
_Scores = dict[Slot, float]

_CAUTION, _HIGHEST_BAR = 12, 0.3  # chosen by simulation
ROUNDS_SHARE = 0.1  # of the level for "worse"; the rest is for the end, where the evidence is strongest
_LARGE = 200  # trials of each variant; with fewer, keeping to `share` would drop variants on too little evidence


@attrs.frozen(kw_only=True)
class Dropping:
    """The rule by which an adaptive sweep drops variants. It is the row `app.dropping`."""

    share: float = attrs.field(default=0.5, validator=[attrs.validators.gt(0), attrs.validators.le(1)])
    rounds: int = attrs.field(default=20, validator=attrs.validators.gt(1))
    first: int = attrs.field(default=10, validator=attrs.validators.gt(1))

    def most_trials(self, variants: int, slots: int) -> int:
        """The ceiling on a sweep's trials. Those of four variants are always allowed."""
        return int(slots * (min(max(self.share * variants, 4), variants) if slots >= _LARGE else variants))


@attrs.define(kw_only=True)
class Race:
    """Runs variants in rounds over the same slots. Its decisions follow from the rewards alone."""

    rule: Dropping
    variants: Sequence[str]  # the baseline first
    slots: Sequence[Slot]
    gate: bool = False  # a variant is dropped only once it is found to be worse
    decided: int = 0  # the slots up to which the decisions are made
    dropped: dict[str, Drop] = attrs.Factory(dict)

    @property
    def looks(self) -> range:
        """After how many slots the variants are compared."""
        return range(self.rule.first, len(self.slots), max(math.ceil(len(self.slots) / self.rule.rounds), 2))

    @property
    def _correction(self) -> int:
        """What the p-value of one round is multiplied by."""
        return math.ceil(len(self.looks) / ROUNDS_SHARE)

    def rounds(self, rows: Rows) -> Iterator[tuple[list[str], Sequence[Slot]]]:
        """The variants and the slots to run next. The caller puts their trials in `rows` before it asks again."""
        start = 0
        for end in (*self.looks, len(self.slots)):
            alive = [name for name in self.variants if name not in self.dropped or self.dropped[name].after >= end]
            if not alive:
                return
            yield alive, self.slots[start:end]
            if self.decided < end < len(self.slots):
                self._decide(alive, end, rows)
                self.decided = end
            start = end

    def _decide(self, alive: list[str], done: int, rows: Rows) -> None:
        scores = {name: _scores(name, self.slots[:done], rows) for name in alive}
        means = {name: fmean(own.values()) for name, own in scores.items() if 2 * len(own) > done}  # errors say nothing
        if (baseline := self.variants[0]) not in means:
            return
        leader = max(means, key=means.__getitem__)
        challengers = sorted((name for name in means if name != baseline), key=means.__getitem__)
        chances = _chances({name: scores[name] for name in means}, leader, len(self.slots))

        def drop(name: str) -> None:
            lead = fmean(_gaps(scores[leader], scores[name]))
            self.dropped[name] = Drop(after=done, leader=leader, behind=lead, chances=self._correction)

        for name in challengers:
            # While the baseline leads, "worse" is all that can be found, and a second rival adds a chance of it.
            is_second = leader == baseline and name in challengers[-2:] and self._has_room_for_three(done)
            if self.gate or name == challengers[-1] or is_second:
                if self._is_worse(scores[baseline], scores[name]):
                    drop(name)
            elif chances[name] < self._least_chance(done):
                drop(name)
        if len(self.dropped) == len(self.variants) - 1:
            drop(baseline)

    def _least_chance(self, done: int) -> float:
        """The chance that a variant needs to go on. It rises with time, and as the trials to spare run out."""
        size, variants = len(self.slots), len(self.variants)
        others = variants - len(self.dropped) - 2  # the baseline and the best of the rest must be able to finish
        spare = self._spare(done, finishing=2)
        if spare < others * min(self.looks.step, size - done):
            return math.inf
        return min(math.sqrt(done / size) * size * others / max(spare, 1) / (_CAUTION * variants), _HIGHEST_BAR)

    def _has_room_for_three(self, done: int) -> bool:
        """Only under a ceiling, since without one nothing would be saved for certain."""
        size, variants = len(self.slots), len(self.variants)
        return self.rule.most_trials(variants, size) < variants * size and self._spare(done, finishing=3) >= 0

    def _spare(self, done: int, finishing: int) -> int:
        """The trials that are left over if so many variants run to the end, and the others stop now."""
        stopping = len(self.variants) - len(self.dropped) - finishing
        used = sum(drop.after for drop in self.dropped.values()) + finishing * len(self.slots) + stopping * done
        return self.rule.most_trials(len(self.variants), len(self.slots)) - used

    def _is_worse(self, baseline: _Scores, own: _Scores) -> bool:
        """Whether the report would say so, even with as many key effects as variants to correct for."""
        from dshconf.experiments import statistics

        if sum(_gaps(baseline, own)) <= 0:
            return False
        bounded = all(0 <= reward <= 1 for reward in (*baseline.values(), *own.values()))
        gain = statistics.difference([(_by_task(baseline), _by_task(own))], bounded)
        correction = self._correction * 2 * (len(self.variants) - 1)
        return bool(gain and gain.value < 0 and gain.p * correction < statistics.ALPHA)


def slots_of(tasks: Sequence[str], trials: int, seed: int) -> list[Slot]:
    """Each task once before any twice, shuffled, since a suite's order often groups its tasks by kind."""
    order = sorted(tasks, key=lambda name: hashlib.sha256(f"adaptive {seed} {name}".encode(errors="replace")).digest())
    return [(task, number) for number in range(1, trials + 1) for task in order]


def selection_p(gain: float, p: float, drop: Drop | None) -> float:
    """The p-value of a difference in score from the baseline, valid whichever variants were dropped.

    Only a variant that ran every trial can be better, and its p-value is the one that the full grid would give. The
    level for "worse" is split: most of it for the end, and the rest in equal parts for the rounds.
    """
    if gain >= 0:
        return 1.0 if drop else p
    return min(1.0, p * (drop.chances if drop else 1 / (1 - ROUNDS_SHARE)))


def _scores(variant: str, slots: Sequence[Slot], rows: Rows) -> _Scores:
    found = ((slot, rows.get((variant, *slot))) for slot in slots)
    return {slot: row.reward for slot, row in found if row and row.reward is not None}


def _by_task(scores: _Scores) -> dict[str, list[float]]:
    cells: dict[str, list[float]] = {}
    for (task, _), reward in scores.items():
        cells.setdefault(task, []).append(reward)
    return cells


def _gaps(leader: _Scores, own: _Scores) -> list[float]:
    return [leader[slot] - own[slot] for slot in own if slot in leader]


def _chances(scores: Mapping[str, _Scores], leader: str, slots: int) -> dict[str, float]:
    """Each variant's chance of being the better one, if one is better than the rest by a little.

    That is Bayes' rule for normal noise. "A little" is about what the full grid can just show, and at most a quarter
    of a trial's standard deviation.
    """
    gaps = {name: _gaps(scores[leader], own) for name, own in scores.items()}
    centred = [gap - mean for name, own in gaps.items() if name != leader for mean in [fmean(own)] for gap in own]
    widest = max(abs(gap) for own in gaps.values() for gap in own) or 1.0  # a few gaps may agree by luck
    noise = math.sqrt((math.fsum(gap**2 for gap in centred) + widest**2) / (len(centred) + 1) / 2)
    weight = min(3.2 / math.sqrt(slots), 0.25) / noise
    odds = {name: math.exp(min(-weight * sum(own), 0.0)) for name, own in gaps.items()}
    return {name: each / sum(odds.values()) for name, each in odds.items()}
