import os
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted import HANG, Raw, failure
from suites import add_task, every_result, messages, obey, rows
from support import wait_for

from dshconf.experiments.results import read_spent
from dshconf.experiments.sweep.trial_state import SharedLimits
from dshconf.experiments.sweep.workers import processes_for
from dshconf.session.config import Config
from dshconf.world.local.watchdog import descendants

TWO = "processes=2", "concurrency=2", "trials=2"


def command_of(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()  # empty for a zombie
    except OSError:
        return b""


def workers_of(pid):
    return [child for child in descendants(pid) if b"worker_process" in command_of(child)]


def test_a_worker_stores_its_trial_and_reports_its_costs_and_rate_limits(sweep, server, suite, out, monkeypatch):
    add_task(suite, "a", f"touch done; cat {suite}/a/tests/test.sh")
    both, workers, pauses, pause = threading.Barrier(2, timeout=60), [], set(), SharedLimits.pause
    monkeypatch.setattr(SharedLimits, "pause", lambda self, *given: (pauses.add(given), pause(self, *given)))

    def limited(request):
        both.wait()
        workers.extend(workers_of(os.getpid()))
        return failure(429, retry_after="0.1")

    server.script(limited, limited)
    found = sweep(f"suite={suite}", *TWO)

    assert [row["reward"] for row in found] == [1, 1] and len(pauses) == 2
    assert [b"b/done" in diff.read_bytes() for diff in out.glob("diffs/*")] == [True, True]
    assert not any("test -e" in result for result in every_result(server))
    assert read_spent(out) == pytest.approx(sum(row["cost"] for row in found)) and found[0]["cost"]
    assert workers and not any(map(command_of, workers))


def test_the_trial_of_a_lost_worker_runs_again(sweep, server, suite):
    add_task(suite, "a")
    both = threading.Barrier(2, lambda: os.kill(*workers_of(os.getpid()), signal.SIGKILL), timeout=60)
    server.script(*[lambda request: (both.wait(), obey(request))[1]] * 2)
    assert sorted((row["reward"], row["attempts"]) for row in sweep(f"suite={suite}", *TWO)) == [(1, 1), (1, 2)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_worker_and_its_shell_end_with_the_sweep(cli, server, words, suite, out, number):
    add_task(suite, "a")
    server.fallback = lambda request: Raw([HANG]) if messages(request, "tool") else obey(request)
    process = cli.start(*words, f"suite={suite}", *TWO)
    wait_for(lambda: len(server.requests) == 4, 60)
    [worker], started = workers_of(process.pid), descendants(process.pid)
    assert descendants(worker)
    process.send_signal(number)
    _, said = process.communicate(timeout=60)

    assert "Traceback" not in said and rows(out) == []
    wait_for(lambda: not any(map(command_of, started)))


def test_only_a_large_sweep_of_built_in_rows_gets_workers(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)

    def jobs(count, target="dshconf.tools.bash.Bash"):
        return [SimpleNamespace(variant="v", config=Config({"tools": {"one": {"_target_": target}}}))] * count

    assert [processes_for(jobs(count), 200) for count in (99, 100, 1000)] == [1, 2, 4]
    assert processes_for(jobs(1000), 3) == processes_for(jobs(1000, "mine.Tool"), 200) == 1
    assert [processes_for(jobs(9, target), 4, asked=3) for target in ("mine.Tool", "__main__.Tool")] == [3, 1]
