import os
import random
import sys

import pytest
from scripted import OWN_TIMEOUT, bash, briefly
from support import require, running, unique_sleep, wait_for

from dshconf.tools.clip import Clip


def test_state_persists(shell, workspace):
    results = shell("mkdir d; cd d; V=1; f() { echo f$V; }; sleep 99 &", "pwd; f; kill -0 $! && echo alive")
    assert results[1] == f"{workspace}/d\nf1\nalive"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat", "(no output)"),
        ("read x </dev/tty", "[exit code: 1]"),
        ("printf abc; echo err >&2; (exit 7)", "abcerr\n[exit code: 7]"),
        ("echo 'unclosed", "unexpected EOF"),
        ('echo "$(', "unexpected EOF"),
        ("if true; then", "syntax error"),
        ("cat <<END\n  body\n  END", "body"),
        (r"printf 'a\377\0b\036c'", "a\ufffd\ufffdb\x1ec"),
        ("echo 'a!b' \\\\ \"!!\"\t'\t'", "a!b \\ !! \t"),
        ("echo 文 # comment", "文"),
        ("set -u; echo $nope", "unbound variable"),
        ("yes | head -1", "y"),
        ("kill -INT $$; sleep 1", "[exit code: "),
        ("PS1=x PROMPT_COMMAND='echo p'; printf() { :; }; exec >/dev/null", "(no output)"),
        ("set -o noclobber -o pipefail -e", "(no output)"),
        ("printf 'a\rb' | wc -c", "3"),
        ("set -e; test -f nope && echo x", "[exit code: 1]"),
        ("trap 'echo failed' ERR; false", "failed\n[exit code: 1]"),
        ("echo '#1' \\\\1 \\'7", "#1 \\1 '7"),
    ],
)
def test_an_awkward_command_leaves_the_shell_usable(shell, command, expected):
    _, result, after = shell("V=kept", command, "if true; then echo $V; fi", overrides=["tools.bash.timeout=20"])
    assert expected in result
    assert after == "kept"


def test_tracing_shows_nothing_of_ours(shell):
    assert shell("set -xv", "true")[1] == "true\n++ true"


@pytest.mark.parametrize(("command", "status"), [("echo before; exit 3", 3), ("echo before; set -e; false; true", 1)])
def test_a_shell_that_exits_is_replaced(shell, workspace, command, status):
    _, result, after = shell("V=kept; cd /", command, "echo $V$PWD")
    assert result.startswith("before\n")
    assert f"[shell exited: code {status}. Its state is lost" in result
    assert after == str(workspace)


def test_a_shell_that_died_between_calls_is_reported(play, workspace):
    sleep = unique_sleep()

    def later(_):
        wait_for(lambda: running(sleep))
        (workspace / "go").touch()
        wait_for(lambda: not running(sleep))
        return bash("echo fresh")

    results = play(bash(f"{sleep} & (until test -e go; do sleep 0.01; done; kill -9 $$) &"), later, bash("echo ok"))
    assert "state" in results[1]
    assert results[2] == "ok"


def test_a_huge_heredoc(shell):
    assert shell("cat > f <<'END'\n" + ("x" * 99 + "\n") * 20_000 + "END\nwc -c < f") == ["2000000"]


def test_long_output_keeps_head_and_tail(shell):
    (result,) = shell("seq 1000000")
    assert result.startswith("1\n2\n")
    assert result.endswith("\n999999\n1000000")
    assert "6872896 bytes left out" in result


def test_output_that_drips_arrives_whole(shell):
    (result,) = shell("for i in {1..200}; do echo $i; /bin/true; done; exit")
    assert result.split("\n")[:200] == [str(number) for number in range(1, 201)]


def test_a_commands_terminal_settings_do_not_last(shell):
    assert shell("stty sane </dev/tty", "echo a; read x </dev/tty")[1] == "a\n[exit code: 1]"


