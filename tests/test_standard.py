"""The parts of the standard profile, together."""

import asyncio
import json

import pytest
from approving import Person, converse, git, patched
from scripted import Reply, bash, call, editor
from support import require

import dshconf
from dshconf.commands import Commands
from dshconf.loop import LimitReached
from dshconf.models.base import ModelCall
from dshconf.plugins.notices import Notice
from dshconf.plugins.subagents.base import Spawned

ROWS = {
    "tools": "bash editor grep glob read_image jobs todo ask_user web_fetch subagent",
    "plugins": "rules stale_edits spill repeats plan compaction environment instructions skills",
}


@pytest.fixture
def standard(minimal):
    require("rg")
    return [*minimal, "profile=standard", "~plugins.checkpoints"]


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def skill(workspace, name):
    put(workspace / ".agents/skills" / name / "SKILL.md", f"---\ndescription: About {name}.\n---\nDo {name}.\n")


def sent(server):
    return "".join(request.body.decode() for request in server.requests)


def live(words, use):
    async def main():
        async with dshconf.agent_for(*words) as agent:
            return await use(agent)

    return asyncio.run(main())


@pytest.mark.parametrize("row", [f"{table}.{name}" for table, names in ROWS.items() for name in names.split()])
def test_each_row_can_be_removed_alone(server, standard, workspace, row):
    calls = [bash("echo shell > a"), editor("create", "b", file_text="edit"), call("grep", pattern="shell|edit")]
    assert converse(server, [*standard, f"~{row}"], Reply(calls=[each.calls[0] for each in calls])).text == "done"
    failed = [result for result in server.results if result.startswith(("Error", "There is no tool"))]
    assert len(failed) == (row in ("tools.bash", "tools.editor", "tools.grep"))
    assert (workspace / "a").exists() == (row != "tools.bash") and (workspace / "b").exists() == (row != "tools.editor")


@pytest.mark.parametrize("word", ["permissions=workspace-write", "permissions=full-access"])
def test_a_denied_path_reaches_the_model_through_no_reader(bubblewrap, server, standard, workspace, word):
    for name in (".env", "vendor/AGENTS.md", "CLAUDE.md", "private/notes.md"):
        put(workspace / name, f"needle CLASSIFIED {name}")
    put(workspace / "open.txt", "needle")
    (workspace / "AGENTS.md").symlink_to("private/notes.md")
    skill(workspace, "CLASSIFIED")
    deny = "plugins.rules.deny=[{path: .env}, {path: vendor/}, {path: CLAUDE.md}, {path: private}, {path: .agents}]"
    readers = [
        ("grep", {"pattern": "needle"}),
        ("grep", {"pattern": "needle", "include": "private/*.md"}),
        ("glob", {"pattern": "*"}),
        ("read_image", {"path": "vendor/a.png"}),
        ("job", {"action": "start", "command": "cat .env"}),
    ]
    child = call("subagent", task="look"), Reply(calls=readers), "report"
    assert converse(server, [*standard, word, deny], Reply(calls=readers), *child).text == "done"
    assert "CLASSIFIED" not in sent(server) and server.results[0].startswith("open.txt\n1:needle")
    assert server.results[2] == "open.txt" and all("forbids it" in result for result in server.results[3:5])


def test_a_job_is_no_way_around_a_rule_for_bash(server, standard, workspace):
    rules, person = ["plugins.rules.ask=[{tool: bash}]", "plugins.rules.allow=[{command: ls}]"], Person()
    starts = [call("job", action="start", command=command) for command in ("touch a", "ls")]
    converse(server, [*standard, *rules], *starts, call("job", action="wait", id=1), person=person)
    assert [request.action for request in person.asked] == ["touch a"] and not (workspace / "a").exists()
    assert "exited with code 0" in server.results[2]


def test_grep_skips_a_denied_file_that_appears_later(server, standard, workspace):
    def later(_):
        put(workspace / "api/.env", "needle CLASSIFIED")
        return call("grep", pattern="needle")

    converse(server, [*standard, "plugins.rules.deny=[{path: .env}]"], bash("true"), later)
    assert server.results[1].startswith("No matches")


@pytest.mark.parametrize("mode", ["workspace-write", "full-access"])
def test_plan_mode_lets_every_tool_look_and_none_change(server, standard, workspace, mode):
    put(workspace / "a.txt", "needle")
    skill(workspace, "release")
    looks = [
        *bash("cat a.txt").calls,
        *editor("view", "a.txt").calls,
        ("grep", {"pattern": "needle"}),
        ("glob", {"pattern": "*.txt"}),
        ("read_image", {"path": "a.txt"}),
        ("todo", {"todos": []}),
        ("ask_user", {"question": "Which?"}),
        ("skill", {"name": "release"}),
        ("web_fetch", {"url": "not an address"}),
    ]
    changes = [
        *bash("touch b").calls,
        *editor("str_replace", "a.txt", old_str="needle", new_str="pin").calls,
        ("job", {"action": "start", "command": "touch c"}),
        ("job", {"action": "wait", "id": 1}),
    ]
    steps = Reply(calls=looks + changes), call("subagent", task="change"), Reply(calls=changes), "report"
    person = Person()
    result = converse(server, [*standard, f"permissions={mode}"], *steps, person=person, before=["/plan"])
    assert (result.text, result.denied, person.asked) == ("done", [], [])
    assert server.results[0].strip() == "needle" and "Read-only file system" in server.results[12]
    assert sorted(path.name for path in workspace.iterdir()) == [".agents", "a.txt"]
    assert (workspace / "a.txt").read_text() == "needle"


