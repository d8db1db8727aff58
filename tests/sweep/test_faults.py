import shutil
import sys

import pytest
from suites import add_task, messages, rewards, rows, write
from support import free_port

from dshconf.util.errors import Failure

SOLVED = {"solution/solve.sh": "touch done"}


def errors(out):
    return {row["task"]: row["error"] for row in rows(out) if row["status"] == "error"}


def test_a_broken_verifier_is_an_error_and_an_agent_that_broke_the_build_is_scored(sweep, server, suite, out):
    add_task(suite, "runner", "echo runner", "absent-runner tests")
    add_task(suite, "module", "echo module", f"{sys.executable} -S -m pytest")
    add_task(suite, "syntax", "echo syntax", "test -e done || exit 1\nif then")
    add_task(suite, "disk", "echo disk", "echo 1 > /dev/full")
    add_task(suite, "unsolvable", "echo unsolvable", "false", **SOLVED)
    add_task(suite, "late", test="test -e done && absent-runner")
    add_task(suite, "greedy", "echo 'echo 900 > $REWARD_FILE' > code.sh", "bash code.sh")
    add_task(suite, "broke", "echo 'cargo-x; PATH= cargo' > code.sh", "bash code.sh")
    add_task(suite, "feigns", "echo 'No space left on device' > said", "cat said; test -e done", **SOLVED)
    add_task(suite, "refactor", test="true")
    add_task(suite, "wide", test="echo 40 > $REWARD_FILE", **{"task.toml": "[verifier]\nreward_range = [0, 100]"})
    with pytest.raises(Failure, match="7 trial"):
        sweep(f"suite={suite}")

    causes = {
        "runner": "needs absent-runner", "module": "needs pytest", "syntax": "line 2: syntax error",
        "disk": "the disk is full", "unsolvable": "its solution earns 0", "late": "needs absent-runner",
        "greedy": "900 is outside",
    }  # fmt: skip
    assert all(cause in errors(out)[name] for name, cause in causes.items()), errors(out)
    assert rewards(out) == dict.fromkeys(causes) | {"broke": 0, "feigns": 0, "refactor": 1, "wide": 40}
    assert [row["task"] for row in rows(out) if row["passes_untouched"]] == ["refactor"]
    assert not {messages(request, "user")[0] for request in server.requests} & {f"echo {name}" for name in causes}


def test_a_fault_in_the_verifiers_own_files_is_an_error(sweep, server, suite, out):
    add_task(suite, "missing", test="python3 $TESTS_DIR/check.py")
    add_task(suite, "mode", test="$TESTS_DIR/check", **{"tests/check": "true"})
    add_task(suite, "syntax", test="python3 $TESTS_DIR/check.py", **{"tests/check.py": "if"})
    add_task(suite, "agents", "true", "python3 $PWD/tests/mine.py")
    add_task(suite, "unbound", test="set -u; test -e $ABSENT/done")
    add_task(suite, "library", test="python3 -S -c 'import numpy'")
    for name in ("--absent", "absent.py"):
        settings = f"[tests]\ncommand = 'PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest {name}'"
        write(suite / name, {"instruction.md": "true", "task.toml": settings})
    with pytest.raises(Failure, match="7 trial"):
        sweep(f"suite={suite}")
    assert rewards(out)["agents"] == 0 and len(server.requests) == 2


def test_a_verifier_that_lost_the_network_runs_once_more(sweep, suite):
    test = "test -e done || exit 1; mkdir $TMPDIR/ran || exit 0; echo 'curl: (6) Could not resolve host: a'; false"
    add_task(suite, "a", test=test)
    assert sweep(f"suite={suite}")[0]["reward"] == 1


def test_every_task_is_checked_before_the_first_request(sweep, server, suite, tmp_path):
    calls = write(tmp_path / "tools", {"calls": ""}) / "calls"
    for name in "abc":
        add_task(suite, name, test=f"echo >> {calls}; false")
    seen = []
    server.fallback = lambda request: seen.append(len(calls.read_text())) or "done"
    sweep(f"suite={suite}", f"permissions.writable=[{calls.parent}]", "concurrency=1")
    assert seen == [3, 4, 5]


def test_no_trial_passes_on_another_trials_server(sweep, suite, out):
    port = free_port()
    connect = f"true < /dev/tcp/127.0.0.1/{port}"
    serve = f"python3 -m http.server -b 127.0.0.1 {port} &>/dev/null & until {connect}; do sleep 0.05; done; sleep 1"
    add_task(suite, "serves", serve, connect)
    add_task(suite, "idle", "true", f"for _ in $(seq 20); do {connect} && exit; sleep 0.1; done; false")
    sweep(f"suite={suite}", "check=false")
    assert rewards(out) == {"serves": 1, "idle": 0}


def test_a_check_is_remembered_and_a_failed_one_is_made_again(sweep, suite, out, tmp_path, monkeypatch):
    tools, calls = write(tmp_path / "tools", {"calls": ""}), tmp_path / "tools/calls"
    add_task(suite, "a", test=f"{tools}/runner", **SOLVED)
    words = f"suite={suite}", f"permissions.writable=[{tools}]", "trials=2"
    with pytest.raises(Failure):
        sweep(*words)
    (write(tools, {"runner": f"#!/bin/sh\necho >> {calls}; test -e done"}) / "runner").chmod(0o755)
    assert [row["reward"] for row in sweep(*words)] == [1, 1] and len(calls.read_text()) == 4
    sweep(*words, f"out={out}2")
    assert len(calls.read_text()) == 6

    write(tools, {"runner": "#!/bin/sh\necho 'sh: pytest: command not found'; false"})
    with pytest.raises(Failure, match="2 trial"):
        sweep(*words, f"out={out}3", "concurrency=1")
    assert [bool(row["session"]) for row in rows(out.with_name("out3"))] == [True, False]  # the second cost nothing


def test_a_verifier_that_cannot_write_to_tmp_is_an_error(sweep, suite, out, backend):
    add_task(suite, "a", test="test -e done && rm $(mktemp /tmp/scratch.XXXXXX)")
    if backend.endswith("landlock"):  # which leaves bubblewrap
        assert sweep(f"suite={suite}", backend)[0]["reward"] == 1
    else:
        with pytest.raises(Failure):
            sweep(f"suite={suite}", backend)
        assert "should use $TMPDIR" in errors(out)["a"]


def test_a_failure_on_a_full_disk_is_an_error(sweep, suite, out, monkeypatch):
    add_task(suite, "a", "true")
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=0))
    with pytest.raises(Failure):
        sweep(f"suite={suite}", "check=false")
    assert "is full" in errors(out)["a"]


def test_check_names_the_shortcuts_that_pay(cli, suite):
    files = {"workspace/calc.py": "x = 1", "tests/test_calc.py": "import calc\ndef test(): assert calc.x == 2"}
    command = f"cp $TESTS_DIR/test_calc.py .; PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest"
    add_task(suite, "weak", test=command, **files)
    done = cli("check", suite)
    assert "weak: it falls for shortcuts: shadowed_module, conftest, exit_at_import, skipped_tests, writ" in done.stdout
    assert done.returncode == 1
