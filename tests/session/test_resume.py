import asyncio
import json
import resource
import shutil

import pytest
from scripted import Reply, bash
from support import running, unique_sleep, wait_for

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.session import codec, store
from dshconf.session.events import ConfigChange, Event, Fingerprint, Parent, select
from dshconf.session.requests import config_at, request_at

pytestmark = pytest.mark.usefixtures("in_workspace")


@pytest.fixture
def session(server, minimal):
    """Three steps: two commands and an answer."""

    def record(*overrides):
        server.script(bash("echo one"), bash("echo two"), "done")
        return dshconf.run("first task", *minimal, *overrides).session

    server.fallback = "ok"
    return record


def compose(*args):
    return HydraComposer().compose([*map(str, args)])


def said(request):
    return [message["content"] for message in request.json["messages"][1:]]


def test_a_session_goes_on_as_recorded_whatever_the_defaults_are_now(session, server, home):
    name = session("tools.bash.timeout=7", "prompt.vars.x='\\${kept}'", "output=json", "limits.steps=9")
    (home / "patch.yaml").write_text("model: ollama\ntools: {bash: {description: new}}\nlimits: {steps: 1}")
    assert dshconf.run("more", f"resume={name[:5]}").session == name
    assert server.requests[3].body.startswith(server.requests[2].body[:-2])
    assert "shell is new" in said(server.requests[3])[-2]
    assert not list(select(codec.read(store.find(name)), ConfigChange))
    config = compose("resume=last")
    assert (config["output"], config["limits"]["steps"], config["prompt"]["vars"]) == ("text", 9, {"x": "${kept}"})
    dshconf.run("again", "resume=last")
    assert "".join(said(server.requests[-1])).count("shell is new") == 1


def test_overrides_are_logged_and_last(session, server):
    name = session()
    dshconf.run("more", f"resume={name}", "tools=[editor]", "model.name=other")
    dshconf.run("again", f"resume={name}")
    assert [tool["function"]["name"] for tool in server.requests[-1].json["tools"]] == ["str_replace_editor"]
    events = codec.read(store.find(name))
    assert len(list(select(events, ConfigChange))) == 1
    assert [config_at(events, step)["model"]["name"] == "other" for step in (3, 4)] == [False, True]
    assert [request_at(events, step, HydraComposer()) for step in range(1, 6)] == [r.body for r in server.requests]


def test_each_pick_replaces_only_its_own_part(session, server, home):
    resume = f"resume={session('tools.bash.timeout=7', 'permissions.network=false', '+bundle=[commands]')}"
    assert "11434" in compose(resume, "model=ollama")["model"]["base_url"]
    policy = compose(resume, "permissions=read-only")["permissions"]
    assert (policy["mode"], policy["network"]) == ("read-only", False)
    tools = compose(resume, "tools=[bash]")["tools"]
    assert (list(tools), tools["bash"]["timeout"]) == (["bash"], 7)
    assert "session_commands" in compose(resume, "tools=[]")["plugins"]
    for word in ("bundle=[]", "profile=minimal"):
        assert compose(resume, word)["plugins"].keys() == compose("profile=minimal")["plugins"].keys()
    standard, fresh = compose(resume, "profile=standard"), compose("profile=standard")
    assert (standard["prompt"], standard["plugins"].keys()) == (fresh["prompt"], fresh["plugins"].keys())
    assert standard["model"]["base_url"] == server.url
    narrow = f"resume={session('tools=[bash]')}"
    (home / "patch.yaml").write_text("tools: {editor: {max_output: 99}}")
    tools = compose(narrow, "+tools=[editor]")["tools"]
    assert (list(tools), tools["editor"]["max_output"]) == (["bash", "editor"], 99)


