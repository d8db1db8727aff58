"""Each test that takes `backend` runs under bubblewrap and under Landlock."""

import os
import signal
import socket
import subprocess
import sys
import tempfile

import pytest
from scripted import bash, editor
from support import KEY, require, running, unavailable, unique_sleep, wait_for

import dshconf
from dshconf.world.sandbox.bubblewrap import Bubblewrap
from dshconf.world.sandbox.landlock import Landlock

GIT = "git -c user.name=a -c user.email=a@example.com"
NO_RULES = "~plugins.rules"  # they would refuse the command before the sandbox has to
BASE_PYTHON = os.path.realpath(sys.executable)


def test_writes_stay_inside(play, backend, workspace, tmp_path):
    outside = tmp_path / "user"
    (outside / "f").write_text("kept")
    (workspace / "link").symlink_to(outside)
    overrides = [backend, NO_RULES, f"permissions.readable=[{outside}]"]
    results = play(
        bash(f"echo x > {outside}/f; echo x > link/f; echo x > ../user/new; rm link/f; truncate -s0 link/f; touch in"),
        editor("str_replace", "link/f", old_str="kept", new_str="x"),
        editor("create", "../user/new", file_text="x"),
        bash("cat link/f"),
        overrides=overrides,
    )
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"f": "kept"}
    assert [result.startswith("Error") for result in results[1:3]] == [True, True]
    assert (results[3], (workspace / "in").exists()) == ("kept", True)


def test_read_only_leaves_only_temp_writable(play, backend, workspace):
    steps = bash("touch a; touch $TMPDIR/b && echo temp"), editor("create", "c", file_text="")
    assert play(*steps, overrides=[backend, "permissions=read-only"])[0].endswith("temp")
    assert list(workspace.iterdir()) == []


def test_secrets_are_out_of_reach(cli, server, minimal, backend, home, tmp_path, workspace, monkeypatch):
    user = tmp_path / "user"
    secrets = [user / ".ssh/id", user / ".aws/credentials", user / ".netrc", home / "note"]
    for path in [*secrets, user / "plain"]:
        path.parent.mkdir(exist_ok=True)
        path.write_text("hunter2" if path in secrets else "ordinary")
    (workspace / "link").symlink_to(secrets[0])
    monkeypatch.setenv("my_password", "hunter2")
    monkeypatch.setenv("KEPT_TOKEN", "allowed")
    server.script(
        bash(f"cat {' '.join(map(str, secrets))} link ~/plain; env | grep -iE 'password|token|key'"),
        bash(f"grep -lsaE 'hunter[2]|{KEY[:-1]}[f]' /proc/[0-9]*/environ | wc -l"),
        *(editor("view", path) for path in [*secrets, "link", "/proc/self/environ", f"/proc/self/root{secrets[0]}"]),
        "done",
    )
    done = cli(*minimal, "task=go", backend, "permissions.allow_env=[KEPT_*]", f"permissions.readable=[{user}]")
    assert done.returncode == 0
    seen, environs, *views = server.results
    assert "ordinary" in seen
    assert "KEPT_TOKEN=allowed" in seen
    assert not any(word in seen for word in ("hunter2", "DEEPSEEK"))
    assert environs == "0"
    assert all("is denied" in view for view in views)


def test_a_key_with_a_plain_name_is_dropped_too(shell, monkeypatch):
    for name in ("MODEL_CRED", "SEARCH_CRED"):
        monkeypatch.setenv(name, "hunter2")
    words = ["model.key_env=MODEL_CRED", "+bundle=[brave]", "plugins.search.key_env=SEARCH_CRED"]
    assert shell("echo ${MODEL_CRED-gone} ${SEARCH_CRED-gone}", overrides=words) == ["gone gone"]


