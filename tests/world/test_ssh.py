"""`world=ssh` against a real sshd on loopback. Only its home folder and variables set it apart from this machine."""

import asyncio
import errno
import os
import signal
import subprocess
import sys

import pytest
from scripted import OWN_TIMEOUT, bash, briefly, call, editor
from support import free_port, require, running, unique_sleep, wait_for

import dshconf
from dshconf.plugins.checkpoints.store import Store
from dshconf.session import store
from dshconf.tools.shell import Shell
from dshconf.world.base import run
from dshconf.world.local.watchdog import descendants
from dshconf.world.remote.world import LARGEST_FILE

CHECKPOINTS = ["+bundle=[checkpoints]", f"plugins.checkpoints.python={os.path.realpath(sys.executable)}"]


@pytest.fixture
def far(sshd):
    """The remote workspace, which is not the local one."""
    (sshd.home / "app").mkdir()
    sshd.words.append("world.folder=app")
    return sshd.home / "app"


async def until(condition):
    await asyncio.to_thread(wait_for, condition)


def test_the_tools_move_with_the_world(play, server, sshd, far, workspace, monkeypatch):
    require("rg")
    monkeypatch.setenv("LOCAL_ONLY", "leaked")
    (far / "AGENTS.md").write_text("Mind the tides.")
    (workspace / "AGENTS.md").write_text("Local words.")
    (sshd.home / ".bashrc").write_text("echo Welcome; echo noise >&2")
    results = play(
        bash(
            "echo $PWD $REMOTE_NAME $REMOTE_TOKEN $LOCAL_ONLY $SSH_AUTH_SOCK $DEEPSEEK_API_KEY"
            "; kept=1; stty -F /dev/tty sane"
        ),
        editor("create", "src/a.py", file_text="needle = 1\n"),
        editor("str_replace", "src/a.py", old_str="1", new_str="2"),
        call("grep", pattern="needle"),
        call("glob", pattern="*.py"),
        call("job", action="start", command="cat src/a.py"),
        call("job", action="wait", id=1),
        bash("echo $kept; echo plain"),
        overrides=[*sshd.words, "tools=[bash,editor,grep,glob,jobs]", "+bundle=[instructions]"],
    )
    assert (results[0].strip(), results[3], results[4]) == (f"{far} box", "src/a.py\n1:needle = 2", "src/a.py")
    assert ("needle = 2" in results[6], results[7]) == (True, "1\nplain")
    assert b"Mind the tides." in server.requests[0].body
    assert b"Local words." not in server.requests[0].body
    assert (os.listdir(workspace), sshd.logins) == (["AGENTS.md"], 1)
    assert os.listdir(sshd.home / ".dshconf/tmp") == ["empty"]


def test_secrets_are_masked_there(play, sshd, far):
    (far / "seed").write_text("t3pLn5bV2kX9w7qZ")
    results = play(
        bash('mkdir api; echo "API_KEY=$(rev seed)" > api/.env; rev seed'),
        editor("str_replace", "api/.env", old_str="API_KEY=[secret:API_KEY]", new_str="KEY=[secret:API_KEY]"),
        overrides=sshd.words,
    )
    assert (results[0], (far / "api/.env").read_text()) == ("[secret:API_KEY]", "KEY=Zq7w9Xk2Vb5nLp3t\n")


def test_the_preset_holds_there(play, server, sshd, far):
    require("git")
    subprocess.run(["git", "init", "-q", "--template="], cwd=far, check=True)
    (sshd.home / "keys").mkdir()
    (sshd.home / ".ssh").symlink_to("keys")
    (sshd.home / "keys/id").write_text("hunter2")
    (sshd.home / "plain").write_text("ordinary")
    (far / "link").symlink_to(sshd.home)
    results = play(
        bash("cat ~/plain ~/keys/id; mkdir .git/hooks; touch ~/new .git/hooks/pre-commit"),
        editor("view", "link/.ssh/id"),
        editor("create", "link/new", file_text="x"),
        editor("str_replace", ".git/config", old_str="[core]", new_str="[core]\npager = x"),
        bash(f"(: </dev/tcp/127.0.0.1/{server.server_port}) 2>/dev/null"),
        overrides=[*sshd.words, "permissions.readable=['~']", "permissions.network=false", "~plugins.rules"],
    )
    assert ("ordinary" in results[0], "hunter2" in str(results)) == (True, False)
    assert [result[:5] for result in results[1:]] == ["Error", "Error", "Edite", "[exit"]
    assert ("were undone" in results[3], "pager" in (far / ".git/config").read_text()) == (True, False)
    assert ((sshd.home / "new").exists(), os.listdir(far / ".git/hooks")) == (False, [])


def test_the_home_there_is_hidden_and_new_repositories_are_judged(shell, sshd, far):
    require("git")
    (sshd.home / "plain").write_text("made-up")
    (sshd.home / ".gitconfig").write_text("[user]\nname = T\n")
    plant = "git init -q a/b && cd a/b && git remote add o ../c && git config core.pager x && git config user.name"
    hidden, planted = shell("cat $(echo ~)/plain", plant, overrides=sshd.words)
    assert ("made-up" in hidden, planted[:2]) == (False, "T\n")
    config = (far / "a/b/.git/config").read_text()
    assert ("../c" in config, "pager" in config) == (True, False)


