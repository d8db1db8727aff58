import asyncio
import os
import random
import shutil
from itertools import pairwise

import pytest
from rewinding import ON, git, on_timeline, rewind, state
from scripted import bash
from support import require, wait_for

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.permissions.approval import Approver
from dshconf.permissions.saved import saved_grants
from dshconf.plugins.checkpoints.plugin import Checkpoints
from dshconf.plugins.checkpoints.rewind import clean, open_store
from dshconf.plugins.checkpoints.shell import only_reads
from dshconf.plugins.checkpoints.store import Store
from dshconf.session.events import ToolResult, select


@pytest.fixture(autouse=True)
def _git():
    require("git")


def stored(home):
    return git(home / "checkpoints", "cat-file", "--batch-all-objects", "--batch")


def test_each_step_comes_back_exactly_and_undo_returns_the_users_edits(shell, workspace, home, logged, backend):
    for name in ("plain", "a b", "new\nline", ":(top)*", "-rf", "修复", os.fsdecode(b"\xff")):
        (workspace / name).write_bytes(b"one\r\n\0" + os.fsencode(name))
    (workspace / ".gitignore").write_text("*.log\n")
    (workspace / "plain").chmod(0o600)
    (workspace / "link").symlink_to("plain")
    (workspace / "empty").mkdir(0o700)
    start = state(workspace)
    steps = "rm -r ./*; mkdir plain; echo 1 > plain/x; echo 2 > empty", "chmod +x empty"
    shell(*steps, overrides=[ON, backend, "~plugins.rules"])  # they would stop the `rm`
    assert [event["step"] for event in logged("checkpoint/taken")] == [0, 1, 2, 3]
    (workspace / "mine").write_text("the user's")
    end = state(workspace)
    assert rewind(1, exact=True, overrides=[backend]) == {"empty": "change", "mine": "delete"}
    rewind("undo")
    assert state(workspace) == end
    rewind(0, exact=True)
    assert state(workspace) == start
    git(home / "checkpoints", "fsck", "--full")


def test_git_settings_neither_run_nor_alter_bytes_and_no_repository_is_touched(shell, workspace, tmp_path):
    (workspace / "inner").mkdir()
    for folder in (workspace, workspace / "inner"):
        git(folder, "init")
        (folder / "text").write_bytes(b"a\r\n$Id$\n")
    (workspace / ".gitattributes").write_text("* text eol=lf ident filter=spy\n")
    (workspace / ".git/info/exclude").write_text("local\n")
    spy = f"touch {workspace}/ran"
    settings = f'[core]\nautocrlf=true\nfsmonitor={spy}\n[filter "spy"]\nclean={spy}\nsmudge={spy}\n'
    (tmp_path / "user/.gitconfig").write_text(settings)
    (workspace / ".git/config").write_text(settings)
    start = state(workspace)
    shell("echo x | tee text inner/text local", overrides=[ON])
    assert rewind(0) == {"text": "change", "inner/text": "change", "local": "delete"}
    assert state(workspace) == start


def test_what_is_left_out_is_never_touched_and_its_loss_is_named(shell, workspace, home):
    (workspace / ".gitignore").write_text("node_modules\n*.o\n!keep.o\nenv\n")
    for name in ("node_modules/a", "env/pyvenv.cfg", "keep.o", "other.o"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(f"old {name}")
    os.mkfifo(workspace / "pipe")
    shell("echo new | tee keep.o other.o node_modules/a node_modules/b; rm pipe", overrides=[ON])
    assert rewind(0) == {"keep.o": "change", "pipe": "lost"}
    assert [(workspace / name).read_text() for name in ("other.o", "node_modules/a")] == ["new\n", "new\n"]
    assert b"old node" not in stored(home) and b"old env" not in stored(home)


@pytest.mark.parametrize("preset", ["workspace-write", "full-access"])
def test_a_workspace_that_holds_the_home_folder_and_the_state(shell, tmp_path, home, preset):
    require("bwrap")
    (tmp_path / "user/.netrc").write_text("hunter2")
    (tmp_path / "notes").write_text("tide tables")
    results = shell(
        f"rm notes; ls {home}/checkpoints", overrides=[ON, f"workspace={tmp_path}", f"permissions={preset}"]
    )
    assert ("objects" in results[0]) == (preset == "full-access")
    assert rewind(0) == {"notes": "create"}
    assert b"tide tables" in stored(home)
    assert b"hunter2" not in stored(home) and b"session/start" not in stored(home)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("limits.files=1", "limits.files"), ("python=no-such-python", "no-such-python"), ("store=here", "hidden")],
)
def test_a_failure_is_reported_and_the_turn_goes_on(shell, workspace, logged, caplog, setting, cause):
    (workspace / "a").write_text("a")
    assert shell("echo fine", overrides=[ON, f"plugins.checkpoints.{setting}"])[0].strip() == "fine"
    (failure,) = logged("checkpoint/failed")
    assert cause in failure["error"] and cause in caplog.text


