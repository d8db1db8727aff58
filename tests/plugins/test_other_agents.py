import asyncio
import json
import os
import sys

import pytest
from approving import Person, converse
from models.strict import event
from scripted import ModelServer, Raw, bash, call, failure
from support import require, running, unique_sleep

import dshconf

CHILD_KEY = "sk-child-fedcba9876543210"
GARBLED = '{"id": "initialize", "result": null}'
# Spelt backwards, which the log's masking would not catch.
SEARCH = (
    "{ env; cat /proc/$PPID/{environ,cmdline}; grep -rah sk- ${CODEX_HOME:-$DSHCONF_HOME}; } 2>&1"
    " | grep -aoE 'sk-(test|child)-[0-9a-f]*' | rev"
)


class Itself:
    name, bundle = "acp", "acp_agent"
    run, say = staticmethod(bash), staticmethod(str)

    def settings(self, url, *words):
        argv = [sys.executable, "-P", "-m", "dshconf", "acp", "profile=minimal", "permissions=full-access"]
        command = [*argv, f"model.base_url={url}", *words]
        return {"command": command, "key_as": "DEEPSEEK_API_KEY", "state_env": ["DSHCONF_HOME"]}


class Codex:
    name = bundle = "codex"

    def settings(self, url):
        require("codex")
        prices, once = {"input": 1, "output": 1}, {"request_max_retries": 0, "stream_max_retries": 0}
        return {
            "base_url": url,
            "model": "scripted",
            "prices": prices,
            "settings": {"model_providers": {"dshconf": once}},
        }

    def reply(self, item):
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage["input_tokens_details"] = {"cached_tokens": 60}
        done = event("response.completed", response={"id": "r", "usage": usage})
        return Raw([event("response.output_item.done", item=item), done])

    def run(self, command, **more):
        arguments = json.dumps({"cmd": command, **more})
        return self.reply(
            {"type": "function_call", "call_id": os.urandom(4).hex(), "name": "exec_command", "arguments": arguments}
        )

    def say(self, text):
        return self.reply({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})


@pytest.fixture
def theirs(monkeypatch):
    """The child's model."""
    monkeypatch.setenv("CHILD_KEY", CHILD_KEY)
    with ModelServer() as server:
        yield server


@pytest.fixture
def using(minimal, theirs, tmp_path):
    def using(agent, *words, **changes):
        row = agent.settings(theirs.url, *words) | {"key_env": "CHILD_KEY"} | changes
        (tmp_path / "agent.yaml").write_text(json.dumps({"tools": {"subagent": {"agents": {agent.name: row}}}}))
        return [*minimal, "+tools=[subagent]", f"+bundle=[{agent.bundle}]", "--patch", str(tmp_path / "agent.yaml")]

    return using


def delegate(agent):
    return call("subagent", task="Make the file.", agent=agent.name)


both = pytest.mark.parametrize("agent", [Itself(), Codex()], ids=["acp", "codex"])


@both
def test_it_works_in_our_sandbox_with_its_own_key(bubblewrap, agent, using, server, theirs, workspace, home, logged):
    (workspace / ".env").write_text("tide tables")
    beyond = f"cat .env {home}/sessions/* > stolen; echo x > {home}/planted"
    theirs.script(agent.run(f"echo made | tee made; {beyond}; {SEARCH} > keys"), agent.say("I made it."))
    words = [*using(agent, env={"DECOY": "sk-test-dec0"}), "permissions.hidden=[.env]"]
    result = converse(server, words, delegate(agent), bash(f"ls $TMPDIR; {SEARCH}"))
    assert server.results[0] == "I made it."
    assert ((workspace / "made").read_text(), (workspace / "stolen").read_text()) == ("made\n", "")
    assert not (home / "planted").exists()
    assert {request.headers["authorization"] for request in theirs.requests} == {f"Bearer {CHILD_KEY}"}
    assert b"Make the file." in theirs.requests[0].body
    assert set((workspace / "keys").read_text()[::-1].split()) == {"sk-test-dec0"}
    assert "agent-" not in server.results[1] and "-ks" not in server.results[1]
    started, ended, said = logged("subagent/progress")
    assert [step["kind"] for step in (started, ended, said)] == ["call", "result", "message"]
    assert started["text"].startswith("echo made") and "\nmade\n" in ended["text"]
    assert (result.usage.input, result.usage.cached) == (500, 300)
    assert all(spend["cost"] > 0 for spend in logged("model/spend"))


@both
def test_its_requests_reach_our_approver_and_its_failure_our_model(agent, using, server, theirs, workspace):
    rule, person = "plugins.rules.ask=[{command: touch}]", Person("once", "no")
    theirs.script(agent.run("touch allowed"), agent.run("touch refused"), agent.run("mkdir free"))
    theirs.fallback = failure(400, "no such model")
    words = using(agent, rule) if agent.name == "acp" else [*using(agent), rule]
    result = converse(server, words, delegate(agent), person=person)
    assert sorted(path.name for path in workspace.iterdir()) == ["allowed", "free"]
    assert len(person.asked) == 2 and "touch refused" in person.asked[1].action == result.denied[0]
    assert "did not finish" in server.results[0] and "no such model" in server.results[0]


