"""A rewind beside the worktrees of subagents and of other sessions."""

import asyncio
import threading

import pytest
from rewinding import ON, on_timeline, rewind
from scripted import bash, call, editor
from support import wait_for
from test_worktree import git, repository  # noqa: F401

import dshconf
from dshconf.plugins.checkpoints.plugin import Checkpoints
from dshconf.util.errors import Failure


@pytest.fixture
def sibling(repository):  # noqa: F811
    git(repository, "worktree", "add", "-q", ".worktrees/other")
    (repository / ".worktrees/.gitignore").write_text("*\n")
    (repository / ".worktrees/other/draft").write_text("unsaved")
    return repository / ".worktrees/other"


def test_a_childs_worktree_stays_and_so_does_an_edit_made_meanwhile(play, repository):  # noqa: F811
    def user(_):
        threading.Thread(target=save).start()
        return bash("touch started; until rm saved; do sleep 0.02; done; echo new > a")

    def save():
        wait_for((repository / ".worktrees/subagent-1/started").exists)
        (repository / "inner/b").write_text("mine")
        (repository / ".worktrees/subagent-1/saved").touch()

    steps = call("subagent", task="t", worktree=True), user, "REPORT", bash("touch own")
    play(*steps, overrides=[ON, "+tools=[subagent]"])
    assert on_timeline(lambda timeline: timeline.preview("0")).kept == [".worktrees/subagent-1", "inner/b"]
    assert rewind(0) == {"own": "delete"}
    assert git(repository / ".worktrees/subagent-1", "diff", "--name-only") == "a"


def test_only_a_path_named_in_full_is_rewound_there(play, sibling, tmp_path):
    unnamed = "echo 'cd .worktrees/other; echo theirs > a; rm draft; touch new' | sh; echo own > a"
    play(bash(unnamed), editor("create", sibling / "named", file_text="x"), overrides=[ON])
    assert rewind(0) == {"a": "change", ".worktrees/other/named": "delete"}
    assert rewind(0, exact=True)[".worktrees/other/draft"] == "create"
    rewind("undo")
    assert (sibling / "a").read_text() == "theirs\n" and (sibling / "new").exists()
    on_timeline(lambda timeline: timeline.export("1", str(tmp_path / "copy"), True))
    assert (tmp_path / "copy/a").exists() and not (tmp_path / "copy/.worktrees").exists()


def test_a_worktree_that_the_agent_deleted_comes_back(play, sibling):
    play(bash("rm -rf .worktrees"), overrides=[ON])
    assert not sibling.exists()
    rewind(0)
    assert git(sibling, "status", "--porcelain") == "?? draft"


def test_last_is_the_named_worktrees_session(shell, cli, repository):  # noqa: F811
    shell("touch there", overrides=[ON, "worktree=w"])
    shell("touch here", overrides=[ON])
    words = ["rewind", "last@0", "app.confirm=false"]
    assert "no session ran in" in cli(*words, "worktree=other").stderr
    assert cli(*words, "worktree=w").returncode == 0
    assert (repository / "here").exists() and not (repository / ".worktrees/w/there").exists()


def test_a_rewind_waits_for_a_child_in_the_same_folder(server, minimal, workspace):
    async def main():
        async with dshconf.agent_for(*minimal, ON, "+tools=[subagent]") as agent:
            turn = asyncio.create_task(agent.run("go"))
            await asyncio.to_thread(wait_for, (workspace / "started").exists)
            timeline = agent.ctx.need(Checkpoints).timeline
            with pytest.raises(Failure, match="still working"):
                await timeline.preview("0")
            (workspace / "gate").touch()
            await turn
            return [change.path for change in (await timeline.preview("0")).edits]

    server.script(call("subagent", task="t"), bash("touch started; until rm gate; do sleep 0.02; done"), "REPORT", "ok")
    assert asyncio.run(main()) == ["started"]


@pytest.mark.parametrize(
    ("command", "branch"),
    [
        ("git checkout -qb feature; COMMIT", "feature"),
        ("git checkout -qb feature; COMMIT; git checkout -q -", "feature"),
        ("COMMIT; git checkout -q --detach HEAD~", "subagent-1"),
    ],
)
def test_the_parent_is_told_where_a_childs_commits_are(play, server, repository, command, branch):  # noqa: F811
    commit = "git -c user.name=T -c user.email=t@example.com commit -qm work --allow-empty"
    play(
        call("subagent", task="t", worktree=True),
        bash(command.replace("COMMIT", commit)),
        "REPORT",
        overrides=["+tools=[subagent]"],
    )
    assert f"are on the branch {branch}," in server.results[-1]
