import asyncio

import pytest
from scripted import Reply, bash, call

import dshconf


def test_several_calls_run_in_order(play):
    calls = [("bash", {"command": f"echo {n} >> f; cat f"}) for n in range(3)]
    assert play(Reply(calls=calls)) == ["0", "0\n1", "0\n1\n2"]


def test_mistakes_go_back_to_the_model(play):
    unknown, missing, extra, broken = play(
        call("shell", command="ls"),
        call("bash"),
        call("bash", command="ls", cwd="/"),
        Reply(calls=[("bash", '{"comm')]),
    )
    assert "no tool named shell. The tools are: bash, str_replace_editor" in unknown
    assert "missing required field `command`" in missing
    assert "unknown field `cwd`" in extra
    assert "not complete, valid JSON" in broken


def test_calls_in_a_reply_that_was_cut_off_never_run(play, workspace):
    (result,) = play(Reply(calls=[("bash", {"command": "touch ran"})], finish="length"))
    assert "cut off" in result
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize(
    ("limit", "cause", "steps"),
    [("limits.steps=2", "steps", 2), ("limits.cost=0.00006", "cost", 3)],
)
def test_limits(server, minimal, limit, cause, steps):
    server.script(*[bash("true")] * 3, bash("sleep 100"))
    result = dshconf.run("go", *minimal, limit)
    assert (result.status, result.cause, result.steps) == ("limit", cause, steps)


def test_the_time_limit_ends_a_command(server, minimal):
    server.script(bash("sleep 900"))
    result = dshconf.run("go", *minimal, "limits.seconds=0.5")
    assert (result.status, result.cause) == ("limit", "seconds") and result.steps <= 1


def test_a_cost_limit_without_prices_is_refused(minimal):
    with pytest.raises(dshconf.ConfigError, match="no entry for other"):
        dshconf.run("go", *minimal, "limits.cost=1", "model.name=other")


def test_a_text_reply_at_the_output_limit_is_a_limit(cli, server, minimal):
    server.script(Reply("half an ans", finish="length"))
    done = cli(*minimal, "task=go")
    assert (done.returncode, done.stdout) == (1, "half an ans\n")


def test_steering_reaches_the_next_step_and_cancelling_keeps_the_shell(server, minimal, workspace):
    server.script(bash("V=kept; touch started; sleep 100"), bash("echo $V"), "done")

    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            turn = asyncio.create_task(agent.run("one"))
            while not (workspace / "started").exists():
                await asyncio.sleep(0.01)
            agent.steer("also this")
            agent.cancel()
            return (await turn).status, (await agent.run("two")).status

    assert asyncio.run(main()) == ("interrupted", "completed")
    assert server.results[-1] == "kept"
    assert b"also this" in server.requests[1].body


def test_agents_run_side_by_side_and_stream_their_events(server, minimal):
    server.fallback = lambda request: (
        "end" if len(request.json["messages"]) > 2 else bash("echo $$ > /dev/null; echo hi")
    )

    async def types():
        return [event.type async for event in dshconf.stream("go", *minimal)]

    async def main():
        return await asyncio.gather(types(), types(), types())

    for seen in asyncio.run(main()):
        assert (seen[0], seen.count("tool/result"), seen[-1]) == ("session/start", 1, "turn/end")


def test_own_templates_add_and_override_sections(play, server, home):
    folder = home / "conf/prompt/sections"
    folder.mkdir(parents=True)
    (folder / "identity.j2").write_bytes(b"\xef\xbb\xbfI am\r\n{{ who }}.\r\n")
    (folder / "mine.j2").write_text("Tools: {{ tools.values() | join(' ') }}")
    play(overrides=["prompt.sections.mine=true", "prompt.vars.who='{{ me }}'"])
    assert server.requests[0].json["messages"][0]["content"] == "I am\n{{ me }}.\n\nTools: bash str_replace_editor"
    with pytest.raises(dshconf.ConfigError, match=r"prompt\.sections\.identity.*'who' is undefined"):
        play()
