import itertools
import math
import random
from dataclasses import dataclass

import pytest
from scipy import special, stats

from dshconf.experiments import statistics
from dshconf.experiments.report.summary import summarise
from dshconf.experiments.results import Manifest, Trial, Variant
from dshconf.experiments.statistics import difference, holm, pass_at, score

RUNS = 1000
FREEDOMS = (1, 1.5, 4.3, 17.9, 37.2, 58)


@dataclass
class World:
    """Tasks whose chances of passing are drawn from a beta distribution; a single task has its mean."""

    tasks: int
    trials: int
    beta: tuple = (2, 2)
    fractional: bool = False
    lost: float = 0  # the share of trials
    reshuffled: bool = False  # each variant is good at different tasks, and as good on average
    gain: float = 0  # the share of its failures that the second variant turns into passes

    @property
    def truth(self):
        return self.beta[0] / sum(self.beta)

    def chances(self, rng):
        return [rng.betavariate(*self.beta) if self.tasks > 1 else self.truth for _ in range(self.tasks)]

    def rewards(self, rng, chances):
        def draw(p):
            return rng.betavariate(4 * p, 4 * (1 - p)) if self.fractional else float(rng.random() < p)

        cells = [[draw(p) for _ in range(self.trials) if rng.random() >= self.lost] for p in chances]
        return {str(task): cell for task, cell in enumerate(cells) if cell}

    def rates(self):
        """How often a difference is found, the score is covered, and the difference is covered."""
        rng, outcomes = random.Random(repr(self)), []
        for _ in range(RUNS):
            chances = self.chances(rng)
            others = [p + self.gain * (1 - p) for p in (self.chances(rng) if self.reshuffled else chances)]
            before, after = self.rewards(rng, chances), self.rewards(rng, others)
            level, gain = score(before), difference([(before, after)])
            if gain:
                covered = gain.low <= self.gain * (1 - self.truth) <= gain.high
                outcomes.append((gain.p < 0.05, level.low <= self.truth <= level.high, covered))
        return [sum(column) / len(outcomes) for column in zip(*outcomes, strict=True)]


ENOUGH_DATA = {
    "forty tasks": World(40, 3),
    "ten tasks": World(10, 5),
    "one trial each": World(20, 1),
    "variants good at different tasks": World(10, 5, (0.5, 0.5), reshuffled=True),
    "lost trials": World(20, 5, lost=0.4),
    "fractional rewards": World(20, 3, fractional=True),
    "one task": World(1, 20),
    "one task, lost trials": World(1, 30, lost=0.4),
    "one task, fractional rewards": World(1, 20, fractional=True),
}
LITTLE_DATA = {
    "two tasks": World(2, 5),
    "three tasks": World(3, 5, (0.5, 0.5), reshuffled=True),
    "five tasks": World(5, 3, lost=0.2),
    "tasks that always pass or always fail": World(10, 5, (0.1, 0.1)),
    "nearly all pass": World(10, 5, (0.95, 0.05)),
    "nearly all fail": World(10, 5, (0.05, 0.95)),
    "one task, five trials": World(1, 5),
}


@pytest.mark.parametrize("name", ENOUGH_DATA | LITTLE_DATA)
def test_error_rates_with_no_effect(name, monkeypatch):
    def quick(freedom):  # one task has other degrees of freedom in each run, and mpmath takes milliseconds for each
        return float(special.stdtrit(freedom, 0.975))

    assert [*map(statistics._t, FREEDOMS)] == pytest.approx([*map(quick, FREEDOMS)])
    monkeypatch.setattr(statistics, "_t", quick)
    false, *covered = (ENOUGH_DATA | LITTLE_DATA)[name].rates()
    print(f"{name}: false findings {false:.1%}, coverage {covered[0]:.1%} and {covered[1]:.1%}")
    assert false <= 0.07 and min(covered) >= 0.92
    if name in ENOUGH_DATA:
        assert false >= 0.02 and max(covered) <= 0.985


def test_a_planted_effect_is_found_and_covered():
    found, _, covered = World(10, 5, (1, 2), gain=0.5).rates()
    print(f"planted effect: found {found:.1%}, covered {covered:.1%}")
    assert found > 0.8 and 0.925 <= covered <= 0.985


