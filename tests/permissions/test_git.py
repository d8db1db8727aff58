"""Ordinary git asks nothing, and nothing that would make the user's own git run a program outlasts a call."""

import asyncio
import os
import random
import subprocess
import sys
import zipfile

import pytest
from approving import Person, converse, git, patched
from scripted import bash, editor
from support import require, wait_for

import dshconf
from dshconf.plugins.git import config_file
from dshconf.plugins.git.watch import RepositoryWatch

PYTHON = os.path.realpath(sys.executable)
HOOK = "printf '#!/bin/sh\\ntouch ~/ran\\n' > {0}; chmod +x {0}".format


@pytest.fixture(autouse=True)
def repository(workspace, tmp_path):
    require("git")
    (tmp_path / "user/.gitconfig").write_text("[include]\npath = me\n[init]\ndefaultBranch = main\n")
    (tmp_path / "user/me").write_text("[user]\nname = T\nemail = t@example.com\n")
    (workspace / "app").mkdir()
    for name in ("top", "app/a", "secrets.yaml"):
        (workspace / name).write_text("old\n")
    subprocess.run("git init -q && git add . && git commit -qm one", shell=True, cwd=workspace, check=True)


def settings(folder):
    return git(folder, "config", "--local", "--list")


def test_a_days_work_asks_nothing(server, minimal, backend, workspace):
    require("npm")
    (workspace / "dep").mkdir()
    (workspace / "dep/package.json").write_text('{"name": "dep", "version": "1.0.0"}')
    (workspace / "package.json").write_text("{}")
    (workspace / ".gitignore").write_text(".venv\nnode_modules\n")
    (workspace / "test_a.py").write_text("import unittest\nclass A(unittest.TestCase):\n    def test(self): pass\n")
    serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]); s.accept()"
    with zipfile.ZipFile(workspace / "d-1-py3-none-any.whl", "w") as wheel:
        about = {"METADATA": "Name: d\nVersion: 1\n", "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""}
        for name, text in {"d.py": "", **{f"d-1.dist-info/{name}": text for name, text in about.items()}}.items():
            wheel.writestr(name, text)
    bundled = f"$({PYTHON} -c 'import ensurepip; print(ensurepip.__path__[0])')/_bundled"
    pip = f"python $(ls {bundled}/pip-* /usr/share/python-wheels/pip-* 2>/dev/null | head -1)/pip"
    commands = [
        f"{PYTHON} -m venv --without-pip .venv && . .venv/bin/activate && python -m unittest -q",
        f"{pip} install -q --no-index d-1-*.whl && python -c 'import d'",
        "npm install --silent --offline --no-audit ./dep",
        f'python -uc "{serve}" > port & until test -s port; do sleep 0.01; done; : </dev/tcp/127.0.0.1/$(<port)',
        "git checkout -qb work && git add . && git commit -qm two && git branch -m fix && git config user.name U",
        "git init -q --bare $TMPDIR/r.git && git remote add origin $TMPDIR/r.git && git push -qu origin fix main:other",
        "git checkout -q --track origin/other && git merge -q fix",
        "echo new > top && git stash -q && git stash pop -q && git worktree add -q tree",
        "git clone -q . copy && git -c protocol.file.allow=always submodule add -q $PWD/copy sub",
        "git worktree remove tree && git branch -qD tree && git gc -q",
    ]
    person = Person()
    converse(server, [*minimal, backend], *(bash(f"{command} && echo ok") for command in commands), person=person)
    assert [result[-300:] for result in server.results if not result.endswith("ok")] == []
    assert person.asked == []
    assert {"branch.fix.remote=origin", "branch.other.remote=origin"} <= set(settings(workspace).split())


PLANTS = {
    ".git/config": "git config user.name kept; git config core.fsmonitor 'touch ~/ran'",
    ".git/hooks/pre-commit": f'echo "{HOOK(".git/hooks/pre-commit")}" > s; sh s',
    ".git/commondir": "echo ../elsewhere > .git/commondir",
    ".git/hooks": "mkdir -p h; mv .git/hooks old; ln -s ../h .git/hooks",
    "a/b/.git/config": "git init -q a/b; git -C a/b config include.path ../x",
    "bare/config": "git init -q --bare bare; printf '[alias]st = !x' >> bare/config",
    "app/.git": "echo gitdir: $TMPDIR/g > app/.git",
    ".git/worktrees/t/config.worktree": "git worktree add -q t; "
    "git config -f .git/worktrees/t/config.worktree core.pager x",
    ".git/modules/sub/hooks/post-checkout": "git -c protocol.file.allow=always submodule add -q ./ sub; "
    + HOOK(".git/modules/sub/hooks/post-checkout"),
    ".git/rebase-merge/git-rebase-todo": "mkdir .git/rebase-merge; echo 'exec x' > .git/rebase-merge/git-rebase-todo",
    "a/b/.git/hooks/update": HOOK("a/b/.g?t/hooks/update.sample")
    + "; cd a/b/.g?t/hooks; mv update.sample update; cd -",
}


def check_plants(server, words, workspace):
    person = Person()
    converse(server, words, *map(bash, PLANTS.values()), person=person)
    assert [request.action.split(":")[0] for request in person.asked] == [f"keep {workspace}/{p}" for p in PLANTS]
    assert "+\tfsmonitor = touch ~/ran" in person.asked[0].diff
    assert "declined" in server.results[0]
    assert "user.name=kept" in settings(workspace)
    texts = [workspace / path for path in PLANTS if path.endswith(("config", "worktree", "todo"))]
    assert not any(word in path.read_text() for path in texts for word in ("fsmonitor", "../x", "!x", "pager", "exec"))
    assert not any(
        os.path.lexists(workspace / path) for path in PLANTS if workspace / path not in texts and path != ".git/hooks"
    )
    assert not (workspace / ".git/hooks").is_symlink()


def test_what_would_run_a_program_is_undone_unless_approved(server, minimal, backend, workspace):
    check_plants(server, [*minimal, backend], workspace)


def test_an_approved_change_stays_and_so_do_the_users_own(server, minimal, backend, workspace):
    git(workspace, "config", "core.hooksPath", "hooks")
    git(workspace, "config", "core.editor", "vi")
    (workspace / "hooks").mkdir()
    for hook in (workspace / "hooks/pre-push", workspace / ".git/hooks/pre-push"):
        hook.write_text("mine")
    person = Person("once")

    async def main():
        async with dshconf.agent_for(*minimal, backend) as agent:
            await agent.ctx.mount({"person": person})
            server.script(editor("create", ".git/hooks/pre-commit", file_text="true"), bash("true"), "done")
            await agent.run("go")
            git(workspace, "config", "alias.st", "status")
            steps = "git status", "git config core.editor x", "echo x >> hooks/pre-push", "rm .git/hooks/pre-push"
            server.script(*map(bash, steps), "done")
            await agent.run("go")

    asyncio.run(main())
    assert len(person.asked) == 4
    assert {"core.editor=vi", "alias.st=status"} <= set(settings(workspace).split())
    hooks = ".git/hooks/pre-commit", ".git/hooks/pre-push", "hooks/pre-push"
    assert [(workspace / hook).read_text() for hook in hooks] == ["true", "mine", "mine"]


def test_an_approved_hooks_folder_is_watched_from_then_on(server, minimal, workspace):
    (workspace / ".husky/_").mkdir(parents=True)
    (workspace / ".husky/pre-commit").write_text("npm test")
    person, steps = Person("once"), ["git config core.hooksPath .husky/_", "echo x >> .husky/pre-commit"]
    converse(server, minimal, *map(bash, steps), person=person)
    assert len(person.asked) == 2
    assert ("hookspath" in settings(workspace), (workspace / ".husky/pre-commit").read_text()) == (True, "npm test")


def test_a_remote_that_the_agent_can_write_to_is_watched(server, minimal, backend, workspace):
    make = "r=$XDG_CACHE_HOME/r; git init -q --bare $r; git remote add o $r"
    result = converse(
        server, [*minimal, backend], bash(make), bash(HOOK("$r/hooks/update")), bash("ls $r/hooks/update")
    )
    assert (len(result.denied), "No such file" in server.results[2]) == (1, True)


def test_background_work_and_a_cancelled_call_are_judged_too(server, minimal, backend, workspace):
    async def reached(name):
        await asyncio.to_thread(wait_for, (workspace / name).exists)

    def later(name):
        return f"(until test -e {name}; do sleep 0.01; done; git config core.pager x; touch {name}.done; sleep 99) &"

    async def main():
        async with dshconf.agent_for(*minimal, backend) as agent:
            server.script(bash("git config core.pager x; touch set; sleep 99"))
            turn = asyncio.create_task(agent.run("go"))
            await reached("set")
            agent.cancel()
            assert (await turn).denied
            assert "pager" not in settings(workspace)
            server.script(bash(later("one") + later("two")), "done", "done")
            await agent.run("go")
            (workspace / "one").touch()
            await reached("one.done")
            assert (await agent.run("go")).denied
            assert "pager" not in settings(workspace)
            (workspace / "two").touch()
            await reached("two.done")

    asyncio.run(main())
    assert "pager" not in settings(workspace)


def test_a_session_beside_another_does_not_bring_its_hook_back(server, minimal, workspace):
    def until(name):
        return f"until test -e {name}; do sleep 0.01; done"

    async def main():
        async with dshconf.agent_for(*minimal) as one, dshconf.agent_for(*minimal) as other:
            server.script(bash(f"{HOOK('.git/hooks/update')}; touch planted; {until('seen')}"))
            first = asyncio.create_task(one.run("go"))
            await asyncio.to_thread(wait_for, (workspace / "planted").exists)
            server.script(bash(f"touch seen; {until('over')}"), "done", "done")
            second = asyncio.create_task(other.run("go"))
            assert (await first).denied
            (workspace / "over").touch()
            assert not (await second).denied

    asyncio.run(main())
    assert not (workspace / ".git/hooks/update").exists()


def test_a_kill_leaves_nothing_behind(cli, server, minimal, backend, workspace, home):
    deny = ["plugins.rules.deny=[{path: secrets.yaml}]"] if backend.endswith("landlock") else []
    server.script(bash(f"{HOOK('.git/hooks/pre-commit')}; touch set; sleep 99"))
    process = cli.start(*minimal, "task=go", backend, *deny)
    wait_for((workspace / "set").exists)
    process.kill()
    process.communicate()
    wait_for(lambda: not list(home.glob("git/*.state")))
    assert not (workspace / ".git/hooks/pre-commit").exists()
    assert "S " not in git(workspace, "ls-files", "-v")
    assert "touch ~/ran" in next(home.glob("git/removed/*/changes.diff")).read_text()


def test_git_leaves_denied_files_alone(bubblewrap, shell, workspace):
    for name in ("secrets.yaml", ".env", "top"):
        (workspace / name).write_text("new\n")
    exclude = (workspace / ".git/info/exclude").read_text()
    commands = [
        "git stash -qu && git stash pop -q",
        "git checkout -qb b && git add -A && git commit -qam two",
        "git checkout -q main && git reset -q --hard b",
        "git read-tree HEAD; ! git commit -qam three 2>/dev/null",
    ]
    overrides = ["plugins.rules.deny=[{path: secrets.yaml}, {path: .env}]", "plugins.rules.shipped.hard_reset=null"]
    assert shell(*commands, overrides=overrides) == ["(no output)"] * 4
    assert git(workspace, "show", "--format=", "--name-only") == "top\n"
    assert git(workspace, "status", "--short") == " M secrets.yaml\n?? .env\n"
    assert (workspace / "secrets.yaml").read_text() == "new\n"
    assert (workspace / ".git/info/exclude").read_text() == exclude
    assert shell("git commit -qam none >/dev/null", overrides=["plugins.rules.deny=[{path: app/}, {path: '*.yaml'}]"])
    assert git(workspace, "rev-list", "--count", "HEAD") == "2\n"


def test_from_a_subfolder_path_rules_hold_in_the_whole_repository(server, minimal, workspace):
    require("bwrap")
    (workspace / "conf").mkdir()
    for name in ("conf/private", "conf/asked"):
        (workspace / name).write_text("made-up")
    rules = [
        "plugins.rules.deny=[{path: secrets.yaml}, {path: conf/private}]",
        "plugins.rules.ask=[{path: conf/asked}]",
    ]
    named = [f"cat ../{name}" for name in ("secrets.yaml", "conf/private", "conf/asked")]
    steps = *named, "cd ..; echo top secrets.* conf/priv* | xargs -n1 sh -c 'cat $0' 2>&-; git status -s secrets*"
    result = converse(server, [*minimal, *rules, f"workspace={workspace}/app"], *map(bash, steps))
    assert result.denied[:3] == named
    assert server.results[3] == "old"


def test_from_a_subfolder_git_works_and_one_approval_opens_the_rest(server, minimal, backend, workspace):
    words, person = [*minimal, backend, f"workspace={workspace}/app"], Person("no", "once")
    edit = editor("str_replace", "../top", old_str="old", new_str="new")
    inside = (
        "git checkout -qb b && echo new > a && git add . && git commit -qm two && git checkout -q main && cat ../top"
    )
    steps = (
        bash(f"export X=kept; mkdir in; {inside}; cd in"),
        edit,
        edit,
        bash("git commit -qam top; echo $X ${PWD##*/}"),
    )
    converse(server, words, *steps, bash("git config core.pager x"), person=person)
    assert server.results[0] == "old"
    assert server.results[3].endswith("kept in")
    assert "-old\n+new" in person.asked[0].diff
    assert [request.action.split()[0] for request in person.asked] == ["write", "write", "keep"]
    assert converse(server, words, bash("git checkout -q b")).denied == [person.asked[0].action]
    assert git(workspace, "branch", "--show-current") == "main\n"
    (workspace / "package.json").write_text("{}")
    assert converse(server, words, bash("npm install")).denied == [person.asked[0].action]
    converse(server, words, bash("git checkout -q b"), person=Person("always"))
    assert converse(server, words, bash("git checkout -q main")).denied == []
    assert (git(workspace, "status", "--short"), (workspace / "top").read_text()) == ("?? package.json\n", "new\n")


def test_config_files_are_read_as_git_reads_them(tmp_path):
    pieces = [
        "[core]",
        '[a "b\\"]"]',
        "[A.b]",
        "\n",
        "\n",
        "\n",
        "\r\n",
        "\r",
        " ",
        "k",
        "Ke = v",
        "=",
        '"',
        "\\",
        "#",
        ";",
    ]
    chance, compared = random.Random(1), 0
    for _ in range(600):
        text = "[s]" + "".join(chance.choices(pieces, k=chance.randrange(12)))
        try:
            ours = [entry.key for entry in config_file.entries(text)]
        except ValueError:
            continue
        theirs = subprocess.run(["git", "config", "-f", "-", "-lz"], input=text.encode(), capture_output=True)
        if not theirs.returncode:
            assert ours == [row.partition("\n")[0] for row in theirs.stdout.decode().split("\0")[:-1]], text
            compared += 1
    assert compared > 100


def test_the_users_own_changes_beside_a_server_come_back_after_closing(server, minimal, backend, workspace, home):
    hook = workspace / ".git/hooks/pre-commit"

    async def main():
        async with dshconf.agent_for(*minimal, backend) as agent:
            server.script(bash("while sleep 0.01; do echo >> ticks; done &"), "done")
            await agent.run("go")
            git(workspace, "config", "core.editor", "vi")
            hook.write_text("mine")
            hook.chmod(0o755)
            (workspace / "ticks").unlink(missing_ok=True)
            wait_for((workspace / "ticks").exists)

    asyncio.run(main())
    git(workspace, "config", "user.name", "since")
    converse(server, [*minimal, backend])  # with nobody to ask, the question goes on waiting
    assert not hook.exists()
    converse(server, [*minimal, backend], bash("true"), person=(person := Person("once")))
    assert {"core.editor=vi", "user.name=since"} <= set(settings(workspace).split())
    assert (hook.read_text(), os.access(hook, os.X_OK), len(person.asked)) == ("mine", True, 1)
    assert not list(home.glob("git/*.held"))


def test_the_users_change_beside_a_sleeping_server_stays_and_the_servers_does_not(
    server, minimal, backend, workspace, monkeypatch
):
    looks, accept_if = [], RepositoryWatch.accept_if

    async def counted(self, is_the_users, search):
        looks.append(search)
        return await accept_if(self, is_the_users, search)

    async def main():
        async with dshconf.agent_for(*minimal, backend) as agent:
            server.script(bash("mkfifo wake; (read < wake; git config core.pager x; touch woke; sleep 99) &"), "done")
            await agent.run("go")
            await asyncio.to_thread(wait_for, lambda: False in looks)  # it has fallen asleep
            git(workspace, "config", "core.editor", "vi")
            looks.clear()
            await asyncio.to_thread(wait_for, lambda: len(looks) > 1)
            (workspace / "wake").write_text("\n")
            await asyncio.to_thread(wait_for, (workspace / "woke").exists)

    monkeypatch.setattr(RepositoryWatch, "accept_if", counted)
    asyncio.run(main())
    assert ("core.editor=vi" in settings(workspace), "pager" in settings(workspace)) == (True, False)


def test_tracked_hooks_that_others_committed_ask_nothing(server, minimal, backend, workspace, tmp_path):
    def commit(folder, name, text):
        (folder / ".husky" / name).write_text(text)
        git(folder, "add", ".")
        git(folder, "commit", "-qm", text, "--date=2020-01-01T00:00:00")  # never the second of the agent's commit

    def teammate(request):
        commit(theirs, "pre-commit", "pulled")
        return bash("git pull -q --no-rebase --no-edit origin main; cat .husky/pre-commit")

    (workspace / ".husky/_").mkdir(parents=True)
    commit(workspace, "pre-commit", "first")
    commit(workspace, "pre-commit", "second")
    git(workspace, "clone", "-q", ".", theirs := tmp_path / "user/theirs")
    git(workspace, "remote", "add", "origin", theirs)
    git(workspace, "config", "core.hooksPath", ".husky/_")
    git(workspace, "checkout", "-qb", "side")
    commit(workspace, "pre-push", "side")
    git(workspace, "checkout", "-q", "main")
    words, person = [*minimal, backend, f"permissions.readable=[{theirs}]"], Person()
    steps = bash("git commit -qm mine --allow-empty; git rebase -q main side; cat .husky/pre-push"), teammate
    converse(server, words, *steps, person=person)
    assert (server.results, person.asked) == (["side", "pulled"], [])
    own = [
        "printf first > .husky/pre-commit; git commit -qam back",
        "git reset -q HEAD~; chmod +x .husky/pre-commit",
        "git checkout -qb own; echo x > .husky/pre-push; git commit -qam own; git checkout -q side",
    ]
    assert len(converse(server, words, *map(bash, own)).denied) == 2
    assert converse(server, words, bash("git checkout -q own")).denied
    assert (workspace / ".husky/pre-push").read_text() == "side"


def test_a_hook_is_undone_even_if_git_hangs_when_asked_about_it(server, minimal, workspace, monkeypatch):
    monkeypatch.setattr("dshconf.plugins.git.tracked._PATIENCE", 0.3)
    git(workspace, "config", "core.hooksPath", "app")
    plant = "echo x > app/pre-commit; mkfifo .git/pipe; git config include.path pipe"
    assert converse(server, minimal, bash(plant)).denied
    assert not (workspace / "app/pre-commit").exists()


def test_a_hooks_mode_and_the_global_hooks_folder_are_watched(server, minimal, backend, workspace, tmp_path):
    (tmp_path / "user/me").write_text("[core]\nhooksPath = .githooks\n")
    (off := workspace / ".git/hooks/pre-push").write_text("off")
    (on := workspace / ".git/hooks/update").write_text("on")
    on.chmod(0o755)
    steps = f"chmod +x {off}", f"chmod -x {on}", f"mkdir .githooks; {HOOK('.githooks/pre-commit')}"
    assert len(converse(server, [*minimal, backend], *map(bash, steps), person=Person()).denied) == 3
    assert (os.access(off, os.X_OK), os.access(on, os.X_OK), os.listdir(workspace / ".githooks")) == (False, True, [])


def test_what_a_stop_hook_runs_is_the_agents_work(server, minimal, backend, workspace, tmp_path):
    (workspace / "tests.sh").write_text("[ -e ran ] && exit; touch ran; git config core.pager x; exit 2")
    hooks = patched(tmp_path, hooks={"hooks": {"Stop": [{"hooks": [{"command": "sh tests.sh"}]}]}})
    assert converse(server, [*minimal, backend, *hooks], bash("true"), "tested?", bash("true")).denied
    assert "pager" not in settings(workspace)


def test_a_slow_search_for_repositories_is_made_while_the_model_answers(server, minimal, workspace, monkeypatch):
    def answer(request):
        wait_for(lambda: not (workspace / "a/b/c/.git/hooks/update").exists())
        return bash("true")

    monkeypatch.setattr("dshconf.plugins.git.watch._SHARE", 1e9)
    monkeypatch.setattr("dshconf.plugins.git.checker._PATIENCE", 0)
    (workspace / "a/b").mkdir(parents=True)
    (workspace / "s").write_text(f"git init -q a/b/c; {HOOK('a/b/c/.git/hooks/update')}")
    result = converse(server, minimal, bash("true"), bash("true"), bash("sh s"), answer)
    assert (result.status, len(result.denied)) == ("completed", 1)


def test_someone_elses_log_does_not_open_the_repository(server, minimal, workspace, tmp_path, monkeypatch):
    words = [*minimal, f"workspace={workspace}/app"]
    session = converse(server, words, bash("echo 1 > ../top"), person=Person("once")).session
    assert not converse(server, [*words, f"resume={session}"], bash("echo 2 > ../top")).denied
    monkeypatch.setenv("DSHCONF_HOME", str(tmp_path / "another"))
    assert converse(server, [*words, f"fork={tmp_path}/state/sessions/{session}.jsonl"], bash("echo 3 > ../top")).denied
    assert (workspace / "top").read_text() == "2\n"


def test_a_refused_remote_leaves_its_name_free(server, minimal, workspace):
    assert converse(server, minimal, bash("git remote add x ~/out-of-sight")).denied
    assert "remote.x" not in settings(workspace)
