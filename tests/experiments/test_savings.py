import random

import pytest

from dshconf.experiments.report.summary import summarise
from dshconf.experiments.report.wording import Wording
from dshconf.experiments.results import Manifest, Trial, Variant
from dshconf.experiments.statistics import relative_difference
from dshconf.session.events import Usage


def sweep(rng, price=1.0, loss=0.0, tasks=40, trials=3, variants=2):
    """Tasks differ several times over in what they use. Every variant after the first has this price and loss."""
    rows = []
    for task in range(tasks):
        chance, size = 0.3 + 0.7 * rng.betavariate(2, 1), rng.lognormvariate(0, 1)
        for variant in range(variants):
            for trial in range(trials):
                used = size * (price if variant else 1)
                cost, tokens, steps, seconds = (used * rng.lognormvariate(0, 0.5) for _ in range(4))
                reward = float(rng.random() < chance - (loss if variant else 0))
                rows.append(
                    Trial(
                        variant=f"v{variant}", task=str(task), trial=trial + 1, status="completed", reward=reward,
                        cost=cost, usage=Usage(int(1000 * tokens)), steps=1 + int(5 * steps), seconds=seconds,
                    )
                )  # fmt: skip
    return summarise(Manifest(variants=[Variant(name=f"v{n}") for n in range(variants)], trials=trials), rows)


def test_equal_use_is_rarely_called_different():
    rng, runs = random.Random(0), 600
    reports = [sweep(rng, tasks=15, trials=2) for _ in range(runs)]
    found = sum(any(change.found for change in each.standings[1].usage_changes.values()) for each in reports) / runs
    print(f"equal use: any false finding {found:.1%}")
    assert found <= 0.05


@pytest.mark.parametrize("ratio", [0.7, 1, 2])
def test_the_interval_covers_the_true_ratio(ratio):
    rng, runs, covered, found = random.Random(ratio), 500, 0, 0
    for _ in range(runs):
        sizes = [rng.lognormvariate(0, 1) for _ in range(40)]
        before, after = (
            {
                str(task): [price * size * rng.lognormvariate(0, 0.5) for _ in range(3)]
                for task, size in enumerate(sizes)
            }
            for price in (1, ratio)
        )
        change = relative_difference(before, after)
        covered += change.low <= ratio - 1 <= change.high
        found += change.p < 0.05
    print(f"ratio {ratio}: covered {covered / runs:.1%}, found {found / runs:.1%}")
    assert covered / runs >= 0.93 and (found / runs <= 0.06 if ratio == 1 else found / runs > 0.7)


def test_a_real_loss_is_rarely_called_no_worse():
    rng, runs = random.Random(1), 600
    said = sum("no worse" in Wording(sweep(rng, price=0.3, loss=0.1)).headline() for _ in range(runs))
    print(f"a loss of 10 points: called no worse {said / runs:.1%}")
    assert said / runs <= 0.05


def test_what_is_said_of_a_cheaper_variant():
    def said(before, after, tasks, cost=0.7):
        rows = [
            Trial(variant=name, task=str(task), trial=1, status="completed", reward=reward, cost=price)
            for name, reward, price in (("full", before, 1.0), ("lean", after, cost))
            for task in range(tasks)
        ]
        return Wording(summarise(Manifest(variants=[Variant(name="full"), Variant(name="lean")]), rows)).lead()

    assert said(1, 1, 40) == ["lean is no worse, within 9 points, and 30% cheaper"]
    assert said(1, 1, 10) == ["lean is 30% cheaper, but its pass rate may be up to 31 points lower"]
    assert said(0, 1, 10)[1:] == ["lean is better, and 30% cheaper"]
    assert said(1, 0, 40) == ["1 variant is worse than the baseline"]
    assert said(1, 1, 40, cost=None) == said(1, 1, 2) == ["The variants are not distinguishable from the baseline"]
