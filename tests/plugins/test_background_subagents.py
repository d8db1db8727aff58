import asyncio
import re
import threading

import pytest
from scripted import HANG, Raw, Reply, bash, call
from support import running, unique_sleep
from test_worktree import git, repository  # noqa: F401

import dshconf


def start(**more):
    return call("subagent", task="child task", background=True, **more)


def control(action, **more):
    return call("subagent_control", action=action, **more)


@pytest.fixture
def words(minimal):
    return [*minimal, "+tools=[subagent]"]


@pytest.fixture
def script(server):
    """The parent and its children each play their own steps."""

    def script(parent, child):
        def step(request):
            one = (child if b"You are a subagent" in request.body else parent).pop(0)
            return one(request) if callable(one) else one

        server.fallback = step

    return script


def after(event, step):
    return lambda _: event.wait(30) and step


def setting(event, step):
    return lambda _: event.set() or step


def test_a_run_waits_for_the_report_and_pays_for_it(server, script, words, cli):
    idle = threading.Event()
    script([start(), setting(idle, "waiting"), "done"], [after(idle, "REPORT")])
    result = dshconf.run("go", *words)
    assert (result.status, result.text, result.usage.input) == ("completed", "done", 400)
    assert "completed.]\nREPORT" in server.requests[-1].json["messages"][-1]["content"]
    assert "all identical" in cli("replay", result.session).stdout


def test_a_message_steers_a_child_and_restarts_one_that_ended(server, script, words):
    began, sent = threading.Event(), threading.Event()
    parent = [start(), after(began, control("send", id=1, message="ALSO")), setting(sent, control("wait"))]
    parent += [control("send", id=1, message="AGAIN"), control("wait", id=1), control("list"), "done"]
    script(parent, [lambda _: began.set() or after(sent, "one")(_), "two", "three"])
    assert dshconf.run("go", *words).text == "done"
    assert server.results[2].endswith("two") and server.results[-1] == "1 (completed): child task"
    assert server.requests[-1].body.count(b"three") == 1
    last = [request.body for request in server.requests if b"You are a subagent" in request.body][-1]
    assert b"ALSO" in last and b"two" in last and b"AGAIN" in last


@pytest.mark.parametrize("ending", ["stop", "limit"])
def test_a_stop_or_a_limit_ends_the_childs_commands(server, script, words, ending):
    sleep = unique_sleep()

    def once_it_runs(_):
        while not running(sleep):
            threading.Event().wait(0.02)
        return control("stop" if ending == "stop" else "list", id=1)

    script([start(), once_it_runs, "done"], [bash(sleep)])

    async def test():
        async with dshconf.agent_for(*words, f"limits.steps={3 if ending == 'stop' else 2}") as agent:
            assert (await agent.run("go")).status == ("completed" if ending == "stop" else "limit")
            assert not running(sleep)

    asyncio.run(test())


def test_the_cost_ceiling_covers_a_child(server, script, words):
    costly = Reply(calls=[("bash", {"command": "true"})], usage={"prompt_tokens": 10**9, "completion_tokens": 1})
    script([start(), "waiting"], [costly])
    result = dshconf.run("go", *words)
    assert (result.status, result.cause) == ("limit", "cost") and len(server.requests) <= 3


def test_a_child_that_died_with_the_process_can_be_restarted(server, script, words):
    began = threading.Event()
    parent = [start(), after(began, "waiting"), control("send", id=1, message="GO ON"), control("wait"), "done"]
    script(parent, [setting(began, Raw([HANG])), "REPORT"])

    async def first():
        async with dshconf.agent_for(*words) as agent:
            agent.waits = False
            return (await agent.run("go")).session

    assert dshconf.run("well?", f"resume={asyncio.run(first())}").text == "done"
    assert b"was cut off by a restart" in server.requests[-1].body and b"REPORT" in server.requests[-1].body


def test_a_worktree_keeps_a_childs_work_apart(server, script, words, repository):  # noqa: F811
    parent = [call("subagent", task="look", worktree=True), start(worktree=True), control("wait"), "done"]
    work = bash(f"echo new > a; git commit -qam child; touch {repository}/stray")
    script(parent, ["nothing", work, "REPORT"])
    assert dshconf.run("go", *words).text == "done"
    assert "worktree was removed" in server.results[0] and b"on the branch subagent-1, in" in server.requests[-1].body
    assert git(repository, "show", "subagent-1:a") == "new" and git(repository, "status", "--porcelain") == ""


def test_a_script_starts_a_child_that_outlives_it(server, script, words):
    ended = threading.Event()
    code = call("run_code", code="print(subagent(task='child task', background=True))")
    script([code, setting(ended, "waiting"), "done"], [after(ended, bash("echo ran")), "REPORT"])
    assert dshconf.run("go", *words, "+tools=[run_code]").text == "done" and b"REPORT" in server.requests[-1].body


def test_a_script_fans_out_children_and_waits_for_them(server, words):
    code = """
parallel(lambda n: subagent(f"child-{n}", background=True), range(3))
print(*(subagent_control("wait", id=n) for n in (1, 2, 3)))
"""
    parent = [call("run_code", code=code), "done"]

    def step(request):
        is_child = b"You are a subagent" in request.body
        return "REPORT-" + re.search(r"child-(\d)", request.body.decode())[1] if is_child else parent.pop(0)

    server.fallback = step
    assert dshconf.run("go", *words, "+tools=[run_code]").text == "done"
    assert sorted(re.findall(r"REPORT-(\d)", server.results[0])) == ["0", "1", "2"]


def test_a_single_task_heads_a_call_with_its_tools_title(script, words, cli, repository):  # noqa: F811
    script([call("subagent", task="look", worktree=True), "done"], ["nothing"])
    assert "● subagent look (worktree)\n" in cli(*words, "task=go").stderr
