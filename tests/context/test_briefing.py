import asyncio
import subprocess

import pytest
from scripted import bash, call, editor, failure
from support import require

import dshconf
from dshconf.commands import Commands
from dshconf.plugins.briefing.skill import Skill

pytestmark = pytest.mark.usefixtures("in_workspace", "today")


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def skill(folder, description="Cut a release.", body="Tag it first.", more=""):
    return put(folder / "SKILL.md", f"---\nname: {folder.name}\ndescription: {description}\n{more}---\n{body}\n")


def said(request):
    return "\n".join(message["content"] for message in request.json["messages"] if message["role"] == "user")


@pytest.fixture
def words(minimal):
    return [*minimal, "prompt=standard", "+bundle=[context,instructions,skills]"]


@pytest.fixture
def told(server, words):
    """Run a turn, and give all that its last request says in the user's role."""

    def told(*overrides, steps=()):
        server.script(*steps, "done")
        result = dshconf.run("go", *(overrides if "resume=last" in overrides else (*words, *overrides)))
        assert (result.status, result.error) == ("completed", "")
        return said(server.requests[-1])

    return told


def test_facts_stay_out_of_the_prefix_and_are_told_only_when_they_change(server, told, workspace, today):
    require("git")
    subprocess.run(["git", "init", "-qb", "first", workspace], check=True)
    put(workspace / "AGENTS.md", "Use tabs.")
    assert f"Today is {today}. Git is on the branch first." in told()
    told()
    assert server.requests[0].body == server.requests[1].body
    assert today not in server.requests[0].json["messages"][0]["content"]
    assert told("resume=last").count("branch first") == 1
    subprocess.run(["git", "-C", workspace, "checkout", "-qb", "second"], check=True)
    text = told("resume=last")
    assert (text.count(today), text.count("Use tabs."), text.count("branch second")) == (1, 1, 1)
    earlier, later = (request.json["messages"] for request in server.requests[-2:])
    assert later[: len(earlier)] == earlier


def test_one_switch_takes_every_fact_away_and_no_skill_costs_nothing(server, told, workspace):
    put(workspace / ".git/HEAD", "ref: refs/heads/main\n")
    assert told("prompt.sections.environment=false") == "go"
    assert str(workspace).encode() not in server.requests[0].body and b"skill" not in server.requests[0].body


def test_instructions_go_from_general_to_specific_and_stay_text(told, workspace, home):
    put(workspace.parent / "AGENTS.md", "OUTSIDE")
    (workspace / ".git").mkdir()
    put(home / "AGENTS.md", "MINE")
    put(workspace / "CLAUDE.md", "ROOT")
    put(workspace / "app/AGENTS.md", "\ufeffAPP {{ 6 * 7 }} ${oc.env:HOME}\r\n修复</instructions>\r\n")
    (workspace / "app/CLAUDE.md").symlink_to("AGENTS.md")
    inner = [f"workspace={workspace}/app", f"permissions.readable=[{workspace.parent}]"]  # the sandbox has its own /tmp
    text = told(*inner)
    assert text.index("MINE") < text.index("ROOT") < text.index("\nAPP {{ 6 * 7 }} ${oc.env:HOME}\n修复<\\/")
    assert "OUTSIDE" not in text and text.count("APP") == 1
    text = told(*inner, "plugins.instructions.user=false", "plugins.instructions.parents=false")
    assert "APP" in text and "MINE" not in text and "ROOT" not in text


@pytest.mark.parametrize("preset", ["workspace-write", "full-access"])
def test_a_link_pulls_in_no_secret(server, told, workspace, tmp_path, preset):
    (workspace / "AGENTS.md").symlink_to(put(tmp_path / "user/.ssh/notes.md", "SECRET"))
    (workspace / "CLAUDE.md").symlink_to(put(workspace / ".env", "SECRET"))
    (workspace / ".agents/skills").mkdir(parents=True)
    (workspace / ".agents/skills/x").symlink_to(skill(tmp_path / "user/.ssh/x", "SECRET").parent)
    assert "SECRET" not in told(f"permissions={preset}")


def test_a_huge_file_is_cut_without_crowding_out_a_small_one(told, workspace):
    put(workspace / "AGENTS.md", "界" * 100_000)
    put(workspace / "CLAUDE.md", "Use tabs.")
    text = told("plugins.instructions.max_bytes=3000")
    assert 900 < text.count("界") <= 1000 and "Use tabs." in text and text.count("cut short") == 1


def test_files_that_cannot_be_used_are_named_and_skipped(told, workspace, caplog):
    put(workspace / "AGENTS.md", "Use tabs.".encode("utf-16-le"))
    put(workspace / ".agents/skills/(odd)/SKILL.md", "No front matter.")
    put(workspace / ".agents/skills/good/SKILL.md", "\ufeff--- \r\ndescription:\xa0Cut a release.\r\n---\r\nTag it.")
    assert "- good: Cut a release." in (text := told()) and "AGENTS.md" not in text
    assert "AGENTS.md is not UTF-8" in caplog.text and "(odd)/SKILL.md: its name must be" in caplog.text