def test_a_store_of_ones_own(bubblewrap, shell, workspace, tmp_path):
    store = tmp_path / "store"
    settings = [ON, f"plugins.checkpoints.store={store}", f"permissions.hidden=[{store}]"]
    assert "objects" not in shell(f"touch made; ls {store}", overrides=settings)[0]
    assert rewind(0, overrides=settings) == {"made": "delete"}


def test_the_slash_command_asks_and_the_model_is_told_once(server, minimal, workspace):
    class Person:
        verdicts = iter(["no", "project"])

        async def approve(self, request):
            assert "delete  second" in request.action and request.verdicts == ("once", "no")
            return next(self.verdicts)

    async def main():
        async with dshconf.agent_for(*minimal, ON) as agent:
            agent.ctx.provide(Approver, Person())
            commands = agent.ctx.need(dshconf.commands.Commands)
            await agent.run("one")
            (workspace / "mine").touch()
            await agent.run("two")
            await commands.run("/rewind")
            assert (workspace / "second").exists()
            await commands.run("/rewind")
            assert not saved_grants()
            await agent.run("three")
            await agent.run("four")

    server.script(bash("touch first"), "ok", bash("touch second"), "ok", "ok", "ok")
    asyncio.run(main())
    assert sorted(os.listdir(workspace)) == ["first", "mine"]
    (note,) = [m["content"] for m in server.requests[-1].json["messages"] if "put the workspace" in m["content"]]
    assert note.endswith(": second")


def test_random_edits_by_two_sessions_in_one_workspace(server, minimal, workspace):
    rng, server.fallback = random.Random(7), "ok"

    def edit():
        path = workspace.joinpath(*rng.choices("abc", k=rng.randint(1, 3)))
        for part in [*reversed(path.parents), path]:
            if part.is_symlink() or part.is_file():
                part.unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        rng.choice([path.mkdir, lambda: path.symlink_to(".."), lambda: path.write_text(str(rng.random()))])()

    async def main():
        async with dshconf.agent_for(*minimal, ON) as one, dshconf.agent_for(*minimal, ON) as two:
            states = {}
            for step in range(1, 26):
                edit(), edit()
                await asyncio.gather(one.run("go"), two.run("go"))
                states[step] = state(workspace)
            for step in rng.sample(sorted(states), 25):
                timeline = rng.choice([one, two]).ctx.need(Checkpoints).timeline
                await timeline.rewind(await timeline.preview(str(step), exact=True))
                assert state(workspace) == states[step]

    asyncio.run(main())


def test_a_stale_preview_or_a_damaged_store_changes_nothing(shell, workspace, home):
    (workspace / "b").write_text("old")
    blob = git(workspace, "hash-object", "b").decode().strip()
    shell("echo new | tee a b", overrides=[ON])

    async def work(timeline):
        preview = await timeline.preview("0")
        (workspace / "a").write_text("late")
        await timeline.rewind(preview)

    with pytest.raises(dshconf.Failure, match="since the preview"):
        on_timeline(work)
    (home / "checkpoints/objects" / blob[:2] / blob[2:]).write_text("junk")
    with pytest.raises(dshconf.Failure, match="damaged"):
        rewind(0)
    assert sorted(os.listdir(workspace)) == ["a", "b"]


def test_cleaning_removes_only_what_deleted_sessions_held(shell, workspace, home, logged):
    async def main():
        composer = HydraComposer()
        async with open_store(composer.compose([]), composer) as store:
            return await clean(store)

    (workspace / "shared").write_text("both")
    shell("echo only-the-first > a", "rm a", overrides=[ON])
    first = logged()[0]["id"]
    shell("rm shared", overrides=[ON])
    assert b"only-the-first" in stored(home)
    (home / f"sessions/{first}.jsonl").unlink()
    assert asyncio.run(main()) == [first]
    assert b"only-the-first" not in stored(home)
    rewind(0)
    assert (workspace / "shared").read_text() == "both"


def test_a_fork_takes_its_steps_files_into_a_new_folder(shell, workspace, tmp_path, logged, server):
    shell("echo 1 > a", "echo 2 > a", overrides=[ON])
    fork = [ON, f"fork={logged()[0]['id']}@1", f"workspace={tmp_path / 'branch'}"]
    assert shell("cat a; echo 3 > a", overrides=fork)[-1].strip() == "1"
    assert (workspace / "a").read_text() == "2\n"
    rewind(0)
    assert (os.listdir(tmp_path / "branch"), os.listdir(workspace)) == ([], ["a"])


