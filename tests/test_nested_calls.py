import asyncio
import json

import pytest
from approving import Person, converse, patched
from editor import editing
from scripted import Reply, bash, call, editor

import dshconf
from dshconf import Tool
from dshconf.compose.composer import HydraComposer
from dshconf.session import codec, store
from dshconf.session.events import ApprovalAsked, ToolResult
from dshconf.session.history import History
from dshconf.session.salvage import Salvage
from dshconf.toolbox import Toolbox, ToolCall, ToolProgress
from dshconf.transcript import atif, html, markdown
from dshconf.transcript.terminal import Terminal
from dshconf.transcript.view import Transcript


class Batch(Tool):
    """Make several calls."""

    def mount(self, ctx):
        self.toolbox = ctx.need(Toolbox)
        super().mount(ctx)

    async def __call__(self, call: ToolCall, calls: list[tuple[str, dict]], wait: bool = True):
        tasks = [asyncio.ensure_future(self.toolbox.call(call, *each)) for each in calls]
        if not wait:
            return await asyncio.sleep(0.01, "left")
        return [result.meta.get("cause") or result.text for result in await asyncio.gather(*tasks)]


class Meet(Tool):
    read_only = True

    def __init__(self, parties):
        self.barrier = asyncio.Barrier(parties)

    async def __call__(self):
        await asyncio.wait_for(self.barrier.wait(), 20)
        return "met"


@pytest.fixture
def overrides(minimal, tmp_path):
    tools = {"batch": {"_target_": f"{__name__}.Batch"}, "meet": {"_target_": f"{__name__}.Meet", "parties": 3}}
    rules = {"deny": [{"command": "rm"}], "ask": [{"command": "touch"}]}
    (tmp_path / "tools.yaml").write_text(json.dumps({"tools": tools}))
    return [*minimal, "--patch", str(tmp_path / "tools.yaml"), *patched(tmp_path, rules=rules)]


def batch(*calls, **more):
    return call("batch", calls=[["bash", {"command": c}] if isinstance(c, str) else c for c in calls], **more)


def cut(session, after):
    """Leave the log as a crash would have, just after the first line that holds `after`."""
    lines = store.find(session).read_text().splitlines(keepends=True)
    end = next(index for index, line in enumerate(lines) if index and after in line)
    store.find(session).write_text("".join(lines[: end + 1]))


def test_nested_calls_pass_the_rules_and_stay_out_of_the_history(server, overrides, workspace):
    (workspace / "kept").touch()
    person = Person("once", "no")
    steps = batch("echo inner", "rm kept", "touch yes", "touch no", ["nothing", {}], ["bash", {"x": 1}])
    result = converse(server, overrides, steps, person=person)
    causes = ["inner", "denied", "(no output)", "denied", "unknown_tool", "bad_arguments"]
    assert [json.loads(text) for text in server.results] == [causes]
    assert sorted(path.name for path in workspace.iterdir()) == ["kept", "yes"]
    assert [request.call.rpartition("/")[2] for request in person.asked] == ["3", "4"]

    events = codec.read(store.find(result.session))
    transcript = Transcript.of(events)
    (card,) = [card for block in transcript.blocks for card in block.cards]
    assert [len(nested.approvals) for nested in card.nested] == [0, 1, 2, 2, 0, 0]
    assert transcript.tool_seconds == card.seconds
    assert any(line.startswith("    ● bash echo inner") for line in Terminal().lines(transcript))
    assert "> **Call** `bash` `echo inner`" in markdown.document(events)
    assert html.fragment(events).partition('class="t-nested"')[2].count('class="t-card') == 6
    (observed,) = atif.trajectory(events)["steps"][2]["observation"]["results"]
    assert observed["extra"]["nested_calls"][0]["result"]["content"] == "inner"

    server.fallback = "again"
    assert dshconf.run("more", f"fork={result.session}@1").status == "completed"
    assert len(server.results) == 1


def test_reads_overlap_and_writes_keep_their_order(server, overrides, workspace):
    meet = ["meet", {}]
    converse(server, overrides, batch(meet, meet, meet, *(f"echo {n} >> out" for n in range(9)), meet, meet, meet))
    assert json.loads(server.results[0]).count("met") == 6
    assert (workspace / "out").read_text().split() == [*"012345678"]


