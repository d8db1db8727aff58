"""Wall time of each feature through each of its interfaces, at its usual size and at ten times that.

The web UI starts the command line for a report, tune and mine, and the Python API calls what the command calls. So
some slow rows run only at the usual size, unless --all is given.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import itertools
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx
import large_inputs
from interfaces import DONE, command
from model import Model, Reply, Request, _render

import dshconf
from dshconf.experiments import results

Timings = Iterator[tuple[str, float]]
QUESTION = "Did the agent read a file?"


class Solver(Model):
    """Answers as the agent, as a scan's reader and as a tune's proposer. Half of the tasks need the proposed text."""

    def __init__(self, steps: int = 1) -> None:
        super().__init__([])
        self._commands, self._edits = steps, itertools.count()

    def _answer(self, sock: socket.socket, request: Request) -> bool:
        body, step = request.body, request.body.count(b'"role":"tool"')
        if QUESTION.encode() in body:
            reply = Reply('{"reason": "It read none.", "answer": false}')
        elif b'"tools":[{' not in body:
            reply = Reply(f"<text>Take care, {next(self._edits)}.</text>")
        else:
            solves = b"Take care" in body or re.search(rb"job-\d*[02468]\.", body)
            line = f"seq {step + 1} 300; touch {'done' if solves else 'other'}"
            reply = Reply("Counting **again**.", "bash", {"command": line}) if step < self._commands else DONE
        sock.sendall(_render(reply, step, "completions", body))
        return True


def timed(call: Callable[..., object], *args: object, **settings: object) -> float:
    start = time.monotonic()
    with contextlib.redirect_stderr(io.StringIO()):
        call(*args, **settings)
    return time.monotonic() - start


class Bench:
    """The inputs of one size, each made when it is first needed. Each public method times one group of features."""

    def __init__(self, root: Path, times: int, url: str, web: httpx.Client, everything: bool) -> None:
        self._root, self._times, self._web, self._everything = root, times, web, everything or times == 1
        self._model = f"model.base_url={url}"
        self._agent = "profile=minimal", self._model

    def mine(self) -> Timings:
        commits = 2000 * self._times
        repository = self._input("repository", large_inputs.repository, 10_000 * self._times, commits)
        words = ["mine", f"workspace={repository}", f"commits={commits}"]
        words += [f"verify={sys.executable} -m pytest tests/test_calc.py"]
        out = self._fresh("mined")
        yield "mine 2 tasks from 10,000 files, 2,000 commits: command", command(*words, f"out={out}")
        assert len([*out.glob("*/task.toml")]) == large_inputs.FIXES
        yield "  the same again: command", command(*words, f"out={out}")
        yield "  its estimate: web", self._estimate(*words, f"out={out}")
        yield "  its page: web", self._page(self._listed(out))
        if self._everything:
            yield "  mine: web", self._started(*words, f"out={self._fresh('mined-by-page')}")
        yield "check one of those tasks: command", command("check", str(out), "sample=1", "shortcuts=null")
        if self._everything:
            yield "  with the shortcuts, which rewrite every file", command("check", str(out), "sample=1")

    def check(self) -> Timings:
        yield "check 200 tasks: command", command("check", str(self._suite))

    def rescore(self) -> Timings:
        words = *self._agent, f"suite={self._suite}", "check=false", f"out={(out := self._fresh('sweep'))}"
        yield "a sweep of 200 tasks: command", command(*words)
        yield "rescore it: command", command("rescore", str(out))
        if self._everything:
            yield "  Python", timed(dshconf.rescore, out)
        yield "scan it: command", command("scan", str(out), self._model, f"question={QUESTION}", "tag=one")
        if self._everything:
            yield "  Python", timed(dshconf.scan, out, QUESTION, self._model, tag="two")

    def estimate(self) -> Timings:
        words = *self._agent, f"suite={self._suite}", "model.params.seed=1,2,3,4", f"pilot={self._stored}"
        yield "estimate 200 tasks from 10,000 trials: command", command("estimate", *words)
        yield "  Python", timed(dshconf.estimate, *words)
        yield "  web", self._estimate("-m", *words)

    def report(self) -> Timings:
        shutil.rmtree((out := self._stored) / "tags", ignore_errors=True)
        yield "report 10,000 trials, the first time: command", command("report", str(out))
        yield "  later: command", command("report", str(out))
        yield "  later: Python", timed(dshconf.report, out)
        if self._everything:
            yield "  later: web", timed(self._post, f"{self._listed(out)}/report")

    def page(self) -> Timings:
        page, row = self._listed(out := self._stored), results.read_trials(out)[-1]
        yield "the live page of 10,000 trials: web", self._page(page)
        yield "  an update with no news", timed(self._web.get, f"/api{page}/parts")
        results.append_trial(out, row)
        yield "  an update after a trial", timed(self._web.get, f"/api{page}/parts")

    def tune(self) -> Timings:
        suite = self._input("tune-suite", large_inputs.suite, 20 * self._times)
        words = *self._agent, f"suite={suite}", "check=false", "final_trials=1", f"max_trials={60 * self._times}"
        yield "tune on 20 tasks: command", command("tune", *words, f"out={(out := self._fresh('tune'))}")
        assert json.loads((out / results.JOURNAL).read_text())["winner"]
        if self._everything:
            yield "  Python", timed(dshconf.tune, *words, out=self._fresh("tune"))
            yield "  web", self._started("tune", *words, f"out={self._fresh('tune-by-page')}")

    def agent(self) -> Timings:
        def script(code: str) -> list[Reply]:
            return [Reply(tool="run_code", args={"code": code}), DONE]

        def typed(action: str, text: str, until: str) -> Reply:
            return Reply(tool="terminal", args={"action": action, "text": text, "wait_for": until, "seconds": 60})

        times, code = self._times, ["profile=code", "tools.run_code.limits.calls=100000"]
        terminal = ["profile=minimal", "+tools=[terminal]"]
        calls = script(f"for n in range({100 * times}): bash(f'echo {{n}}')")
        flood = [typed("open", f"seq {100_000 * times}; echo end-$?", "end-0"), DONE]
        lines = [*(typed("send" if n else "open", f"echo {n}-$?", f"{n}-0") for n in range(3 * times)), DONE]
        rounds = [*(Reply(f"Round {n}.") for n in range(1, 20 * times)), Reply("", "bash", {"command": ">met"}), DONE]
        cases = {
            "code mode, a script of 100 commands": (calls, code),
            "a terminal that prints 100,000 lines": (flood, terminal),
            "a terminal with 3 commands": (lines, terminal),
            "a goal of 20 rounds": (rounds, ["profile=minimal", "verify=rm met", "plugins.goal.rounds=1000"]),
        }
        (workspace := self._fresh("workspace")).mkdir()
        for title, (steps, words) in cases.items():
            for row, run in ((f"{title}: command", functools.partial(command, "task=go")), ("  Python", _run)):
                with Model(steps, keep_bodies=False) as model:
                    yield row, run(*words, f"model.base_url={model.url}", f"workspace={workspace}")
                    assert len(model.requests) == len(steps)

    @property
    def _suite(self) -> Path:
        return self._input("suite", large_inputs.suite, 200 * self._times)

    @property
    def _stored(self) -> Path:
        """Ten variants with five trials of each task, each with the log of a real session of ten steps."""

        def make(out: Path) -> None:
            real = self._fresh("real")
            with Solver(steps=9) as model:
                words = f"model.base_url={model.url}", f"suite={self._suite}", "only=job-0", f"out={real}"
                command("profile=minimal", *words)
            manifest = json.loads((real / results.MANIFEST).read_text())
            manifest["tasks"] = dict.fromkeys(sorted(os.listdir(self._suite)), "")
            (real / results.MANIFEST).write_text(json.dumps(manifest))
            large_inputs.stored_sweep(out, real, variants=10, trials=5)

        return self._input("stored", make)

    def _input(self, name: str, make: Callable[..., None], *sizes: int) -> Path:
        if not (path := self._root / f"{name}-{self._times}").exists():
            make(path, *sizes)
        return path

    def _fresh(self, name: str) -> Path:
        shutil.rmtree(path := self._root / f"{name}-{self._times}", ignore_errors=True)
        return path

    def _post(self, path: str, **fields: str) -> httpx.Response:
        return self._web.post(f"/api{path}", json=fields)

    def _listed(self, out: Path) -> str:
        return self._post("/sweeps", folder=str(out)).json()["go"]

    def _page(self, page: str) -> float:
        return timed(self._web.get, f"/api/screen{page}")

    def _estimate(self, *words: str) -> float:
        return timed(self._post, "/experiments/estimate", command=shlex.join(["dshconf", *words]))

    def _started(self, *words: str) -> float:
        """From the form to the page that says that it has finished, which is asked for five times a second."""
        start, page = time.monotonic(), self._post("/experiments/start", command=shlex.join(["dshconf", *words]))
        while "finished" not in (
            state := self._web.get(f"/api{page.json()['go']}/parts").json()["parts"]["run-heading"]
        ):
            assert "running" in state or "starting" in state, state
            time.sleep(0.2)
        return time.monotonic() - start


def _run(*overrides: str) -> float:
    return timed(dshconf.run, "go", *overrides)


@contextlib.contextmanager
def web_client(root: Path, url: str) -> Iterator[httpx.Client]:
    def succeeded(response: httpx.Response) -> None:
        assert response.is_success, response.read()

    argv = [sys.executable, "-m", "dshconf", "web", "port=0", "browser=false", f"model.base_url={url}"]
    with subprocess.Popen(argv, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = httpx.URL(server.stdout.readline().split()[-1])
            address, hooks = link.copy_with(query=None), {"response": [succeeded]}
            with httpx.Client(base_url=address, timeout=600, trust_env=False, event_hooks=hooks) as client:
                client.headers["x-key"] = re.search('name="key" content="(.*?)"', client.get(link).text)[1]
                yield client
        finally:
            server.terminate()


def main() -> None:
    groups = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=groups, help=f"default: {' '.join(groups)}")
    parser.add_argument("--all", action="store_true", help="fill every cell")
    parser.add_argument("--times", type=int, default=10, help="the larger size, as a multiple of the usual one")
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs stay for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, Solver() as model:
        (root := (options.keep or Path(temporary)).resolve() / "inputs").mkdir(parents=True, exist_ok=True)
        os.environ.update(DSHCONF_HOME=f"{root.parent}/home", DEEPSEEK_API_KEY="scripted")
        with web_client(root, model.url) as web:
            print(
                f"{'Seconds; the sizes named are the usual ones':58}{'usual':>9}{f'x {options.times}':>9}{'ratio':>7}"
            )
            for group in options.groups:
                usual, large = (Bench(root, times, model.url, web, options.all) for times in (1, options.times))
                rows, larger = [*getattr(usual, group)()], [*getattr(large, group)()] if options.times > 1 else []
                for row, seconds in rows:
                    more = larger.pop(0)[1] if larger and larger[0][0] == row else 0
                    print(f"{row:58}{seconds:9.2f}" + f"{more:9.2f}{more / seconds:7.1f}" * bool(more), flush=True)


if __name__ == "__main__":
    main()
