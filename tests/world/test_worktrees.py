import pytest
from podman import IMAGE
from scripted import bash, call
from test_worktree import git, repository  # noqa: F401

import dshconf


@pytest.mark.parametrize("kind", ["ssh", "image"])
def test_a_goal_and_both_kinds_of_worktree_in_another_world(kind, request, server, minimal, repository):  # noqa: F811
    if kind == "ssh":
        world = request.getfixturevalue("sshd").words
    else:
        world = [*request.getfixturevalue("podman").words, f"world.image={IMAGE}", "world.folder=/app"]
    child = [call("subagent", task="t", worktree=True), bash("echo child > a"), "REPORT"]
    server.script(*child, "done", bash("echo session > a"), "done")
    result = dshconf.run("go", *minimal, *world, "+tools=[subagent]", "worktree=w", "verify=grep session a")
    assert (result.status, result.steps) == ("completed", 4) and "holds uncommitted files" in server.results[0]
    texts = [
        (repository / folder / "a").read_text() for folder in ("", ".worktrees/w", ".worktrees/w/.worktrees/subagent-1")
    ]
    assert texts == ["old\n", "session\n", "child\n"] and git(repository, "status", "--porcelain") == ""