def test_the_users_own_git_settings_there_stay(server, minimal, sshd, far):
    require("git")
    subprocess.run(["git", "init", "-q"], cwd=far, check=True)

    async def main():
        async with dshconf.agent_for(*minimal, *sshd.words) as agent:
            for value in ("less", "more"):
                server.script(bash("true"), "done")
                assert not (await agent.run("go")).denied
                subprocess.run(["git", "config", "core.pager", value], cwd=far, check=True)

    asyncio.run(main())
    assert "pager = more" in (far / ".git/config").read_text()


def test_a_checkout_of_the_users_tracked_hook_there_asks_nothing(shell, sshd, far):
    require("git")
    commit = "git add . && git -c user.name=T -c user.email=t@example.com commit -qm one --allow-empty"
    make = f"git init -qb main && {commit} && git checkout -qb side && mkdir h && echo mine > h/pre-push && {commit}"
    subprocess.run(f"{make} && git checkout -q main && git config core.hooksPath h", shell=True, cwd=far, check=True)
    checkout, edit = shell("git checkout -q side", "echo x > h/pre-push", overrides=sshd.words)
    assert (checkout, "undone" in edit, (far / "h/pre-push").read_text()) == ("(no output)", True, "mine\n")


def test_a_timeout_ends_the_command_and_keeps_the_shell(play, sshd):
    sleep = unique_sleep()
    slow, count = briefly(f"bash -c \"trap '' INT; {sleep}\"", 1), bash(f"echo $kept; pgrep -fxc '{sleep}' || :")
    _, first, second = play(bash("kept=1"), slow, count, overrides=[*sshd.words, OWN_TIMEOUT])
    assert ("The shell kept" in first, second) == (True, "1\n0")


def test_each_mistake_gets_one_line(shell, sshd):
    sshd.new_key("stranger")
    (sshd.folder / "changed").write_text(f"[127.0.0.1]:{sshd.port} {(sshd.folder / 'stranger.pub').read_text()}")
    for word, message in {
        "world.host=null": "needs world.host=HOST",
        f"world.port={free_port()}": "^ssh box: connect to host 127.0.0.1 port .*: Connection refused$",
        "world.host=stranger": "^ssh stranger: the login was refused .*publickey.*ssh-add$",
        "+world.options.UserKnownHostsFile=/dev/null": "host key is not known; run `ssh -F .* box` once",
        f"+world.options.UserKnownHostsFile={sshd.folder}/changed": "host key has changed",
        "world.folder=gone": "home/gone is not a folder there",
        "+world.program=no-ssh": "not installed",
    }.items():
        with pytest.raises(dshconf.ConfigError, match=message) as error:
            shell("true", overrides=[*sshd.words, word])
        assert "\n" not in str(error.value)


def test_without_a_sandbox_there_it_refuses(shell, minimal, sshd):
    words = [*sshd.words, "+world.sandboxes.bubblewrap.program=no-bwrap"]
    with pytest.raises(dshconf.ConfigError, match=r"apt install bubblewrap.*\n.*permissions=full-access"):
        dshconf.run("go", *minimal, *words)
    assert shell("echo $REMOTE_NAME", overrides=[*words, "permissions=full-access"]) == ["box"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["cut", "silent"])
def test_a_lost_link_gives_an_error_and_reconnects(within, sshd, how):
    sleep = unique_sleep()

    async def check(world):
        shell = Shell(world, 100)
        await world.write(f"{world.temp}/kept", b"kept")
        calls = [asyncio.ensure_future(work) for work in (shell.run(sleep, 100), run(world, sleep.split()))]
        await until(lambda: len(running(sleep)) == 2)
        sshd.signal_connections(how)
        for pending in calls:
            with pytest.raises(OSError, match="link to ssh box was lost"):
                await pending
        outcome = await shell.run("cat $TMPDIR/kept", 30)
        assert (outcome.output.text(str), outcome.restarted, running(sleep)) == ("kept", True, [])
        assert await world.read(f"{world.temp}/kept", 9) == b"kept"

    quick = ["world.options.ServerAliveInterval=1", "world.options.ServerAliveCountMax=1"]
    within(check, *sshd.words, *quick * (how == signal.SIGSTOP))
    assert sshd.logins == 2


def test_a_link_lost_in_a_write_leaves_the_file_whole(within, sshd, workspace):
    (workspace / "a").write_text("old")

    async def check(world):
        writing = asyncio.ensure_future(world.write("a", bytes(100 << 20), await world.stat("a")))
        while not any(path.stat().st_size for path in workspace.glob(".dshconf-*")):
            await asyncio.sleep(0)
        sshd.signal_connections(signal.SIGKILL)
        with pytest.raises(OSError, match="lost"):
            await writing
        await until(lambda: os.listdir(workspace) == ["a"])
        assert await world.read("a", 9) == b"old"

    within(check, *sshd.words)


