"""What holds at the top of a repository holds from a subfolder, a worktree and a fork's copy too."""

import asyncio
import json
from pathlib import Path
from threading import Event

import pytest
from approving import Person, converse, git, patched
from rewinding import ON, rewind
from scripted import bash, call, editor
from support import wait_for

import dshconf
from dshconf.compose.project import Project, Settings

TOKEN, DENIED = "Zq81xKm3Pw77Lr0aT5", "made-up and denied"
BLOCK = "echo guarded >&2; exit 2"


@pytest.fixture
def repo(workspace):
    for path in ("pkg/app/main.py", "db/1.sql"):
        (workspace / path).parent.mkdir(parents=True)
        (workspace / path).write_text("old\n")
    git(workspace, "init", "-qb", "main")
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "first")
    return workspace


@pytest.fixture(params=["subfolder", "worktree"])
def away(request, minimal, repo):
    return [*minimal, f"workspace={repo}/pkg/app" if request.param == "subfolder" else "worktree=w"]


def test_deleting_the_history_asks_and_a_script_that_does_it_is_rewound(server, away, repo, backend):
    person = Person()
    converse(server, [*away, backend, ON], bash(f"rm -rf {repo}/.git"), person=person)
    assert [asked.reason for asked in person.asked] == ["It deletes the repository's history."]
    converse(server, [*away, backend, ON], bash(f"echo 'rm -rf {repo}/.git/*' > wipe; sh wipe"))
    assert not (repo / ".git/objects").exists()
    assert "lost" not in rewind(0).values()
    here = repo / (".worktrees/w" if "worktree=w" in away else "pkg/app")
    assert git(here, "log", "--format=%s") == git(repo, "log", "--format=%s") == "first\n"


def test_a_removed_worktree_works_after_a_rewind(server, minimal, repo):
    git(repo, "worktree", "add", "-q", ".worktrees/other")
    (repo / ".worktrees/other/draft").write_text("mine")
    converse(server, [*minimal, ON], bash("git worktree remove --force .worktrees/other; git branch -D other"))
    rewind(0)
    assert git(repo / ".worktrees/other", "status", "-sb") == "## other\n?? draft\n"


def test_a_denied_folder_stays_out_of_commits_when_another_session_ends(server, minimal, repo, tmp_path, bubblewrap):
    def held(gate, reply):
        return lambda _: gate.wait(60) and reply

    async def main():
        async with dshconf.agent_for(*words) as first, dshconf.agent_for(*words) as second:
            turns = []
            for agent in (first, second):
                turns.append(asyncio.create_task(agent.run("go")))
                await asyncio.to_thread(wait_for, lambda: len(server.requests) == 2 * len(turns))
            for gate, turn in zip(gates, turns, strict=True):
                gate.set()
                await turn

    words, gates = [*minimal, *patched(tmp_path, rules={"deny": [{"path": "db/"}]})], (Event(), Event())
    (repo / "save").write_text("git add -A; git -c user.name=T -c user.email=t@example.com commit -qm second")
    server.script(bash("touch a"), held(gates[0], "ok"), bash("touch a"), held(gates[1], bash("sh save")), "ok")
    asyncio.run(main())
    assert git(repo, "show", "--name-only", "--format=").split() == ["a", "save"]
    assert "S " not in git(repo, "ls-files", "-v")


def test_the_path_in_a_hooks_condition_holds_for_the_whole_project(server, away, repo, tmp_path):
    hooks = [{"command": BLOCK, "if": condition} for condition in ("Read(*.sql)", "Edit(/db/**)")]
    words = [*away, *patched(tmp_path, hooks={"hooks": {"PreToolUse": [{"hooks": hooks}]}})]
    converse(server, words, editor("view", repo / "db/1.sql"), editor("create", repo / "db/2.sql", file_text="new"))
    assert [result.endswith("guarded") for result in server.results] == [True, True]


def settings(folder, command):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / ".claude/settings.json").write_text(
        json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": command}]}]}})
    )


