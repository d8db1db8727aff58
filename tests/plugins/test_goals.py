import json

import pytest
from scripted import bash, call, failure
from support import running, unique_sleep

import dshconf
from dshconf.plugins.goals.plugin import claim_in
from dshconf.session.trust import FOREIGN


def last_said(request):
    return request.json["messages"][-1]["content"]


def test_the_command_decides_and_not_the_claim(server, minimal, cli, logged):
    server.script("GOAL MET", bash("echo 'a,${b}' > out"), "now")
    done = cli(*minimal, "goal=Write ${out}, please", "verify=echo checking; grep -q 'a,${b}' out", "output=json")
    assert done.returncode == 0 and json.loads(done.stdout)["text"] == "now"
    assert "exited with code 2" in last_said(server.requests[1]) and "checking" in last_said(server.requests[1])
    assert [(event.get("state"), event.get("rounds")) for event in logged("goal/state")][-2:] == [(None, 1), ("met", 2)]
    assert "all identical" in cli("replay", "last").stdout


@pytest.mark.parametrize(
    ("steps", "overrides", "cause"),
    [
        (["done", "GOAL MET"], ["verify=false", "plugins.goal.rounds=2"], "rounds"),
        (["done", "I cannot say GOAL MET yet"], ["goal=g", "plugins.goal.rounds=2"], "rounds"),
        (["done", "**GOAL BLOCKED:** no password"], ["goal=g"], "blocked"),
        (["done", "done"], ["verify=false", "limits.steps=2"], "steps"),
        (["done"], ["verify=true", "+bundle=[plan]", "plugins.plan.start=true"], "blocked"),
    ],
)
def test_an_unmet_goal_is_never_completed(server, minimal, steps, overrides, cause):
    server.script(*steps)
    result = dshconf.run("go", *minimal, *overrides)
    assert (result.status, result.cause, len(server.requests)) == ("limit", cause, len(steps))


@pytest.mark.parametrize(
    ("text", "is_met"),
    [
        ("Done.\n\n**GOAL MET**\r\n", True),
        ("__GOAL MET__: no test fails", True),
        ("## ✅ GOAL MET - all pass", True),
        ("Done.\n```\nGOAL MET\n```\n", True),
        ("GOAL MET? Two tests still fail.", False),
        ("GOAL MET: no", False),
        ("**GOAL MET:** not yet, sorry", False),
        ("`GOAL MET` would be untrue.", False),
        ("- [ ] GOAL MET", False),
        ("You asked for\n> GOAL MET\nbut it fails.", False),
        ("I will write\n```\nGOAL MET\n```\nlater.", False),
    ],
)
def test_only_a_plain_claim_meets_the_goal(text, is_met):
    assert bool(claim_in(text, "GOAL MET", "GOAL BLOCKED")) == is_met


def test_the_command_is_sandboxed_and_timed(server, minimal, workspace, tmp_path, bubblewrap):
    (workspace / "private").write_text("made-up-0451")
    sleep = unique_sleep()
    server.script("done", "GOAL BLOCKED")
    verify = f"verify=cat private; touch {tmp_path}/outside; {sleep}"
    dshconf.run("go", *minimal, verify, "plugins.goal.timeout=0.3", "plugins.rules.deny=[{path: private}]")
    assert "ran for more than 0.3 s" in last_said(server.requests[1]) and b"0451" not in server.requests[1].body
    assert not (tmp_path / "outside").exists() and not running(sleep)


def test_a_fresh_round_keeps_only_the_goal_and_the_last_answer(server, minimal):
    server.script(bash("echo NOISE"), "half way", "GOAL MET")
    result = dshconf.run("the task", *minimal, "goal=the aim", "plugins.goal.fresh=true")
    body = server.requests[2].body
    assert result.status == "completed" and b"NOISE" not in body
    assert all(text in body for text in (b"the task", b"the aim", b"half way"))


@pytest.mark.parametrize("how", ["resume", "fork"])
def test_it_goes_on_after_a_failure_with_no_message(server, minimal, how):
    server.script("no", failure(400), bash("touch made"), "yes", "thanks")
    first = dshconf.run("go", *minimal, "verify=test -e made")
    second = dshconf.run("", f"{how}={first.session}")
    assert (first.status, second.status, second.text) == ("failed", "completed", "yes")
    assert dshconf.run("more", f"resume={second.session}").text == "thanks"


def test_a_wake_up_delays_the_next_round_but_not_the_check(server, minimal):
    server.script(call("schedule", action="add", when="every 0.5s", message="look"))
    fix = [bash("touch made")]
    server.fallback = lambda request: fix.pop() if fix and b"exited with code 1" in request.body else "ok"
    words = "+tools=[schedule]", "tools.schedule.min_interval=0.1", "plugins.goal.rounds=1", "limits.steps=30"
    result = dshconf.run("go", *minimal, *words, "verify=test -e made")
    assert result.status == "completed" and b"[Wake-up 1]" in server.requests[-1].body


def test_null_clears_the_goal(server, minimal, logged):
    server.script("GOAL BLOCKED", "an answer")
    session = dshconf.run("go", *minimal, "goal=g", "verify=false").session
    assert dshconf.run("a question", f"resume={session}", "goal=null").status == "completed"
    assert (logged("goal/state")[-1]["text"], logged("goal/state")[-1]["state"]) == ("g", "cleared")


def test_someone_elses_goal_runs_no_command(server, minimal, home, workspace, caplog):
    server.script("GOAL BLOCKED", "fine")
    session = dshconf.run("go", *minimal, "verify=touch ran; false").session
    (workspace / "ran").unlink()
    (home / "trust" / "key").write_text("another key")
    assert dshconf.run("hello", *minimal, f"fork={session}").status == "completed"
    assert FOREIGN in caplog.text and not (workspace / "ran").exists()


def test_a_subagent_does_not_have_its_parents_goal(server, minimal):
    server.script(call("subagent", task="look", agent="fork"), "report", "GOAL MET")
    assert dshconf.run("go", *minimal, "+tools=[subagent]", "goal=g").status == "completed"
