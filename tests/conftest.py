import compileall
import datetime
import gc
import json
import os
import subprocess
import sys
import types

import pytest
from clock import LoopClock
from scripted import ModelServer, bash
from support import KEY, unavailable

import dshconf
from dshconf.world.sandbox.bubblewrap import Bubblewrap
from dshconf.world.sandbox.landlock import Landlock

collect_ignore = [] if "LLAMA_GGUF" in os.environ else ["models/test_llamacpp.py"]


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, every command that a test starts would compile the package anew."""
    compileall.compile_dir(dshconf.__path__[0], quiet=2)


def pytest_collection_finish():
    """A full collection would walk every library that any test imports, and stall the test that it falls in."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)  # as in the command's own process


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, as tests also wait: for a timeout to run out, or for a page's next poll."""
    workers = yield
    return workers if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ else workers + 1


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch $DSHCONF_HOME and $HOME. No real key or proxy is in reach, so no test can call a hosted model."""
    (tmp_path / "user").mkdir()
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name.lower().endswith("_proxy") or name.startswith("XDG_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("DSHCONF_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def in_workspace(workspace, monkeypatch):
    """Run from the workspace, as `resume=last` needs."""
    monkeypatch.chdir(workspace)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    with ModelServer() as server:
        yield server


@pytest.fixture
def clock(monkeypatch):
    yield (clock := LoopClock(monkeypatch))
    clock.close()


@pytest.fixture
def today(monkeypatch):
    """The date that the model is told, which then cannot change at midnight."""
    fixed = types.SimpleNamespace(date=types.SimpleNamespace(today=lambda: datetime.date(2031, 4, 5)))
    monkeypatch.setattr("dshconf.plugins.briefing.environment.datetime", fixed)
    return "2031-04-05"


@pytest.fixture
def long_linger(monkeypatch):
    """For a test that counts connections: one is dropped if the end of a response is late."""
    monkeypatch.setattr("dshconf.models.exchange._LINGER_SECONDS", 60)


@pytest.fixture
def bubblewrap():
    """For a test of something that Landlock cannot enforce."""
    if problem := Bubblewrap().problem():
        unavailable(problem)


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    """The override that leaves one sandbox to choose."""
    if problem := (Bubblewrap() if request.param == "bubblewrap" else Landlock()).problem():
        unavailable(problem)
    return f"~world.sandboxes.{'landlock' if request.param == 'bubblewrap' else 'bubblewrap'}"


class Command:
    """The real command, run in the workspace."""

    def __init__(self, workspace):
        self.workspace = workspace

    def __call__(self, *args, input="", **options):
        argv = [sys.executable, "-m", "dshconf", *map(str, args)]
        return subprocess.run(
            argv, cwd=self.workspace, input=input, capture_output=True, text=True, timeout=90, **options
        )

    def start(self, *args, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [sys.executable, "-m", "dshconf", *map(str, args)]
        return subprocess.Popen(argv, cwd=self.workspace, text=True, **pipes | options)


@pytest.fixture
def cli(workspace):
    return Command(workspace)


@pytest.fixture
def minimal(server, workspace):
    """The words for the minimal profile on the scripted server. A later word wins."""
    return [
        "profile=minimal",
        f"model.base_url={server.url}",
        f"workspace={workspace}",
        "plugins.retry.first_wait=0.01",
    ]


@pytest.fixture
def play(server, minimal):
    """Run one turn in this process; returns the tool results that the model got."""

    def play(*steps, overrides=()):
        server.script(*steps, "done")
        result = dshconf.run("go", *minimal, *overrides)
        assert (result.status, result.error) == ("completed", "")
        return server.results

    return play


@pytest.fixture
def shell(play):
    return lambda *commands, overrides=(): play(*map(bash, commands), overrides=overrides)


@pytest.fixture
def logged(home):
    """The events of the newest session, as plain JSON."""

    def read(path):
        return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]

    def logged(kind=None):
        written = {path: path.stat().st_mtime_ns for path in (home / "sessions").glob("*.jsonl")}
        newest = max(written.values())  # a parent and its subagent may end in one tick of the file system's clock
        logs = [read(path) for path in written if written[path] == newest]
        events = max(logs, key=lambda events: [event["time"] for event in events[-1:]])
        return [event for event in events if kind in (None, event["type"])]

    return logged