def test_a_summary_keeps_the_task_list_the_approved_plan_and_the_briefings(server, standard, workspace):
    put(workspace / "AGENTS.md", "Use tabs.")
    skill(workspace, "release")

    def todo(status):
        return call("todo", todos=[{"content": "Port the parser", "status": status}])

    async def use(agent):
        await agent.ctx.mount({"person": Person("no", "once")})
        await agent.run("go")
        for _ in range(2):
            await agent.ctx.need(Commands).run("/compact")
            await agent.run("go on")

    plans = [call("exit_plan_mode", plan=text) for text in ("Rewrite it all.", "Port it in place.")]
    server.script(*plans, todo("pending"), todo("in_progress"), "paused", "First summary.")
    server.script(todo("completed"), "finished", "Second summary.", "done")
    live([*standard, "plugins.plan.start=true"], use)
    first, second = (json.dumps(server.requests[index].json["messages"]) for index in (6, 9))
    for text in ("Port it in place.", "Use tabs.", "release: About release.", "Today is"):
        assert first.count(text) == second.count(text) == 1
    assert "in_progress: Port the parser" in first and "Rewrite it all" not in first and "pending" not in first
    assert "Port the parser" not in second and "Plan mode is on" not in first


def test_hooks_know_every_tool_by_claude_codes_name(server, standard, workspace, tmp_path):
    skill(workspace, "release")
    seen = tmp_path / "seen"
    hooks = {"PreToolUse": [{"hooks": [{"command": f"cat >> {seen}; exit 2", "sandbox": False}]}]}
    calls = [
        ("bash", {"command": "ls"}),
        ("job", {"action": "start", "command": "ls"}),
        ("job", {"action": "list"}),
        ("todo", {"todos": []}),
        ("ask_user", {"question": "Which?"}),
        ("subagent", {"task": "look"}),
        ("exit_plan_mode", {"plan": "None."}),
        ("load", {"name": "release"}),
    ]
    words = "+bundle=[hooks]", "plugins.skills.name=load", *patched(tmp_path, hooks={"hooks": hooks})
    converse(server, [*standard, *words], *(Reply(calls=[each]) for each in calls))
    names = [json.loads(line)["tool_name"] for line in seen.read_text().splitlines()]
    assert names == ["Bash", "Bash", "job", "TodoWrite", "AskUserQuestion", "Agent", "ExitPlanMode", "Skill"]


def test_a_front_end_takes_the_warnings_of_a_subagent_too(server, standard, tmp_path, caplog):
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "echo broken >&2; exit 1"}]}]}
    taken = []

    async def use(agent):
        agent.ctx.on(Notice, lambda notice: taken.append(notice.take()))
        await agent.run("go")

    server.script(call("subagent", task="look"), bash("ls"), "report", "done")
    live([*standard, "+bundle=[hooks]", *patched(tmp_path, hooks={"hooks": hooks})], use)
    assert len(taken) == 1 and "exit code 1: broken" in taken[0] and "broken" not in caplog.text


def test_a_ready_row_can_extend_itself_to_every_descendant(server, standard):
    async def ceiling(call, proceed):
        if len(server.requests) == 2:
            raise LimitReached("budget", "the money is gone")
        return await proceed(call)

    async def use(agent):
        agent.ctx.on(Spawned, lambda spawned: spawned.child.wrap(ModelCall, ceiling))
        return await agent.run("go")

    server.script(call("subagent", task="child"), call("subagent", task="grandchild"), "done")
    assert live(standard, use).text == "done"
    assert len(server.requests) == 3 and "the money is gone" in server.results[0]


def test_ordinary_work_never_prompts_and_sees_no_exporter_headers(server, standard, workspace, monkeypatch):
    require("git")
    git(workspace, "init", "-q")
    for name in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
        monkeypatch.setenv(name, "authorization=CLASSIFIED")
    steps = [
        editor("create", "src/a.py", file_text="print(1)\n"),
        bash("sed -i s/1/2/ src/a.py && mkdir -p build && cd build && rm -rf * && cd .. && git add -A && env"),
        editor("str_replace", "src/a.py", old_str="2", new_str="3"),
        call("job", action="start", command="rm -r build; cat src/a.py > $TMPDIR/copy; cat $TMPDIR/copy"),
        call("job", action="wait", id=1),
    ]
    person = Person()
    assert converse(server, standard, *steps, person=person).denied == person.asked == []
    assert server.results[-1].startswith("print(3)") and "PATH=" in server.results[1]
    assert "CLASSIFIED" not in sent(server)
