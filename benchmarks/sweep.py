"""A sweep's memory, its trials per second, and its time with a slow model (Linux only).

With PEERS_DIR set, `rate` also runs Inspect AI, whose `local` sandbox confines nothing, and `sdk` runs the official SDK
as `race.py` launches it: one process a trial, with no copy, sandbox or verifier.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import race
from model import Model, Reply, Request, _render

CONCURRENCY = 4
_RESULT = re.compile(rb'"role":\s*"tool"|"type":\s*"tool_result"')
_INSPECT_TASK = """
from inspect_ai import Task, dataset, scorer, solver, task, tool, util

@scorer.scorer(metrics=[scorer.mean()])
def verifier():
    async def verify(state, target):
        ended = await util.sandbox().exec(["test", "-s", "done"])
        return scorer.Score(value=float(ended.success))
    return verify

@task
def trials(count):
    return Task(
        dataset=[dataset.Sample("go") for _ in range(count)],
        solver=[solver.use_tools(tool.bash()), solver.generate()],
        scorer=verifier(),
        sandbox="local",
    )
"""


class Conversations(Model):
    """Gives each conversation `commands` shell calls and then an answer, however they interleave."""

    def __init__(self, commands: int, before_answer: Callable[[], object] = lambda: None, delay: float = 0) -> None:
        super().__init__([])
        self.answered: list[bool] = []  # whether the last command really ran
        self.first_request = math.inf
        self._commands, self._before_answer, self._delay = commands, before_answer, delay
        self._sockets[0].listen(4096)  # a connection that finds the queue full waits a second

    def _answer(self, sock: socket.socket, request: Request) -> bool:
        self.first_request = min(self.first_request, request.last_byte)
        step = len(_RESULT.findall(request.body))
        parameter = "cmd" if b'"cmd"' in request.body else "command"
        reply = Reply(tool="bash", args={parameter: f"echo ran-$(({step}+1)) | tee done"})
        if step >= self._commands:
            self._before_answer()
            self.answered.append(b"ran-%d" % step in request.body)
            reply = Reply("done")
        if self._delay:
            time.sleep(self._delay)
        sock.sendall(_render(reply, step, request.path.rpartition("/")[2], request.body))
        return True


@dataclass(frozen=True)
class Timing:
    """The seconds of a whole command, with its report and every process that it starts."""

    wall: float
    cpu: float  # without the sandboxed shells, whose times are lost when they are killed
    machine_cpu: float  # with them and the scripted model, so the machine must be idle otherwise
    first_request: float


def _machine_cpu() -> float:
    user, nice, system, _, _, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK")


def timed(launch: Callable[[race.Setup], race.Launch], model: Conversations, root: Path, trials: int) -> Timing:
    cpu, machine = race.children_cpu(), _machine_cpu()
    process, started = race.spawn(race.Harness(launch), model.url, root, 300)
    status, wall = process.wait(), time.monotonic() - started
    assert status == 0 and model.answered == [True] * trials, (root / "output").read_text()
    return Timing(wall, race.children_cpu() - cpu, _machine_cpu() - machine, model.first_request - started)


def sweep(
    model: Conversations, trials: int, concurrency: int, more: Sequence[str] = (), env: dict[str, str] | None = None
) -> Timing:
    def launch(setup: race.Setup) -> race.Launch:
        argv, own = race.dshconf(setup)
        words = [f"suite={root / 'suite'}", f"out={root / 'out'}", f"trials={trials}", f"concurrency={concurrency}"]
        return [word for word in argv if not word.startswith("task=")] + words + [*more], own | (env or {})

    with race.scratch() as root, model:
        (root / "suite/task/tests").mkdir(parents=True)
        (root / "suite/task/instruction.md").write_text(race.TASK)
        (root / "suite/task/tests/test.sh").write_text("test -s done")
        timing = timed(launch, model, root, trials)
        rewards = [json.loads(line)["reward"] for line in (root / "out/results.jsonl").read_text().splitlines()]
        assert rewards == [1] * trials
        return timing


def inspect_ai(model: Conversations, trials: int, concurrency: int) -> Timing:
    def launch(setup: race.Setup) -> race.Launch:
        (setup.workspace / "trials.py").write_text(_INSPECT_TASK)
        argv = [race.peer("inspect/bin/inspect"), "eval", "trials.py", "-T", f"count={trials}", "--display=none"]
        argv += ["--model=openai-api/scripted/model", f"--max-samples={concurrency}"]
        return argv, {"SCRIPTED_BASE_URL": setup.url, "SCRIPTED_API_KEY": race.KEY}

    with race.scratch() as root, model:
        return timed(launch, model, root, trials)


def _rollup(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/smaps_rollup").read_text()
    except ProcessLookupError:  # a zombie, which holds no memory
        return ""


def memory(agents: int) -> dict[str, float]:
    """Taken while every agent has a live shell and waits for the model."""
    figures = {}

    def measure() -> None:
        pids = race.descendants(os.getpid())
        rollups = "".join(map(_rollup, pids))
        for kind in ("Pss", "Rss"):
            figures[f"{kind.lower()}_mb"] = sum(map(int, re.findall(rf"(?m)^{kind}:\s*(\d+)", rollups))) / 1024
        figures["processes"] = len(pids)

    sweep(Conversations(1, threading.Barrier(agents, measure, timeout=60).wait), agents, agents)
    return figures


def official(trials: int) -> float:
    """Trials per second, after one untimed trial in each home."""

    def run(root: Path, times: int) -> None:
        for _ in range(times):
            process, _ = race.spawn(race.HARNESSES["dsh"], model.url, root, 300)
            assert process.wait() == 0, (root / "output").read_text()

    each = max(trials // CONCURRENCY, 1)
    with contextlib.ExitStack() as stack, Conversations(10) as model, ThreadPoolExecutor(CONCURRENCY) as pool:
        roots = [stack.enter_context(race.scratch()) for _ in range(CONCURRENCY)]
        list(pool.map(run, roots, [1] * CONCURRENCY))
        started = time.monotonic()
        list(pool.map(run, roots, [each] * CONCURRENCY))
        wall = time.monotonic() - started
        race.end_descendants()
    assert model.answered == [True] * (each + 1) * CONCURRENCY
    return each * CONCURRENCY / wall


def rate(trials: int) -> None:
    timings = {"dshconf": sweep(Conversations(10), trials, CONCURRENCY)}
    if "PEERS_DIR" in os.environ:
        timings["Inspect AI"] = inspect_ai(Conversations(10), trials, CONCURRENCY)
    print(f"{trials} trials of ten commands, {CONCURRENCY} at once")
    for name, timing in timings.items():
        ratio = f"; ours is {timing.wall / timings['dshconf'].wall:.1f} times as fast" if name != "dshconf" else ""
        cpu = timing.machine_cpu / trials * 1000
        print(f"  {name}: {trials / timing.wall:.1f} trials/s, {cpu:.0f} ms of CPU each{ratio}")


def waiting(concurrency: int) -> None:
    timing = sweep(Conversations(4, delay=1), 2 * concurrency, concurrency)
    print(
        f"{2 * concurrency} trials of five 1-second replies, {concurrency} at once: {timing.wall:.1f} s, "
        f"{timing.wall / 10:.2f} times the best possible; {timing.machine_cpu:.1f} s of CPU; "
        f"the first request after {timing.first_request:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="?", default="memory,rate,waiting", help="default: %(default)s; also sdk")
    parser.add_argument("--trials", type=int, default=200, help="of `rate`, and at once in `waiting`; default: 200")
    options = parser.parse_args()
    workloads = {
        "memory": lambda: print("64 agents with their shells:", *(f"{k}={v:.0f}" for k, v in memory(64).items())),
        "rate": lambda: rate(options.trials),
        "waiting": lambda: waiting(options.trials),
        "sdk": lambda: print(f"the official SDK, 12 trials of ten commands: {official(12):.2f} trials/s"),
    }
    if unknown := set(names := options.workloads.split(",")) - workloads.keys():
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    try:
        for name in names:
            workloads[name]()
    finally:
        race.end_descendants()


if __name__ == "__main__":
    main()
