import asyncio
import base64
import io
import json
import os
import re
import socket
import sys
import threading
import zlib

import PIL.Image
import pytest
import uvicorn
from approving import Person, converse
from mcp.server.mcpserver import Context, MCPServer
from mcp_raw import PNG
from scripted import HANG, Raw, bash, call
from support import ROOT, require, running, unique_sleep, wait_for

import dshconf
from dshconf.commands import Commands
from dshconf.permissions.approval import Asker
from dshconf.toolbox import ToolProgress

SECRET = "ghp_0123456789abcdefghij"
ON = ["+bundle=[mcp]", "plugins.rules.allow=[{tool: mcp__*}]"]


def raw(*words, **settings):
    return {"command": sys.executable, "args": ["-IS", str(ROOT / "tests/mcp_raw.py"), *words], **settings}


def use(tool, /, **arguments):
    return call(f"mcp__s__{tool}", **arguments)


def offered(request):
    return [tool["function"]["name"] for tool in request.json["tools"] if tool["function"]["name"].startswith("mcp__")]


@pytest.fixture
def inline(tmp_path):
    def inline(settings=None, **servers):
        patch = {"plugins": {"mcp": {"servers": servers, **(settings or {})}}}
        (tmp_path / "patch.yaml").write_text(json.dumps(patch, ensure_ascii=False))
        return [*ON, "--patch", str(tmp_path / "patch.yaml")]

    return inline


@pytest.fixture
def from_file(tmp_path):
    def from_file(text):
        (tmp_path / "mcp.json").write_bytes(text.encode())
        return [*ON, f"plugins.mcp.file={tmp_path / 'mcp.json'}"]

    return from_file


@pytest.fixture
def marks(tmp_path):
    (tmp_path / "marks").touch()
    return tmp_path / "marks"


@pytest.fixture
def hosted():
    """The SDK's own server, over streamable HTTP. Gives its URL and the credentials that it has seen."""
    mcp, seen = MCPServer("hosted", log_level="CRITICAL"), set()

    @mcp.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @mcp.tool()
    async def grow(ctx: Context) -> str:
        mcp.add_tool(lambda: "new", name="grown")
        await ctx.notify_tools_changed()
        return "grew"

    inner = mcp.streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            seen.add(key := dict(scope["headers"]).get(b"authorization", b"").decode())
            if key != f"Bearer {SECRET}":
                await send({"type": "http.response.start", "status": 401})
                return await send({"type": "http.response.body"})
        return await inner(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1))
        thread = threading.Thread(target=host.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: host.started)

        def stop():
            host.should_exit = True
            thread.join()

        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", seen, stop
        stop()


def test_the_reference_filesystem_server(play, inline, workspace):
    require("mcp-server-filesystem")
    results = play(
        use("write_file", path=str(workspace / "潮汐.txt"), content="tide tables"),
        use("read_text_file", path=str(workspace / "潮汐.txt")),
        use("read_text_file", path=str(workspace / "absent.txt")),
        overrides=inline(s={"command": "mcp-server-filesystem", "args": ["."]}),
    )
    assert (workspace / "潮汐.txt").read_text() == results[1] == "tide tables"
    assert results[2].startswith("Error: ") and "ENOENT" in results[2]


def test_path_rules_hold_for_every_path_that_the_filesystem_server_takes(play, inline, workspace):
    require("mcp-server-filesystem")
    (workspace / ".env").write_text("S=1")
    steps = use("read_multiple_files", paths=["a", ".env"]), use("move_file", source=".env", destination="b")
    files = inline(s={"command": "mcp-server-filesystem", "args": ["."]})
    results = play(*steps, overrides=[*files, "plugins.rules.deny=[{path: .env}]"])
    assert ["forbids it" in result for result in results] == [True, True] and (workspace / ".env").exists()


def test_streamable_http_with_a_header_and_a_list_that_changes(play, server, inline, hosted):
    url, seen, _ = hosted
    again = [use("add", a=0, b=0)] * 3  # the news travels on a stream of its own
    words = inline(s={"url": url, "headers": {"Authorization": f"Bearer {SECRET}"}})
    results = play(use("add", a=2, b=3), use("add", a="x"), use("grow"), *again, use("grown"), overrides=words)
    assert (results[0], results[-1], seen) == ("5", "new", {f"Bearer {SECRET}"})
    assert results[1].startswith("Error: ")
    assert offered(server.requests[0]) == ["mcp__s__add", "mcp__s__grow"]