def test_ordinary_work_just_works(shell, backend, workspace, tmp_path):
    require("git", "cc", "npm")
    (workspace / "a.c").write_text("int main(void) { return 0; }")
    (workspace / "dep").mkdir()
    (workspace / "dep/package.json").write_text('{"name": "dep", "version": "1.0.0"}')
    results = shell(
        f"git init -q && git add . && {GIT} commit -qm one && git worktree add -q $TMPDIR/w && echo ok",
        "cc a.c && ./a.out && echo ok",
        f"{BASE_PYTHON} -m venv --without-pip v && v/bin/python -c 'import pty; pty.openpty()' && echo ok",
        "(cd dep && npm pack --silent --offline --no-update-notifier) && test -d $npm_config_cache && echo ok",
        "mkdir -p $PIP_CACHE_DIR $UV_CACHE_DIR && echo x > /dev/stderr && cat <(echo ok)",
        overrides=[backend],
    )
    assert [result.rpartition("\n")[2] for result in results] == ["ok"] * 5
    assert list((tmp_path / "user").iterdir()) == []


def test_a_worktree_can_commit_and_a_forged_one_gains_nothing(shell, backend, workspace, tmp_path):
    require("git")
    make = f"git init -q main && cd main && {GIT} commit -q --allow-empty -m one && git worktree add -q ../tree"
    subprocess.run(make, shell=True, cwd=tmp_path, check=True)
    commit = f"{GIT} commit -q --allow-empty -m two"
    shell(commit, overrides=[backend, f"workspace={tmp_path}/tree"])
    (workspace / ".git").write_text((tmp_path / "tree/.git").read_text())
    shell(commit, overrides=[backend])
    assert subprocess.check_output(["git", "rev-list", "--count", "tree"], cwd=tmp_path / "main") == b"2\n"


def test_bubblewrap_has_its_own_tmp(bubblewrap, shell, tmp_path):
    assert shell(f"touch /tmp/{tmp_path.name}-private") == ["(no output)"]
    assert not os.path.exists(f"/tmp/{tmp_path.name}-private")


POOLS = """import concurrent.futures, multiprocessing, sys
if __name__ == "__main__":
    for method in sys.argv[1:]:
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            print(pool.submit(abs, -1).result(), end="")
    with multiprocessing.Manager() as manager:
        print(manager.list([2])[0])
"""


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock", "landlock before Linux 7.1"])
def test_the_hosts_sockets_are_out_of_reach_and_pools_work(shell, kind, workspace, monkeypatch):
    sandbox = Bubblewrap() if kind == "bubblewrap" else Landlock()
    if problem := sandbox.problem():
        unavailable(problem)
    if "before" in kind:
        monkeypatch.setattr(Landlock, "guards_sockets", False)
    (workspace / "pools.py").write_text(POOLS)
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s")
        listener.listen()
        listener.setblocking(False)
        monkeypatch.setenv("DSHCONF_HOME", f"{folder}/{'long' * 25}")  # more than a socket's path may have
        connect = f"{BASE_PYTHON} -c \"import socket; socket.socket(1).connect('{folder}/s')\""
        other = f"~world.sandboxes.{'landlock' if kind == 'bubblewrap' else 'bubblewrap'}"
        overrides = [other, f"permissions.readable=[{folder}]", "permissions=read-only", "patch=[offline]"]
        refused, pools = shell(connect, f"{BASE_PYTHON} pools.py fork forkserver", overrides=overrides)
        assert ("[exit code: 1]" in refused, pools) == (True, "112")
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert shell(connect, overrides=["permissions=full-access"]) == ["(no output)"]


def test_before_linux_7_1_commands_reach_only_their_own_sockets(shell, workspace, monkeypatch):
    require("node")
    if problem := Landlock().problem():
        unavailable(problem)
    monkeypatch.setattr(Landlock, "guards_sockets", False)
    (workspace / "c.py").write_text(
        "import socket, sys\nfor name in sys.argv[1:]:\n"
        "    s = socket.socket(1); print(s.connect_ex(name.replace('@', '\\0')) or s.recv(9).decode())"
    )
    serve = "require('net').createServer(c => c.end('hi')).listen('own')"
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        socket.socket(socket.AF_UNIX) as named,
        socket.socket(socket.AF_UNIX) as abstract,
    ):
        for listener, name in ((named, f"{folder}/s"), (abstract, f"\0{folder}")):
            listener.bind(name)
            listener.listen()
        os.mkdir(f"{folder}/w")
        os.rename(f"{folder}/s", f"{folder}/w/moved")
        results = shell(
            f'(umask 77; node -e "{serve}" &); until test -e own; do sleep 0.01; done; stat -c %a own',
            f"ln -s {folder}/w/moved link; {BASE_PYTHON} c.py own $PWD/own none link @{folder}",
            f"{BASE_PYTHON} -c \"import socket; socket.socket(1).bind('/var/tmp/{workspace.parent.name}')\"",
            overrides=["~world.sandboxes.bubblewrap", f"permissions.writable=[{folder}/w]"],
        )
    assert results[:2] == ["700", "hi\nhi\n2\n13\n13"]
    assert "PermissionError" in results[2]