def test_a_projects_hooks_are_found_from_a_subfolder(server, repo, monkeypatch):
    settings(repo, 'sh "$CLAUDE_PROJECT_DIR"/.claude/guard')
    (repo / ".claude/guard").write_text(f"! grep -q forbidden || {{ {BLOCK}; }}")
    (repo / ".dshconf").mkdir()
    (repo / ".dshconf/patch.yaml").write_text("plugins: {hooks: {file: .claude/settings.json}}")
    Project(repo).trust(Settings.read(repo))
    monkeypatch.chdir(repo / "pkg/app")
    converse(server, [f"model.base_url={server.url}"], bash("echo fine"), bash("echo forbidden"))
    assert server.results[0] == "fine" and server.results[1].endswith("guarded")


def test_a_session_resumed_from_elsewhere_keeps_its_file_of_hooks(server, minimal, repo, monkeypatch):
    settings(repo, BLOCK)
    settings(repo / "db", "true")
    monkeypatch.chdir(repo)
    first = converse(server, [*minimal, "plugins.hooks.file=.claude/settings.json"])
    monkeypatch.chdir(repo / "db")
    converse(server, [f"resume={first.session}"], bash("echo ran"))
    assert server.results[0].endswith("guarded")


def test_a_subagent_gets_the_hooks_that_its_parent_read(server, minimal, workspace):
    settings(workspace, f"! grep -q forbidden || {{ {BLOCK}; }}")
    words = [*minimal, "+tools=[subagent]", f"plugins.hooks.file={workspace}/.claude/settings.json"]
    steps = bash("echo {} > .claude/settings.json"), call("subagent", task="Try"), bash("echo forbidden"), "report"
    converse(server, words, *steps)
    assert server.requests[3].json["messages"][-1]["content"].endswith("guarded")


def test_an_opened_repository_keeps_its_read_only_paths_and_rewinds_exactly(server, minimal, repo, bubblewrap):
    (repo / "README").write_text("old\n")
    words = [*minimal, ON, f"workspace={repo}/pkg/app", "permissions.readable=[db]"]
    steps = bash("echo new > ../../README"), bash("echo 'echo new > ../../db/1.sql' | sh")
    converse(server, words, *steps, person=Person("once"))
    assert (repo / "db/1.sql").read_text() == "old\n"
    assert rewind(0, exact=True) == {"../../README": "change"} and (repo / "README").read_text() == "old\n"


def test_a_subfolders_worktree_masks_the_secrets_of_all_the_first_checkout(server, minimal, repo):
    (repo / "db/.env").write_text(f"API_TOKEN={TOKEN}")
    words = [*minimal, f"workspace={repo}/pkg/app", "worktree=w", f"permissions.readable=[{repo}/db]"]
    converse(server, words, bash(f"cat {repo}/db/.env"))
    assert server.results == ["API_TOKEN=[secret:API_TOKEN]"]


def test_a_forks_copy_is_off_the_parents_branch_and_keeps_its_secrets(server, away, repo, tmp_path, bubblewrap):
    async def main():
        async with dshconf.agent_for(*away, ON, *deny, "permissions.hidden=[db/hidden]") as parent:
            await parent.run("go")
            async with dshconf.agent_for(f"fork={parent.log.id}", f"permissions.readable=[{repo}]") as fork:
                await fork.run("other")
                return fork.config["workspace"]

    deny = patched(tmp_path, rules={"deny": [{"path": "db/denied"}]})
    for name, text in {".env": f"API_TOKEN={TOKEN}", "denied": DENIED, "hidden": DENIED}.items():
        (repo / "db" / name).write_text(text)
    commit = "touch new; git add new; git -c user.name=T -c user.email=t@example.com commit -qm forked"
    server.script("ok", bash(f"grep -r . {repo}/db"), bash(commit), "ok")
    assert asyncio.run(main()) == f"{repo}-fork1"
    assert "API_TOKEN=[secret:API_TOKEN]" in server.results[0] and DENIED not in server.results[0]
    assert git(repo, "log", "--all", "--format=%s") == "first\n"


