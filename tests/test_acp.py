import asyncio
import base64
import functools
import io
import json
import sys
import threading

import PIL.Image
from acp import schema
from editor import as_a_command, editing
from scripted import DONE, HANG, Raw, Reply, bash, call, chunk, editor, failure
from support import ROOT, running, unique_sleep

import dshconf
from dshconf.models import silence
from dshconf.session import store


def in_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


def png(width=2):
    PIL.Image.new("RGB", (width, 1)).save(data := io.BytesIO(), "png")
    return base64.b64encode(data.getvalue()).decode()


def outline(zed):
    cards = [{key: card[key] for key in card if key != "tool_call_id"} for card in zed.cards()]
    return zed.said(), zed.said("agent_thought_chunk"), cards, zed.of("plan")


@in_a_loop
async def test_a_turn_is_drawn_and_drawn_the_same_when_loaded(server, minimal, workspace):
    path = workspace / "潮.txt"
    path.write_bytes(b"".join(b"line %d\r\n" % number for number in range(1, 21)))
    words = [*minimal, "+tools=[todo]", "workspace=/"]
    server.script(
        Reply("Looking.", [("todo", {"todos": [{"content": "fix", "status": "in_progress"}]})], reasoning="Hmm."),
        editor("view", "潮.txt", view_range=[5, 6]),
        editor("str_replace", path, old_str="line 10", new_str="ten"),
        editor("create", "big.txt", file_text="row\n" * 9000),
        bash("echo '```'; exit 3"),
        Reply(calls=[("str_replace_editor", "{broken"), ("bash", f'{{"command": {"[" * 300}{"]" * 300}}}')]),
        "Done.",
    )
    async with editing(*words) as zed:
        await zed.new(workspace)
        assert await zed.say("fix it") == "end_turn"
    assert b"ten\r\n" in path.read_bytes()
    assert (zed.said(), zed.said("agent_thought_chunk")) == ("Looking.Done.", "Hmm.")
    assert [(entry.content, entry.status) for entry in zed.of("plan")[0].entries] == [("fix", "in_progress")]
    _, view, edit, create, command, broken, deep = zed.cards()
    assert (view["kind"], view["title"], view["locations"]) == ("read", "view 潮.txt", [{"path": str(path), "line": 5}])
    assert (edit["kind"], edit["status"], edit["locations"][0]["line"]) == ("edit", "completed", 10)
    (diff,) = edit["content"]
    assert "line 9\nten\nline 11\n" in diff["new_text"] == diff["old_text"].replace("line 10", "ten")
    assert create["content"] == [{"type": "diff", "path": str(workspace / "big.txt"), "new_text": "row\n" * 9000}]
    assert (command["kind"], command["status"], broken["status"], deep["status"]) == ("execute", *["failed"] * 3)
    assert command["content"][0]["content"]["text"].startswith("````text\n```\n")
    usage = zed.of("usage_update")[-1]
    assert (usage.used, usage.cumulative_usage.input_tokens) == (110, 700) and usage.cost.amount > 0

    server.script("Again.")
    async with editing("model.base_url=http://127.0.0.1:9") as later:
        (listed,) = (await later.agent.list_sessions(cwd=str(workspace))).sessions
        assert (listed.session_id, listed.title) == (zed.session, "fix it")
        later.session = zed.session
        await later.agent.load_session(cwd=str(workspace), session_id=zed.session, mcp_servers=[])
        assert (later.said("user_message_chunk"), outline(later)) == ("fix it", outline(zed))
        assert await later.say("more") == "end_turn"
        assert len(server.results) == 7
        await later.agent.close_session(session_id=zed.session)
        server.script("From a terminal.")
        assert (await dshconf.arun("and more", f"resume={zed.session}")).text == "From a terminal."


@in_a_loop
async def test_replies_and_output_stream_and_cancel_ends_them(server, minimal, workspace, logged):
    seen, sleep = threading.Event(), unique_sleep()
    pieces = [chunk({"content": f"{number} "}) for number in range(3000)]
    server.script(Raw([pieces[0], seen, *pieces[1:], chunk({}, "stop"), DONE]), bash(f"echo begun; {sleep}"))
    server.script(Raw([chunk({"content": "half"}), HANG]), bash(sleep))
    async with editing(*minimal, start=as_a_command) as zed:
        await zed.new(workspace)
        turn = asyncio.create_task(zed.say("count"))
        await zed.until(zed.said)
        seen.set()
        assert (await turn, zed.said()) == ("end_turn", "".join(f"{number} " for number in range(3000)))

        for ready in (lambda: "text\\nbegun" in str(zed.cards()), lambda: zed.said().endswith("half")):
            turn = asyncio.create_task(zed.say("go"))
            await zed.until(ready)
            changing = zed.agent.set_session_mode(session_id=zed.session, mode_id="read-only")
            assert "middle of a turn" in await zed.refusal(changing)
            await zed.agent.cancel(session_id=zed.session)
            assert await turn == "cancelled"
        assert not running(sleep) and zed.cards()[0]["status"] == "failed" and zed.said().count("half") == 1

        turn = asyncio.create_task(zed.say("go"))
        await zed.until(lambda: running(sleep))
        zed.process.stdin.close()  # the editor quits
        assert await zed.process.wait() == 0
        await asyncio.gather(turn, return_exceptions=True)
    assert not running(sleep)
    assert [end["status"] for end in logged("turn/end")] == ["completed", *["interrupted"] * 3]


