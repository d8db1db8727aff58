"""Whose changes a rewind undoes, and what it can bring back."""

import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import time
from unittest.mock import ANY

import pytest
from approving import patched
from rewinding import ON, git, on_timeline, rewind, state
from scripted import bash, call, editor
from support import require, wait_for

import dshconf
from dshconf.commands import Commands
from dshconf.permissions.approval import Approver
from dshconf.plugins.checkpoints.plugin import Checkpoints

LIMITS = "plugins.checkpoints.limits"


@pytest.fixture(autouse=True)
def _git(tmp_path):
    require("git")
    (tmp_path / "user/.gitconfig").write_text("[user]\nname=a\nemail=a@example.com\n[init]\ndefaultBranch=main\n")


def by_hand(folder, script):
    """What the user does, in another tick of the file system's clock than what the agent does."""
    time.sleep(0.03)
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True)
    time.sleep(0.03)


def texts(folder):
    return {path.name: path.read_text().split() for path in folder.iterdir() if path.is_file()}


def test_the_users_edits_stay_and_a_file_that_both_changed_is_the_users_choice(shell, workspace, backend):
    by_hand(workspace, "echo old | tee README both ours")
    shell("echo agent | tee both ours; mkdir new; touch new/a", overrides=[ON, backend])
    by_hand(workspace, "echo user | tee -a README both notes new/mine")
    assert "-user" in on_timeline(lambda timeline: timeline.preview("0")).conflicts[0].diff
    assert rewind(0, overrides=[backend]) == {"both": "conflict", "ours": "change", "new/a": "delete"}
    mixed = {"README": ["old", "user"], "both": ["agent", "user"], "ours": ["old"], "notes": ["user"]}
    assert (texts(workspace), os.listdir(workspace / "new")) == (mixed, ["mine"])
    assert rewind(0, overwrite=["both"]) == {"both": "change"}
    assert texts(workspace) == mixed | {"both": ["old"]}
    rewind("undo")
    assert texts(workspace) == mixed
    rewind(0, exact=True)
    assert texts(workspace) == {name: ["old"] for name in ("README", "both", "ours")}


def test_edits_made_while_the_model_answers_or_a_command_waits_stay(play, workspace, logged):
    def thinking(request):
        wait_for(lambda: len(logged("checkpoint/taken")) == 2)
        later = "until [ -e begun ]; do sleep .02; done; touch during; sleep .03; echo > gate"
        by_hand(workspace, f"echo user | tee notes both; ({later}) &>/dev/null &")
        return bash("sed -i s/user/agent/ both")

    os.mkfifo(workspace / "gate")
    play(bash("echo agent > first"), thinking, bash("touch begun; cat $PWD/none gate"), overrides=[ON])
    rewind(0)
    assert texts(workspace) == {"notes": ["user"], "both": ["user"], "during": []}


def test_a_path_is_the_agents_however_it_was_spelled(play, workspace):
    by_hand(workspace, "echo old | tee real ./-rf other; ln -s real link")
    start = state(workspace)
    edit = editor("str_replace", f"{workspace}/link", old_str="old", new_str="new")
    commands = """touch "it's" a\\ b; rm -- -rf""", """touch "it's 2" 'x\\y'""", f"chmod -R o+w {workspace}"
    for step in (edit, *map(bash, commands)):
        play(step, overrides=[ON])
        assert rewind(0) and state(workspace) == start


def test_two_sessions_at_once_each_undo_their_own(server, minimal, workspace):
    async def main():
        async with dshconf.agent_for(*minimal, ON) as one, dshconf.agent_for(*minimal, ON) as two:
            first = asyncio.create_task(one.run("go"))
            await asyncio.to_thread(wait_for, (workspace / "one").exists)
            await two.run("go")
            (workspace / ".git").mkdir()
            await first
            return one.log.id, two.log.id

    server.fallback = "ok"
    server.script(bash("sh -c 'touch one; until [ -e .git ]; do sleep .02; done'"), bash("touch two"))
    one, two = asyncio.run(main())
    assert (rewind(0, one), rewind(0, two)) == ({"one": "delete"}, {"two": "delete"})


