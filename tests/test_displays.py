import asyncio
import json

import msgspec
from scripted import bash, call, editor

import dshconf
from dshconf import Event, Tool
from dshconf.session import codec, store
from dshconf.session.events import CallDisplay, EventDisplay
from dshconf.transcript import html
from dshconf.transcript.entries import Card
from dshconf.transcript.terminal import Terminal
from dshconf.transcript.view import Transcript


class Deployed(Event, tag="mine/deployed"):
    site: str

    def event_display(self):
        return EventDisplay("deploy", f"<b>{self.site}</b> is live", tone="good", hidden=not self.site)


class Query(Tool):
    def __call__(self, database: str, sql: str):
        return "3 rows"

    def call_display(self, arguments):
        return CallDisplay("search", f"in {arguments['database']}", code={"sql": "sql"})


def test_a_third_partys_tool_and_event_are_shown_from_the_log_alone(server, minimal):
    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            await agent.ctx.mount({"tools.query": Query()})
            agent.log.append(Deployed("shop"))
            agent.log.append(Deployed(""))
            return await agent.run("go")

    server.script(call("query", database="orders", sql="SELECT 1"), "done")
    events = codec.read(store.find(asyncio.run(main()).session))
    text = "\n".join(Terminal().lines(Transcript.of(events)))
    assert "● query in orders" in text and "Deploy  <b>shop</b> is live" in text and text.count("is live") == 1
    page = html.fragment(events)
    assert "&lt;b&gt;shop" in page and ">SELECT</span>" in page
    assert b"in orders" not in server.requests[-1].body


def test_a_log_without_displays_is_shown_the_same(play, logged):
    play(
        editor("create", "a", file_text="x\n"),
        editor("view", "a", view_range=[1, 1]),
        editor("str_replace", "a", old_str="x", new_str="y"),
        bash("ls"),
        call("grep", pattern="y", path="."),
        call("exit_plan_mode", plan="# Plan"),
        overrides=["+tools=[grep]", "+bundle=[plan]"],
    )
    replies = [codec.decode(json.dumps(event).encode()) for event in logged("assistant/message")]
    calls = [each for reply in replies for each in reply.calls]
    assert [each.display.kind for each in calls] == ["edit", "read", "edit", "execute", "search", "switch_mode"]
    assert [Card.of(msgspec.structs.replace(each, display=None)).display for each in calls] == [
        c.display for c in calls
    ]
