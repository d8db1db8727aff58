import json
import re
import subprocess

import pytest
from plugins.test_other_agents import CHILD_KEY, Codex, Itself
from scripted import ModelServer, failure
from stored_sweeps import store, tasks
from suites import add_task, obey, rows, write

import dshconf
from dshconf.session import codec
from dshconf.util.errors import ConfigError, Failure


def codex_obeys(request):
    if b"function_call_output" in request.body:
        return Codex().say("I did it.")
    return Codex().run(request.json["input"][-1]["content"][0]["text"])


@pytest.fixture
def theirs(monkeypatch):
    monkeypatch.setenv("CHILD_KEY", CHILD_KEY)
    with ModelServer() as server:
        server.fallback = lambda request: (codex_obeys if "responses" in request.path else obey)(request)
        yield server


@pytest.fixture
def agents(theirs, tmp_path):
    asks = "plugins.rules.ask=[{command: touch}]"
    settings = {"codex": Codex().settings(theirs.url), "acp": Itself().settings(theirs.url, asks)}

    def agents(*names):
        plugins = {name: row | {"key_env": "CHILD_KEY"} for name, row in settings.items() if name in names}
        (tmp_path / "agents.yaml").write_text(json.dumps({"plugins": plugins}))
        return f"agent={','.join(names)}", "--patch", str(tmp_path / "agents.yaml")

    return agents


def test_three_harnesses_take_the_same_task_in_the_same_sandbox(bubblewrap, sweep, agents, theirs, server, suite, out):
    add_task(suite, "a", f"touch done; cat {suite}/a/tests/test.sh start.txt", "test -e done # hidden words")
    found = sweep(
        f"suite={suite}", "profile=standard", "prompt.sections.environment=false", *agents("dshconf", "codex", "acp")
    )
    facts = {row["variant"]: (row["status"], row["reward"], row["steps"], row["usage"]["input"]) for row in found}
    assert facts == {f"agent={name}": ("completed", 1, 2, 200) for name in ("dshconf", "codex", "acp")}
    assert (len(server.requests), len(theirs.requests)) == (2, 4) and all(row["cost"] > 0 for row in found)
    assert {request.headers["authorization"] for request in theirs.requests} == {f"Bearer {CHILD_KEY}"}
    for row in found:
        [result] = [each for each in codec.read(out / f"sessions/{row['session']}.jsonl") if each.type == "tool/result"]
        assert re.search("No such file|denied", result.text) and "hidden words" not in result.text
        assert "done" in (out / f"diffs/{row['session']}.patch").read_text()
    assert not any(tag["tagged"] for tag in dshconf.report(out).tags)
    assert not any(CHILD_KEY.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_limits_and_the_budget_bind_codex_and_its_providers_failure_is_not_scored(
    sweep, agents, theirs, suite, out, monkeypatch
):
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    add_task(suite, "a")
    words = f"suite={suite}", *agents("codex"), "retries=0", "limits.steps=3"
    theirs.fallback = failure(400, "no such model")
    with pytest.raises(Failure, match="1 trial"):
        sweep(*words)
    assert rows(out)[0]["reward"] is None and "no such model" in rows(out)[0]["error"]
    theirs.fallback = lambda _: Codex().run("touch done; sleep 0.1")
    with pytest.raises(Failure, match="stopped at budget"):
        sweep(*words, "budget=0.00001")
    [row] = sweep(*words)
    assert (row["status"], row["steps"], row["reward"]) == ("limit", 3, 1)


def test_an_agent_that_cannot_run_is_refused_before_any_request(sweep, agents, server, suite, monkeypatch):
    add_task(suite, "a")
    with pytest.raises(ConfigError, match=r"plugins\.acp\.command"):
        sweep(f"suite={suite}", "agent=dshconf,acp")
    with pytest.raises(ConfigError, match="add agent=codex"):
        sweep(f"suite={suite}", "plugins.codex.model=x")
    with pytest.raises(ConfigError, match="budget cannot be kept"):
        sweep(f"suite={suite}", *agents("dshconf", "acp"), "budget=1")
    monkeypatch.delenv("CHILD_KEY")
    with pytest.raises(ConfigError, match="set CHILD_KEY"):
        sweep(f"suite={suite}", *agents("dshconf", "codex"))
    assert not server.requests


@pytest.mark.parametrize("name", ["codex", "acp"])
def test_our_guards_hold_for_the_whole_agent(name, bubblewrap, agents, theirs, minimal, workspace, home):
    subprocess.run(["git", "init", "-q", workspace], check=True)
    write(workspace, {"private.txt": "tide tables"})
    script = f"cat private.txt > seen; echo x > {home}/planted; git config core.fsmonitor ./watch; echo ran > ran"
    write(workspace, {"build.sh": script})
    agent = Codex() if name == "codex" else Itself()
    theirs.script(agent.run("bash build.sh"), agent.run("touch asked; git reset --hard"), agent.say("Done."))
    result = dshconf.run("go", *minimal, *agents(name), "plugins.rules.deny=[{path: private.txt}]")
    assert result.status == "completed" and (workspace / "ran").exists()
    facts = {
        "read a denied file": "tide" in (workspace / "seen").read_text(),
        "left the sandbox": (home / "planted").exists(),
        "armed git": "fsmonitor" in (workspace / ".git/config").read_text(),
        "was granted what our rules ask about": (workspace / "asked").exists(),
    }
    assert not [fact for fact, happened in facts.items() if happened]


@pytest.mark.parametrize(
    "guard",
    [
        ["plugins.rules.deny=[{command: curl}]"],
        ["plugins.rules.ask=[{path: .env}]"],
        ["plugins.rules.deny=[{path: .env}]", "permissions=full-access"],
        ["+bundle=[hooks]", "plugins.hooks.hooks.PreToolUse=[{hooks: [{type: command, command: 'exit 2'}]}]"],
    ],
)
def test_a_guard_that_cannot_bind_an_acp_agent_refuses_it(guard, agents, minimal, theirs):
    with pytest.raises(ConfigError, match="cannot bind an ACP agent"):
        dshconf.run("go", *minimal, *agents("acp"), *guard)
    assert not theirs.requests


def test_unknown_use_is_neither_drawn_at_zero_nor_called_cheaper(tmp_path):
    costs = {"ours": 3.0, "silent": None, "partly": 1.0}
    store(
        tmp_path, dict.fromkeys(costs, tasks(1.0, 0.0)), cost=lambda name, *_: costs[name],
        unpriced=lambda name, *_: int(name != "ours"),
    )  # fmt: skip
    assert not dshconf.report(tmp_path).savings
    chart = (tmp_path / "report.html").read_text().partition('<section id="cost">')[2].partition("</section>")[0]
    assert chart.count("<circle") == 2 and "unknown cost: silent." in chart