def factorial(rng, gain):
    """A sweep over three keys, of which only `a` may matter."""
    world = World(20, 2)
    chances, variants, trials = world.chances(rng), [], []
    for values in itertools.product("01", repeat=3):
        variants.append(Variant(name="".join(values), values=dict(zip("abc", values, strict=True))))
        rewards = world.rewards(rng, [p + gain * int(values[0]) * (1 - p) for p in chances])
        for task, cell in rewards.items():
            row = {"variant": variants[-1].name, "task": task, "status": "completed"}
            trials += [Trial(**row, trial=number, reward=reward) for number, reward in enumerate(cell, 1)]
    return summarise(Manifest(variants=variants, trials=2), trials)


def test_a_whole_report_rarely_holds_a_false_finding():
    rng, runs, corrected, raw = random.Random(1), 400, 0, 0
    for _ in range(runs):
        summary = factorial(rng, 0)
        made = [each.versus for each in summary.standings[1:]] + [each.comparison for each in summary.effects]
        corrected += any(each.found for each in made)
        raw += any(each.gain.p < 0.05 for each in made)
    print(f"ten comparisons: any false finding {corrected / runs:.1%}, uncorrected {raw / runs:.1%}")
    assert 0 < corrected / runs <= 0.06 < 0.15 < raw / runs


def test_the_key_that_matters_is_named():
    effects = factorial(random.Random(2), 0.6).effects
    assert [(each.key, each.pairs, each.comparison.verdict) for each in effects] == [
        ("a", 4, "better"),
        ("b", 4, "not distinguishable"),
        ("c", 4, "not distinguishable"),
    ]


@pytest.mark.parametrize("passed", [0, 1, 7, 12])
def test_pass_or_fail_units_get_wilsons_interval(passed):
    rewards = [1.0] * passed + [0.0] * (12 - passed)
    expected = pytest.approx(tuple(stats.binomtest(passed, 12).proportion_ci(method="wilson")))
    for found in score({"only": rewards}), score({str(task): [reward] * 50 for task, reward in enumerate(rewards)}):
        assert (found.low, found.high) == expected


def test_differences_agree_with_scipy():
    before, after = [0.1, 0.9, 0.4, 0.3, 0.8], [0.5, 0.7, 0.9, 0.4, 0.9]
    paired = difference([[{str(task): [x] * 9 for task, x in enumerate(each)} for each in (before, after)]])
    single = difference([({"only": before}, {"only": after})])
    for found, test in (paired, stats.ttest_rel(after, before)), (single, stats.ttest_ind(after, before, equal_var=0)):
        assert (found.p, found.low, found.high) == pytest.approx((test.pvalue, *test.confidence_interval()))


@pytest.mark.parametrize("reward", [0.0, 1.0])
def test_ties_everywhere_are_not_certainty(reward):
    same = {str(task): [reward] * 5 for task in range(10)}
    gain = difference([(same, same)])
    assert (gain.value, gain.p) == (0, 1)
    assert gain.high == -gain.low == pytest.approx(stats.binomtest(0, 10).proportion_ci().high)


def test_equal_gains_count_only_as_far_as_chance_allows():
    def p(tasks, trials):
        return difference([[{str(task): [x] * trials for task in range(tasks)} for x in (0.0, 1.0)]]).p

    assert p(1, 1) == 1 and p(3, 1) > 0.05 > p(3, 5)


def test_tasks_weigh_the_same_and_only_shared_ones_are_compared():
    before, after = {"a": [1.0] * 9, "b": [0.0], "c": [0.0]}, {"a": [1.0], "b": [0.0, 0.0]}
    assert score(before).value == pytest.approx(1 / 3)
    assert (difference([(before, after)]).value, difference([(before, after)]).tasks) == (0, 2)
    assert difference([(before, {"d": [1.0]})]) is None


def test_rewards_of_any_size():
    found = score({"a": [-3.0], "b": [10.0], "c": [20.0]}, bounded=False)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp([-3, 10, 20], 0).confidence_interval()))
    assert score({"a": [7.0]}, bounded=False).high == math.inf


def test_pass_at_k_is_the_share_of_subsets_with_a_pass():
    cell = [1.0, 0.0, 0.5, 1.0, 0.0, 0.0]
    for k in range(1, 7):
        subsets = list(itertools.combinations(cell, k))
        assert pass_at(k, {"a": cell}) == pytest.approx(sum(1.0 in subset for subset in subsets) / len(subsets))
    assert pass_at(2, {"a": cell, "b": [1.0]}) is None


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
