"""The shell's state: what must not cost it, and what inherits it."""

import pytest
from scripted import bash, call

from dshconf.tools.exec_shell import in_place

JOBS = "tools=[bash,jobs]"
WAIT = call("job", action="wait", id=1)


def start(command):
    return call("job", action="start", command=command)


def test_the_shell_outlives_commands_that_break_its_builtins(shell):
    breaking = [
        "builtin() { :; }",
        "builtin() { echo mine; }; unset() { :; }; enable() { :; }; eval() { :; }",
        'enable() { builtin enable "$@"; }; enable -n printf eval : builtin',
        "alias builtin=false printf=false __dshconf_end=false",
        "unset -f $(compgen -A function) 2>/dev/null; PATH=; exec 29>&-",
    ]
    steps = [step for command in breaking for step in (command, "echo $V")]
    assert shell("V=kept", *steps, overrides=["tools.bash.timeout=20"])[2::2] == ["kept"] * len(breaking)


@pytest.mark.parametrize(
    "command",
    [
        "enable -n $(compgen -b)",
        "set -r",
        "ls -d . | sed 1d; set -r",
        "readonly __dshconf_job",
        "readonly __dshconf_ok",
        "declare -r __dshconf_status",
        "readonly $(compgen -v)",
    ],
)
def test_a_shell_that_is_past_repair_is_replaced_without_a_wait(shell, command):
    result, after = shell(command, "echo new", overrides=["tools.bash.timeout=20"])
    assert ("[shell exited" in result, after) == (True, "new")


def test_exec_of_a_shell_reads_its_files_and_keeps_the_state(shell, tmp_path):
    (tmp_path / "user/.profile").write_text("export LOGIN=yes")
    (tmp_path / "user/.bashrc").write_text("RC=yes; PS1=x")
    show = "echo $V $PWD $LOGIN $RC"
    results = shell(
        "V=kept; cd /usr && exec bash -l", show, 'exec "$SHELL"', show, overrides=["permissions=full-access"]
    )
    assert results[1::2] == ["kept /usr yes", "kept /usr yes yes"]


@pytest.mark.parametrize(
    "command",
    [
        "exec -l /bin/bash",
        "a; exec $SHELL --login 2>&1",
        "if a; then exec zsh -il; fi",
        'command exec "$(which bash)" -l',
        "exec -a x /usr/bin/env bash -l",
    ],
)
def test_other_spellings_of_it(command):
    assert "/etc/profile" in in_place(command) and "exec" not in in_place(command)


@pytest.mark.parametrize(
    "command",
    [
        "exec bash a.sh",
        "exec bash <a",
        "exec bash <<E\nls\nE",
        "cat >a <<E\nexec bash\nE",
        "echo 'exec bash'",
        "a | exec sh",
    ],
)
def test_any_other_exec_runs_as_written(command):
    assert in_place(command) == command


def test_a_job_inherits_the_folder_and_the_environment(play, workspace, monkeypatch):
    monkeypatch.setenv("DROPPED", "still here")
    setup = "mkdir -p 'a b/bin'; cd 'a b'; echo 'echo own' >bin/tool; chmod +x bin/tool; PATH=$PWD/bin:$PATH"
    results = play(
        bash(f"{setup}; export ODD=$'x\\n\\'$y'; unset DROPPED; LOCAL=1; set -euC; IFS=a"),
        start('pwd; tool; echo "$ODD|$DROPPED|$LOCAL"'),
        WAIT,
        bash("echo $LOCAL"),
        overrides=[JOBS],
    )
    assert results[2:] == [f"{workspace}/a b\nown\nx\n'$y||\n[job 1: exited with code 0]", "1"]


def test_a_job_does_not_run_elsewhere_when_the_folder_is_gone(play, workspace):
    results = play(bash("mkdir a; cd a; rmdir ../a"), start("touch made"), WAIT, overrides=[JOBS])
    assert "No such file" in results[2] and not list(workspace.iterdir())


def test_rules_judge_a_job_in_the_shells_folder(play, workspace):
    (workspace / "a").mkdir()
    results = play(bash("cd a; export UP=.."), start("rm -rf ../*"), start("rm -rf $UP/*"), overrides=[JOBS])
    assert all("It wipes the workspace" in result for result in results[1:])
    assert (workspace / "a").exists()