def test_subagents_and_jobs_are_the_agent(server, minimal, workspace):
    def child(request):
        by_hand(workspace, "touch during")
        return bash("sh -c 'touch $0' child")

    async def main():
        async with dshconf.agent_for(*minimal, ON, "tools=[bash,jobs,subagent]") as agent:
            await agent.run("go")
            by_hand(workspace, "echo user >> app.py; touch notes")
            await asyncio.to_thread(wait_for, (workspace / "log").exists)
            timeline = agent.ctx.need(Checkpoints).timeline
            await timeline.rewind(preview := await timeline.preview("0"))
            return {change.path: change.action for change in preview.changes}

    by_hand(workspace, "touch app.py")
    serving = "sh -c 'until [ -e notes ]; do sleep .02; done' app.py; echo up > log; sleep 60"
    job = call("job", action="start", command=serving)
    server.script(call("subagent", task="do"), child, "did", job, "ok")
    assert asyncio.run(main()) == {"child": "delete", "log": "delete", "app.py": "conflict", "notes": "conflict"}
    assert sorted(texts(workspace)) == ["app.py", "during", "notes"]


def test_undo_walks_back_and_every_state_is_listed(shell, workspace, home, cli):
    shell(*(f"echo {step} > a; touch f{step}" for step in range(1, 5)), overrides=[ON])
    by_hand(workspace, "echo user > notes")
    states = [state(workspace)]
    for step in (3, 1):
        rewind(step, exact=True)
        states.append(state(workspace))
    for expected in states[1::-1]:
        rewind("undo")
        assert state(workspace) == expected
    with pytest.raises(dshconf.Failure, match="no rewind to undo"):
        rewind("undo")
    listed = [line.split()[0] for line in cli("rewind", "last@list").stdout.splitlines()]
    for point, expected in zip(listed, [*states, states[1]], strict=True):
        rewind(point)
        assert state(workspace) == expected


def test_a_rewind_that_was_killed_is_undone(shell, workspace, home):
    shell("touch a b", overrides=[ON])
    end = state(workspace)
    rewind(0)
    (noted,) = (home / "checkpoints/rewinds").iterdir()
    noted.write_text(json.dumps(json.loads(noted.read_text()) | {"done": False}) + "\n")
    by_hand(workspace, "touch a .dshconf-draft")
    assert "cut short" in str(on_timeline(lambda timeline: timeline.saved())[0])
    assert rewind("undo") == {"b": "create"}
    assert state(workspace) == end


def test_the_step_of_a_killed_run_is_undone(server, minimal, workspace, cli):
    server.script(bash("touch half; sleep 60"))
    process = cli.start(*minimal, ON, "task=go")
    wait_for((workspace / "half").exists)
    process.kill(), process.communicate()
    by_hand(workspace, "touch notes")
    assert rewind(0) == {"half": "delete"}


def test_random_steps_of_the_agent_are_undone_around_the_users_files(server, minimal, workspace):
    rng = random.Random(3)

    def command():
        path = "/".join(rng.choices("ab", k=rng.randint(1, 3)))
        clear = f"for p in {path[0]} {path[:3]}; do [ -d $p -a ! -L $p ] || rm -f $p; done; rm -rf {path}"
        make = rng.choice([f"mkdir {path}", f"ln -s .. {path}", f"echo {rng.random()} > {path}", "mv a b/ || true"])
        return f"{clear}; mkdir -p $(dirname {path}); {make}"

    def agents(found):
        return {path: entry for path, entry in found.items() if not path.startswith("user")}

    async def main():
        async with dshconf.agent_for(*minimal, ON, "~plugins.rules") as agent:
            states = {}
            for turn in range(1, 13):
                server.script(bash(command()), "ok")
                await agent.run("go")
                states[2 * turn] = agents(state(workspace))
                by_hand(workspace, f"touch user{turn}")
            timeline = agent.ctx.need(Checkpoints).timeline
            for step in rng.sample(sorted(states), 12):
                await timeline.rewind(await timeline.preview(str(step)))
                assert (agents(state(workspace)), len(list(workspace.glob("user*")))) == (states[step], 12)

    asyncio.run(main())


