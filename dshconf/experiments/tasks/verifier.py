"""A task's own scripts, run in the world that the agent worked in."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import shlex
import shutil
from pathlib import Path

import attrs

from dshconf.experiments.tasks.suite import SOLUTION, TEST, Task
from dshconf.tools.clip import Clip
from dshconf.tools.shell import Outcome, Shell
from dshconf.util.errors import ConfigError, Failure
from dshconf.world.base import World, run

_KEPT_CHARACTERS = 100_000
_RUN = 'printf .; exec bash "$0" 2>&1 </dev/null'  # the dot tells a failing test from a sandbox that did not start


class BrokenVerifier(Failure):
    """It gave no usable reward."""


@attrs.frozen
class Verdict:
    reward: float
    output: str
    note: str = ""


async def verify(world: World, task: Task, folder: Path) -> Verdict:
    """The tests appear only now, in `folder`, where the agent's surviving processes cannot reach them."""
    world, base = await _admitting(world, task, folder, "tests")
    reward_file = f"{base}/reward/reward.txt"
    env = {"REWARD_FILE": reward_file, "TESTS_DIR": f"{base}/tests"}
    process = await world.spawn(["bash", "-c", _RUN, f"{base}/{TEST}"], env=env)
    output = Clip(_KEPT_CHARACTERS)
    try:
        async with asyncio.timeout(task.verifier_seconds):
            if not await process.stdout.read(1):
                problem = await process.stderr.read()
                raise Failure(f"the verifier did not start: {problem.decode(errors='replace').strip()}")
            while data := await process.stdout.read(65536):
                output.add(data)
            status = await process.wait()
    except TimeoutError:
        return Verdict(0.0, shown(output), f"the verifier was stopped after {task.verifier_seconds:g} s")
    finally:
        await process.close()
    written = await world.read(reward_file, 4096) if await world.stat(reward_file) else b""
    text = written.decode("utf-8-sig", errors="replace").strip()
    return Verdict(_number(text) if text else float(status == 0), shown(output))


async def solve(world: World, task: Task, folder: Path) -> Outcome:
    """Run the solution in a shell like the agent's, whose background jobs last as long as the world."""
    world, base = await _admitting(world, task, folder, "solution")
    shell = Shell(world, _KEPT_CHARACTERS)
    return await shell.run(shlex.join(["bash", f"{base}/{SOLUTION}"]), task.agent_seconds or task.verifier_seconds)


def shown(output: Clip) -> str:
    return output.text(lambda size: f"[{size} bytes left out]")


async def confirm_shared(world: World, workspace: Path) -> None:
    """Refuse a world whose workspace is not the trial's copy, such as a folder on another host."""
    (marker := workspace / f".dshconf-{os.urandom(6).hex()}").touch()
    try:
        if not await world.stat(marker.name):
            raise ConfigError(f"this world works in its own {world.workspace}, not in the trial's copy")
    finally:
        marker.unlink()


async def _admitting(world: World, task: Task, folder: Path, part: str) -> tuple[World, str]:
    """A world that shows a part of the task, and the folder that holds it beside a writable `reward`."""
    source, policy = task.folder / part, world.policy
    if policy.mode == "read-only":
        policy = attrs.evolve(policy, mode="workspace-write")
    readable, writable = (*policy.readable, str(folder / part)), (*policy.writable, str(folder / "reward"))
    shutil.copytree(source, folder / part)
    (folder / "reward").mkdir(exist_ok=True)
    with contextlib.suppress(ConfigError):
        return world.under(attrs.evolve(policy, readable=readable, writable=writable)), str(folder)
    # A running container takes no new mount, so the files go into its temp folder.
    world, base = world.under(policy), f"{world.temp}/{os.urandom(8).hex()}"
    for path in filter(Path.is_file, source.rglob("*")):
        await world.write(f"{base}/{path.relative_to(task.folder)}", path.read_bytes())
    await run(world, ["bash", "-c", 'mkdir "$0/reward"; chmod -R +x "$0"', base])
    return world, base


def _number(text: str) -> float:
    try:
        if math.isfinite(reward := float(text)):
            return reward
    except ValueError:
        pass
    raise BrokenVerifier(f"the verifier wrote {text[:60]!r} to $REWARD_FILE, which is not a number")