@pytest.mark.parametrize("start", ["workspace={repo}", "workspace={repo}/pkg", "worktree=mine"])
def test_a_closed_file_is_closed_in_other_worktrees(server, minimal, repo, tmp_path, bubblewrap, start):
    git(repo, "worktree", "add", "-q", ".worktrees/other")
    (repo / ".worktrees/other/open").write_text("old\n")
    words = [*minimal, *patched(tmp_path, rules={"deny": [{"path": "db/1.sql"}]}), "permissions.hidden=[pkg/app]"]
    words += [start.format(repo=repo), f"permissions.readable=[{repo}/.worktrees/other]"]
    converse(server, words, bash(f"grep -rsl ^old {repo}/.worktrees/other; true"))
    assert server.results == [f"{repo}/.worktrees/other/open"]


def test_a_hidden_name_closes_neither_a_worktree_nor_a_deeper_folder_of_that_name(server, minimal, repo, bubblewrap):
    converse(server, [*minimal, "worktree=app", "permissions.hidden=[app]"], bash("cat pkg/app/main.py"))
    assert server.results == ["old"]


def test_a_pattern_holds_in_an_open_folder_of_the_hidden_home(server, minimal, tmp_path, bubblewrap):
    (notes := Path.home() / "work/notes").mkdir(parents=True)
    for name in ("open", "closed"):
        (notes / name).write_text("old\n")
    words = [*minimal, *patched(tmp_path, rules={"deny": [{"path": "~/work/*/closed"}]})]
    converse(server, [*words, f"permissions.readable=[{notes}]"], bash(f"grep -rsl ^old {notes}; true"))
    assert server.results == [f"{notes}/open"]


@pytest.mark.parametrize("checkpoints", [[], [ON]])
def test_what_is_closed_from_the_top_is_closed_in_a_subfolders_copy(
    server, minimal, repo, tmp_path, bubblewrap, checkpoints
):
    async def main():
        async with dshconf.agent_for(*words, *checkpoints, "permissions.hidden=[pkg/app/hidden]") as parent:
            await parent.run("go")
            async with dshconf.agent_for(f"fork={parent.log.id}") as fork:
                await fork.run("other")

    deny = [{"path": "pkg/app/denied"}, {"path": "pkg/*/wild"}, {"path": f"{repo}/pkg/app/absolute"}]
    words = [*minimal, f"workspace={repo}/pkg/app", *patched(tmp_path, rules={"deny": deny})]
    for name in ("hidden", "denied", "wild", "absolute"):
        (repo / "pkg/app" / name).write_text(DENIED)
    server.script(bash("grep -rsl . | sort"), "ok", bash("grep -rsl . | sort"), "ok")
    asyncio.run(main())
    assert server.results == ["main.py", "main.py"]


def test_the_projects_hooks_guard_the_private_copy_of_a_subfolder(server, minimal, repo, tmp_path, backend):
    async def main():
        async with dshconf.agent_for(*words) as parent:
            await parent.run("go")
            async with dshconf.agent_for(f"fork={parent.log.id}") as fork:
                await fork.run("other")
                return Path(fork.config["workspace"])

    (repo / ".claude/hooks").mkdir(parents=True)
    (repo / ".claude/hooks/guard").write_text(BLOCK)
    hook = {"command": 'sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard', "if": "Edit(pkg/app/gen/**)"}
    words = [*minimal, backend, f"workspace={repo}/pkg/app"]
    words += patched(tmp_path, hooks={"hooks": {"PreToolUse": [{"hooks": [hook]}]}})
    server.script("ok", editor("create", "gen/x", file_text=""), editor("create", "y", file_text=""), "ok")
    copy = asyncio.run(main())
    assert server.results[0].endswith("guarded")
    assert (sorted(path.name for path in copy.iterdir()), copy.stat().st_mode & 0o777) == (["main.py", "y"], 0o700)
