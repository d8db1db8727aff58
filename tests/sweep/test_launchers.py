import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from scripted import HANG, Raw, bash
from suites import add_task, messages, obey, rows, write
from support import KEY, ROOT, require, unavailable, wait_for

from dshconf.world.local.watchdog import descendants

JOBLIB = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"


def test_joblib_shares_the_budget_and_imports_nothing_from_the_workspace(cli, server, words, suite, out, workspace):
    write(workspace, {"joblib.py": "open('imported', 'w')"})
    add_task(suite, "a")
    for name in "bc":
        add_task(suite, name, "endless")
    server.fallback = lambda request: bash("true") if "endless" in messages(request, "user") else obey(request)
    dollar_a_reply = "model.prices.deepseek-flash={input:0,cached:0,output:100000}"
    done = cli("-m", *words, *JOBLIB, f"suite={suite}", dollar_a_reply, "budget=12", "concurrency=2")

    assert "stopped at budget=12" in done.stderr
    assert [row["reward"] for row in rows(out)] == [1] and len(server.requests) == 12
    assert len(list(out.glob("verifier/*"))) == 1
    assert [path.name for path in workspace.iterdir()] == ["joblib.py"]


def test_joblib_keeps_finished_trials_and_ends_its_workers_when_interrupted(cli, server, words, suite, out):
    add_task(suite, "quick")
    add_task(suite, "stuck", "hang")
    server.fallback = lambda request: Raw([HANG]) if "hang" in messages(request, "user") else obey(request)
    process = cli.start(*words, *JOBLIB, f"suite={suite}")
    wait_for(lambda: len(server.requests) == 3 and rows(out), 60)
    workers = descendants(process.pid)
    process.send_signal(signal.SIGTERM)
    _, said = process.communicate(timeout=60)

    # joblib's resource tracker, a process of its own, sometimes prints a traceback as its workers are ended.
    trackers = re.findall(r'Traceback .*\n  File ".*/resource_tracker\.py"', said)
    assert process.returncode == 130 and said.count("Traceback") == len(trackers), said
    assert [row["task"] for row in rows(out)] == ["quick"]
    wait_for(lambda: not any(map(_is_alive, workers)))


def test_joblib_outlives_a_worker(cli, server, words, suite, out):
    add_task(suite, "a")
    server.script(Raw([HANG]))
    process = cli.start(*words, *JOBLIB, f"suite={suite}")
    wait_for(lambda: server.requests, 60)
    for pid in descendants(process.pid):
        if b"LokyProcess" in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, signal.SIGKILL)
    _, said = process.communicate(timeout=60)
    assert [(row["reward"], row["attempts"]) for row in rows(out)] == [(1, 2)], said


def test_submitit_runs_a_sweep_and_cancels_its_jobs_when_interrupted(cli, server, words, suite, out):
    add_task(suite, "quick")
    add_task(suite, "stuck", "hang")
    server.fallback = lambda request: Raw([HANG]) if "hang" in messages(request, "user") else obey(request)
    process = cli.start(*words, "hydra/launcher=submitit_local", f"suite={suite}")
    wait_for(lambda: len(server.requests) == 3 and rows(out), 90)
    workers, [pickled] = descendants(process.pid), out.glob(".submitit/*/*_submitted.pkl")
    assert KEY.encode() not in pickled.read_bytes()
    process.send_signal(signal.SIGTERM)
    _, said = process.communicate(timeout=60)

    assert process.returncode == 130 and said.count("Traceback") == said.count("submitit/local/_local.py"), said
    assert [(row["task"], row["reward"]) for row in rows(out)] == [("quick", 1)]
    wait_for(lambda: not any(map(_is_alive, workers)))


def test_ray_on_two_nodes_without_a_shared_disk_outlives_a_worker(tmp_path):
    """The cluster has a network of its own with only loopback, and process ids of its own that end with it."""
    if not importlib.util.find_spec("ray"):
        unavailable("ray is not installed")
    require("bwrap")
    alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
    done = subprocess.run(
        [*alone, sys.executable, Path(__file__).with_name("ray_cluster.py"), tmp_path],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    seen, out = json.loads((tmp_path / "seen.json").read_text()), tmp_path / "driver/out"

    assert [row["reward"] for row in rows(out)] == [1] * 6
    assert all((out / "sessions" / f"{row['session']}.jsonl").exists() for row in rows(out))
    assert set(seen["nodes"]) == {"head", "second"} and seen["lost"]
    assert seen["own_section"] == [False, True] and seen["keys"] == ["Bearer sk-only-the-driver-has-it"]


def _is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
