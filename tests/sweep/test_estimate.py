import json
import random

import pytest
from stored_sweeps import store
from suites import add_task

import dshconf
from dshconf.experiments.estimate.pilot import Noise, Pilot
from dshconf.experiments.estimate.power import detectable
from dshconf.experiments.statistics import difference
from dshconf.util.errors import ConfigError

PRICES = "+model.prices={a:{input:0,output:100000},b:{input:0,output:300000}}"  # $1 and $3 a reply


def test_with_no_earlier_sweep_it_needs_no_key_and_writes_nothing(cli, words, server, suite, out, monkeypatch):
    for number in range(20):
        add_task(suite, f"t{number}")
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    done = cli("estimate", *words, f"suite={suite}", "trials=5", "limits.steps=10,20", "output=json")
    estimate = json.loads(done.stdout)
    assert (estimate["trials"], estimate["to_run"], estimate["pilot"]) == (200, 200, None)
    assert estimate["seconds"]["likely"] == 100 * (10 + 15) * 8 / 4
    assert 0 < estimate["cost"]["low"] < estimate["cost"]["likely"] < estimate["cost"]["high"]
    assert estimate["detectable"] == pytest.approx(0.209, abs=0.001) and "a guess" in estimate["lines"][-1]
    assert not server.requests and not out.parent.exists()


def test_a_pilot_gives_the_cost_also_of_another_model(sweep, words, server, suite, out):
    for name in "abcd":
        add_task(suite, name)
    given = f"suite={suite}", PRICES, "check=false"
    pilot = sweep(*given, "model.name=choice(a)", "only=[a,b]")
    asked = len(server.requests)
    more = dshconf.estimate(*words, *given, "model.name=a,b", trials=3, budget=50)
    assert (more.trials, more.done, more.to_run, more.pilot) == (24, 2, 22, str(out))
    assert more.cost.likely == pytest.approx(10 * 2 + 12 * 6) and "may end it early" in more.lines[1]
    took = {row["task"]: row["elapsed"] for row in pilot}
    assert all(row["elapsed"] > row["seconds"] for row in pilot)
    assert more.seconds.likely == pytest.approx(11 * sum(took.values()) / 4)
    beside = dshconf.estimate(*words, *given, "model.name=a,unpriced", out=out.with_name("next"))
    assert (beside.done, beside.pilot, beside.cost) == (0, str(out), None)
    assert len(server.requests) == asked
    with pytest.raises(ConfigError, match="not a sweep"):
        dshconf.estimate(*words, *given, pilot=suite)


def test_the_detectable_difference_is_found_about_four_times_in_five(tmp_path):
    rng = random.Random(0)

    def rewards(chances, gain=0.0):
        return {str(task): [float(rng.random() < p + gain) for _ in range(4)] for task, p in enumerate(chances)}

    def chances(count):
        return [rng.uniform(0.1, 0.8) for _ in range(count)]

    usual = chances(100)
    noise = Pilot.read(store(tmp_path, {"v=0": rewards(usual), "v=1": rewards(usual)})).noise(0.25)
    least = detectable(noise, 40, 4, 1)
    found = [difference([(rewards(each := chances(40)), rewards(each, least))]).p < 0.05 for _ in range(300)]
    assert 0.72 < sum(found) / len(found) < 0.9
    assert detectable(noise, 40, 4, 7) > least and detectable(Noise(0, 0), 40, 4, 1) > 0.1
    assert detectable(noise, 1, 1, 1) is detectable(noise, 2, 1, 1) is None


def test_another_harness_is_priced_by_its_own_row(words, suite):
    add_task(suite, "a")
    given = *words, f"suite={suite}", "agent=codex"
    assert dshconf.estimate(*given).cost is None
    assert dshconf.estimate(*given, "plugins.codex.prices={input:0,output:0}").cost.likely == 0