def test_a_patchs_folder_is_recorded_and_shadows_nothing(session, server, tmp_path):
    (folder := tmp_path / "mine/prompt/sections").mkdir(parents=True)
    (folder / "own.j2").write_text("My section.")
    (tmp_path / "mine/config.yaml").write_text("not: [valid")
    (tmp_path / "mine/p.yaml").write_text("prompt: {sections: {own: true}}")
    name = session(f"--patch={tmp_path}/mine/p.yaml")
    dshconf.run("more", f"resume={name}")
    assert server.requests[-1].json["messages"][0]["content"].endswith("My section.")
    assert not list(select(codec.read(store.find(name)), ConfigChange))


def test_secrets_come_back_from_where_they_came_or_are_asked_for(session, server, home, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "from-the-environment")
    name = session("model.headers.x-token=literal", "model.headers.x-b=${oc.env:MY_TOKEN}")
    with pytest.raises(dshconf.ConfigError, match=r"model\.headers\.x-token holds a secret"):
        dshconf.run("more", f"resume={name}")
    (home / "patch.yaml").write_text("model: {base_url: 'http://127.0.0.1:1', headers: {x-token: for-another}}")
    with pytest.raises(dshconf.ConfigError, match="holds a secret"):
        dshconf.run("more", f"resume={name}")
    (home / "patch.yaml").write_text(f"model: {{base_url: '{server.url}', headers: {{x-token: saved}}}}")
    dshconf.run("more", f"resume={name}")
    assert [server.requests[-1].headers[key] for key in ("x-token", "x-b")] == ["saved", "from-the-environment"]
    assert b"from-the-environment" not in store.find(name).read_bytes()


def test_last_prefers_this_workspace_and_skips_subagents(session, minimal, workspace, tmp_path, monkeypatch):
    (tmp_path / "second").mkdir()
    here, elsewhere = session(), session(f"workspace={tmp_path / 'second'}")

    async def subagent():
        async with dshconf.agent_for(*minimal) as agent:
            agent.log.parent = Parent(here, 1, "subagent")
            await agent.run("help")

    asyncio.run(subagent())
    monkeypatch.chdir(tmp_path)
    for word in ("resume=last", "fork=last"):
        with pytest.raises(dshconf.ConfigError, match=f"no session ran in .* The latest is {elsewhere}"):
            compose(word)
    with pytest.raises(dshconf.ConfigError, match="no session ran in"):
        compose("resume=last", f"workspace={tmp_path}")
    monkeypatch.chdir(workspace)
    assert compose("resume=last")["resume"] == here


def test_a_killed_call_is_answered_and_not_run_again(cli, server, minimal, workspace):
    sleep = unique_sleep()
    server.script(bash(f"echo ran >> count; {sleep}"), "ok")
    with cli.start("task=go", *minimal) as process:
        try:
            wait_for(lambda: running(sleep))
            second = cli("resume=last", "task=me too")
        finally:
            process.kill()
    assert (second.returncode, "is open elsewhere" in second.stderr) == (1, True)
    wait_for(lambda: not next(store.entries()).running)
    assert cli("resume=last").stdout == "ok\n"
    assert "outcome is unknown" in server.results[0]
    assert (workspace / "count").read_text() == "ran\n"


def test_a_plugins_events_are_kept_without_the_plugin(server, minimal):
    class Mood(Event, tag="mine/mood"):
        level: int

    async def record():
        async with dshconf.agent_for(*minimal) as agent:
            agent.log.append(Mood(3))
            await agent.run("go")

    server.fallback = "ok"
    asyncio.run(record())
    child = dshconf.run("more", "fork=last").session
    dshconf.run("more", f"resume={child}")
    assert [mood.level for mood in select(codec.read(store.find(child)), Mood)] == [3]


def test_a_full_disk_stops_the_run_and_the_session_resumes(run_on, cli, server, minimal):
    server.script(Reply("x" * 200_000), "ok")
    done = cli("task=go", *minimal, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)))
    assert (done.returncode, done.stderr.count("\n"), "cannot write the session log" in done.stderr) == (1, 1, True)
    assert run_on("resume=last").text == "ok"
    assert b"xxx" in store.torn_file(store.find("last")).read_bytes()