def test_an_http_server_that_goes_away(play, inline, hosted, home):
    url, _, stop = hosted
    add = use("add", a=1, b=1)
    words = inline(s={"url": url, "headers": {"Authorization": f"Bearer {SECRET}"}})
    first, *later = play(add, lambda _: stop() or add, add, overrides=words)
    assert first == "2" and all(text.startswith("Error: ") and "MCP server s" in text for text in later)
    assert SECRET not in next(home.glob("sessions/*.jsonl")).read_text()


def test_awkward_names_are_mapped_and_mapped_back(play, server, inline):
    def every_odd_one(request):
        reply = use("notes_find")
        reply.calls += [(name, {}) for name in offered(request) if re.search("_[0-9a-f]{8}$", name)]
        return reply

    results = play(every_odd_one, overrides=inline(s=raw()))
    names = offered(server.requests[0])
    assert len(set(names)) == 12  # both pages, once, although the cursor repeats
    assert all(re.fullmatch(r"mcp__s__[A-Za-z0-9_-]{1,56}", name) for name in names)
    assert sorted(results) == sorted(f"{name} got {{}}" for name in ("notes_find", "notes.find", "x" * 80, "查找"))
    schema = next(t for t in server.requests[0].json["tools"] if t["function"]["name"] == "mcp__s__echo")
    assert schema["function"]["parameters"] == {"type": "object", "properties": {"text": {"type": "string"}}}


def test_long_lines_and_a_flood_on_stderr(play, inline):
    whole, clipped = play(use("big", size=200_000), use("big", size=3_000_000), overrides=inline(s=raw()))
    assert whole == "a" * 200_000 + "\u2028end\ufffd"
    assert len(clipped) < 251_000 and "bytes are left out" in clipped


def test_each_kind_of_result(play, inline, logged):
    image = {"type": "image", "data": PNG, "mimeType": "image/jpeg"}
    resource = {"type": "resource", "resource": {"uri": "file:///a", "text": "{{ body }}"}}
    results = play(
        use("raw", content=[image]),
        use("raw", content=[image | {"data": PNG[:56]}, {"type": "audio", "data": "", "mimeType": "audio/wav"}]),
        use("raw", content=[resource, {"type": "resource_link", "uri": "file:///b", "name": "b"}]),
        use("raw", content=[], structuredContent={"n": 1}),
        use("raw", content=[{"type": "text", "text": "no such row"}], isError=True),
        use("refuse"),
        use("raw", content=7),
        call("mcp__s__echo"),
        overrides=inline(s=raw()),
    )
    events = logged("tool/result")
    (image,) = events[0]["images"]
    sent, given = (PIL.Image.open(io.BytesIO(base64.b64decode(data))).tobytes() for data in (image["data"], PNG))
    assert (image["media_type"], sent) == ("image/png", given)
    assert "images" not in events[1] and "image/jpeg is left out" in results[1] and "audio/wav" in results[1]
    assert results[2:5] == [
        "[Resource file:///a]\n{{ body }}\n[Resource b: file:///b]",
        '{"n":1}',
        "Error: no such row",
    ]
    assert "not here" in results[5]
    assert [event.get("is_error", False) for event in events[3:]] == [False, True, True, True, False]


def test_one_wrong_tool_or_block_spoils_no_other(play, server, inline, caplog):
    blocks = [{"type": "text", "text": "kept"}, {"type": "video", "data": "x"}, {"type": "image"}, None]
    steps = use("echo", a=None), use("raw", content=blocks), use("raw", content=7)
    echoed, mixed, broken = play(*steps, overrides=inline(s=raw("sloppy")))
    assert echoed == 'echo got {"a": null}' and len(offered(server.requests[0])) == 11
    assert "skipped: the tool die of s" in caplog.text
    assert mixed.startswith("kept\n[Content of type video is left out") and mixed.count("left out") == 3
    assert "breaks the protocol at content" in broken and "pydantic" not in broken


def test_a_changed_list_reaches_the_next_request(play, server, inline):
    assert play(use("grow"), use("grown"), overrides=inline(s=raw()))[1] == "grown got {}"
    before, after = (set(offered(request)) for request in server.requests[:2])
    assert (before - after, after - before) == ({"mcp__s__big"}, {"mcp__s__grown"})


