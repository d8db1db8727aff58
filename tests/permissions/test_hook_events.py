"""Hooks beside the other parts: the rules, failed tools, subagents and the inbox."""

import asyncio

import pytest
from approving import converse, patched
from scripted import bash, call, editor
from support import wait_for

import dshconf
from dshconf.loop import Inbox


def group(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"command": command, **more}]}]


@pytest.fixture
def hooked(minimal, tmp_path):
    return lambda **hooks: [*minimal, *patched(tmp_path, hooks={"hooks": hooks})]


def test_a_hook_cannot_read_what_the_rules_deny(server, hooked, bubblewrap, workspace):
    (workspace / "secrets.yaml").write_text("made up")
    words = [*hooked(SessionStart=group("cat secrets.yaml; echo Tried")), "plugins.rules.deny=[{path: secrets.yaml}]"]
    converse(server, words)
    assert (b"Tried" in server.requests[0].body, b"made up" in server.requests[0].body) == (True, False)


def test_only_a_failed_tool_fires_the_failure_hook(server, hooked):
    hooks = group("grep -q '\"error\":' && echo Look first. >&2; exit 2", "Read")
    converse(server, hooked(PostToolUseFailure=hooks), editor("view", "missing"), editor("view", "."))
    assert ["Look first." in result for result in server.results] == [True, False]


def test_a_subagents_stop_fires_its_own_hook(server, hooked):
    hooks = group("grep -q '\"stop_hook_active\":true' || { echo Go on. >&2; exit 2; }")
    converse(server, [*hooked(SubagentStop=hooks), "+tools=[subagent]"], call("subagent", task="look"), "half", "whole")
    assert b"Go on." in server.requests[2].body
    assert "whole" in server.results[0]


def test_a_background_hook_wakes_the_model(server, hooked, workspace):
    hooks = group("until [ -e go ]; do sleep 0.01; done; echo Tests fail. >&2; exit 2", asyncRewake=True)

    async def main():
        async with dshconf.agent_for(*hooked(PostToolUse=hooks)) as agent:
            await agent.run("one")
            (workspace / "go").touch()
            await asyncio.to_thread(wait_for, lambda: agent.ctx.need(Inbox).urgent)
            await agent.run("two")

    server.script(bash("true"), "done", "done")
    asyncio.run(main())
    assert b"Tests fail." in server.requests[-1].body