REPOSITORY = """
    git init; mkdir data part; printf 'data\\n.env\\n*.db\\n' > .gitignore; echo 1 | tee a part/a data/rows .env dev.db
    head -c 3000000 /dev/urandom > large; git add .gitignore a part; git commit -m one
    git checkout -b build; echo 2 > a; git commit -am unmerged; git checkout main; git branch packed build; git gc
    git checkout build; git commit --allow-empty -m loose; git checkout main
    for n in 3 4; do echo $n > a; git stash; done; echo 'exit 0' > .git/hooks/pre-commit; git remote add origin /none
"""


def history(folder):
    git(folder, "fsck", "--full")
    asked = (["for-each-ref"], ["stash", "list", "-p"], ["status", "--short"], ["remote", "-v"])
    return [git(folder, *words) for words in asked]


def files(folder):
    return {path: entry for path, entry in state(folder).items() if not path.startswith(".git/")}


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf data .env large; : > dev.db; rm -rf .git/objects",
        "ls -A | xargs rm -rf",
        "git stash drop stash@{1}; git branch -D build packed; git reflog expire --expire=now @; git gc --prune=now",
        "git stash drop; echo junk | tee .git/HEAD .git/index large",
    ],
)
def test_ignored_files_large_files_and_git_history_come_back(shell, workspace, backend, command):
    by_hand(workspace, REPOSITORY)
    before = files(workspace), history(workspace)
    shell(command, overrides=[ON, backend, f"{LIMITS}.file_megabytes=1"])
    changes = rewind(0, overrides=[backend])
    assert changes and "lost" not in changes.values()
    assert (files(workspace), history(workspace)) == before
    assert (workspace / ".git/hooks/pre-commit").exists()


@pytest.mark.parametrize("place", ["part", "../linked"])
def test_history_comes_back_from_a_subfolder_or_a_linked_worktree(shell, workspace, backend, place):
    by_hand(workspace, f"{REPOSITORY}\ngit worktree add ../linked")
    before, folder = history(workspace), (workspace / place).resolve()
    shell("git stash drop; git branch -D build", overrides=[ON, backend, f"workspace={folder}"])
    assert history(workspace) != before
    rewind(0, overrides=[backend])
    assert history(workspace) == before


def test_a_rewind_keeps_commits_and_brings_back_no_setting_that_git_would_run(shell, workspace):
    by_hand(workspace, REPOSITORY)
    plant = "git config core.fsmonitor spy; echo spy > .git/hooks/post-commit"
    steps = ["echo 5 > a; git commit -qam five", plant, "git config --unset core.fsmonitor; rm .git/hooks/post-commit"]
    shell(*steps, "rm -rf .git", overrides=[ON, "permissions=full-access"])
    rewind(3)
    assert set(rewind(2, exact=True)) == set()
    rewind(0)
    assert (
        b"spy" not in (workspace / ".git/config").read_bytes() and not (workspace / ".git/hooks/post-commit").exists()
    )
    assert (git(workspace, "log", "-1", "--format=%s"), (workspace / "a").read_text()) == (b"five\n", "1\n")


def test_writing_to_the_whole_repository_extends_the_checkpoints(shell, workspace, backend):
    by_hand(workspace, REPOSITORY)
    shell(
        "echo 9 | tee a ../a",
        overrides=[ON, backend, f"workspace={workspace}/part", f"permissions.writable=[{workspace}]"],
    )
    assert [one.path for one in on_timeline(lambda timeline: timeline.diff(), overrides=[backend])] == ["../a", "a"]
    assert rewind(0, overrides=[backend]) == {"../a": "change", "a": "change"}
    assert (workspace / "a").read_text() == "1\n"


def test_a_file_too_large_to_copy_survives_deletion_and_overwriting_it_asks(shell, workspace, backend):
    by_hand(workspace, "echo '*.bin' > .gitignore; for n in a b; do head -c 9000 /dev/urandom > $n.bin; done")
    before, unseen = (workspace / "a.bin").read_bytes(), "sh -c 'f=b; echo >> $f.bin'"
    steps = "wc a.bin > count", ": > a.bin", "rm a.bin", unseen
    results = shell(*steps, overrides=[ON, backend, f"{LIMITS}.backup_megabytes=0.001"])
    assert ["did not run" in result for result in results] == [False, True, False, False]
    assert rewind(0) == {"count": "delete", "a.bin": "create", "b.bin": "lost"}
    assert (workspace / "a.bin").read_bytes() == before