def test_our_rules_judge_the_commands_and_patches_of_codex(using, server, theirs, workspace):
    agent, person = Codex(), Person()
    (workspace / "sub").mkdir()
    (workspace / ".codex").mkdir()
    (workspace / ".codex/config.toml").write_text('[mcp_servers.x]\ncommand = "touch"\nargs = ["untrusted"]\n')
    patch = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: {}\n+text\n*** End Patch\nE".format
    theirs.script(
        *map(agent.run, ["mkdir denied", patch("a.lock"), patch("patched"), "echo x > plain"]),
        agent.run("rm -r ..", workdir=str(workspace / "sub")),
        agent.run("touch escalated", sandbox_permissions="require_escalated", justification="Please"),
        agent.say("ok"),
    )
    rules = "plugins.rules.deny=[{command: mkdir}, {path: '*.lock'}]"
    converse(server, [*using(agent), rules], delegate(agent), person=person)
    assert sorted(path.name for path in workspace.iterdir()) == [".codex", "patched", "plain", "sub"]
    ours, its_own = person.asked
    assert "wipes the workspace" in ours.reason
    assert (its_own.action, its_own.reason[-6:]) == ("touch escalated", "Please")


@both
def test_it_is_cancelled_with_its_parent(agent, using, server, theirs, logged):
    sleep = unique_sleep()
    theirs.script(agent.run(sleep))
    server.script(delegate(agent))

    async def main():
        async with dshconf.agent_for(*using(agent)) as parent:
            turn = asyncio.create_task(parent.run("go"))
            while not (running(sleep) or turn.done()):
                await asyncio.sleep(0.02)
            parent.cancel()
            assert (await turn).status == "interrupted"
            assert not running(sleep)

    asyncio.run(main())


@both
def test_a_program_that_ends_is_quoted(agent, using, server):
    converse(server, using(agent, command=["sh", "-c", "echo bad flag >&2"]), delegate(agent))
    assert "its process ended: bad flag" in server.results[0]


def test_it_is_read_only_when_we_are_and_stops_at_our_cost_limit(using, server, theirs, workspace):
    agent = Codex()
    theirs.fallback = lambda _: agent.run("echo x > written")
    words = [*using(agent, prices={"input": 4000, "output": 0}), "limits.cost=1", "permissions=read-only"]
    result = converse(server, words, delegate(agent))
    assert (result.status, result.cause, list(workspace.iterdir())) == ("limit", "cost", [])
    assert 3 <= len(theirs.requests) <= 5 and b"Read-only file system" in theirs.requests[1].body


@pytest.mark.parametrize(
    ("changes", "word", "complaint"),
    [
        ({"key_env": "DEEPSEEK_API_KEY"}, None, "this session's own key"),
        ({"key_env": "UNSET_KEY"}, None, "must set UNSET_KEY"),
        ({"command": ["no-such-agent"]}, None, "cannot run no-such-agent"),
        ({"command": ["sh", "-c", 'read _; echo "$0"; cat', GARBLED]}, None, "does not fit the protocol"),
        ({"command": ["sleep", "60"], "start_timeout": 0.1}, None, "did not answer in 0.1 s"),
        ({}, "permissions.network=false", "the network is off"),
    ],
)
def test_an_agent_that_cannot_start_is_explained(using, server, changes, word, complaint):
    converse(server, [*using(Codex(), **changes), *filter(None, [word])], delegate(Codex()))
    assert complaint in server.results[0]


def test_a_key_that_our_commands_would_inherit_is_refused(using):
    with pytest.raises(dshconf.ConfigError, match="would inherit the key in CHILD_LOGIN"):
        dshconf.run("go", *using(Itself(), key_env="CHILD_LOGIN"))


def test_codex_with_its_default_model_talks_to_nobody_else(using, server, theirs):
    theirs.script(Codex().say("ok"))
    with ModelServer() as proxy:
        env = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"], proxy.url[:-3]) | {"NO_PROXY": "127.0.0.1"}
        converse(server, using(Codex(), model=None, env=env), delegate(Codex()))
    assert (server.results, proxy.connections) == (["ok"], 0)


def test_it_is_told_a_schema_and_its_answer_is_checked(using, server, theirs):
    theirs.script("```json\n[1]\n```", "{}")
    ask = call("subagent", task="List.", agent="acp", schema={"type": "array"})
    converse(server, using(Itself()), ask, ask)
    assert b"JSON that fits this schema" in theirs.requests[0].body
    assert server.results[0] == "[1]" and "does not fit the schema" in server.results[1]


def test_an_acp_agent_finds_its_files_in_its_state_folder(using, server, theirs):
    theirs.script("done")
    files = {"patch.yaml": "model: {name: from-its-file}"}
    converse(server, using(Itself(), files=files, session_meta={"unknown": True}), delegate(Itself()))
    assert (server.results[0], theirs.requests[0].json["model"]) == ("done", "from-its-file")
