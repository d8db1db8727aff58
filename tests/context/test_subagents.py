import asyncio
import json
import threading

import pytest
from scripted import Reply, bash, call, failure
from support import ROOT, running, unique_sleep, wait_for

import dshconf
from dshconf.agent import Agent
from dshconf.compose.composer import HydraComposer
from dshconf.permissions.approval import Approver

MINIMAL = "tools.subagent.agents.fresh.compose=['profile=minimal']"


def delegate(task="child task", **more):
    return call("subagent", task=task, **more)


def tools(request):
    return [tool["function"]["name"] for tool in request.json["tools"]]


def events(folder, session):
    return [json.loads(line) for line in (folder / f"{session}.jsonl").read_text().splitlines()]


def children(folder, session):
    return [event["meta"]["session"] for event in events(folder, session) if "session" in event.get("meta", {})]


@pytest.fixture
def words(minimal):
    return [*minimal, "+tools=[subagent]"]


@pytest.fixture
def run(server, words):
    def run(steps, *overrides):
        server.script(*steps)
        return dshconf.run("parent task", *words, *overrides)

    return run


def test_a_fresh_child_shares_the_world_and_has_its_own_linked_log(server, run, tmp_path):
    steps = [bash("cd /; echo shared > $TMPDIR/note"), delegate(), bash("cp $TMPDIR/note made"), "REPORT"]
    result = run([*steps, bash("pwd; cat $OLDPWD/made"), "done"], f"plugins.log.folder={tmp_path}/logs")
    assert server.results[1] == "REPORT" and server.results[2].startswith("/\nshared")
    assert b"parent task" not in server.requests[2].body
    (child,) = children(tmp_path / "logs", result.session)
    start = events(tmp_path / "logs", child)[0]
    assert start["parent"] == {"session": result.session, "step": 2, "relation": "subagent"}
    assert (result.steps, result.usage.input) == (4, 600)


def test_a_fork_extends_its_parents_request_and_replays(server, run, home, cli):
    result = run([bash("echo found"), delegate(agent="fork"), "REPORT", "done"])
    parent, child = (request.json for request in server.requests[1:3])
    assert child["tools"] == parent["tools"] and child["messages"][: len(parent["messages"])] == parent["messages"]
    assert result.usage.input == 400
    for session in (result.session, *children(home / "sessions", result.session)):
        assert "all identical" in cli("replay", session).stdout


def test_a_profile_of_its_own_keeps_the_parents_model_sandbox_and_rules(server, run, workspace):
    steps = [delegate(), bash("touch made"), bash("date"), "REPORT", "done"]
    own = "tools.subagent.agents.fresh.compose=['profile=minimal','permissions=full-access','tools=[bash]']"
    rules = ["+bundle=[rules]", "plugins.rules.deny=[{command: date}]"]
    result = run(steps, own, *rules, "permissions=read-only", "prompt=standard", "model.name=other")
    child = server.requests[1].json
    assert child["messages"][0]["content"] == "You are a helpful software engineer assistant."
    assert (child["model"], tools(server.requests[1])) == ("other", ["bash"])
    assert not (workspace / "made").exists() and (result.status, result.denied) == ("completed", ["date"])


@pytest.mark.parametrize("more", [[], [MINIMAL]])
def test_a_child_cannot_leave_plan_mode(server, run, workspace, more):
    steps = [delegate(), call("exit_plan_mode", plan="do it"), bash("touch made"), "REPORT", "done"]
    run(steps, "+bundle=[plan]", "plugins.plan.start=true", *more)
    assert b"Only the agent who gave you" in server.requests[2].body and b"Plan mode is on" in server.requests[1].body
    assert server.results == ["REPORT"] and not (workspace / "made").exists()


