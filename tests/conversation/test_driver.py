import asyncio
import json

import pytest
from scripted import HANG, Raw, bash, call
from support import running, unique_sleep

import dshconf
from dshconf.apps.cli.progress import SilenceLines
from dshconf.apps.conversation.parsing import command_in
from dshconf.loop import Inbox
from dshconf.models import silence
from dshconf.session.events import UserMessage


def said(request):
    return [message["content"] for message in request.json["messages"] if message["role"] == "user"]


@pytest.mark.parametrize("steers", [(True, False), (False, True)])
@pytest.mark.parametrize("restarts", [False, True])
def test_what_waited_through_a_stop_is_read_in_the_order_typed(opener, server, minimal, steers, restarts):
    server.script(Raw([HANG]), "done")

    async def test():
        talk = (live := await opener(*minimal)).conversation
        await talk.submit("0")
        await opener.until(lambda: server.requests)
        for text, steer in zip("12", steers, strict=True):
            await talk.submit(text, steer=steer)
        talk.cancel()
        if restarts:  # otherwise the next message comes while the turn is still ending
            await talk.close()
            talk = (await opener(f"resume={live.id}")).conversation
        await talk.submit("3")
        await talk.finished()
        assert not talk.queue.items

    opener.run(test)
    assert [said(request) for request in server.requests] == [["0"], ["0", "1", "2", "3"]]


def test_a_message_waits_for_the_command_before_it(opener, server, minimal):
    server.script("done")

    async def test():
        talk = (await opener(*minimal)).conversation
        await asyncio.gather(talk.submit("/permissions read-only"), talk.submit("/model other"), talk.submit("hi"))
        await talk.finished()
        assert talk.agent.config["permissions"]["mode"] == "read-only"
        lines = ["/login returns 500", "/tmp is full", " /help", "/modle x", "/nope", "/clear", "/cos", "/model\na"]
        meant = [await command_in(talk.agent.ctx, line) for line in lines]
        assert meant == ["", "", "", "/modle x", "/nope", "/new", "/cost", "/model a"]

    opener.run(test)
    assert server.requests[0].json["model"] == "other"


def test_a_new_model_and_a_refused_change_keep_the_shell_and_jobs(opener, server, workspace, cli, logged):
    sleep = unique_sleep()
    (workspace / "inner").mkdir()
    server.script(bash("cd inner; mark=kept"), call("job", action="start", command=sleep), "started")
    server.script(bash("echo $mark $PWD"), "same", bash("echo $mark $PWD"), "new")

    async def test():
        talk = (await opener(f"model.base_url={server.url}", f"workspace={workspace}")).conversation

        async def turn():
            await talk.submit("go")
            assert (await talk.finished()).status == "completed"

        await turn()
        assert (await talk.submit("/model other")).text == "Model: other"
        before = talk.agent.config, sorted(talk.agent.ctx.rows), len(talk.agent.log.events)
        for line in (
            "/model openai",
            "/model model.base_url=ftp://x",
            "/model world.sandboxes=null",
            "/model workspace=/no/such",
        ):
            with pytest.raises(dshconf.ConfigError):
                await talk.submit(line)
            assert (talk.agent.config, sorted(talk.agent.ctx.rows), len(talk.agent.log.events)) == before
        await turn()
        assert server.results[-1] == f"kept {workspace}/inner" and running(sleep)
        warning = (await talk.submit("/permissions read-only")).text
        assert f"This ended the shell, with its folder and variables; job 1 ({sleep})." in warning
        assert not running(sleep)
        await turn()

    opener.run(test)
    assert server.results[-1] == str(workspace)
    assert [b"the shell is new" in request.body for request in server.requests] == [False] * 5 + [True] * 2
    assert [request.json["model"] for request in server.requests[3:]] == ["other"] * 4
    assert len({event["config"] for event in logged("session/fingerprint")}) == 3
    assert cli("replay", "last").returncode == 0


class Reminder:
    """The example of docs/plugins.md, with an event in place of its clock."""

    def __init__(self):
        self.due = asyncio.Event()

    def mount(self, ctx):
        inbox = ctx.need(Inbox)

        async def remind():
            await self.due.wait()
            inbox.post(UserMessage("Check the build.", "reminder"), urgent=True)

        task, done = asyncio.create_task(remind()), inbox.expect("a reminder")
        task.add_done_callback(lambda _: done())
        ctx.effect(task.cancel)


def test_a_row_wakes_an_idle_conversation_but_sends_nothing_that_was_stopped(opener, server, minimal):
    server.script(Raw([HANG]), "checked")

    async def test():
        talk = (live := await opener(*minimal)).conversation
        await talk.agent.ctx.mount({"reminder": (reminder := Reminder())})
        await talk.submit("go")
        await opener.until(lambda: server.requests)
        await talk.submit("held")
        talk.cancel()
        await talk.finished()
        assert live.is_in_use
        reminder.due.set()
        await opener.until(lambda: len(server.requests) == 2 and not talk.busy)
        assert not live.is_in_use and len(talk.queue.items) == 1

    opener.run(test)
    assert said(server.requests[1]) == ["go", "Check the build."]


@pytest.mark.parametrize(("limit", "status"), [("limits.steps=2", "completed"), ("limits.steps=1", "limit")])
def test_a_row_keeps_a_one_shot_run_going_within_its_limits(server, minimal, limit, status):
    server.script("first", "checked")

    async def main():
        async with dshconf.agent_for(*minimal, limit) as agent:
            await agent.ctx.mount({"reminder": (reminder := Reminder())})
            run = asyncio.create_task(agent.run("go"))
            while len(agent.log.history.messages) < 2:
                await asyncio.sleep(0.002)
            await asyncio.sleep(0.05)
            assert not run.done()
            reminder.due.set()
            return await run

    result = asyncio.run(main())
    assert (result.status, result.text) == (status, "checked" if status == "completed" else "first")


def test_a_single_task_reports_a_silence_at_once_and_then_each_half_minute():
    lines = SilenceLines(lambda text, _: told.append(text.rpartition("for ")[2]))
    told = []
    for seconds in [*range(10, 70), 0, 10]:
        lines.hear(silence.Silence(seconds))
    assert told == ["10 s", "30 s", "1 min 0 s", "10 s"]


def test_a_silent_provider_is_told_of_until_the_wait_ends(opener, server, minimal, monkeypatch, logged):
    monkeypatch.setattr(silence, "PATIENCE", 0.05)
    server.script(call("subagent", task="look"), Raw([HANG]))

    async def test():
        live = await opener(*minimal, "+tools=[subagent]")
        await live.conversation.submit("go")
        await opener.until(lambda: len(server.requests) == 2 and live.silence.seconds)
        live.conversation.cancel()
        await live.conversation.finished()
        assert not live.silence.seconds

    opener.run(test)
    assert str(silence.Silence(125)) == "The provider has sent nothing for 2 min 5 s"
    assert "sent nothing" not in json.dumps(logged())
