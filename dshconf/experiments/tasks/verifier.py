"""A task's own scripts and tests, run in a world."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import attrs
import msgspec

from dshconf.experiments.tasks import evidence
from dshconf.experiments.tasks.faults import tests_text
from dshconf.experiments.tasks.task import SOLUTION, TEST, NamedTests, Task
from dshconf.tools.clip import Clip
from dshconf.tools.shell import Outcome, Shell
from dshconf.util.errors import ConfigError, Failure
from dshconf.world.base import World, run

HARBOR_LOGS = "/logs/verifier"
_HARBOR_REWARD = f"{HARBOR_LOGS}/reward.txt".encode()
_KEPT_CHARACTERS = 100_000
_LARGEST_REPORT = 64 << 20  # bytes of a report, and of output that is read as one
_LARGEST_REWARD, _MOST_ELEMENTS = 1 << 20, 2_000_000
_START = 'printf .; exec "$@" 2>&1 </dev/null'  # the dot tells a failing test from a sandbox that did not start
_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_RUN_UNITTEST = Path(__file__).with_name("run_unittest.py")


class BrokenVerifier(Failure):
    """The task cannot be scored, and that is not the agent's doing."""


@attrs.frozen
class Verdict:
    """A verifier's score."""

    reward: float
    output: str
    note: str = ""
    metrics: dict[str, float] = attrs.Factory(dict)  # the other numbers of Harbor's reward.json
    tests: Mapping[str, evidence.Outcome] = attrs.Factory(dict)  # of a task with `[tests]`: all that were reported
    reason: str = ""  # why those do not pass


@attrs.frozen
class Ended:
    """A command's end. `status` is None if it ran out of time."""

    status: int | None
    output: str  # clipped, to be shown
    whole: bytes


async def verify(world: World, task: Task, folder: Path) -> Verdict:
    """Run the verifier on the workspace as it is. The tests appear only now, in `folder`."""
    moved = f"{world.temp}/{os.urandom(8).hex()}" if task.harbor and _writes_reward_itself(task) else None
    world, base = await _admitting(world, task, folder, "tests", moved)
    results = HARBOR_LOGS if task.harbor else f"{base}/reward"
    env = {"TESTS_DIR": f"{base}/tests", **resolved(task, "verifier", world.policy.passes)}
    if task.tests:
        junit = shlex.join([f"--junitxml={results}/pytest.xml", "--continue-on-collection-errors"])
        env |= {"REPORT_DIR": results, "RUN_UNITTEST": f"{base}/tests/{_RUN_UNITTEST.name}"}
        env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {junit}".strip()
        argv = ["bash", "-c", task.tests.command, f"{base}/{TEST}"]
    else:
        env["REWARD_FILE"] = f"{results}/reward.txt"
        argv = _script(task, base, TEST)
    if task.harbor and any(name.startswith("reward.") for name in await world.entries(results)):
        note = "a process that the agent left running wrote the reward"  # the folder has just been emptied
        return Verdict(float(task.bounds[0]), f"{note}\n", note)
    ended = await run_command(world, argv, env, task.verifier_seconds)
    if ended.status is None:
        note = f"the verifier was stopped after {task.verifier_seconds:g} s"
        return Verdict(float(task.bounds[0]), ended.output, note)
    if task.tests:
        return await _from_evidence(world, task, task.tests, results, ended)
    return await _from_reward(world, task, moved or results, ended)


async def check_syntax(world: World, task: Task) -> None:
    """Refuse a verifier that bash cannot parse, even where only a solved task would reach the faulty line."""
    script = task.tests.command.encode() if task.tests else (task.folder / TEST).read_bytes()
    if not (task.harbor and re.match(rb"#!(?!.*sh\b)", script)):
        done = await run(world, ["bash", "-O", "extglob", "-n"], script)
        if done.status == 2 and (lines := re.findall(r"line \d+: .*", done.stderr.decode(errors="replace"))):
            raise BrokenVerifier(f"{'tests.command' if task.tests else TEST}: {lines[0]}")


async def solve(world: World, task: Task, folder: Path) -> Outcome:
    """Run the solution's script in a shell like the agent's, whose background jobs last as long as the world."""
    world, base = await _admitting(world, task, folder, "solution")
    env = [f"{name}={value}" for name, value in resolved(task, "solution", world.policy.passes).items()]
    return await act(world, task, shlex.join(["env", *env, *_script(task, base, SOLUTION)]))