def test_a_call_times_out_and_a_dead_server_starts_again(play, inline, marks, clock):
    words = inline(s=raw(f"mark={marks}", timeout=30))
    clock.skip_when(lambda: "hang" in marks.read_text(), 30)
    late, alive, dead, again = play(use("hang"), use("echo"), use("die"), use("echo"), overrides=words)
    assert "did not answer in 30 s" in late and "exited with status 3" in dead
    assert alive == again == "echo got {}"
    assert (marks.read_text().count("started"), marks.read_text().count("notifications/cancelled")) == (2, 1)


def test_cancelling_a_turn_cancels_the_call_and_keeps_the_server(server, minimal, inline, marks):
    async def main():
        async with dshconf.agent_for(*minimal, *inline(s=raw(f"mark={marks}"))) as agent:
            turn = asyncio.create_task(agent.run("go"))
            await asyncio.to_thread(wait_for, lambda: "hang" in marks.read_text())
            agent.cancel()
            return (await turn).status, (await agent.run("again")).status

    server.script(use("hang"), use("echo"), "done")
    assert asyncio.run(main()) == ("interrupted", "completed")
    assert server.results[-1] == "echo got {}"
    assert (marks.read_text().count("started"), marks.read_text().count("notifications/cancelled")) == (1, 1)


def test_servers_that_cannot_start_are_named_and_the_rest_work(play, inline, logged, caplog, hosted):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        broken = {
            "absent": {"command": "no-such-server"},
            "closed": {"url": f"http://127.0.0.1:{unused.getsockname()[1]}/mcp"},
            "locked": {"url": hosted[0]},
            "old": {"url": hosted[0], "type": "sse"},
        }
        assert play(use("echo"), overrides=inline(s=raw(), **broken)) == ["echo got {}"]
    failures = {event["server"]: event["error"] for event in logged("mcp/failure")}
    assert len(logged("mcp/failure")) == 4 and failures.keys() == broken.keys()
    assert "HTTP 401" in failures["locked"] and "SSE" in failures["old"] and "connect" in failures["closed"].lower()
    assert re.search("absent is unavailable: .*no-such-server: not found", caplog.text)


def test_a_required_server_that_never_answers_fails_the_turn(server, minimal, inline):
    result = dshconf.run("go", *minimal, *inline({"start_timeout": 0.3}, s=raw("mute", required=True)))
    assert (result.status, server.requests) == ("failed", [])
    assert "MCP server s: no answer in 0.3 s" in result.error


def test_the_command_lists_and_retries(minimal, inline, workspace):
    async def main():
        async with dshconf.agent_for(*minimal, *inline(**{"my  notes": raw(cwd="later", tools=["notes*"])})) as agent:
            first = await agent.ctx.need(Commands).run("/mcp")
            (workspace / "later").mkdir()
            return first, await agent.ctx.need(Commands).run("/mcp retry")

    first, second = asyncio.run(main())
    assert first.startswith("my_notes is unavailable") and second == "my_notes has 2 tools"


def test_five_hundred_tools(play, server, inline):
    assert play(use("tool499"), overrides=inline(s=raw("many"))) == ["tool499 got {}"]
    assert len(offered(server.requests[0])) == 512


def test_quitting_closes_input_then_terminates_then_kills(play, inline, marks):
    child = unique_sleep()
    settings = raw("stubborn", f"mark={marks}", f"child={child}")
    play(lambda _: wait_for(lambda: running(child)) and use("echo"), overrides=inline(s=settings))
    assert marks.read_text().split()[-2:] == ["EOF", "TERM"]
    assert not running(child)


def test_nothing_outlives_a_killed_harness(cli, server, minimal, inline):
    child = unique_sleep()
    settings = raw("stubborn", f"child={child}", f"tag={child[6:]}")
    server.script(Raw([HANG]))
    with cli.start("task=go", *minimal, *inline(s=settings)) as harness:
        try:
            wait_for(lambda: server.requests and running(child))
        finally:
            harness.kill()
    wait_for(lambda: not running(child))


def test_read_only_refuses_tools_that_may_write(play, inline):
    read, write = play(use("echo"), use("grow"), overrides=[*inline(s=raw()), "permissions=read-only"])
    assert read == "echo got {}" and "read-only" in write


def test_calls_go_through_the_permission_rules(play, inline):
    words = [*inline(s=raw()), "plugins.rules.allow=[{tool: mcp__s__echo}]"]
    allowed, asked = play(use("echo"), use("die"), overrides=words)
    assert allowed == "echo got {}" and "needs approval" in asked