@in_a_loop
async def test_the_person_at_the_editor_decides(server, minimal, workspace):
    steps = [bash(f"touch {name}") for name in ("once", "denied", "always", "always")]
    server.script(*steps, call("ask_user", question="Colour?"), "done", bash("touch never"))
    async with editing(*minimal, "plugins.rules.ask=[{command: touch}]", "+tools=[ask_user]", forms=True) as zed:
        await zed.new(workspace)
        zed.verdicts = ["allow_once", "reject_once", "allow_always"]
        await zed.say("go")
        assert [asked.tool_call_id for asked in zed.asked] == [card["tool_call_id"] for card in zed.cards()[:3]]
        assert "touch denied" in zed.asked[1].content[0].content.text
        assert server.results[-1] == "The user answered: blue, to Colour?"
        turn = asyncio.create_task(zed.say("go"))
        await zed.until(lambda: len(zed.asked) == 4)
        await zed.agent.cancel(session_id=zed.session)
        assert await turn == "cancelled"
    assert sorted(path.name for path in workspace.iterdir()) == ["always", "once"]


@in_a_loop
async def test_a_prompt_steers_a_job_wakes_and_a_silence_is_counted(server, minimal, workspace, monkeypatch):
    monkeypatch.setattr(silence, "PATIENCE", 0.05)
    job = call("job", action="start", command="until [ -e go ]; do sleep 0.02; done")
    server.script(Raw([(heard := threading.Event()), *job.pieces(1)]), "steered", "woken")
    async with editing(*minimal, "+tools=[jobs]") as zed:
        await zed.new(workspace)
        first = asyncio.create_task(zed.say("one"))
        await zed.until(zed.cards)
        second = asyncio.create_task(zed.say("two"))
        await zed.until(lambda: b"queue/added" in store.find(zed.session).read_bytes())
        heard.set()
        assert await asyncio.gather(first, second) == ["end_turn"] * 2
        assert server.requests[1].json["messages"][-1]["content"] == "two"
        (workspace / "go").touch()
        await zed.until(lambda: "woken" in zed.said())
    assert (
        zed.cards()[0]["title"].startswith("The provider has sent nothing for")
        and zed.cards()[0]["status"] == "completed"
    )


@in_a_loop
async def test_modes_and_commands(server, workspace, logged):
    (workspace / "AGENTS.md").write_bytes(b"\xff")
    async with editing(f"model.base_url={server.url}") as zed:

        async def under(mode, *steps):
            await zed.agent.set_session_mode(session_id=zed.session, mode_id=mode)
            server.script(*steps, "done")
            await zed.say("go")

        modes = (await zed.new(workspace)).modes
        assert (modes.current_mode_id, len(modes.available_modes)) == ("workspace-write", 4)
        await zed.until(lambda: zed.of("available_commands_update"))
        assert {"model", "plan"} <= {one.name for one in zed.of("available_commands_update")[0].available_commands}
        await zed.say("/plan on")
        await zed.say("/model other-model")
        assert zed.of("current_mode_update")[-1].current_mode_id == "plan"
        await under("read-only", bash("touch refused"))
        await under("workspace-write", bash("touch written"))
        zed.verdicts = ["allow_once"]
        await under("plan", bash("touch early"), call("exit_plan_mode", plan="# Plan"), bash("touch planned"))
        assert zed.of("current_mode_update")[-1].current_mode_id == "workspace-write"
        assert sorted(path.name for path in workspace.iterdir()) == ["AGENTS.md", "planned", "written"]
        assert "AGENTS.md cannot be read; save it as UTF-8" in zed.said()
        assert (logged()[0]["id"], server.requests[-1].json["model"]) == (zed.session, "other-model")

        await zed.say("/cost")
        assert "800 tokens in" in zed.said()
        assert "did you mean /cost" in await zed.refusal(zed.say("/costs"))
        assert "workspace" in await zed.refusal(zed.say("/new workspace=/nowhere/at/all"))
        await zed.say("/fork 2")
        server.script("Branched.")
        await zed.say("/tmp is full")
        zed.updates.clear()
        await zed.agent.load_session(cwd=str(workspace), session_id=zed.session, mcp_servers=[])
        assert (zed.said("user_message_chunk"), zed.said()) == ("go/tmp is full", "doneBranched.")
        assert zed.of("usage_update")[-1].used == 110
        await zed.say("/new")
        assert zed.of("usage_update")[-1].used == 0


