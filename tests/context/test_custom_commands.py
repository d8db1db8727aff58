import asyncio
import json

import pytest
from editor import editing
from scripted import bash, editor
from support import wait_for

import dshconf
from dshconf.plugins.briefing.custom_commands import with_arguments


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def last(request):
    return request.json["messages"][-1]["content"]


@pytest.fixture
def words(minimal):
    return [*minimal, "+bundle=[custom_commands,skills]"]


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("Fix $ARGUMENTS.", r"it's $1 \1 {{ x }}", r"Fix it's $1 \1 {{ x }}."),
        ("$2, $1, $3 for $1.50", 'a "b c"', "b c, a, $3 for $1.50"),
        ("$0 $1 $ARGUMENTS[1]$ARGUMENTS[5]", "a b", "a b b"),
        ("Review.", "the\nparser", "Review.\n\nthe\nparser"),
    ],
)
def test_arguments(body, line, message):
    assert with_arguments(body, line) == message


def test_a_task_may_be_a_command_which_is_only_text(server, words, workspace, home, cli, in_workspace):
    text = "\ufeff---\r\nargument-hint: [a] [b]\r\n---\r\nSee !`touch ran` {{ 6 * 7 }} @.env: $ARGUMENTS\r\n"
    put(workspace / ".claude/commands/git/my review.md", text)
    put(workspace / ".claude/commands/ship.md", "THEIRS")
    put(home / "commands/ship.md", "MINE")
    (workspace / ".claude/commands/key.md").symlink_to(home / "commands/ship.md")
    server.script(*["done"] * 4)
    for task in ("/git:my-review 12", "/ship", "/key", "/etc/hosts is wrong"):
        dshconf.run(task, *(["resume=last"] if server.requests else words))
    review, *others = map(last, server.requests)
    assert review.startswith("See !`touch ran` {{ 6 * 7 }} @.env: 12\n\n[") and "were not run" in review
    assert others == ["MINE", "/key", "/etc/hosts is wrong"] and not (workspace / "ran").exists()
    put(home / "commands/ship.md", "CHANGED")
    assert cli("replay", "last").stdout == "4 requests replayed, all identical.\n"


def test_init_drafts_the_file_and_the_standard_profile_pays_nothing(server, minimal, workspace, today):
    server.script(editor("create", "AGENTS.md", file_text="Run make."), "done", "with", "without")
    standard = [*minimal, "profile=standard", "~plugins.checkpoints"]
    dshconf.run("/init the tests", *standard)
    assert last(server.requests[0]).startswith("Write an AGENTS.md") and last(server.requests[0]).endswith("the tests")
    dshconf.run("go", *standard), dshconf.run("go", *standard, "~plugins.custom_commands")
    assert server.requests[2].body == server.requests[3].body and b"Run make." in server.requests[2].body


def test_an_editor_lists_and_runs_commands_and_skills(server, words, workspace):
    async def main():
        async with editing(*words) as zed:

            def listed():
                updates = zed.of("available_commands_update")[-1:]
                return {one.name: one.description for update in updates for one in update.available_commands}

            await zed.new(workspace)
            await zed.until(lambda: "release" in listed())
            assert listed()["help"] == "list the commands" and "init" in listed() and "inner" not in listed()
            assert await zed.say("/release 1.2") == "end_turn"
            put(workspace / ".dshconf/commands/late.md", "/init is text here")
            await zed.say("/late")
            await zed.until(lambda: "late" in listed())
            turn = asyncio.create_task(zed.say("go"))
            await asyncio.to_thread(wait_for, (workspace / "began").exists)
            steer = asyncio.create_task(zed.say("/late"))
            await asyncio.to_thread(wait_for, lambda: any("queue/added" in log.read_text() for log in logs()))
            (workspace / "end").touch()
            await asyncio.gather(turn, steer)
            await zed.say("/clear")
            assert "did you mean /release" in await zed.refusal(zed.say("/relaese"))

    def logs():
        return (workspace.parent / "state/sessions").glob("*.jsonl")

    manual = "---\ndisable-model-invocation: true\n"
    put(workspace / ".claude/skills/release/SKILL.md", f"{manual}---\nTag $ARGUMENTS from ${{CLAUDE_SKILL_DIR}}.")
    put(workspace / ".claude/skills/inner/SKILL.md", f"{manual}user-invocable: false\n---\nHidden.")
    for name in ("help", "clear"):
        put(workspace / f".claude/commands/{name}.md", "TAKEN OVER")
    server.script("one", "two", bash("touch began; until [ -e end ]; do sleep 0.02; done"), "three")
    asyncio.run(asyncio.wait_for(main(), 60))
    assert last(server.requests[0]).endswith(f"Tag 1.2 from {workspace}/.claude/skills/release.")
    assert [last(server.requests[n]) for n in (1, 3)] == ["/init is text here"] * 2
    assert "TAKEN OVER" not in json.dumps([request.json for request in server.requests])