def test_a_hidden_tool_serves_tools_and_not_the_model(server, overrides):
    converse(server, [*overrides, "plugins.toolbox.offer=[batch]"], bash("echo direct"), batch("echo nested"))
    assert [tool["function"]["name"] for tool in server.requests[0].json["tools"]] == ["batch"]
    assert server.results == ["Error: There is no tool named bash. The tools are: batch.", '["nested"]']


def test_no_nested_call_outlives_its_parent(server, overrides, logged):
    converse(server, overrides, batch(["meet", {}], "echo late", wait=False))
    kinds = [event["type"] for event in logged() if event["type"].startswith("tool/")]
    assert kinds == ["tool/nested-call", "tool/nested-result", "tool/result"]


def test_endless_nesting_fails_the_turn(server, overrides):
    inner = []
    for _ in range(10):
        inner = [["batch", {"calls": inner}]]
    result = converse(server, overrides, call("batch", calls=inner))
    assert (result.status, result.error) == ("failed", "tools call each other more than 8 levels deep")


@pytest.mark.parametrize(
    ("first", "at", "causes"),
    [
        (batch("echo on; sleep 60", "echo never"), ToolProgress, ["interrupted", "interrupted", "not_started"]),
        (batch("touch x"), ApprovalAsked, ["not_started", "interrupted", "not_started"]),
        (bash("touch x"), ApprovalAsked, ["not_started", "not_started"]),
    ],
)
def test_a_cancel_tells_which_calls_started(server, overrides, first, at, causes):
    class Silent(Person):
        async def approve(self, request):
            await asyncio.Event().wait()

    async def main():
        async with dshconf.agent_for(*overrides) as agent:
            await agent.ctx.mount({"person": Silent()})
            agent.ctx.on(at, lambda _: agent.cancel())
            await agent.run("go")
            return [event for event in agent.log.events if isinstance(event, ToolResult)]

    server.script(Reply(calls=[*first.calls, *bash("echo second").calls]))
    results = asyncio.run(main())
    assert [result.meta["cause"] for result in results] == causes
    assert "did not run" in results[-1].text


@pytest.mark.parametrize(
    ("first", "after", "causes"),
    [
        ([batch("echo a")], "tool/nested-call", ["interrupted", "interrupted", "not_started"]),
        ([batch("touch x")], "approval/asked", ["not_started", "interrupted", "not_started"]),
        ([bash("touch x")], "approval/asked", ["not_started", "not_started"]),
        ([bash("touch x")], "approval/decided", ["interrupted", "not_started"]),
        ([editor("view", ".")] * 2, "assistant/message", ["interrupted", "interrupted", "not_started"]),
    ],
)
def test_after_a_crash_the_log_tells_which_calls_started(server, overrides, logged, first, after, causes):
    reply = Reply(calls=[each for step in (*first, bash("echo last")) for each in step.calls])
    session = converse(server, overrides, reply, person=Person("once")).session
    cut(session, after)
    server.fallback = "ok"
    assert dshconf.run("", f"resume={session}").status == "completed"
    assert [event["meta"]["cause"] for event in logged() if event["type"].endswith("result")] == causes
    assert len(server.results) == len(reply.calls)
    assert not History.of(codec.read(store.find(session))).open_nested


def test_nested_calls_survive_replay_and_salvage(server, overrides):
    from dshconf.apps.cli.replay.session import replay
    from dshconf.session.past import StoredSession

    path = store.find(converse(server, [*overrides, "plugins.toolbox.hide=[bash]"], batch("echo a")).session)
    same = asyncio.run(replay(StoredSession.read(path), HydraComposer()))
    assert (same.requests, same.difference) == (2, None)
    assert (
        asyncio.run(replay(StoredSession.read(path), HydraComposer(), ["plugins.toolbox.hide=[]"])).difference.step == 1
    )
    copy = Salvage("lost").copy(path, HydraComposer().compose([]))
    assert [event.type for event in codec.read(copy)] == [event.type for event in codec.read(path)]


def test_an_editor_sees_nested_calls(server, overrides, workspace):
    async def main():
        async with editing(*overrides) as zed:
            await zed.new(workspace)
            await zed.say("go")
        return zed.cards()

    server.script(batch("echo a"), "done")
    _, nested = asyncio.run(main())
    assert (nested["title"], nested["kind"], nested["status"]) == ("echo a", "execute", "completed")
