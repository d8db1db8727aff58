import pytest
from approving import Person, converse
from scripted import Reply, bash

import dshconf

PRICED = ["model.name=m", "+model.prices.m={input: 1000000, output: 0}"]  # a dollar a token


def costing(number):
    return Reply(calls=[("bash", {"command": f"echo {number}"})], usage={"prompt_tokens": 6, "completion_tokens": 1})


@pytest.mark.parametrize(("cycle", "steps"), [(["true"], 30), (["echo a", "echo b"], 31)])
def test_a_model_that_repeats_itself_is_stopped_without_a_word(server, minimal, cycle, steps):
    result = converse(server, minimal, *map(bash, cycle * 40))
    assert (result.status, result.cause, result.steps) == ("limit", "repeats", steps)
    assert [message["role"] for message in server.requests[-1].json["messages"]].count("user") == 1


def test_the_same_call_with_new_results_goes_on(server, minimal):
    assert converse(server, [*minimal, "limits.repeats=2"], *[bash("echo $((++n))")] * 4).status == "completed"


def test_the_cost_ceiling_ends_a_turn_that_nobody_watches(server, minimal):
    result = converse(server, [*minimal, *PRICED], *map(costing, range(9)))
    assert (result.status, result.cause, result.cost, result.denied) == ("limit", "cost", 12, [])


def test_a_user_is_asked_at_each_multiple_of_the_ceiling(server, minimal):
    person = Person("once", "no")
    result = converse(server, [*minimal, *PRICED], *map(costing, range(9)), person=person)
    assert (result.status, result.cost, len(person.asked)) == ("limit", 24, 2)
    assert "$12.00" in person.asked[0].reason
    assert b"$" not in server.requests[-1].body


def test_a_cost_limit_replaces_the_ceiling(server, minimal):
    assert converse(server, [*minimal, *PRICED, "limits.cost=20"], *map(costing, range(9))).cost == 24


@pytest.mark.parametrize("patch", ["harbor", "reference"])
def test_the_benchmark_patches_lift_both(patch):
    limits = dshconf.agent_for(f"patch=[{patch}]").config["limits"]
    assert (limits["repeats"], limits["cost_ceiling"]) == (None, None)