@pytest.mark.parametrize("cause", ["another disk", "too many files", "no checkpoints"])
def test_deleting_what_has_no_backup_asks(shell, workspace, monkeypatch, cause):
    by_hand(workspace, "echo data > .gitignore; mkdir data; for n in 1 2 3; do seq 999 > data/$n; done")
    limit = {"another disk": "backup_megabytes=0", "too many files": "backup_files=2", "no checkpoints": "files=1"}
    monkeypatch.setattr("dshconf.plugins.checkpoints.store._LINK", "raise SystemExit(1)")
    steps = "rm -rf data", "ls -A | xargs rm -rf", "cd data && rm -r ../d*", "touch x; ls data; rm -rf node_modules"
    results = shell(*steps, overrides=[ON, f"{LIMITS}.{limit[cause]}"])
    assert ["did not run" in result for result in results] == [True, True, True, False]


def test_the_store_keeps_to_its_limit_and_a_rewind_names_what_it_dropped(shell, workspace, home, cli):
    by_hand(workspace, "head -c 1100000 /dev/urandom > big")
    start = state(workspace)
    shell(*(f"echo {step} >> big" for step in range(10)), overrides=[ON, f"{LIMITS}.store_megabytes=5"])
    assert sum(path.stat().st_size for path in (home / "checkpoints").rglob("*") if path.is_file()) < 5e6
    failed = cli("rewind", "last@3", "app.confirm=false")
    assert failed.returncode == 1 and "Could not rewind big: the store dropped it" in failed.stdout
    rewind(0)
    assert state(workspace) == start


@pytest.mark.parametrize("ignored", ["db", "other"])
def test_a_large_file_that_keeps_changing_costs_only_its_changes(shell, workspace, home, logged, ignored):
    def used():
        return sum(path.stat().st_size for path in (home / "checkpoints").rglob("*") if path.is_file())

    by_hand(workspace, f"echo {ignored} > .gitignore; head -c 6000000 /dev/urandom > db")
    start = (workspace / "db").read_bytes()
    steps = [*(f"echo {step} >> db" for step in range(10)), "printf x | dd of=db conv=notrunc"]
    shell(*steps, overrides=[ON])
    assert used() < 14e6
    git(home / "checkpoints", "diff", *(event["whole"] for event in logged("checkpoint/taken")[2:4]))
    assert on_timeline(lambda timeline: timeline.store.ask("forget", [])) is None  # prunes
    rewind(3)
    assert (workspace / "db").read_bytes() == start + b"0\n1\n2\n"
    rewind("undo")
    assert (workspace / "db").read_bytes()[:9] == b"x" + start[1:9]
    on_timeline(lambda timeline: timeline.store.ask("forget", [timeline.store.session]))
    assert used() < 1e5 and not list(home.glob("checkpoints/refs/replace/*"))


def test_a_preview_of_one_file_does_not_give_the_agents_others_to_someone_else(shell, workspace):
    shell("touch a b", overrides=[ON])
    by_hand(workspace, "touch mine")
    preview = on_timeline(lambda timeline: timeline.preview("0", only="a"))
    assert ([change.path for change in preview.changes], preview.kept) == (["a"], ["mine"])


def test_a_snapshot_leaves_a_small_disk_usable(bubblewrap, server, minimal, workspace, home):
    by_hand(workspace, "for n in 1 2 3; do head -c 1500000 /dev/urandom > $n; done")
    server.fallback = "ok"
    home.mkdir()
    runs = '"$@" && rm 2 3 && "$@" && cat "$DSHCONF_HOME"/sessions/* && find "$DSHCONF_HOME/checkpoints/tmp" -type f'
    disk = ["bwrap", "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", home, "sh", "-c", runs, "sh"]
    agent = [sys.executable, "-m", "dshconf", *minimal, ON, "permissions=full-access", "task=go"]
    done = subprocess.run([*disk, *agent], cwd=workspace, input="", capture_output=True, text=True, check=True)
    assert done.stderr.count("nearly full") == 1
    assert "checkpoint/taken" in done.stdout and "checkpoints/tmp/" not in done.stdout


