"""What checkpoints cost: a snapshot of a large tree against `git status`, and the gap between an agent's steps."""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from model import Model, Reply

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.plugins.checkpoints.rewind import open_store

FILES, ROUNDS, STEPS = 50_000, 7, 100


def make_tree(root: Path, files: int) -> None:
    for number in range(files):
        path = root / f"{number // 1000}/{number // 20}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 20)
    (root / ".gitignore").write_text("__pycache__/\n*.log\n")


def git(root: Path, *words: str) -> None:
    settings = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0", "-c", "core.compression=0"]
    subprocess.run(["git", *settings, *words], cwd=root, check=True, capture_output=True)


def make_repository(root: Path, files: int) -> None:
    make_tree(root, files)
    git(root, "init"), git(root, "add", "."), git(root, "commit", "-m", "tree")


async def large_tree(root: Path) -> None:
    make_repository(root, FILES)
    composer, ours, theirs = HydraComposer(), [], []
    config = composer.compose([f"workspace={root}"])
    for session in ("first", "next"):
        async with open_store(config, composer, session) as store:
            start = time.perf_counter()
            trees = {(await store.snapshot()).tree}
            print(f"{FILES:,} files, {session} session's first snapshot: {time.perf_counter() - start:.2f} s")
            for number in range(ROUNDS):
                (root / "0/0/0.py").write_text(f"{session} = {number}\n")
                start = time.perf_counter()
                trees.add((await store.snapshot()).tree)
                middle = time.perf_counter()
                git(root, "status", "--porcelain")
                ours.append(middle - start)
                theirs.append(time.perf_counter() - middle)
            assert len(trees) == ROUNDS + 1
    snapshot, status = statistics.median(ours) * 1000, statistics.median(theirs) * 1000
    print(f"one change: snapshot {snapshot:.0f} ms, git status {status:.0f} ms, ratio {snapshot / status:.2f}")


def step_gap(root: Path, command: str, *overrides: str) -> float:
    """The median milliseconds from a reply's end to the next request."""
    with Model([*[Reply(tool="bash", args={"command": command})] * STEPS, Reply("done")]) as model:
        settings = ["profile=minimal", f"model.base_url={model.url}", f"workspace={root}", "limits.repeats=null"]
        result = dshconf.run("go", *settings, *overrides)
    assert result.status == "completed", result.error
    return statistics.median(b.first_byte - a.response_end for a, b in pairwise(model.requests)) * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"DSHCONF_HOME": f"{scratch}/state", "DEEPSEEK_API_KEY": "unused"}
        make_tree(small := Path(scratch, "small"), 100)
        for label, command in (("nothing", "touch -c absent"), ("one file", "echo $RANDOM >> notes")):
            without, taken = step_gap(small, command), step_gap(small, command, "+bundle=[checkpoints]")
            print(f"step gap, 100 files, {label} changed: {without:.2f} ms without checkpoints, {taken:.2f} ms with")
        asyncio.run(large_tree(Path(scratch, "large")))


if __name__ == "__main__":
    main()