def test_a_log_saved_on_windows_resumes(session, server):
    path = store.find(session())
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    dshconf.run("more", "resume=last")
    assert server.results == ["one", "two"]


def test_a_dry_run_shows_the_next_request_and_changes_nothing(cli, session, server):
    path = store.find(session())
    path.write_bytes(before := path.read_bytes() + b'{"type":"tor')
    shown = cli("request", "resume=last", "task=more", "tools=[bash]").stdout
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    dshconf.run("more", "resume=last", "tools=[bash]")
    assert shown.encode() == server.requests[-1].body


def test_a_fork_branches_after_a_step_and_stands_alone(run_on, session, server):
    path = store.find(parent := session())
    before, events = path.read_bytes(), codec.read(path)
    child = run_on(f"fork={parent}@1", "prompt.sections.identity=false").session
    assert [message["role"] for message in server.requests[-1].json["messages"]] == [
        "user",
        "assistant",
        "tool",
        "user",
    ]
    assert path.read_bytes() == before
    copy = codec.read(store.find(child))
    cut = next(select(copy, ConfigChange)).seq
    assert (copy[0].id, copy[0].parent, copy[1:cut]) == (child, Parent(parent, 1, "fork"), events[1:cut])
    store.delete(path)
    dshconf.run("more", f"resume={child}")
    assert server.results == ["one"]


def test_a_fork_takes_the_config_of_its_step_and_step_zero_starts_over(run_on, session, server):
    name = session()
    dshconf.run("more", f"resume={name}", "model.name=other")
    assert [compose(f"fork={name}{at}")["model"]["name"] == "other" for at in ("@3", "@4", "")] == [False, True, True]
    run_on(f"fork={name}@0")
    assert server.requests[-1].body == server.requests[0].body


def test_a_log_in_another_folder_forks_into_the_store_and_resumes_in_place(session, tmp_path, home):
    path = tmp_path / "a@1" / f"{session(f'plugins.log.folder={tmp_path}/a@1')}.jsonl"
    child, size = dshconf.run("more", f"fork={path}@2").session, path.stat().st_size
    dshconf.run("more", f"resume={path}")
    assert ([entry.id for entry in store.entries()], path.stat().st_size > size) == ([child], True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fork=last@9"], "steps 1 to 3"),
        (["fork=last@x"], "write ID@STEP"),
        (["resume=nope"], "no session 'nope'"),
        (["resume=last", "fork=last"], "not both"),
        (["resume=last"], "nothing to answer"),
    ],
)
def test_mistakes_are_named(run_on, session, words, message):
    session()
    with pytest.raises(dshconf.ConfigError, match=message):
        run_on(*words)


def test_the_fingerprint_follows_the_harness_and_not_the_run(session, tmp_path, workspace, logged):
    def hashes(*overrides):
        name = session("prompt=standard", "prompt.vars.at=${workspace}/src", *overrides)
        (found,) = select(codec.read(next(tmp_path.rglob(f"{name}.jsonl"))), Fingerprint)
        return found.config, found.prompt, found.tools

    first, other = hashes(), shutil.copytree(workspace, tmp_path / "other")
    assert hashes(f"workspace={other}", "task=x", "output=json", f"plugins.log.folder={tmp_path}/logs") == first
    assert hashes(f"world.cache={tmp_path}/cache", f"permissions.hidden=[{tmp_path}/out]") == first
    for word, changed in {
        "tools.bash.timeout=1": [True, False, False],
        "prompt.sections.identity=false": [True, True, False],
        "tools.bash.description=x": [True, False, True],
    }.items():
        assert [a != b for a, b in zip(first, hashes(word), strict=True)] == changed
    assert logged("session/fingerprint")[0]["versions"]["dshconf"] == dshconf.__version__
    assert json.dumps(logged("assistant/message")).count("served-model") == 3
