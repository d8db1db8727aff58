import json

from harbor.models.trajectories import Trajectory
from harbor.utils.trajectory_validator import TrajectoryValidator
from scripted import Reply, bash
from suites import add_task, obey
from transcripts import eventful

import dshconf
from dshconf.session import codec, store
from dshconf.transcript.atif import trajectory


def validated(document):
    validator = TrajectoryValidator()
    assert validator.validate(document), validator.get_errors()
    return Trajectory.model_validate(document)


def test_a_real_session(play):
    play(bash("echo hi"))
    read = validated(trajectory(codec.read(store.find("last"))))
    assert [step.source for step in read.steps] == ["system", "user", "agent", "agent"]
    assert read.steps[2].tool_calls[0].arguments == {"command": "echo hi"}
    assert read.steps[2].observation.results[0].content.startswith("hi")
    assert (read.final_metrics.total_prompt_tokens, read.final_metrics.total_cached_tokens) == (200, 120)


def test_the_trials_of_a_sweep(server, minimal, tmp_path):
    server.fallback = obey
    add_task(tmp_path / "suite", "solved")
    add_task(tmp_path / "suite", "unsolved", "true")
    result = dshconf.sweep(*minimal, suite=tmp_path / "suite", out=tmp_path / "out")
    result.export(file := tmp_path / "trials.jsonl", format="atif")
    extras = [validated(json.loads(line)).extra for line in file.read_text().splitlines()]
    assert {extra["task"]: extra["reward"] for extra in extras} == {"solved": 1, "unsolved": 0}


def test_a_log_cut_at_any_event_keeps_its_cost():
    events = eventful()
    for end in range(len(events) + 1):
        spent = sum(getattr(event, "cost", 0) for event in events[:end])
        assert abs((validated(trajectory(events[:end])).final_metrics.total_cost_usd or 0) - spent) < 1e-9


def test_the_totals_say_how_many_requests_have_no_price(play):
    play(Reply(calls=bash("ls").calls, usage={}))
    totals = validated(trajectory(codec.read(store.find("last")))).final_metrics
    assert totals.total_cost_usd > 0 and totals.extra == {"unpriced_requests": 1}


def test_a_subagent_is_embedded_and_referred_to():
    read = validated(trajectory(eventful(), lambda session: eventful(id=session)))
    results = [result for step in read.steps if step.observation for result in step.observation.results]
    references = [reference.trajectory_id for result in results for reference in result.subagent_trajectory_ref or ()]
    assert references == [child.trajectory_id for child in read.subagent_trajectories] == ["c0ffee"]
