import subprocess

import pytest
from scripted import bash

import dshconf


def git(folder, *words):
    return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def repository(workspace):
    (workspace / "inner").mkdir()
    for name in ("a", "inner/b"):
        (workspace / name).write_text("old\n")
    for words in ("init -qb main", "config user.name t", "config user.email t@example.com", "add .", "commit -qm one"):
        git(workspace, *words.split())
    return workspace


def test_a_session_works_in_its_worktree_and_is_found_there_again(server, minimal, repository, monkeypatch):
    monkeypatch.chdir(repository)
    server.script(bash("echo new > a; git commit -qam two"), "done", "elsewhere", bash("cat a"), "again")
    session = dshconf.run("go", *minimal, "worktree=fix").session
    assert git(repository, "show", "fix:a") == "new" and git(repository, "status", "--porcelain") == ""
    dshconf.run("other", *minimal)
    assert dshconf.run("more", "worktree=fix", "resume=last").session == session and server.results[-1] == "new"


@pytest.mark.parametrize("worktree", [[], ["worktree=w"]])
def test_from_a_subfolder_what_is_hidden_at_the_top_is_hidden(shell, repository, bubblewrap, worktree):
    for name in ("private", "keys"):
        (repository / name).mkdir()
        (repository / name / "x").write_text("made-up-0451")
    closed = [
        "permissions.hidden=[private,inner]",
        "plugins.rules.deny=[{path: keys/x}]",
        f"permissions.readable=[{repository}]",
    ]
    results = shell(f"cd {repository}; cat a */x", overrides=[f"workspace={repository}/inner", *worktree, *closed])
    assert results[0].startswith("old") and "0451" not in results[0]


def test_from_a_subfolder_what_was_hidden_stays_hidden(shell, repository, bubblewrap):
    inner = repository / "inner"
    for name in ("hidden", "denied"):
        (inner / name).write_text("made-up-0451")
    closed = ["permissions.hidden=[hidden]", "plugins.rules.deny=[{path: denied}]"]
    results = shell(
        "pwd; ls", f"cd {inner}; cat h*", f"cd {inner}; cat d*", overrides=[f"workspace={inner}", "worktree=w", *closed]
    )
    assert results[0] == f"{inner}/.worktrees/w/inner\nb" and "0451" not in "".join(results)


def test_a_link_in_its_place_opens_no_other_folder(minimal, repository):
    (repository / "inner/.git").touch()
    (repository / ".worktrees").mkdir()
    (repository / ".worktrees/w").symlink_to(repository / "inner")
    with pytest.raises(dshconf.ConfigError, match="symbolic link"):
        dshconf.run("go", *minimal, "worktree=w")


@pytest.mark.parametrize(("name", "problem"), [("w", "not a git repository"), ("../w", "a worktree's name")])
def test_a_mistake_is_named_and_leaves_nothing(minimal, workspace, name, problem):
    with pytest.raises(dshconf.ConfigError, match=problem):
        dshconf.run("go", *minimal, f"worktree={name}")
    assert not any(workspace.iterdir())