def test_a_fork_in_its_parents_folder_says_when_the_files_are_not_its_steps(shell, logged, caplog):
    shell("echo 1 > a", "echo 2 > a", overrides=[ON])
    parent = logged()[0]["id"]
    shell("true", overrides=[ON, f"fork={parent}@2"])
    assert "differ" not in caplog.text
    shell("true", overrides=[ON, f"fork={parent}@1"])
    assert caplog.text.count("the files differ from those of step 1") == 1


def test_the_command_line(shell, cli, workspace, tmp_path):
    shell("echo 1 > a", "echo 2 > a", overrides=[ON])
    refused = cli("rewind", "last@1")
    assert (refused.returncode, (workspace / "a").read_text()) == (1, "2\n")
    assert "change  a" in refused.stdout and "app.confirm=false" in refused.stderr
    assert cli("rewind", "last@1", f"out={tmp_path / 'copy'}").returncode == 0
    assert (tmp_path / "copy/a").read_text() == "1\n"
    assert "not empty" in cli("rewind", "last@2", f"out={tmp_path / 'copy'}").stderr
    assert cli("rewind", "last@9").returncode == 2
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    cli.start("rewind", "last@1", stdin=terminal).communicate(timeout=60)
    os.close(keyboard), os.close(terminal)
    assert (workspace / "a").read_text() == "1\n"
    assert cli("rewind", "last@undo", "app.confirm=false").returncode == 0
    assert (workspace / "a").read_text() == "2\n"


def test_ignore_files_count_from_the_top_of_the_repository_and_as_they_change(shell, tmp_path, workspace, home, logged):
    git(workspace, "init")
    (workspace / ".gitignore").write_bytes(b"\xef\xbb\xbfbuild/\r\n")
    (workspace / "part/build").mkdir(parents=True)
    (workspace / "part/build/out").write_text("from-above")
    (tmp_path / "user/.config/git").mkdir(parents=True)
    (tmp_path / "user/.config/git/ignore").write_text("*.swp")
    commands = ["echo '*.a' > .gitignore; echo personal > x.swp", "echo '*.b' > .gitignore; echo late-$0 | tee x.b"]
    shell(*commands, "echo wanted > x.a", overrides=[ON, f"workspace={workspace}/part", "permissions=full-access"])
    sources = b"".join(git(home / "checkpoints", "archive", taken["tree"]) for taken in logged("checkpoint/taken"))
    assert [word for word in (b"from-above", b"personal", b"late-", b"wanted") if word in sources] == [b"wanted"]


def test_a_change_that_keeps_size_and_time_is_seen_by_the_next_session(shell, workspace):
    (workspace / "a").write_text("1\n")
    shell("sleep 0.1", overrides=[ON])
    shell("touch -r a time; echo 2 > a; touch -r time a", "rm a", overrides=[ON])
    rewind(1)
    assert (workspace / "a").read_text() == "2\n"


def test_a_tree_large_enough_for_a_second_process_misses_no_change(shell, workspace, logged, home):
    for folder in range(60):
        (workspace / str(folder)).mkdir()
        for name in range(90):
            (workspace / f"{folder}/{name}").touch()
    edits = "for d in *; do echo x >$d/$((d % 7)); done", "for d in *; do touch $d/new; done", "rm -r ?/1 59"
    shell(*(f"{edit}; sleep 0.1" for edit in edits), overrides=[ON])  # so that the next scan trusts the stamps
    trees = [event["tree"] for event in logged("checkpoint/taken")]
    changes = [git(home / "checkpoints", "diff", "--no-renames", "--name-only", *pair) for pair in pairwise(trees)]
    assert [len(names.split()) for names in changes] == [60, 60, 101, 0]


def test_a_repository_that_the_agent_made_keeps_its_history(shell, workspace):
    shell("git init -q clone; touch clone/a", overrides=[ON])
    assert rewind(0) == {"clone/a": "delete"}
    assert os.listdir(workspace / "clone") == [".git"]


def test_an_interrupted_step_is_captured(server, minimal, workspace):
    async def main():
        async with dshconf.agent_for(*minimal, ON) as agent:
            turn = asyncio.create_task(agent.run("go"))
            await asyncio.to_thread(wait_for, (workspace / "half").exists)
            agent.cancel()
            assert (await turn).status == "interrupted"

    server.script(bash("touch half; sleep 60"))
    asyncio.run(main())
    (workspace / "half").unlink()
    assert rewind(1, exact=True) == {"half": "create"}


