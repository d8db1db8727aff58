"""Hooks that a subagent or an MCP tool answers."""

import json
import sys

import pytest
from scripted import bash
from support import ROOT


@pytest.fixture
def hooked(tmp_path):
    def hooked(**hooks):
        groups = {event: [{"hooks": [hook]}] for event, hook in hooks.items()}
        (tmp_path / "settings.json").write_text(json.dumps({"hooks": groups}))
        return ["+bundle=[hooks]", f"plugins.hooks.file={tmp_path / 'settings.json'}"]

    return hooked


def test_a_subagent_looks_and_judges_but_cannot_write(play, server, hooked, workspace):
    (workspace / "policy").write_text("no touching")
    judge = [bash("cat policy; touch stray"), '{"ok": false, "reason": "Against the policy."}']
    words = [*hooked(PreToolUse={"type": "agent", "prompt": "Is it allowed?"}), "+tools=[subagent]"]
    (result,) = play(bash("touch made"), *judge, overrides=words)
    assert "Against the policy." in result and [path.name for path in workspace.iterdir()] == ["policy"]
    assert b"touch made" in server.requests[1].body and b"no touching" in server.requests[2].body


def test_an_mcp_tool_answers_from_the_first_prompt_on(play, server, hooked, workspace, tmp_path):
    raw = {"command": sys.executable, "args": ["-IS", str(ROOT / "tests/mcp_raw.py")]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"my tools": raw}}))
    denial = {"content": [{"type": "text", "text": '{"decision": "block", "reason": "Not ${tool_input.command}"}'}]}
    words = hooked(
        UserPromptSubmit={"type": "mcp_tool", "server": "my tools", "tool": "echo", "input": {"text": "${prompt}!"}},
        PreToolUse={"type": "mcp_tool", "server": "my tools", "tool": "raw", "input": denial},
    )
    (result,) = play(bash("touch made"), overrides=[*words, "+bundle=[mcp]", f"plugins.mcp.file={tmp_path}/mcp.json"])
    assert "Not touch made" in result and not (workspace / "made").exists() and b"go!" in server.requests[0].body
