import asyncio
import threading

from editor import editing
from scripted import bash, call


def test_an_editors_prompt_lasts_as_long_as_its_goal(server, minimal, workspace):
    server.script("no", bash("touch made"), "yes")

    async def test():
        async with editing(*minimal) as zed:
            await zed.new(workspace)
            assert await zed.say("/goal Make it verify=test -e made") == "end_turn"
            assert (workspace / "made").exists() and "yes" in zed.said()

    asyncio.run(test())


def test_a_background_child_asks_and_reports_between_prompts(server, minimal, workspace):
    idle = threading.Event()
    parent, child = [call("subagent", task="t", background=True), "idle", "thanks"], [bash("touch made"), "ok"]
    server.fallback = lambda request: (
        idle.wait(30) and child.pop(0) if b"You are a subagent" in request.body else parent.pop(0)
    )

    async def test():
        async with editing(*minimal, "+tools=[subagent]", "plugins.rules.ask=[{command: touch}]") as zed:
            await zed.new(workspace)
            zed.verdicts.append("allow_once")
            assert await zed.say("go") == "end_turn"
            idle.set()
            await zed.until(lambda: "thanks" in zed.said())
            assert [card["status"] for card in zed.cards()] == ["completed", "completed"]  # the call and the request

    asyncio.run(test())
    assert (workspace / "made").exists()


def test_a_wake_up_fires_between_prompts_and_another_is_cancelled(server, minimal, workspace):
    server.script("awake")

    async def test():
        async with editing(*minimal, "+tools=[schedule]") as zed:
            await zed.new(workspace)
            for line in ("/schedule in 1h later", "/schedule in 0.1s look"):
                assert await zed.say(line) == "end_turn"
            await zed.until(lambda: "awake" in zed.said())
            await zed.say("/schedule cancel 1")
            zed.updates.clear()
            await zed.say("/schedule")
            assert zed.said() and "later" not in zed.said()

    asyncio.run(test())
    assert b"[Wake-up 2]" in server.requests[0].body
