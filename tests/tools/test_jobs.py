import asyncio

import pytest
from scripted import Reply, bash, call
from support import require, running, unique_sleep, wait_for

import dshconf
from dshconf.tools.jobs import JobChanged, Jobs

TOOLS = "tools=[bash,jobs]"


def start(command):
    return call("job", action="start", command=command)


def job(action, id=1, **more):
    return call("job", action=action, id=id, **more)


def notices(logged):
    return [event["text"] for event in logged("user/message") if event.get("source") == "jobs"]


def test_output_is_read_once_and_a_wait_needs_no_notice(play, logged):
    results = play(
        start("echo one; echo two >&2; touch up; until [ -e go ]; do sleep 0.01; done; cat; echo three; exit 3"),
        bash("until [ -e up ]; do sleep 0.01; done"),
        job("wait", seconds=0.05),
        Reply(calls=[*bash("touch go").calls, *job("wait").calls]),
        job("read"),
        overrides=[TOOLS],
    )
    assert results[2] == "one\ntwo\n[job 1: running]"
    assert results[4:] == ["three\n[job 1: exited with code 3]", "[job 1: exited with code 3]"]
    assert not notices(logged)


@pytest.mark.parametrize("permissions", ["workspace-write", "full-access"])
def test_kill_and_the_end_of_the_session_leave_nothing(play, permissions):
    first, second = unique_sleep(), unique_sleep()

    def kill(_):
        wait_for(lambda: len(running(first)) == 2 and running(second))
        return job("kill")

    def check(_):
        return call("job", action="list") if not running(first) and running(second) else "wrong"

    steps = start(f"trap '' TERM; setsid {first} & {first}"), start(second), kill, check
    results = play(*steps, overrides=[TOOLS, f"permissions={permissions}"])
    assert results[2] == "[job 1: killed]" and results[3].endswith(f"[job 2: running] {second}")
    assert not running(second)


def test_an_ended_job_tells_the_agent_and_the_front_end(server, minimal, workspace):
    async def main():
        async with dshconf.agent_for(*minimal, TOOLS) as agent:
            changes, commands = asyncio.Queue(), agent.ctx.need(dshconf.commands.Commands)
            agent.ctx.on(JobChanged, lambda change: changes.put_nowait(change.job.state))
            await agent.run("go")
            assert "[job 1: running] until" in await commands.run("/jobs")
            (workspace / "go").touch()
            assert [await changes.get() for _ in range(3)] == ["running", "running", "exited"]
            assert "[job 2: killed]" in await commands.run("/jobs kill 2")
            with pytest.raises(dshconf.ConfigError):
                await commands.run("/jobs kill 7")
            assert [job.state for job in agent.ctx.need(Jobs).jobs.values()] == ["exited", "killed"]
            await agent.run("")

    server.script(start("until [ -e go ]; do sleep 0.01; done; echo hi"), start("sleep 900"), "started", "seen")
    asyncio.run(main())
    told = str(server.requests[-1].json["messages"][-2:])
    assert "exited with code 0. Read its output with the job tool." in told and "(sleep 900) was killed.]" in told


def test_limits_and_bad_calls(play):
    limits = ["tools.jobs.max_running=1", "tools.jobs.max_ended=1", "tools.jobs.max_output=100"]
    results = play(
        *(start("echo first; yes | head -c 30000000; echo last"), job("wait")),
        *(start("if"), job("wait", 2)),
        *(start("sleep 900"), start("true"), job("read"), start(" ")),
        overrides=[TOOLS, *limits],
    )
    assert results[1].startswith("first\ny") and "bytes left out" in results[1] and "y\nlast\n" in results[1]
    assert len(results[1]) < 200 and "syntax error" in results[3]
    assert "running already" in results[5] and "Known: 2, 3." in results[6] and "needs a command" in results[7]


@pytest.mark.parametrize("permissions", ["workspace-write", "full-access"])
def test_what_a_job_leaves_behind_ends_with_it(play, permissions):
    sleep = unique_sleep()
    steps = start(f"{sleep} & echo left"), job("wait", seconds=20), lambda _: bash(f"echo {len(running(sleep))}")
    results = play(*steps, overrides=[TOOLS, f"permissions={permissions}"])
    assert results[1:] == ["left\n[job 1: exited with code 0]", "0"]


def test_rules_judge_a_job(play, workspace):
    rules = "+bundle=[rules]", "plugins.rules.deny=[{command: touch}]"
    (result,) = play(start("true && touch made"), overrides=[TOOLS, *rules])
    assert "forbids it" in result and not (workspace / "made").exists()


def test_a_job_is_sandboxed(play, workspace):
    results = play(start("touch made"), job("wait"), overrides=[TOOLS, "permissions=read-only"])
    assert "exited with code 1" in results[1] and not (workspace / "made").exists()


def test_a_program_that_buffers_on_a_pipe_is_heard_while_it_runs(play):
    require("perl")
    serve = start("""perl -e 'print "listening\\n"; open(F, ">up"); sleep 999'""")
    results = play(serve, bash("until [ -e up ]; do sleep 0.01; done"), job("read"), job("kill"), overrides=[TOOLS])
    assert results[2].startswith("listening\n") and "killed" in results[3]