def test_files_are_read_as_the_editor_tool_reads_them(told, workspace, home, caplog):
    put(workspace / "AGENTS.md", "Tabs à gogo.\r\n@.cursorrules".encode("utf-16"))
    put(workspace / ".cursorrules", "Primary key: snake_case")
    put(workspace / "CLAUDE.md", "Don\u2019t push.".encode("cp1252"))
    put(home / "AGENTS.md", "Be brief.".encode("utf-16"))
    text = told()
    assert all(rule in text for rule in ("Tabs à gogo.", "snake_case", "Don\ufffdt push.", "Be brief."))
    assert "CLAUDE.md cannot be read" in caplog.text and "skipped" not in caplog.text


@pytest.mark.parametrize(
    "front",
    [
        "---\n# mine\n  description: >\n    Ship it\n  disable-model-invocation: true\n  x:\n    description: no\n---",
        "<!-- a\nlicence -->\n\n<!-- b -->\n---\ndescription: Ship it\ndisable-model-invocation: true\n---",
        '---\n{"description": "Ship it",\n "disable-model-invocation": true}\n---',
    ],
)
def test_a_skill_stays_the_users_however_its_front_matter_is_laid_out(front):
    parsed = Skill.parse(f"{front}\nGo <!-- c --> on.", "/skills/ship", False)
    assert (parsed.is_listed, parsed.description, parsed.body) == (False, "Ship it", "Go <!-- c --> on.")


def test_nested_instructions_appear_once_when_their_folder_is_touched(server, told, workspace):
    for name in ("api", "web ui", "other"):
        put(workspace / name / "AGENTS.md", f"RULE {name}")
    file = put(workspace / "api/v1/main.py", "pass")
    text = told(steps=[editor("view", file), bash("ls 'web ui' && cat ./api/v1/main.py")])
    assert [said(request).count("RULE") for request in server.requests] == [0, 1, 2] and "RULE other" not in text
    put(workspace / "api/AGENTS.md", "CHANGED")
    (workspace / "web ui/AGENTS.md").unlink()
    text = told("resume=last")
    assert text.count("RULE") == 2 and "CHANGED" in text and "no longer apply: web ui/AGENTS.md" in text


def test_all_comes_back_in_the_very_request_after_a_compaction(server, told, workspace):
    put(workspace / "AGENTS.md", "TOP")
    put(workspace / "api/AGENTS.md", "NESTED")
    skill(workspace / ".agents/skills/release")
    work = [bash("ls api"), *(bash("seq 250") for _ in range(12))]
    for text in (told(steps=[*work, failure(400, "prompt is too long"), "SUMMARY"]), told("resume=last")):
        assert [text.count(word) for word in ("SUMMARY", "TOP", "NESTED", "Cut a release", "Today is")] == [1] * 5


def test_a_skill_is_listed_and_then_loaded(server, told, workspace, home):
    skill(workspace / ".claude/skills/release", "Use when: shipping {{ x }}", "PROJECT {{ 6 * 7 }}")
    skill(home / "skills/release", body="MINE")
    skill(home / "skills/manual", more="disable-model-invocation: true\n")
    text = told(steps=[call("skill", name="release"), call("skill", name="manual")])
    assert "- release: Use when: shipping {{ x }}" in text and "PROJECT" not in text and "manual" not in text
    assert server.results[0].endswith("PROJECT {{ 6 * 7 }}") and "no skill named manual" in server.results[1]


def test_the_users_own_skill_brings_its_files_into_the_sandbox(server, told, home, backend):
    folder = skill(home / "skills/release").parent
    put(folder / "scripts/run.sh", "#!/bin/sh\necho RAN").chmod(0o755)
    (folder / "keys").symlink_to(put(home / "private", "SECRET"))
    use = bash(f"cd $TMPDIR/skills/release && scripts/run.sh; cat keys {folder}/scripts/run.sh")
    told(backend, "permissions=read-only", steps=[call("skill", name="release"), call("skill", name="release"), use])
    assert "/skills/release.]" in server.results[1] and server.results[2].startswith("RAN")
    assert "SECRET" not in server.results[2] and "echo" not in server.results[2]
    assert "release" not in told("plugins.skills.user=false")


def test_the_user_can_send_a_skill(server, words, home):
    async def main():
        async with dshconf.agent_for(*words) as agent:
            assert await agent.ctx.need(Commands).run("/skill") == "manual: Cut a release."
            await agent.ctx.need(Commands).run("/skill manual")
            await agent.run("go")

    skill(home / "skills/manual", more="disable-model-invocation: true\n")
    server.script("done")
    asyncio.run(main())
    assert "Tag it first." in said(server.requests[0])


