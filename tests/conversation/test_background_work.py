import asyncio

import pytest
from scripted import HANG, Raw, bash, call

import dshconf
from dshconf.loop import Inbox


async def settled(opener, talk, server, requests):
    await opener.until(lambda: len(server.requests) >= requests and not talk.busy)


def test_a_goal_is_set_paused_and_resumed_across_a_restart(opener, server, minimal):
    server.script("GOAL BLOCKED: which name?", "an aside", "no", bash("touch made"), "yes")

    async def test():
        talk = (live := await opener(*minimal)).conversation
        await talk.submit("/goal Make it verify='test -e made'")
        await settled(opener, talk, server, 1)
        assert "blocked" in (await talk.submit("/goal")).text
        for line in ("stop", "pause it", "verify=true"):
            with pytest.raises(dshconf.ConfigError):
                await talk.submit(f"/goal {line}")
        for line in ("set ssl verify=False in client.py", "set ssl verify=true in client.py"):
            with pytest.raises(dshconf.ConfigError, match="is not a command"):
                await talk.submit(f"/goal {line}")
        assert "Decided by: test -e made" in (await talk.submit("/goal status")).text
        await talk.submit("/goal Pause")
        await talk.close()
        talk = (await opener(f"resume={live.id}")).conversation
        await talk.submit("something else")
        assert (await talk.finished()).status == "completed"
        await talk.submit("/goal resume")
        await settled(opener, talk, server, 5)
        assert "It is met" in (await talk.submit("/goal")).text

    opener.run(test)
    assert b"set the goal aside" in server.requests[1].body


@pytest.mark.parametrize(
    ("step", "command"),
    [
        (call("schedule", action="add", when="in 30m", message="look"), "/schedule cancel 1"),
        (call("subagent", task="t", background=True), "/subagents stop 1"),
    ],
)
def test_a_goal_goes_on_when_what_it_waits_for_is_ended(opener, server, minimal, step, command):
    steps = [step, "waiting", bash("touch made"), "done"]
    server.fallback = lambda request: Raw([HANG]) if b"You are a subagent" in request.body else steps.pop(0)

    async def test():
        talk = (await opener(*minimal, "+tools=[schedule,subagent]")).conversation
        await talk.submit("/goal Make it verify=test -e made")
        await opener.until(lambda: len(steps) == 2 and not talk.busy)
        await talk.submit(command)
        await opener.until(lambda: not (steps or talk.busy))
        assert "It is met" in (await talk.submit("/goal")).text

    opener.run(test)


def test_a_wake_up_outlasts_a_cancelled_turn_and_a_fork(opener, server, minimal):
    server.script(Raw([HANG]))
    server.fallback = "awake"

    async def test():
        talk = (await opener(*minimal, "+tools=[schedule]", "tools.schedule.min_interval=0.05")).conversation
        await talk.submit("go")
        await opener.until(lambda: server.requests)
        await talk.submit("/schedule in 1h later")
        await talk.submit("/schedule every 0.05s look")
        await opener.until(lambda: talk.agent.ctx.need(Inbox).waiting)
        talk.cancel()
        await opener.until(lambda: len(server.requests) >= 3)
        await talk.submit("/schedule cancel 2")
        await settled(opener, talk, server, 3)
        assert not await talk.change((await talk.submit("/fork")).elsewhere)
        assert await talk.change((await talk.submit("/new")).elsewhere) == "This ended wake-up 1 (later)."

    opener.run(test)
    assert [request.body.count(b"[Wake-up 2]") for request in server.requests[:3]] == [0, 1, 2]


def test_wake_ups_share_the_limits_of_the_users_last_message(opener, server, minimal):
    server.fallback = "awake"

    async def test():
        words = "+tools=[schedule]", "tools.schedule.min_interval=0.01", "limits.steps=3"
        talk = (await opener(*minimal, *words)).conversation
        await talk.submit("/schedule every 0.02s look")
        await opener.until(lambda: any(getattr(event, "cause", "") == "steps" for event in talk.agent.log.events))
        await asyncio.sleep(0.1)
        assert len(server.requests) == 3 and "look" in (await talk.submit("/schedule")).text
        with pytest.raises(dshconf.ConfigError, match="Waiting: 1"):
            await talk.submit("/schedule cancel 2")
        await talk.submit("/schedule cancel 1")
        await talk.submit("hello")
        assert (await talk.finished()).status == "completed"

    opener.run(test)
    assert server.requests[-1].body.count(b"[Wake-up 1]") == 3


def test_a_background_child_asks_while_its_parent_is_idle(opener, server, minimal, workspace):
    steps = {False: [call("subagent", task="t", background=True), "idle", "thanks"], True: [bash("touch made"), "ok"]}
    server.fallback = lambda request: steps[b"You are a subagent" in request.body].pop(0)

    async def test():
        live = await opener(*minimal, "+tools=[subagent]", "plugins.rules.ask=[{command: touch}]")
        await live.conversation.submit("go")
        await opener.until(lambda: live.requests and not live.conversation.busy)
        assert "1 (running)" in (await live.conversation.submit("/subagents")).text
        await live.answer(next(iter(live.requests)).id, "once")
        await settled(opener, live.conversation, server, 5)

    opener.run(test)
    assert (workspace / "made").exists()


def test_an_unread_wake_up_arrives_once_after_the_agent_reopens(opener, server, minimal):
    server.script(Raw([HANG]))
    server.fallback = "awake"

    async def test():
        talk = (await opener(*minimal, "+tools=[schedule]")).conversation
        await talk.submit("go")
        await opener.until(lambda: server.requests)
        await talk.submit("/schedule in 0.01s look")
        await opener.until(lambda: talk.agent.ctx.need(Inbox).waiting)
        talk.cancel()
        await talk.submit("/permissions read-only")
        await settled(opener, talk, server, 2)

    opener.run(test)
    assert server.requests[-1].body.count(b"[Wake-up 1]") == 1