def test_a_moved_state_folder_keeps_its_checkpoints(shell, workspace, home, tmp_path, monkeypatch, cli):
    shell("touch made", overrides=[ON])
    monkeypatch.setenv("DSHCONF_HOME", shutil.move(home, str(tmp_path / "moved")))
    assert ": 0." in cli("rewind", "clean").stdout
    assert rewind(0) == {"made": "delete"}


def test_a_tree_past_the_depth_limit_is_named_and_the_rest_is_rewound(shell, workspace):
    shell("touch made; (for n in $(seq 300); do mkdir d; cd d; done)", overrides=[ON])
    changes = rewind(0)
    assert (changes.pop("made"), changes) == ("delete", {"d/" * 200 + "d": "lost"})


def test_diff_shows_only_the_agents_changes_and_one_file_can_be_reverted(server, minimal, workspace):
    class User:
        async def approve(self, request):
            asked.append(request)
            return "once"

    async def main():
        async with dshconf.agent_for(*minimal, ON) as agent:
            agent.ctx.provide(Approver, User())
            commands, timeline = agent.ctx.need(Commands), agent.ctx.need(Checkpoints).timeline
            await agent.run("one")
            by_hand(workspace, "sed -i s/^20$/user/ a; touch notes")
            await agent.run("two")
            summary, _, patch = (await commands.run("/diff")).partition("\n\n")
            assert summary.splitlines() == ["change  a  +2 -2", "create  new  +1 -0"]
            assert "+first" in patch and "+last" in patch and "+user" not in patch
            await timeline.revert("new")
            with pytest.raises(dshconf.Failure, match="someone else"):
                await timeline.revert("a")
            assert [one.path for one in await timeline.diff()] == ["a"]
            await commands.run("/rewind 0")

    asked = []
    by_hand(workspace, "seq 40 > a; echo .env > .gitignore")
    server.script(bash("sed -i s/^1$/first/ a; echo x | tee new .env"), "ok", bash("sed -i s/^40$/last/ a"), "ok")
    asyncio.run(main())
    assert "Rewind a too?" in asked[0].action and "-user" in asked[0].diff
    assert texts(workspace) == {"a": [str(n) for n in range(1, 41)], "notes": [], ".gitignore": [".env"]}