def test_files_keep_their_attributes_and_have_a_size_limit(within, sshd, workspace):
    (workspace / "a").write_text("old")
    os.setxattr(workspace / "a", "user.note", b"kept")
    (workspace / "huge").touch()
    os.truncate(workspace / "huge", LARGEST_FILE + 1)

    async def check(world):
        await world.write("a", b"new", await world.stat("a"))
        for work in (world.read("huge", 1 << 40), world.write("b", bytes(LARGEST_FILE + 1))):
            with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
                await work

    within(check, *sshd.words)
    assert ((workspace / "a").read_text(), os.getxattr(workspace / "a", "user.note")) == ("new", b"kept")
    assert sorted(os.listdir(workspace)) == ["a", "huge"]


@pytest.mark.parametrize("preset", ["workspace-write", "full-access"])
def test_nothing_outlives_a_killed_harness(cli, server, minimal, sshd, preset):
    sleep = unique_sleep()
    server.script(bash(f"(setsid env -i {sleep} &); trap '' HUP; {sleep}"))
    process = cli.start(*minimal, "task=go", *sshd.words, f"permissions={preset}")
    wait_for(lambda: len(running(sleep)) == 2)
    process.kill()
    process.communicate(timeout=30)
    wait_for(lambda: not running(sleep) and not sshd.connections)


def test_checkpoints_stay_there(shell, cli, sshd, far, home):
    require("git")
    (far / "a").write_text("first")
    shell("echo second >a; touch b", overrides=[*sshd.words, *CHECKPOINTS])
    assert (len(list(sshd.home.glob(".dshconf/checkpoints-*"))), (home / "checkpoints").exists()) == (1, False)
    rewind = ["rewind", "last@0", "app.confirm=false"]
    assert f"add {' '.join(sshd.words)}" in cli(*rewind).stderr
    assert cli(*rewind, *sshd.words, *CHECKPOINTS).returncode == 0
    assert {path.name: path.read_text() for path in far.iterdir()} == {"a": "first"}


def test_a_fork_never_mistakes_the_parents_folder_for_a_new_one(shell, server, sshd, far, tmp_path):
    require("git")
    shell("echo first >a", "echo second >a", overrides=[*sshd.words, *CHECKPOINTS])
    with pytest.raises(dshconf.ConfigError, match=r"would still work in world\.folder=app"):
        dshconf.run("go", "fork=last@1", f"workspace={tmp_path}/new")
    (sshd.home / "copy").mkdir()
    server.script("done")
    assert dshconf.run("go", f"fork={store.find('last').stem}@1", "world.folder=copy").status == "completed"
    assert [(folder / "a").read_text() for folder in (sshd.home / "copy", far)] == ["first\n", "second\n"]


def test_checkpoints_go_on_after_a_lost_link(play, sshd, logged):
    require("git")

    def cut(_):
        wait_for(lambda: len(logged("checkpoint/taken")) == 2)
        clients = set(descendants(os.getpid())) - others - {*sshd.connections}
        sshd.signal_connections(signal.SIGKILL)
        wait_for(lambda: clients.isdisjoint(descendants(os.getpid())))  # the harness has heard of it
        return bash("touch b")

    others = set(descendants(os.getpid()))
    play(bash("touch a"), cut, overrides=[*sshd.words, *CHECKPOINTS])
    assert ([event["step"] for event in logged("checkpoint/taken")], sshd.logins) == ([0, 1, 2, 3], 2)


def test_a_link_lost_in_a_snapshot_costs_no_checkpoint(play, sshd, logged, monkeypatch):
    require("git")
    ask, snapshots = Store.ask, []

    async def cutting(store, method, *arguments):
        snapshots.append(method == "snapshot")
        if snapshots[-1] and sum(snapshots) == 2:
            sshd.signal_connections(signal.SIGKILL)
        return await ask(store, method, *arguments)

    monkeypatch.setattr(Store, "ask", cutting)
    play(bash("touch a"), bash("touch b"), overrides=[*sshd.words, *CHECKPOINTS])
    assert {event["step"] for event in logged("checkpoint/taken")} == {0, 1, 2, 3}
    assert (logged("checkpoint/failed"), sshd.logins) == ([], 2)


def test_a_job_inherits_there_and_is_lost_with_the_link(play, sshd, far):
    def cut(_):
        wait_for((far / "a/made-1").exists)
        sshd.signal_connections(signal.SIGKILL)
        return call("job", action="wait", id=1)

    start = call("job", action="start", command="touch made-$V; sleep 100")
    results = play(bash("mkdir a; cd a; export V=1"), start, cut, overrides=[*sshd.words, "tools=[bash,jobs]"])
    assert results[2].endswith("[job 1: lost]")


def test_checkpoints_say_what_the_host_lacks(shell, sshd, logged):
    words = [*sshd.words, "+bundle=[checkpoints]", "plugins.checkpoints.python=no-python"]
    assert shell("echo on", overrides=words) == ["on"]
    assert "no-python is not installed where the workspace is" in str(logged())
