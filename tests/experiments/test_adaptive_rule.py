import importlib.util
from pathlib import Path

import pytest
from msgspec.structs import replace

from dshconf.experiments.adaptive import Dropping, Race, selection_p, slots_of
from dshconf.experiments.report import gate
from dshconf.experiments.report.summary import summarise
from dshconf.experiments.results import Adaptive, Drop, Manifest, Trial, Variant
from dshconf.util.errors import Failure

spec = importlib.util.spec_from_file_location("simulation", Path(__file__).parents[2] / "benchmarks" / "adaptive.py")
spec.loader.exec_module(simulation := importlib.util.module_from_spec(spec))
TASKS = [f"t{number}" for number in range(40)]


def raced(rewards, **settings):
    """`rewards` gives each variant a function of the slot's place. None is an error."""
    slots, rows = slots_of(TASKS, 2, 0), {}
    race = Race(rule=Dropping(), variants=list(rewards), slots=slots, **settings)
    for names, some in race.rounds(rows):
        for name, (task, number) in ((name, slot) for name in names for slot in some):
            reward = rewards[name](slots.index((task, number)))
            status = "error" if reward is None else "completed"
            rows[name, task, number] = Trial(variant=name, task=task, trial=number, status=status, reward=reward)
    variants = [Variant(name=name) for name in rewards]
    manifest = Manifest(tasks=dict.fromkeys(TASKS, ""), trials=2, variants=variants)
    return race, summarise(replace(manifest, adaptive=Adaptive(plan="", dropped=race.dropped)), list(rows.values()))


def test_it_finds_what_the_full_grid_does_with_half_the_trials():
    full, adaptive = (simulation.rates(method, 60, "v4") for method in (simulation.full, simulation.adaptive))
    assert full["found"] > 0.5 and adaptive["found"] >= full["found"] - 0.05  # one of so few runs is 1.7 points
    assert adaptive["trials"] < 0.46 and adaptive["most trials"] <= 0.5
    same = simulation.rates(simulation.adaptive, 60, None)
    assert same["false findings"] <= 0.05 and same["most trials"] <= 0.5


def test_a_dropped_variant_is_never_better_and_needs_more_evidence_to_be_worse():
    drop = Drop(after=10, leader="", behind=0.1, chances=38)
    found = [selection_p(gain, 0.01, each) for each in (None, drop) for gain in (1, -1)]
    assert found == pytest.approx([0.01, 0.01 / 0.9, 1, 0.38])


def test_the_last_rival_runs_until_it_is_found_worse():
    race, summary = raced({"base": lambda n: 1.0, "bad": lambda n: float(n % 3 == 0)})
    assert race.dropped["base"].after == race.dropped["bad"].after < 60 and not summary.not_run
    assert summary.standings[1].versus.verdict == "worse"


def test_the_gate_drops_no_variant_that_it_might_have_to_fail():
    rewards = {"base": lambda n: 1.0, "same": lambda n: 1.0, "bad": lambda n: float(n % 4 > 0)}
    with pytest.raises(Failure, match="bad was dropped after"):
        gate(raced({"level": lambda n: 1.0} | rewards)[1])
    with pytest.raises(Failure, match="worse than the baseline: bad"):
        gate(raced(rewards, gate=True)[1])
    late = {"base": lambda n: n % 2, "best": lambda n: 1.0, "late": lambda n: n % 2 * (n < 20)}
    with pytest.raises(Failure, match="worse than the baseline: late"):
        gate(raced(late, gate=True)[1])


def test_errors_drop_nobody_and_stored_decisions_stand():
    race, _ = raced({"base": lambda n: n % 2, "down": lambda n: None, "good": lambda n: 1.0})
    assert not race.dropped
    drop = Drop(after=10, leader="base", behind=0.5, chances=2)
    rewards = {"base": lambda n: n % 2, "good": lambda n: 1.0, "same": lambda n: n % 2}
    _, summary = raced(rewards, decided=14, dropped={"good": drop})
    assert [len(each.trials) for each in summary.standings] == [80, 10, 80]