def test_a_session_and_a_rewind_in_the_format_of_release_0_1(shell, workspace, home, tmp_path, logged):
    def commit():
        """That release kept only trees, and a line for each rewind."""
        store = ["--git-dir", home / "checkpoints", "--work-tree", workspace]
        git(workspace, *store, "add", "-A")
        git(workspace, *store, "commit", "--allow-empty", "-m", "checkpoint")
        return git(workspace, *store, "write-tree").decode().strip()

    shell("true", "true", overrides=[ON])
    events = logged()
    shutil.rmtree(home / "checkpoints")
    git(home, "init", "--bare", "checkpoints")
    taken = [event for event in events if event["type"] == "checkpoint/taken"]
    for event in taken:
        by_hand(workspace, f"echo {min(event['step'], 2)} > a")
        event.update(tree=commit(), at=event["at"].replace("between", "turn"))
        del event["whole"]
    (home / f"sessions/{events[0]['id']}.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    by_hand(workspace, "echo user > notes")
    (home / "checkpoints/rewinds").mkdir()
    noted = {"to": "1", "before": commit(), "paths": ["a", "notes"]}
    (home / "checkpoints/rewinds" / events[0]["id"]).write_text(f"{json.dumps(noted)}\n")
    by_hand(workspace, "rm notes; echo 1 > a")
    assert rewind("undo") == {"a": "change", "notes": "create"}
    shell("echo 3 > a", overrides=[ON, "resume=last"])
    assert rewind(0) == {"a": "change"}
    assert texts(workspace) == {"a": ["0"], "notes": ["user"]}
    shell(overrides=[ON, "fork=last@2", f"workspace={tmp_path / 'fork'}"])
    assert texts(tmp_path / "fork") == {"a": ["2"]}


@pytest.mark.parametrize("command", ["sh run_tests.sh", "./test 2>&1 | tail -3"])
def test_a_file_saved_during_a_test_run_is_the_users_choice(play, workspace, command):
    script = "#!/bin/sh\ntouch report.log; until grep -q user README; do sleep 0.01; done"
    by_hand(
        workspace,
        f"echo old > README; echo '*.log' > .gitignore; echo '{script}' | tee run_tests.sh test; chmod +x test",
    )
    save = "until [ -e report.log ]; do sleep 0.01; done; echo user | tee notes README"
    with subprocess.Popen(["timeout", "60", "sh", "-c", save], cwd=workspace):
        play(bash(f"{command}; echo agent > ours"), overrides=[ON])
    assert rewind(0) == {"README": "conflict", "notes": "conflict", "ours": "delete", "report.log": "delete"}
    assert (texts(workspace)["README"], texts(workspace)["notes"]) == (["user"], ["user"])


@pytest.mark.parametrize("joint", [None, "; "], ids=["in two steps", "in one step"])
def test_a_repository_works_again_after_a_commit_and_the_loss_of_its_objects(shell, workspace, joint):
    by_hand(workspace, "git init -q; echo 1 > a; git add a; git commit -qm one")
    steps = ["echo 2 > a; git commit -qam two", "rm -rf .git/objects"]
    shell(*([joint.join(steps)] if joint else steps), overrides=[ON])
    rewind(0)
    assert git(workspace, "log", "--format=%s") == (b"one\n" if joint else b"two\none\n")
    assert git(workspace, "status", "--short") == (b"" if joint else b" M a\n")


def test_a_read_only_folder_is_rewound_and_stays_read_only(shell, workspace):
    by_hand(workspace, "mkdir kept; echo old > kept/a; chmod 555 kept")
    shell("echo new > kept/a; mkdir -p made/in; touch made/in/b; chmod -R a-w made", overrides=[ON])
    rewind(0)
    assert state(workspace) == {"kept": (0o40555, False), "kept/a": (ANY, b"old\n")}


def test_what_a_hook_writes_is_the_agents(shell, workspace, tmp_path):
    hooks = {event: [{"hooks": [{"command": f"sh -c 'echo {event} >> a'"}]}] for event in ("PostToolUse", "Stop")}
    shell("echo 1 > a", overrides=[ON, *patched(tmp_path, hooks={"hooks": hooks})])
    assert (texts(workspace), rewind(0)) == ({"a": ["1", "PostToolUse", "Stop"]}, {"a": "delete"})


@pytest.mark.parametrize("command", ["rm -rf build data", "echo agent | tee build/release data/target/labels"])
def test_what_only_has_the_name_of_build_output_comes_back(shell, workspace, command):
    by_hand(workspace, "git init; mkdir -p build data/target; printf 'build\\ndata\\n' > .gitignore")
    by_hand(workspace, "echo old | tee build/release data/target/labels")
    shell("touch first", overrides=[ON])  # the store now remembers `build` as left out
    by_hand(workspace, "git add -f build/release; git commit -m one; echo mine >> build/release")
    before = files(workspace)
    shell(command, overrides=[ON])
    assert [one.path for one in on_timeline(lambda timeline: timeline.diff())] == ["build/release"]
    rewind(0)
    assert files(workspace) == before


@pytest.mark.parametrize("branch", ["build", "packed"])
def test_a_commit_that_its_branch_has_left_gets_a_branch_of_its_own(shell, workspace, branch):
    by_hand(workspace, REPOSITORY)
    commit = git(workspace, "rev-parse", branch).decode()
    shell(f"git branch -D {branch}; git branch {branch}; git commit -qm onward --allow-empty", overrides=[ON])
    assert [path for path in rewind(0) if "/logs/" not in path] == [f".git/refs/heads/{branch}-was-{commit[:8]}"]
    assert git(workspace, "rev-parse", f"{branch}-was-{commit[:8]}").decode() == commit
    assert rewind(0) == {}
