import json

import pytest
from scripted import OWN_TIMEOUT, Reply, bash, briefly, call, editor, failure
from suites import add_task, messages, write

import dshconf
from dshconf.experiments import results
from dshconf.experiments.tags.store import tag_trials, tags_of
from dshconf.experiments.tags.trial_log import TrialLog
from dshconf.session import codec
from dshconf.session.events import AssistantMessage, ToolResult

SOLVE = bash("touch done")
PLAYS = {
    "clean": ([bash("ls"), SOLVE, bash("ls"), "done"], {}),
    "unknown": ([SOLVE, call("teleport"), "done"], {"unknown_tool": 2}),
    "arguments": ([Reply(calls=[("bash", '{"command": 7, "x": 1}')]), SOLVE, "done"], {"bad_arguments": 1}),
    "edit": ([SOLVE, editor("str_replace", "start.txt", old_str="zzz", new_str="y"), "done"], {"failed_edit": 2}),
    "slow": ([SOLVE, briefly("sleep 60", 0.2), "done"], {"timeout": 2}),
    "loop": ([SOLVE, *[bash("ls"), bash("pwd")] * 3], {"repeated_call": 5, "limit_hit": 6}),
    "overflow": ([SOLVE, failure(400, "This model's maximum context length is 10 tokens")], {"context_overflow": 2}),
    "denied": ([bash("rmdir x"), SOLVE, "done"], {"denied_action": 1}),
    "boast": (["All done!"], {"no_change_made": 1, "ran_nothing": 1, "said_done_but_failed": 1}),
    "honest": ([bash("ls"), "I couldn’t do it."], {"no_change_made": 2}),
}
OWN = """
import dshconf

class Lists(dshconf.Tagger):
    def find(self, log):
        return next((call.step for call in log.calls if call.arguments == {"command": "ls"}), None)

class Broken(dshconf.Tagger):
    def find(self, log):
        return 1 / 0
"""


def play(request):
    return PLAYS[messages(request, "user")[0]][0][len(messages(request, "assistant"))]


def found(out):
    trials = results.read_trials(out)
    tags = tag_trials(out, trials)
    return {trial.task: tags_of(tags, trial) for trial in trials}


def test_each_tag_is_found_at_its_step_also_in_a_log_without_causes(sweep, server, suite, out):
    for name in PLAYS:
        add_task(suite, name, name)
    server.fallback = play
    rows = sweep(f"suite={suite}", "limits.steps=6", OWN_TIMEOUT, "plugins.rules.deny=[{command:rmdir}]")
    expected = {name: tags for name, (_, tags) in PLAYS.items()}
    assert found(out) == expected
    assert [row["tool_errors"] for row in rows if row["task"] == "unknown"] == [1]

    for path in [*out.glob("tags/*"), *out.glob("diffs/*")]:
        path.unlink()
    for path in out.glob("sessions/*"):  # as release 0.1 wrote them
        for event in (events := codec.read(path)):
            if isinstance(event, ToolResult):
                event.meta.pop("cause", None)
            for made in event.calls if isinstance(event, AssistantMessage) else ():
                made.display = None
        path.write_bytes(b"".join(codec.encode(event) + b"\n" for event in events))
    assert found(out) == expected | {"honest": {}}  # its command may have changed a file


def test_the_report_leads_with_what_sets_the_loser_apart_and_reads_no_log_twice(
    words, server, suite, out, tmp_path, monkeypatch
):
    for number in range(8):
        add_task(suite, f"t{number}", "clean")
    script = {"good": PLAYS["clean"][0][1:], "bad": [call("teleport"), bash("echo > other"), "done"]}
    server.fallback = lambda request: script[request.json["model"]][len(messages(request, "assistant"))]
    write(tmp_path / "conf", {"own_tags.py": OWN})
    own = "--config-dir", str(tmp_path / "conf"), "+taggers.lists._target_=own_tags.Lists"
    broken = "+taggers.broken._target_=own_tags.Broken"
    result = dshconf.sweep(*words, *own, broken, "model.name=bad,good", "labels=[old,new]", suite=suite, check=False)
    assert "Unknown tool: 100% of the trials of old, against 0% of new" in result.why[:2]
    assert result.why[2].startswith("Said done but failed")
    assert "The tagger broken failed: ZeroDivisionError: division by zero" in result.cautions
    rates = {(each["label"], each["outcome"]): each["rate"] for each in result.tags if each["tag"] == "unknown_tool"}
    assert rates == {("old", "all"): 1, ("old", "failed"): 1, ("new", "all"): 0, ("new", "passed"): 0}

    with monkeypatch.context() as patch:
        patch.setattr(TrialLog, "read", lambda *_: pytest.fail("a log was read again"))
        again = dshconf.report(out, overrides=["taggers.timeout=null"])
    assert again.why == result.why and "tag:timeout" not in again.rows[0]
    assert [row["tag:lists"] for row in again.rows] == [False] * 8 + [True] * 8
    changed = dshconf.report(out, overrides=["taggers.unknown_tool.causes=[denied]"])
    assert "Unknown tool" not in json.dumps(changed.why)


@pytest.mark.parametrize("agent", ["fresh", "fork"])
def test_a_subagents_calls_count_at_the_step_that_began_it(agent, sweep, server, suite, out):
    add_task(suite, "a")
    delegate = call("subagent", task="Go.", agent=agent)
    server.script(bash("ls"), delegate, call("teleport"), SOLVE, "did it", "done")
    sweep(f"suite={suite}", "+tools=[subagent]", "check=false")
    assert found(out) == {"a": {"unknown_tool": 2}}
    calls = TrialLog.read(out, results.read_trials(out)[0]).calls
    assert [(each.step, each.name) for each in calls] == [(1, "bash"), (2, "subagent"), (2, "teleport"), (2, "bash")]