async def act(world: World, task: Task, command: str) -> Outcome:
    """Run a command in the agent's place."""
    return await Shell(writing(world), _KEPT_CHARACTERS).run(command, task.agent_seconds or task.verifier_seconds)


async def run_command(world: World, argv: list[str], env: Mapping[str, str], seconds: float) -> Ended:
    process = await world.spawn(["bash", "-c", _START, "bash", *argv], env=env)
    output, whole, status = Clip(_KEPT_CHARACTERS), bytearray(), None
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                if not await process.stdout.read(1):
                    problem = await process.stderr.read()
                    raise Failure(f"the verifier did not start: {problem.decode(errors='replace').strip()}")
                while data := await process.stdout.read(65536):
                    output.add(data)
                    whole += data[: _LARGEST_REPORT - len(whole)]
                status = await process.wait()
    finally:
        await process.close()
    return Ended(status, shown(output), bytes(whole))


def resolved(task: Task, phase: str, passes: Callable[[str], bool]) -> dict[str, str]:
    """A table of variables. As in Harbor, a value `${NAME}` or `${NAME:-default}` comes from our environment."""
    values = dict(task.env.get(phase, {}))
    for name, value in values.items():
        if found := _VARIABLE.fullmatch(value):
            wanted, asks = found[1], f"task {task.name}: {phase}.env asks for ${found[1]}"
            if wanted in os.environ and not passes(wanted):
                raise ConfigError(f"{asks}; if it may have it, add permissions.allow_env=[{wanted}]")
            if wanted not in os.environ and found[2] is None:
                raise ConfigError(f"{asks}, which is not set")
            values[name] = os.environ.get(wanted, found[2])
    return values


def shown(output: Clip) -> str:
    return output.text(lambda size: f"[{size} bytes left out]")


def writing(world: World) -> World:
    """The world in which a task's scripts may write, although the agent may not."""
    return (
        world.under(attrs.evolve(world.policy, mode="workspace-write")) if world.policy.mode == "read-only" else world
    )


async def confirm_shared(world: World, workspace: Path) -> None:
    """Refuse a world whose workspace is not the trial's copy, such as a folder on another host."""
    if world.workspace == "/":  # a task that works at the root of its image has no files here
        return
    (marker := workspace / f".dshconf-{os.urandom(6).hex()}").touch()
    try:
        if not await world.stat(marker.name):
            raise ConfigError(f"this world works in its own {world.workspace}, not in the trial's copy")
    finally:
        marker.unlink()


def _writes_reward_itself(task: Task) -> bool:
    """Whether test.sh gives a pass by redirecting to Harbor's reward.txt, and the tests name no reward otherwise."""
    lines = re.findall(rb"(?m)^(?![ \t]*#)(.*)>[ \t]*[\"']?" + _HARBOR_REWARD, (task.folder / TEST).read_bytes())
    mentions = re.findall(r"reward\.(?:txt|json)", re.sub(r"(?m)^[ \t]*#.*", "", tests_text(task)))
    return len(lines) == len(mentions) and not all(re.search(rb"echo \W?0(\.0)?\W?\s*$", line) for line in lines)


def _script(task: Task, base: str, name: str) -> list[str]:
    """Harbor runs a script by its #! line."""
    direct = task.harbor and (task.folder / name).read_bytes().startswith(b"#!")
    return [f"{base}/{name}"] if direct else ["bash", f"{base}/{name}"]