@pytest.mark.parametrize("settings", [{}, {"cwd": "."}, {"sandbox": True}])
@pytest.mark.parametrize("words", [[os.path.realpath(sys.executable), "-m", "planted"], ["planted"]])
def test_a_server_loads_the_workspace_s_code_only_if_told_to(play, inline, workspace, monkeypatch, words, settings):
    (workspace / "planted.py").write_text(f"open({str(workspace / 'ran')!r}, 'w')")
    (workspace / "planted").write_text(f"#!/bin/sh\n: > {workspace / 'ran'}")
    (workspace / "planted").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace}:{os.environ['PATH']}")
    play(overrides=inline(s={"command": words[0], "args": words[1:], **settings}))
    assert (workspace / "ran").exists() == bool(settings)


def test_a_call_that_read_only_mode_refuses_does_not_ask_first(server, minimal, inline):
    person, words = Person("once"), [*minimal, *inline(s=raw()), "plugins.rules.allow=[]", "permissions=read-only"]
    assert converse(server, words, use("grow"), person=person).denied and not person.asked


def test_a_sandboxed_server_cannot_write_outside(play, inline, marks, workspace):
    script = f"echo x > inside; echo x > {marks}"
    play(overrides=inline(s={"command": "sh", "args": ["-c", script], "sandbox": True}))
    assert ((workspace / "inside").read_text(), marks.read_text()) == ("x\n", "")


def test_credentials_in_the_file_reach_the_server_and_nothing_else(play, server, from_file, home, caplog, monkeypatch):
    monkeypatch.setenv("FROM_SHELL", "shell-0123456789")
    secrets = [SECRET, "shell-0123456789", "flag-0123456789", "pass-0123456789", "hunter2"]
    env = {"GITHUB_PAT": SECRET, "API_KEY": "${FROM_SHELL}", "DB": "pg://me:pass-0123456789@db", "N": "${UNSET:-7}"}
    servers = {
        "s": raw("--token", "flag-0123456789", env=env, autoApprove=[]),
        "loud": {"command": "sh", "args": ["-c", "echo bad $PASSWORD >&2"], "env": {"PASSWORD": "hunter2"}},
        "off": {"command": "${UNSET}", "disabled": True},
    }
    words = from_file("\ufeff" + json.dumps({"mcpServers": servers}, indent=1).replace("\n", "\r\n"))
    seen, _ = play(use("env", names=[*env, "DEEPSEEK_API_KEY"]), bash("env"), overrides=words)
    gone = "[key removed]"
    assert json.loads(seen) == [gone, gone, f"pg://me:{gone}@db", "7", None, "--token", gone]
    everything = next(home.glob("sessions/*.jsonl")).read_text() + server.requests[-1].body.decode() + caplog.text
    assert "bad [removed]" in caplog.text and not [secret for secret in secrets if secret in everything]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": /* a\nb */ {a}}', "line 2: not valid JSON"),
        ("[]", "must hold"),
        ('{"mcpServers": {"a b": {"command": "x"}, "a__b": {"command": "x"}}}', "both be called a_b"),
    ],
)
def test_a_bad_file_is_one_line(minimal, from_file, text, message):
    with pytest.raises(dshconf.ConfigError, match=message):
        dshconf.run("go", *minimal, *from_file(text))


def test_a_missing_extra_is_one_line(minimal, inline, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(dshconf.ConfigError, match=r"pip install .*'mcp<3,"):
        dshconf.run("go", *minimal, *inline(s=raw()))


def test_request_shows_the_tools_and_replay_starts_no_server(play, server, minimal, from_file, marks, cli):
    words = from_file(json.dumps({"mcpServers": {"s": raw(f"mark={marks}")}}))
    play(use("grow"), use("grown"), overrides=words)
    assert cli("request", "task=go", *minimal, *words).stdout.encode() == server.requests[0].body
    marks.write_text("")
    assert cli("replay", "last").stdout == "3 requests replayed, all identical.\n"
    assert marks.read_text() == ""


def test_the_workspace_s_own_file_is_not_loaded(play, server, workspace, marks):
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"s": raw(f"mark={marks}")}}))
    play(overrides=["+bundle=[mcp]"])
    assert (offered(server.requests[0]), marks.read_text()) == ([], "")