def test_only_a_plain_command_counts_as_reading():
    reading = ["cat a.py", "cd src && grep -rn 'a; b' . 2>/dev/null | head -5", "sed -n '10,25p' a\nls \"b c\""]
    others = ["echo a > b", "echo a >&3", "cat $(rm a)", 'echo "`rm a`"', "cat <(rm a)", "ls & rm a", "ls; rm a"]
    others += ["./cat a", "catalog", "PATH=. ls", "sed -n 1p -i a", "sed -n 'w b' a", "rg --pre=./x a"]
    others += ["echo # it's\nrm a\necho # it's", "cat <<E\nE\nrm a", r"echo $'\'' ; rm a ; echo \'"]
    assert [text for text in reading + others if only_reads(text)] == reading


@pytest.mark.parametrize(
    "redefine",
    [
        "cat() { echo >> made; }",
        "alias cat='echo >> made'; set -eu",
        "mkdir bin; echo 'echo >> made' > bin/cat; chmod +x bin/cat; PATH=$PWD/bin:$PATH",
    ],
)
def test_what_a_redefined_reader_writes_is_rewound(shell, workspace, redefine):
    shell("cat /dev/null", "cat /dev/null", redefine, "ls", "cat", overrides=[ON])
    assert rewind(4) == {"made": "delete"}


@pytest.mark.parametrize(
    "trap",
    [
        "trap 'echo >> made' DEBUG",
        "trap 'echo >> made' ERR",
        "PROMPT_COMMAND='sleep 0.05; echo >> made'",
        "set -u; PROMPT_COMMAND=('echo >> made' true)",
    ],
)
def test_what_a_trap_writes_during_a_read_is_rewound(shell, workspace, trap):
    results = shell("cat /dev/null", trap, "cat missing", "cat missing", overrides=[ON])
    assert results[3].endswith("[exit code: 1]")
    assert rewind(3) == {"made": "change"} and rewind(0) == {"made": "delete"}


def test_a_cache_that_ignores_itself_is_left_out(shell, workspace):
    cache = "mkdir -p .pytest_cache/v build; printf '# Made by pytest\\n*\\n' > .pytest_cache/.gitignore"
    shell(f"{cache}; touch .pytest_cache/v/a build/kept; printf '*\\n!kept' > build/.gitignore", overrides=[ON])
    assert set(rewind(0)) == {"build/", "build/.gitignore", "build/kept"}


def test_reading_goes_on_during_a_snapshot_and_writing_waits(server, minimal, workspace, tmp_path, logged, monkeypatch):
    snapshot, logs = Store.snapshot, []

    async def held(store, *arguments):
        """The snapshot after the first write ends only when three reads have."""
        if (workspace / "a").exists():
            await asyncio.to_thread(wait_for, lambda: len([*select(logs[0].events, ToolResult)]) >= 4)
        return await snapshot(store, *arguments)

    async def main():
        async with dshconf.agent_for(*minimal, ON) as agent:
            logs.append(agent.log)
            await agent.run("go")

    monkeypatch.setattr(Store, "snapshot", held)
    server.script(*map(bash, ["echo 1 > a", "cat a", "ls", "wc a", "echo 2 > a"]), "done", "forked")
    asyncio.run(main())
    assert [event["step"] for event in logged("checkpoint/taken")] == [*range(7)]
    assert rewind(3) == {"a": "change"} and (workspace / "a").read_text() == "1\n"
    dshconf.run("go on", f"fork={logs[0].id}@3", f"workspace={tmp_path}/fork")
    assert (tmp_path / "fork/a").read_text() == "1\n"
    assert rewind(0, overrides=[f"workspace={tmp_path}/fork"]) == {"a": "delete"}


def test_without_git(shell, logged):
    require("bwrap")
    copies = {os.path.realpath(f"{folder}/git") for folder in [*os.get_exec_path(), *os.get_exec_path({})]}
    shell("true", overrides=[ON, f"permissions.hidden={list(filter(os.path.exists, copies))}"])
    assert "git is not installed" in logged("checkpoint/failed")[0]["error"]


def test_a_resumed_session_hears_of_a_rewind_made_meanwhile(shell, server, logged):
    shell("touch made", overrides=[ON])
    rewind(0)
    shell("true", overrides=[ON, "resume=last"])
    (note,) = [event["text"] for event in logged("user/message") if event.get("source") == "checkpoints"]
    assert note.endswith(": made") and note in server.requests[-1].body.decode()