async def _admitting(world: World, task: Task, folder: Path, part: str, moved: str | None = None) -> tuple[World, str]:
    """A world that shows a part of the task, and the folder that holds it beside a writable `reward`.

    Harbor's test.sh writes its reward into the folder `moved`, if there is one, where no process of the agent's waits.
    """
    world, source = writing(world), shutil.copytree(task.folder / part, folder / part)
    if task.tests and part == "tests":
        shutil.copy(_RUN_UNITTEST, source)
    (reward := folder / "reward").mkdir(exist_ok=True)
    if not task.harbor:
        policy = world.policy
        readable, writable = (*policy.readable, str(source)), (*policy.writable, str(reward))
        with contextlib.suppress(ConfigError):
            return world.under(attrs.evolve(policy, readable=readable, writable=writable)), str(folder)
    # A running container takes no new mount, so the files are written into it. What the agent left there goes first.
    base = "" if task.harbor else f"{world.temp}/verifier-{os.urandom(8).hex()}"
    places = [f"{base}/{part}", HARBOR_LOGS if task.harbor else f"{base}/reward", *filter(None, [moved])]
    cleared = await run(world, ["bash", "-c", 'shopt -s dotglob; mkdir -p "$@" && rm -rf "$1"/* "$2"/*', "", *places])
    if cleared.status:
        raise Failure(f"the {part} cannot be put into the container: {cleared.stderr.decode(errors='replace').strip()}")
    for path in filter(Path.is_file, source.rglob("*")):
        data = path.read_bytes()
        if moved and path == folder / TEST:
            data = data.replace(_HARBOR_REWARD, f"{moved}/reward.txt".encode())
        await world.write(f"{base}/{path.relative_to(folder)}", data)
    await run(world, ["bash", "-c", 'shopt -s dotglob; chmod -R +x "$0"/*', places[0]])
    return world, base


async def _from_evidence(world: World, task: Task, tests: NamedTests, results: str, ended: Ended) -> Verdict:
    reports: dict[str, bytes] = {}
    with contextlib.suppress(OSError):  # the code under test has spoilt them
        names = [name for name, kind in (await world.entries(results)).items() if kind == "file"]
        paths = {name: f"{results}/{name}" for name in names}
        if sum([info.size for path in paths.values() if (info := await world.stat(path))]) > _LARGEST_REPORT:
            return _unread(task, ended, f"the test reports are over {_LARGEST_REPORT >> 20} MiB")
        reports = {name: await world.read(path, _LARGEST_REPORT) for name, path in paths.items()}
    if sum(data.count(mark) for data in reports.values() for mark in (b"<", b"{", b"[")) > _MOST_ELEMENTS:
        return _unread(task, ended, f"the test reports have over {_MOST_ELEMENTS:,} tags and brackets")
    output = ended.whole.decode(errors="replace")
    found = evidence.outcomes(tests.evidence, output, reports)
    reason = evidence.shortfall(tests, found, ended.status or 0, output)
    reward = task.bounds[0] if reason else task.bounds[1]
    return Verdict(float(reward), f"{ended.output}\n{reason}".rstrip() + "\n", tests=found, reason=reason)


def _unread(task: Task, ended: Ended, reason: str) -> Verdict:
    """A failure and no error, or the code under test could have a bad trial left out of the score."""
    return Verdict(float(task.bounds[0]), f"{ended.output}\n{reason}\n", reason=reason)


async def _from_reward(world: World, task: Task, results: str, ended: Ended) -> Verdict:
    async def written(name: str) -> str:
        if (info := await world.stat(path := f"{results}/{name}")) and info.size > _LARGEST_REWARD:
            raise BrokenVerifier(f"the verifier's {name} is over {_LARGEST_REWARD >> 20} MiB")
        data = await world.read(path, _LARGEST_REWARD) if info else b""
        return data.decode("utf-8-sig", errors="replace").strip()

    (low, high), text, metrics = task.bounds, await written("reward.txt"), {}
    # Harbor prefers reward.json. But if the tests never name that file, the code under test wrote it.
    if task.harbor and (named := await written("reward.json")) and (not text or "reward.json" in tests_text(task)):
        metrics = _numbers(named)
        reward = metrics.pop("reward") if "reward" in metrics else math.fsum(metrics.values()) / len(metrics)
    elif text:
        reward = _number(text)
    elif task.harbor:
        raise BrokenVerifier(f"the verifier wrote no reward to {HARBOR_LOGS}: {ended.output.strip()[-300:]}")
    else:
        reward = low if ended.status else high
    if not low <= reward <= high:
        raise BrokenVerifier(f"the reward {reward:g} is outside the task's reward_range, {low:g} to {high:g}")
    return Verdict(float(reward), ended.output, metrics=metrics)


def _number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(reward := float(text)):
            return reward
    raise BrokenVerifier(f"the verifier wrote {text[:60]!r} as its reward, which is not a number")


def _numbers(text: str) -> dict[str, float]:
    with contextlib.suppress(msgspec.DecodeError):
        if numbers := msgspec.json.decode(text, type=dict[str, float | bool]):
            return {name: float(number) for name, number in numbers.items()}
    raise BrokenVerifier(f"the verifier wrote {text[:60]!r} to reward.json, which is not an object of numbers")