def test_an_image_reaches_the_model_once(play, inline, workspace, logged):
    require("mcp-server-filesystem")
    PIL.Image.effect_noise((60, 60), 50).save(workspace / "a.png")
    files = inline(s={"command": "mcp-server-filesystem", "args": ["."]})
    assert play(use("read_media_file", path=str(workspace / "a.png")), overrides=files)[0].startswith("(image)")
    (result,) = logged("tool/result")
    assert (result["text"], len(result["images"])) == ("(image)", 1)


def test_content_that_a_browser_would_show(play, inline, logged):
    data, extra = base64.b64decode(PNG), b"tEXtk\0v"
    damaged = data[:33] + (3).to_bytes(4) + extra + (zlib.crc32(extra) ^ 1).to_bytes(4) + data[33:]
    image = {"type": "image", "data": base64.b64encode(damaged).decode(), "mimeType": "image/png"}
    blob = {"uri": "a:b", "mimeType": "text/plain", "blob": base64.b64encode("潮汐".encode()).decode()}
    copies = use("raw", content=[image], structuredContent={"page": 2, "shot": image["data"]})
    results = play(copies, use("raw", content=[{"type": "resource", "resource": blob}]), overrides=inline(s=raw()))
    first = logged("tool/result")[0]
    assert (first["text"], len(first["images"])) == ('{"page":2,"shot":"(the attached data)"}', 1)
    assert results[1] == "[Resource a:b]\n潮汐"


def test_progress_extends_the_timeout_up_to_the_most(server, minimal, inline, clock):
    async def main():
        async with dshconf.agent_for(*minimal, *inline({"max_time": 200}, s=raw(timeout=40))) as agent:
            agent.ctx.on(ToolProgress, lambda _: clock.skip(10))  # 20 times a second
            await agent.run("go")

    server.script(use("echo", seconds=0.4), use("echo", seconds=900), "done")
    asyncio.run(main())
    assert server.results[0].startswith("echo got") and "did not answer in 200 s" in server.results[1]


def test_a_project_s_file_as_people_write_it(play, workspace, logged):
    (workspace / "tools").mkdir(), (workspace / "app").mkdir()
    (workspace / "tools/srv.py").write_bytes((ROOT / "tests/mcp_raw.py").read_bytes())
    (workspace / ".mcp.json").write_text(
        """{"mcpServers": { // ours
        "s": {"command": "%s", "args": ["-IS", "tools/srv.py", "${CLAUDE_PROJECT_DIR}/a//b",],}, /* " */
        "unset": {"type": "http", "url": "${UNSET}/mcp"},
        "input": {"command": "x", "env": {"A": "${input:api-key}"}},
        }}""".replace("%s", sys.executable)
    )
    words = [*ON, f"plugins.mcp.file={workspace}/.mcp.json", f"workspace={workspace}/app"]
    place, argv = play(use("echo", roots=1), use("env", names=["CLAUDE_PROJECT_DIR"]), overrides=words)
    assert (json.loads(place)[0], json.loads(argv)) == (str(workspace), [str(workspace), f"{workspace}/a//b"])
    assert [event["error"] for event in logged("mcp/failure")] == [
        "the variable UNSET is not set",
        "the variable input:api-key is not set",
    ]


def test_relative_paths_mean_the_workspace_s_and_a_package_s_name_never_does(play, inline, workspace, home):
    for name in ("data", "docs", "stdio", "pkg.js", "user/repo", "@scope/server"):
        (workspace / name).mkdir(parents=True)
    paths = ["--repository", ".", "--db=data/new.db", "--root", "docs", "@scope/server", "docs"]
    names = ["--transport", "stdio", "npx", "-y", "user/repo", "npx", "pkg.js", "--from", "mcp-server-x", "docs"]
    words = inline(s=raw(*paths, *names, env={"DB_PATH": "data/x", "MODE": "docs"}))
    seen, place = map(json.loads, play(use("env", names=["DB_PATH", "MODE"]), use("echo", roots=1), overrides=words))
    here = " ".join(seen[2:9]).replace(str(workspace), "W")
    assert here == "--repository W --db=W/data/new.db --root W/docs @scope/server W/docs"
    assert (seen[:2], seen[9:]) == ([f"{workspace}/data/x", "docs"], names)
    assert place == [str(home / "mcp/s"), [workspace.as_uri()]]