def test_pagers_and_editors_do_not_wait(shell):
    require("git", "less")
    git = "git -c user.name=a -c user.email=a@example.com"
    log, less, commit = shell(
        f'git init -q; {git} commit -q --allow-empty -m "$(seq 200)"; git log',
        "seq 200 > f; less f",
        f"git add f; {git} commit",
    )
    assert log.endswith("200")
    assert less.endswith("200")
    assert "empty commit message" in commit


@pytest.mark.parametrize(
    "command",
    [
        "{sleep}",
        "while :; do :; done",
        "while :; do {sleep}; done",
        "sh -c 'trap \"\" INT TERM; {sleep}'",
        "sh -c 'trap \"exit 0\" INT; {sleep} & wait'",
        "sh -c 'timeout 999 {sleep}; true'",
        "{sleep} & wait",
        "x=$({sleep})",
        "yes",
    ],
)
def test_a_timeout_ends_the_command_and_keeps_the_rest(play, backend, workspace, clock, command):
    older, sleep = unique_sleep(), unique_sleep()
    clock.skip_when(lambda: running(sleep) if "{sleep}" in command else (workspace / "begun").exists(), 29.8)
    count = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -c '{}'"
    _, result, after = play(
        bash(f"V=kept; {older} &"),
        briefly(f"echo partial; : >begun; {command.format(sleep=sleep)}; touch went-on", 30),
        bash("echo $V; " + "; ".join(count.format(name.replace(".", "[.]")) for name in (older, sleep)) + "; true"),
        overrides=[backend, OWN_TIMEOUT],
    )
    assert result.startswith("partial\n")
    assert "timed out after 30 s and was ended" in result
    assert after == "kept\n1\n0"
    assert not (workspace / "went-on").exists()


def test_a_shell_that_cannot_be_interrupted_is_replaced(play):
    steps = bash("trap '' INT"), briefly("while :; do :; done", 0.5), bash("echo new")
    _, result, after = play(*steps, overrides=[OWN_TIMEOUT])
    assert "state is lost" in result
    assert after == "new"


def test_a_removed_workspace_is_an_error(shell, server):
    _, result = shell('rmdir "$PWD"; exit', "true", overrides=["permissions=full-access", "~plugins.workspace"])
    assert "No such file or directory" in result
    assert len(server.requests) == 3


def test_the_users_history_is_untouched(shell, tmp_path):
    history = tmp_path / "user/.bash_history"
    history.write_text("ls\n" * 5000)
    shell("true", "exit", overrides=["permissions=full-access"])
    assert history.read_text() == "ls\n" * 5000


def test_the_harness_venv_is_left_out_and_a_projects_is_kept(shell, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "own"))
    monkeypatch.setenv("PATH", f"{tmp_path}/own/bin:/project/bin:{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", f"{tmp_path}/own")
    assert shell("echo ${PATH%%:*} ${VIRTUAL_ENV-unset}") == ["/project/bin unset"]
    monkeypatch.setenv("VIRTUAL_ENV", "/project")
    assert shell("echo $VIRTUAL_ENV") == ["/project"]


@pytest.mark.parametrize("place", ["src", ".worktrees/fix"])
def test_a_harness_in_the_repositorys_venv_keeps_that_venv(shell, monkeypatch, workspace, place):
    for folder in (".git", place, ".worktrees/fix/.git"):
        (workspace / folder).mkdir(parents=True, exist_ok=True)
    monkeypatch.setattr(sys, "prefix", venv := f"{workspace}/.venv")
    monkeypatch.setenv("VIRTUAL_ENV", venv)
    assert shell("echo $VIRTUAL_ENV", overrides=[f"workspace={workspace / place}"]) == [venv]


@pytest.mark.parametrize("seed", range(30))
def test_clipping_does_not_depend_on_how_the_bytes_arrive(seed):
    rng = random.Random(seed)
    text = "".join(rng.choices("a文😀", k=rng.randint(0, 120)))
    clip, data = Clip(40), text.encode()
    while data:
        size = rng.randint(1, 200)
        clip.add(data[:size])
        data = data[size:]
    assert clip.text(str) == (text if len(text) <= 40 else f"{text[:20]}\n{len(text[20:-20].encode())}\n{text[-20:]}")
