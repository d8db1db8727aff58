"""End the real command with kill -9 at 100 random moments, and resume each time. Run: python benchmarks/kills.py"""

from __future__ import annotations

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from model import Failure, Model, Reply

import dshconf
from dshconf.session import codec, store
from dshconf.session.events import AssistantMessage, ToolResult, select

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scripted import violation

KILLS, AT_ONCE = 100, 2


def kill_once(folder: Path, rng: random.Random) -> tuple[bool, bool]:
    """Raises if anything was lost, broken or run twice. Gives whether a call was open, and whether a line was torn."""
    steps = (
        rng.choice([Failure(500), *[Reply("x" * 2000, "bash", {"command": f"echo {n} >> ran; sleep 0.00{n % 9}"})] * 5])
        for n in itertools.count()
    )
    words = ["profile=minimal", "model=compatible", f"workspace={folder}", "plugins.retry.first_wait=0.001"]
    with Model(steps) as model:
        argv = [sys.executable, "-P", "-m", "dshconf", "task=go", "output=json", f"model.base_url={model.url}", *words]
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
            while not model.requests and process.poll() is None:
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.15))
            process.kill()
    path = store.find("last", str(folder))
    before, torn = codec.parse(path.read_bytes(), path)
    with Model([Reply("ok")]) as model:
        result = dshconf.run("go on", f"resume={path.stem}", f"model.base_url={model.url}")
        assert result.text == "ok", result.error
        assert not (problem := violation(json.loads(model.requests[0].body))), problem
    assert codec.read(path)[: len(before)] == before, "an event was lost"
    ran = (folder / "ran").read_text().split() if (folder / "ran").exists() else []
    calls = [call for reply in select(before, AssistantMessage) for call in reply.calls]
    assert len(ran) == len(set(ran)), "a call ran twice"
    assert set(ran) <= {call.arguments.split()[2] for call in calls}, "a call ran before it was logged"
    return len(calls) > len(list(select(before, ToolResult))), bool(torn)


def attempt(scratch: str, seed: int) -> tuple[bool, bool]:
    (folder := Path(scratch, str(seed)).resolve()).mkdir()
    return kill_once(folder, random.Random(seed))


if __name__ == "__main__":
    # The check of git that follows a kill may still be writing at the end.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, ProcessPoolExecutor(AT_ONCE) as pool:
        os.environ["DSHCONF_HOME"] = f"{scratch}/home"
        outcomes = list(pool.map(attempt, [scratch] * KILLS, range(KILLS)))
    open_calls, torn = map(sum, zip(*outcomes, strict=True))
    print(f"{len(outcomes)} kills, all resumed with no event lost; {open_calls} left an open call, {torn} a torn line")