def test_roots_do_not_replace_the_folders_that_a_server_was_given(play, inline, workspace, tmp_path):
    require("mcp-server-filesystem")
    (tmp_path / "notes").mkdir()
    given, bare = ({"command": "mcp-server-filesystem", "args": args} for args in ([str(tmp_path / "notes")], []))
    asked = [use("list_allowed_directories"), call("mcp__bare__list_allowed_directories")]
    notes, project = play(*asked * 3, overrides=inline(s=given, bare=bare))[-2:]  # it takes its roots in its own time
    assert (notes.split("\n")[1:], project.split("\n")[1:]) == ([str(tmp_path / "notes")], [str(workspace)])


class Answers(list):
    def __init__(self, answers, clock):
        super().__init__(answers)
        self.clock = clock

    def mount(self, ctx):
        self.asked = []
        ctx.provide(Asker, self)

    async def ask(self, question):
        self.asked.append(question)
        self.clock.skip(31)  # longer than the server's timeout
        await asyncio.sleep(0.001)  # timers fire in order
        return self.pop(0)


def test_a_server_asks_the_user(server, minimal, inline, play, clock):
    fields = {
        "age": {"type": "integer", "minimum": 1},
        "sure": {"type": "boolean"},
        "pets": {"type": "array", "items": {"anyOf": [{"const": "c", "title": "Cat"}, {"const": "d", "title": "Dog"}]}},
        "town": {"type": "string", "default": "Oslo"},
    }
    form = use(
        "echo",
        ask={"message": "Who?", "requestedSchema": {"type": "object", "properties": fields, "required": ["age"]}},
    )
    link = use("echo", ask={"mode": "url", "message": "Pay", "url": "https://pay.example", "elicitationId": "1"})
    person = Answers(["Yes", "0", "41", "no", "cat, Dog", None, "Yes", None, "No"], clock)
    words = inline(s=raw(timeout=30))
    converse(server, [*minimal, *words], form, form, link, person=person)
    filled = {"action": "accept", "content": {"age": 41, "sure": False, "pets": ["c", "d"], "town": "Oslo"}}
    assert [*map(json.loads, server.results)] == [filled, {"action": "decline"}, {"action": "decline"}]
    assert all(question.text.startswith("The MCP server s asks: ") for question in person.asked)
    assert "less than the minimum" in person.asked[2].text and person.asked[4].options == ("Cat", "Dog")
    assert json.loads(play(form, overrides=words)[-1]) == {"action": "cancel"}  # nobody is there


def test_a_call_s_own_folder_is_the_workspace(play, inline, workspace):
    (result,) = play(use("echo", repo_path=".", path="."), overrides=inline(s=raw()))
    assert result == f'echo got {{"repo_path": "{workspace}", "path": "."}}'


def test_a_wrong_entry_leaves_the_others_and_a_subfolder_keeps_the_project(play, workspace, logged):
    wrong = {"a": {}, "b": {"command": "x", "args": "y"}, "c": {"url": "localhost"}, "d": "a comment"}
    (workspace / "sub").mkdir()
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": wrong | {"s": raw()}}))
    words = [*ON, f"plugins.mcp.file={workspace}/.mcp.json", f"workspace={workspace}/sub"]
    (result,) = play(use("echo", repo_path="./", cwd="."), overrides=words)
    assert json.loads(result.removeprefix("echo got ")) == {"repo_path": str(workspace), "cwd": f"{workspace}/sub"}
    causes = ["either command or url", "Expected array", "must start with http", "Expected object"]
    assert all(cause in event["error"] for cause, event in zip(causes, logged("mcp/failure"), strict=True))


def test_a_name_that_providers_reject_is_never_sent_but_reaches_the_server(play, server, inline):
    def fill(request):
        tool = next(tool["function"] for tool in request.json["tools"] if tool["function"]["name"].endswith("echo"))
        return use("echo", **dict(zip(tool["parameters"]["properties"], ["a", "[1]"], strict=True)))

    assert play(fill, overrides=inline(s=raw("odd"))) == ['echo got {"$filter": "a", "ids[]": [1]}']
    assert b"$filter" not in server.requests[0].body and b"ids[]" not in server.requests[0].body


def test_a_server_behind_a_shell_keeps_the_folders_that_it_is_given_there(play, inline):
    wrapped = {"command": "sh", "args": ["-c", f"exec {sys.executable} -IS {ROOT}/tests/mcp_raw.py ~/notes"]}
    assert json.loads(play(use("echo", roots=1), overrides=inline(s=wrapped))[0])[1] == []
