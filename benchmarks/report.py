"""How long `dshconf report` takes on 10,000 and 100,000 trials, each with the log of a real ten-step session."""

from __future__ import annotations

import itertools
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from model import Model, Reply

import dshconf
from dshconf.experiments import results
from dshconf.session.store import find

SHAPES = ((4, 500, 5), (200, 10, 5), (4, 5000, 5), (200, 100, 5))  # variants, tasks, trials


def store_sweep(out: Path, result: dshconf.Result, request: str, shape: tuple[int, int, int]) -> None:
    chance, (variants, tasks, trials) = random.Random(0), shape
    values = [{"a": str(number // 2), "b": str(number % 2)} for number in range(variants)]
    listed = [results.Variant(name=str(each), values=each, request=f"{request}\n{each}") for each in values]
    names = dict.fromkeys((f"task-{number}" for number in range(tasks)), "")
    results.write_manifest(out, results.Manifest(tasks=names, trials=trials, variants=listed))
    (out / results.SESSIONS).mkdir()
    log, rows = find(result.session), []
    for number, (variant, task, trial) in enumerate(itertools.product(listed, names, range(1, trials + 1))):
        results.session_path(out, str(number)).symlink_to(log)
        used = {"steps": result.steps, "usage": result.usage, "cost": chance.random() / 10, "session": str(number)}
        reward = float(chance.random() < 0.5)
        rows.append(
            results.Trial(variant=variant.name, task=task, trial=trial, status="completed", reward=reward, **used)
        )
    results.write_trials(out, rows)


def timed_report(out: Path) -> str:
    start, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-P", "-m", "dshconf", "report", out], check=True, stdout=subprocess.DEVNULL)
    seconds, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{seconds:.1f} s, {cpu:.1f} s CPU, {(out / 'report.html').stat().st_size / 1e6:.1f} MB"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DSHCONF_HOME=f"{folder}/home", DEEPSEEK_API_KEY="scripted")
        (workspace := Path(folder, "workspace")).mkdir()
        step = Reply("Counting **again**.", "bash", {"command": "seq 300"})
        with Model([*[step] * 9, Reply("Done.")]) as model:
            result = dshconf.run("Count.", "profile=minimal", f"model.base_url={model.url}", f"workspace={workspace}")
            request = results.request_text(model.requests[0].body)
        assert (result.status, result.steps) == ("completed", 10), result
        for shape in SHAPES:
            out = Path(folder, "x".join(map(str, shape)))
            store_sweep(out, result, request, shape)
            for when in ("first, tagging every log", "again"):
                print("{} variants x {} tasks x {} trials,".format(*shape), f"{when}: {timed_report(out)}", flush=True)


if __name__ == "__main__":
    main()
