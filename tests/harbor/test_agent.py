"""The real `harbor run`, on a task of our own."""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest
from harbor.cli.main import app
from harbor.models.trajectories import Trajectory
from scripted import bash, call, failure
from sshd import SSHD, Sshd
from support import KEY, ROOT, free_port, require, running, unique_sleep
from typer.testing import CliRunner

import dshconf

INSTRUCTION = "Start the tide server; it's ${urgent} 修复"


@pytest.fixture
def sleeps():
    commands = unique_sleep(), unique_sleep()
    yield commands
    for pid in (pid for command in commands for pid in running(command)):
        os.kill(pid, signal.SIGKILL)


@pytest.fixture
def harbor(tmp_path, server, monkeypatch):
    require("ssh", SSHD, "bwrap")
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.chdir(tmp_path)

    def run(overrides, check="true"):
        files = {
            "instruction.md": INSTRUCTION,
            "task.toml": '[agent]\ntimeout_sec = 600\n[environment.env]\nDB_PASSWORD = "part-of-the-task"\n',
            "environment/Dockerfile": "FROM scratch\n",
            "tests/test.sh": f"#!/bin/bash\nif {check}; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
        }
        for name, text in files.items():
            (tmp_path / "task" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "task" / name).write_text(text)
        words = ["run", "-p", "task", "-o", "jobs", "--yes", "--agent", "dshconf.harbor.agent:Dshconf"]
        words += ["-m", "deepseek/deepseek-v4-pro", "--ak", f"overrides=model.base_url={server.url} {overrides}"]
        words += ["--ak", f"python={sys.executable}"]
        words += ["--env", "ssh_environment:SshEnvironment"]
        words += [f"--ek={pair}" for pair in (f"sshd={sshd.folder}", f"port={sshd.port}", f"root={tmp_path}/root")]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    with Sshd(tmp_path / "sshd") as sshd:
        yield run


def outcome(tmp_path, done):
    found = [*tmp_path.glob("jobs/*/*/result.json")]
    assert len(found) == 1, done.output
    result, atif = json.loads(found[0].read_text()), found[0].parent / "agent/trajectory.json"
    assert atif.exists(), result["exception_info"]
    return result, Trajectory.model_validate_json(atif.read_text())


def test_a_task_that_leaves_a_server(harbor, server, tmp_path, sleeps):
    look = "echo $PWD $DB_PASSWORD; cat /proc/$PPID/{cmdline,environ}; env"
    server.script(
        bash("(for _ in $(seq 6000); do echo log || exit; [ -e ask ] && break; sleep .1; done; echo log && >answer) &"),
        bash(f"{sleeps[0]} & echo one two one >words; {look}"),
        call("word_count", path="words", word="one"),
        call("subagent", task="look around"),
        "nothing to report",
        "done",
    )
    check = "touch /app/ask && timeout 300 sh -c 'until [ -e /app/answer ]; do sleep .1; done'"
    done = harbor(f"+tools=[subagent] --patch {ROOT}/examples/own_tool/patch.yaml", check)
    result, atif = outcome(tmp_path, done)

    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 1})
    assert running(sleeps[0])
    first = server.requests[0]
    assert (first.json["model"], first.headers["authorization"]) == ("deepseek-v4-pro", f"Bearer {KEY}")
    assert any(message["content"] == INSTRUCTION for message in first.json["messages"])
    tools = {tool["function"]["name"] for tool in first.json["tools"]}
    assert "grep" in tools and not tools & {"job", "ask_user"}
    assert "/app part-of-the-task" in server.results[1] and "tide server" not in server.results[1]
    assert "LC_CTYPE" not in server.results[1]
    assert server.results[2] == "2"

    used = result["agent_result"]
    assert (used["n_input_tokens"], used["n_cache_tokens"], used["n_output_tokens"]) == (600, 360, 60)
    assert used["cost_usd"] == atif.final_metrics.total_cost_usd == pytest.approx(570.24e-6)
    assert len(atif.subagent_trajectories) == 1
    assert used["metadata"]["status"] == "completed" and used["metadata"]["fingerprint"]["prompt"]
    assert sorted(os.listdir(tmp_path / "root/app")) == ["answer", "ask", "words"]
    assert KEY not in done.output + server.results[1]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert "tide server" not in (tmp_path / "commands").read_text()


def test_the_time_limit_stops_the_agent_and_keeps_its_record(harbor, server, tmp_path, sleeps):
    server.script(bash(f"{sleeps[0]} &"), bash(f"touch late; {sleeps[1]}"))
    check = "[ -e /app/late ] && [ ! -e /installed-agent/dshconf/pid ]"
    result, atif = outcome(tmp_path, harbor("patch=[reference]", check))
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert running(sleeps[0]) and not running(sleeps[1])
    assert [step.source for step in atif.steps] == ["system", "user", "agent", "agent"]
    assert result["agent_result"]["cost_usd"] == pytest.approx(190.08e-6)


def test_a_killed_harness_keeps_its_record(harbor, server, tmp_path):
    server.script(bash("kill -KILL $(cat /installed-agent/dshconf/pid)"))
    result, atif = outcome(tmp_path, harbor("profile=minimal"))
    assert result["exception_info"]["exception_type"] == "NonZeroAgentExitCodeError"
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert (result["agent_result"]["n_input_tokens"], atif.steps[-1].tool_calls[0].function_name) == (100, "bash")


def test_a_failing_model_is_an_error(harbor, server, tmp_path):
    server.script(failure(402, "no balance left"))
    result, _ = outcome(tmp_path, harbor("profile=minimal"))
    assert "no balance left" in result["exception_info"]["exception_message"]


def test_the_reference_preset_is_pinned(server, minimal):
    """If this fails, scores from before and after the change cannot be compared: pin the old value in the patch."""
    server.script("done")
    dshconf.run("go", "patch=[reference]", *(word for word in minimal if not word.startswith("profile=")))
    body = server.requests[0].json
    assert hashlib.sha256(json.dumps(body.pop("tools")).encode()).hexdigest()[:16] == "f373e59a1597dbc4"
    assert body.pop("messages")[0]["content"] == "You are a helpful software engineer assistant."
    assert body == {
        "model": "deepseek-v4-pro",
        "max_tokens": 256000,
        "thinking": {"type": "enabled"},
        "reasoning_effort": "high",
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def test_a_bad_override_starts_nothing(harbor, tmp_path):
    done = harbor("profile=minimul")
    assert done.exit_code and "minimul" in done.output and "Traceback" not in done.output
    assert not (tmp_path / "root").exists()