@pytest.mark.parametrize("verdict", ["always", "no"])
def test_approvals_reach_the_parents_approver(server, words, workspace, verdict):
    class Person(list):
        def mount(self, ctx):
            ctx.provide(Approver, self)

        def __bool__(self):
            return True

        async def approve(self, request):
            self.append((request.call, request.action))
            return verdict

    async def main():
        config = HydraComposer().compose([*words, "+bundle=[rules]", "plugins.rules.ask=[{command: touch}]"])
        async with Agent(config, HydraComposer(), {"person": person}) as agent:
            return await agent.run("go")

    person = Person()
    server.script(delegate(), delegate(), bash("touch made"), "INNER", "OUTER", "done")
    assert asyncio.run(main()).denied == ["touch made"] * (verdict == "no")
    assert person == [("call_1_0", "touch made")] and (workspace / "made").exists() == (verdict != "no")


def test_the_documented_kind_works_under_the_standard_profile(server, workspace, home):
    home.mkdir()
    (home / "patch.yaml").write_text((ROOT / "docs/subagents.md").read_text().split("```yaml")[1].split("```")[0])
    server.script(delegate(agent="researcher"), "FOUND", delegate(), bash("touch made"), "MADE", "done")
    words = ["+tools=[subagent]", "model.name=big", f"model.base_url={server.url}", f"workspace={workspace}"]
    assert dshconf.run("go", *words).status == "completed"
    assert server.requests[1].json["model"] == "deepseek-flash" and "bash" not in tools(server.requests[1])
    assert server.results == ["FOUND", "MADE"] and (workspace / "made").exists()


def test_the_depth_is_limited(server, run):
    run([delegate(), delegate(), delegate(), "INNER", "OUTER", "done"])
    assert ["subagent" in tools(request) for request in server.requests[:3]] == [True, True, False]
    assert b"no tool named subagent" in server.requests[3].body and server.results == ["OUTER"]


def test_a_grandchild_stops_at_the_first_parents_cost_limit(server, run):
    def costing(reply):  # 0.30 dollars
        return Reply(calls=reply.calls, usage={"prompt_tokens": 1_000_000, "completion_tokens": 0})

    server.fallback = costing(bash("true"))
    result = run([costing(delegate()), costing(delegate())], "limits.cost=1")
    assert (result.status, result.cause, len(server.requests)) == ("limit", "cost", 4)
    assert result.cost == pytest.approx(1.2)


def test_several_run_at_once_and_report_in_call_order(server, run):
    together = threading.Barrier(3, timeout=20)

    def answer(request):
        together.wait()
        return request.json["messages"][-1]["content"].partition("\n")[0].upper()

    run([Reply(calls=[("subagent", {"task": task}) for task in "abc"]), answer, answer, answer, "done"])
    assert server.results == ["A", "B", "C"]


def test_cancelling_the_parent_ends_the_child_and_its_processes(server, words, home):
    async def main():
        async with dshconf.agent_for(*words) as agent:
            turn = asyncio.create_task(agent.run("go"))
            await asyncio.to_thread(wait_for, lambda: running(sleep))
            agent.cancel()
            result = await turn
            assert (result.status, result.usage.input, running(sleep)) == ("interrupted", 200, [])

    sleep = unique_sleep()
    server.script(delegate(), bash(sleep))
    asyncio.run(main())
    ends = [events(path.parent, path.stem)[-1]["status"] for path in (home / "sessions").glob("*.jsonl")]
    assert ends == ["interrupted"] * 2


def test_what_goes_wrong_is_told_to_the_parent(server, run):
    steps = [delegate(), failure(400, "bad day"), delegate(" "), delegate(agent="nobody"), delegate(agent="fork")]
    assert run([*steps, "done"], "tools.subagent.agents.fork.compose=['profile=minimul']").status == "completed"
    expected = ["did not finish (HTTP 400: bad day)", "is empty", "are: fresh, fork", "did you mean minimal"]
    assert [part in text for part, text in zip(expected, server.results, strict=True)] == [True] * 4