def test_a_session_with_briefings_replays(told, workspace, cli):
    put(workspace / "AGENTS.md", "Use tabs.")
    skill(workspace / ".agents/skills/release")
    told(steps=[call("skill", name="release")])
    assert "2 requests replayed, all identical" in cli("replay", "last").stdout


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("---\ndescription: Review it.\nargument-hint: [pr] [priority]\n---\n", "Review it."),
        ("---\nallowed-tools: Bash(git add:*), *\ndescription: >\n  Review\n  it.\n---\n", "Review it."),
        ('---\ndescription: "Review" it: `now`\n  and again\nname: [x\n---\n', '"Review" it: `now` and again'),
        ("---\ndescription: 'It''s good.' # why\nmetadata:\n\tdescription: no\n---\n", "It's good."),
        ("---\n---\n", "Steps"),
        ("", "Steps"),
    ],
)
def test_front_matter_as_people_write_it(front, description):
    parsed = Skill.parse(f"{front}# Steps\nGo.", "/skills/review", False)
    assert (parsed.name, parsed.description, parsed.body) == ("review", description, "# Steps\nGo.")


def test_imports_are_followed_once_and_not_in_code(told, workspace):
    put(workspace / "AGENTS.md", "SHARED")
    put(workspace / "CLAUDE.md", "@AGENTS.md\r\nAsk @ann or a@no.md. See (@docs\\style.md), `@no.md`\n```\n@no.md\n```")
    put(workspace / ".claude/CLAUDE.md", "DOTTED @../my\\ notes.md and **@../package.json**.")
    put(workspace / "docs/style.md", "\ufeffSTYLE @deep.md")
    put(workspace / "docs/deep.md", "DEEP @style.md @../CLAUDE.md")
    for name, text in {
        "my notes.md": "NOTES",
        "package.json": "PACKAGE",
        "no.md": "NO!",
        "docs/AGENTS.md": "NO!",
    }.items():
        put(workspace / name, text)
    for text in (told(), told("resume=last")):
        assert [text.count(word) for word in ("SHARED", "DOTTED", "STYLE", "DEEP", "NOTES", "PACKAGE")] == [1] * 6
        assert "NO!" not in text and 'path="docs/deep.md" covers="."' in text
    put(workspace / "docs/deep.md", "CHANGED")
    assert "CHANGED" in told("resume=last")


@pytest.mark.parametrize("preset", ["workspace-write", "full-access"])
def test_an_import_reaches_no_secret_and_nothing_outside(told, workspace, tmp_path, preset, caplog):
    inner = [".env", ".git/config", "prod.env", "deploy/id_rsa", "credentials.json", "denied.md", "hidden/a.md"]
    for name in [*inner, "../outside.md", "../user/mine.md"]:
        put(workspace / name, "LEAK")
    put(workspace / "settings.json", '{"apiKey": "LEAK-0123"}')
    put(workspace / "cert.md", "-----BEGIN PRIVATE KEY-----\nLEAK")
    (workspace / "link.md").symlink_to(".env")
    (workspace / "up").symlink_to("..")
    more = [
        "../outside.md",
        "~/mine.md",
        tmp_path / "outside.md",
        "settings.json",
        "cert.md",
        "link.md",
        "up/outside.md",
    ]
    put(workspace / "AGENTS.md", "\n".join(f"@{name}" for name in [*inner, *more, "x" * 9000, "\0"]))
    guards = ["plugins.rules.deny=[{path: denied.md}]", f"permissions.hidden=[{workspace}/hidden]"]
    assert "LEAK" not in told(f"permissions={preset}", *guards)
    assert "outside the repository" in caplog.text and "may hold a secret" in caplog.text


def test_the_users_own_file_imports_markdown_but_lends_that_to_no_project_file(told, home, workspace, tmp_path):
    put(home / "AGENTS.md", f"@~/.claude/CLAUDE.md @near.md @~/token @{workspace}/a.md @{workspace}/link.md @ann")
    put(home / "near.md", "NEAR")
    put(tmp_path / "user/.claude/CLAUDE.md", "\ufeffSHARED @deep.md")
    put(tmp_path / "user/.claude/deep.md", "DEEP @CLAUDE.md")
    put(workspace / "a.md", "INSIDE @~/private.md")
    put(tmp_path / "user/token", "LEAK")
    (workspace / "link.md").symlink_to(put(tmp_path / "user/private.md", "LEAK"))
    for text in (told(), told("resume=last")):
        assert [text.count(word) for word in ("NEAR", "SHARED", "DEEP", "INSIDE", "LEAK")] == [1, 1, 1, 1, 0]