@in_a_loop
async def test_attachments_reach_the_model_and_bad_requests_are_explained(server, minimal, workspace):
    link = schema.ResourceContentBlock(name="a b.py", uri="file:///src/a%20b.py#L3")
    pasted = schema.TextResourceContents(uri="file:///src/c.py", text="x = '{{ 1 + 1 }}'")
    image = schema.ImageContentBlock(data=png(9000), mime_type="image/jpeg")
    server.script(failure(500), "ok", failure(401, "bad key"), Reply("cut", finish="length"), bash("true"))
    async with editing(*minimal, "limits.steps=1") as zed:
        await zed.new(workspace)
        await zed.say("See ", link, " and", schema.EmbeddedResourceContentBlock(resource=pasted), "now", image)
        system, user = server.requests[-1].json["messages"]
        assert system["content"] == "You are a helpful software engineer assistant."
        assert user["content"][0]["text"] == (
            "See [a b.py](/src/a b.py#L3) and\n<attached from=\"/src/c.py\">\nx = '{{ 1 + 1 }}'\n</attached>\nnow"
        )
        assert user["content"][1]["image_url"]["url"] == f"data:image/png;base64,{png(2000)}"
        assert "*retry:* attempt 1" in zed.said()
        assert "bad key" in await zed.refusal(zed.say("go"))
        assert (await zed.say("go"), await zed.say("go")) == ("max_tokens", "max_turn_requests")
        for request, complaint in [
            (zed.say(schema.ImageContentBlock(data=png()[:56], mime_type="image/png")), "damaged"),
            (zed.say(schema.AudioContentBlock(data="", mime_type="audio/wav")), "no audio"),
            (zed.agent.prompt(session_id="nope", prompt=[]), "not open"),
            (zed.agent.set_session_mode(session_id=zed.session, mode_id="plan"), "no mode"),
            (zed.new("relative"), "absolute"),
            (zed.new(workspace / "missing"), "not a folder"),
            (zed.agent.load_session(cwd=str(workspace), session_id="0123", mcp_servers=[]), "no session"),
        ]:
            assert complaint in await zed.refusal(request)


@in_a_loop
async def test_the_editors_mcp_servers_are_used_and_not_saved(server, minimal, workspace, logged):
    secret = schema.EnvVariable(name="PLAIN", value="only-the-editor-knows")
    args = ["-IS", str(ROOT / "tests/mcp_raw.py")]
    server.script(call("mcp__my_tools__echo", text="ping"), "done")
    async with editing(*minimal) as zed:
        good = schema.McpServerStdio(name="my tools", command=sys.executable, args=args, env=[secret])
        await zed.new(workspace, [good, schema.McpServerStdio(name="broken", command="false", args=[], env=[])])
        await zed.agent.set_session_mode(session_id=zed.session, mode_id="full-access")
        await zed.say("go")
    assert "ping" in server.results[0] and zed.cards()[0]["status"] == "completed"
    assert zed.said().count("broken") == 1
    assert secret.value not in json.dumps(logged())


def test_stdout_carries_only_the_protocol(cli, server, minimal, workspace, tmp_path):
    (tmp_path / "loud.py").write_text(
        "import os\nprint('imported')\nclass Loud:\n    def mount(self, ctx):\n        os.system('echo mounted; cat')\n"
    )
    (tmp_path / "patch.yaml").write_text("plugins: {loud: {_target_: loud.Loud}}")
    request = {"jsonrpc": "2.0", "id": 1, "method": "session/new", "params": {"cwd": str(workspace), "mcpServers": []}}
    with cli.start("acp", *minimal, "--patch", tmp_path / "patch.yaml", stdin=-1) as process:
        print("not json", json.dumps(request), sep="\n", file=process.stdin, flush=True)
        complaint, reply = (json.loads(process.stdout.readline()) for _ in range(2))
        rest, noise = process.communicate(timeout=300)
    assert complaint["error"]["code"] == -32700 and reply["result"]["sessionId"]
    assert all(json.loads(line)["jsonrpc"] for line in rest.splitlines())
    assert sorted(noise.split()) == ["imported", "mounted"]


def test_without_an_editor_it_says_so(cli):
    with cli.start("acp") as process:
        assert process.stderr.read().startswith("dshconf: acp talks to an editor over pipes")
    assert process.returncode == 2
