"""The events that are about neither a prompt nor the running of a call."""

import asyncio
import json

import pytest
from approving import Person, converse, patched
from scripted import bash, call, failure

import dshconf
from dshconf.commands import Commands
from dshconf.plugins.hooks import lifecycle
from dshconf.util.errors import Failure

ASKING = "plugins.rules.ask=[{command:touch}]"
RECORD = "cat >> seen"


@pytest.fixture
def hooked(minimal, tmp_path):
    def hooked(**commands):
        hooks = {event: [{"hooks": [{"command": command}]}] for event, command in commands.items()}
        return [*minimal, "+bundle=[rules,hooks,context]", *patched(tmp_path, hooks={"hooks": hooks})]

    return hooked


@pytest.fixture
def seen(workspace):
    return lambda: [json.loads(line) for line in (workspace / "seen").read_text().splitlines()]


def test_a_permission_request_is_answered_by_the_hook_or_else_announced(server, hooked, workspace, seen):
    def answers(**decision):
        return f"echo '{json.dumps({'hookSpecificOutput': {'decision': decision}})}'"

    script = f"""case $(cat) in
    *'touch yes'*) {answers(behavior="allow")};;
    *'touch no'*) {answers(behavior="deny", message="Not today.")};;
    *'touch other'*) {answers(behavior="allow", updatedInput={"command": "ls"})};;
    esac"""
    words, person = [*hooked(PermissionRequest=script, Notification=RECORD), ASKING], Person("no")
    converse(server, words, bash("touch yes"), bash("touch no"), bash("touch other"), person=person)
    assert sorted(path.name for path in workspace.iterdir()) == ["seen", "yes"]
    assert "Not today." in server.results[1] and [one.action for one in person.asked] == ["touch other"]
    assert [(one["notification_type"], one["message"]) for one in seen()] == [
        ("permission_prompt", "Allow this? touch other")
    ]


def test_a_sessions_course(server, hooked, workspace, seen, monkeypatch):
    monkeypatch.setattr(lifecycle, "_IDLE_SECONDS", 0)
    events = "SessionStart SessionEnd SubagentStart PostToolBatch PostCompact StopFailure Notification"
    commands = dict.fromkeys(events.split(), RECORD) | {"PreCompact": f"{RECORD}; test -e go || exit 2"}

    async def main():
        async with dshconf.agent_for(*hooked(**commands), "+tools=[subagent]") as agent:
            await agent.run("go")
            with pytest.raises(Failure, match="PreCompact hook blocked"):
                await agent.ctx.need(Commands).run("/compact")
            (workspace / "go").touch()
            await agent.ctx.need(Commands).run("/compact the API")
            agent.waits = False  # as in a conversation
            await agent.run("again")
            while "idle_prompt" not in (workspace / "seen").read_text():
                await asyncio.sleep(0.01)

    server.script(call("subagent", task="look"), "looked", "done", "SUMMARY", failure(401))
    asyncio.run(asyncio.wait_for(main(), 120))
    details = ("source", "trigger", "error", "reason", "notification_type")
    assert [" ".join([one["hook_event_name"], *filter(None, map(one.get, details))]) for one in seen()] == [
        "SessionStart startup", "SubagentStart", "PostToolBatch", "PreCompact manual", "PreCompact manual",
        "PostCompact manual", "SessionStart compact", "StopFailure authentication_failed", "Notification idle_prompt",
        "SessionEnd other",
    ]  # fmt: skip
    assert "looked" in seen()[2]["tool_calls"][0]["tool_response"] and seen()[4]["custom_instructions"] == "the API"
    assert "SUMMARY" in seen()[5]["compact_summary"]
