"""The CPU time that a trial spends on its copy and its diff, and how long a large suite takes to read.

The means include git's time, the first copy, and the removal of all copies at the end.

python benchmarks/copies.py [FILES] [TASKS]
"""

import asyncio
import functools
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from large_inputs import write

from dshconf.compose.composer import HydraComposer
from dshconf.experiments.sweep.isolation import left_out, secrets
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.git import git

FILE_BYTES, TRIALS, COMMITS, VARIANTS = 5000, 20, 20, 2


def cpu():
    return sum(os.times()[:4])


async def trial(runner, task):
    """The seconds of the diff, with three files changed."""
    async with runner.copy(task) as copy:
        (copy.root / "0/0.txt").write_text("changed")
        (copy.root / "0/1.txt").unlink()
        (copy.root / "new.txt").write_text("new")
        begun = cpu()
        diff, _ = await runner.diff(task, copy, is_busy=False)
        assert diff.patch.count(b"diff --git") == 3
        return cpu() - begun


def measure(title, read, repeats, runner):
    with scratch() as store:
        begun, copies, diffs = cpu(), [], []
        for task in read(store).tasks:
            for _ in range(repeats):
                before = cpu()
                diffs.append(asyncio.run(trial(runner(store), task)))
                copies.append(cpu() - before - diffs[-1])
    mean, later = (cpu() - begun - sum(diffs)) / len(diffs), sum(copies[1:]) / len(copies[1:])
    print(f"{title}: copy {mean:.3f} s a trial ({later:.3f} s after the first), diff {sum(diffs) / len(diffs):.3f} s")


def mine(workspace, files, suite):
    """A suite as `dshconf mine` stores it. Each commit changes five files."""
    run = functools.partial(git, workspace, f"--git-dir={suite}/repo.git", "--work-tree=.", "-c", "gc.auto=0")
    git(suite.parent, "init", "--bare", f"{suite}/repo.git")
    for number in range(COMMITS):
        for changed in random.Random(number).sample(range(files), 5):
            write(workspace / f"{changed // 100}/{changed}.txt", os.urandom(FILE_BYTES // 2).hex())
        run("add", "--all")
        run("-c", "user.name=a", "-c", "user.email=a@b", "commit", "--quiet", "-m", "start")
        start = f'[workspace]\nrepository = "../repo.git"\ncommit = "{run("rev-parse", "HEAD").decode().strip()}"'
        for part, text in {"instruction.md": "edit", "tests/test.sh": "false", "task.toml": start}.items():
            write(suite / f"{number:02}/{part}", text)
    run("repack", "-a", "-d", "-q", "--window=0", "--no-write-bitmap-index")


def main(files=20_000, tasks=2000):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        os.environ["DSHCONF_HOME"] = str(root / "state")
        composer = HydraComposer()
        app = composer.build(config := composer.compose(["app=check"]), "app")
        for number in range(files):
            write(root / f"workspace/{number // 100}/{number}.txt", os.urandom(FILE_BYTES // 2).hex())
        runner, skip = functools.partial(TaskRunner, app.isolation, config, composer), left_out(config)
        single = functools.partial(app.single_task, "edit", root / "workspace", None, skip=skip)
        measure(f"{files} files, 1 task x {TRIALS} trials", single, TRIALS, runner)
        mine(root / "workspace", files, root / "mined")
        mined = functools.partial(app.read_suite, root / "mined", skip=skip)
        measure(f"{files} files, {COMMITS} mined tasks x {VARIANTS} variants", mined, VARIANTS, runner)
        for number in range(tasks):
            for part in ("instruction.md", "tests/test.sh", "solution/solve.sh", "workspace/a.py", "task.toml"):
                write(root / f"suite/{number}/{part}", f"# {number}")
        with scratch() as store:
            begun = time.perf_counter()
            secrets(app.read_suite(root / "suite", store, left_out(config)))
            print(f"{tasks} tasks: read and hashed in {time.perf_counter() - begun:.3f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
