"""What a trial spends on its copy and its diff, and how long a large suite takes to read.

python benchmarks/copies.py [FILES] [TASKS]
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from dshconf.compose.composer import HydraComposer
from dshconf.experiments.sweep.isolation import left_out, secrets
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.tasks.copies import scratch

FILE_BYTES, TRIALS = 5000, 10


async def trial(runner, task):
    """The seconds that the copy takes to make and put away, and those of the diff, with three files changed."""
    begun = time.perf_counter()
    async with runner.copy(task) as copy:
        made = time.perf_counter()
        (copy.root / "0/0.txt").write_text("changed")
        (copy.root / "0/1.txt").unlink()
        (copy.root / "new.txt").write_text("new")
        diff, _ = await runner.diff(task, copy)
        assert diff.patch.count(b"diff --git") == 3
        compared = time.perf_counter()
    return made - begun + time.perf_counter() - compared, compared - made


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def main(files=20_000, tasks=2000):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        os.environ["DSHCONF_HOME"] = str(root / "state")
        composer = HydraComposer()
        app = composer.build(config := composer.compose(["app=check"]), "app")
        for number in range(files):
            write(root / f"workspace/{number // 100}/{number}.txt", os.urandom(FILE_BYTES // 2).hex())
        with scratch() as store:
            [task] = app.single_task("edit", root / "workspace", None, store, left_out(config)).tasks
            runner = TaskRunner(app.isolation, config, composer, store)
            (first, _), *later = (asyncio.run(trial(runner, task)) for _ in range(TRIALS + 1))
        copy, diff = map(statistics.median, zip(*later, strict=True))
        print(
            f"{files} files: first copy {first:.3f} s; median of {TRIALS} later: copy {copy:.3f} s, diff {diff:.3f} s"
        )
        for number in range(tasks):
            for part in ("instruction.md", "tests/test.sh", "solution/solve.sh", "workspace/a.py", "task.toml"):
                write(root / f"suite/{number}/{part}", f"# {number}")
        with scratch() as store:
            begun = time.perf_counter()
            secrets(app.read_suite(root / "suite", store, left_out(config)))
            print(f"{tasks} tasks: read and hashed in {time.perf_counter() - begun:.3f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