def test_the_editor_cannot_reach_the_hosts_shared_memory(bubblewrap, play):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        assert "is denied" in play(editor("view", file.name))[0]


def test_a_workspace_that_holds_secrets(shell, backend, tmp_path):
    (tmp_path / "user/.ssh").mkdir()
    (tmp_path / "user/.ssh/id").write_text("hunter2")
    overrides = [backend, f"workspace={tmp_path}/user"]
    if backend.endswith("landlock"):
        assert "hunter2" not in shell("mv .ssh x; cat .ssh/id x/id", overrides=overrides)[0]
    else:
        with pytest.raises(dshconf.ConfigError, match="Landlock then cannot hide"):
            shell("true", overrides=overrides)


def test_the_network_can_be_turned_off(shell, server, backend):
    connect = f"(: </dev/tcp/127.0.0.1/{server.server_port}) 2>/dev/null"
    assert shell(connect, overrides=[backend]) == ["(no output)"]
    assert shell(connect, overrides=[backend, "patch=[offline]"]) == ["[exit code: 1]"]
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        shell(f"echo x >/dev/udp/127.0.0.1/{listener.getsockname()[1]}", overrides=[backend, "patch=[offline]"])
        with pytest.raises(BlockingIOError):
            listener.recv(9)


def test_without_a_sandbox_it_refuses(cli, minimal):
    done = cli(*minimal, "task=go", "~world.sandboxes.landlock", "+world.sandboxes.bubblewrap.program=/bin/false")
    assert done.returncode == 2
    assert "bubblewrap cannot start" in done.stderr
    assert "permissions=full-access" in done.stderr


@pytest.mark.parametrize("killed", [True, False])
def test_nothing_outlives_the_harness(cli, server, minimal, backend, killed):
    """With no sandbox, the same watchdog ends them as under Landlock."""
    sleep = unique_sleep()
    start = f"(setsid env -i {sleep} &); nohup {sleep} >/dev/null & trap '' HUP; until test -e go; do sleep 0.01; done"
    server.script(bash(start), "done")
    process = cli.start(*minimal, "task=go", backend)
    wait_for(lambda: len(running(sleep)) == 2)
    process.kill() if killed else (cli.workspace / "go").touch()
    process.communicate(timeout=30)
    assert wait_for(lambda: not running(sleep)) if killed else not running(sleep)


def test_keep_background_leaves_a_server_that_can_still_print(cli, server, minimal, backend, workspace):
    sleep = unique_sleep()
    server.script(bash(f"(until test -e go; do sleep 0.01; done; seq 100000 && touch printed; exec {sleep}) &"), "done")
    assert cli(*minimal, "task=go", backend, "world.keep_background=true").returncode == 0
    (workspace / "go").touch()
    (pid,) = wait_for(lambda: running(sleep))
    os.kill(pid, signal.SIGKILL)
    assert (workspace / "printed").exists()


def test_a_kept_server_can_print_after_its_shell_has_exited(shell, backend, workspace):
    wait = "until test -e {}; do sleep 0.01; done".format
    steps = f"({wait('go')}; seq 100000 && touch printed) & exit", f"touch go; {wait('printed')}"
    assert shell(*steps, overrides=[backend, "world.keep_background=true", "tools.bash.timeout=20"])[1] == "(no output)"
