"""The proof that a task can be scored here, made once before its first trial and remembered."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

import attrs
import msgspec

from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.tasks.faults import find_sign
from dshconf.experiments.tasks.task import Task
from dshconf.experiments.tasks.verifier import BrokenVerifier, check_syntax
from dshconf.session.config import Config
from dshconf.util.home import private_folder
from dshconf.util.version import __version__

_PASSES, _FAILS = "passes untouched", "fails untouched"


@attrs.frozen
class Checked:
    """What a task's verifier makes of no change, and of its solution."""

    passes_untouched: bool = False
    problem: str = ""  # why it cannot be scored
    output: str = ""  # which explains either


async def checked(runner: TaskRunner, task: Task) -> bool:
    """Whether the task passes untouched. Raises `BrokenVerifier` for one that cannot be scored."""
    memory = memory_of(runner.config, task)
    async with task.pool.lock(key := str(memory)):
        if memory.exists() and (known := memory.read_text()) in (_PASSES, _FAILS):
            return known == _PASSES
        if key not in task.pool.notes:
            task.pool.notes[key] = await check(runner, task)
    found: Checked = task.pool.notes[key]
    if found.problem:
        raise BrokenVerifier(f"the task fails its check: {found.problem}")
    return found.passes_untouched


async def check(runner: TaskRunner, task: Task) -> Checked:
    """Check a task anew. Only a good outcome is remembered, since the cause of a bad one may be put right."""
    (memory := memory_of(runner.config, task)).unlink(missing_ok=True)
    top = task.bounds[1]
    try:
        untouched = await runner.run(task)
        if not task.solvable:
            async with runner.copy(task) as copy, runner.world(task, copy.root) as world:
                await check_syntax(world, task)
            await runner.rule_out_faults(task, untouched)
        elif (solved := await runner.run(task, solved=True)).reward < top:
            why = find_sign(task, solved.output) or solved.note or solved.reason
            return Checked(problem=f"its solution earns {solved.reward:g}{why and f' ({why})'}", output=solved.output)
    except BrokenVerifier as error:
        return Checked(problem=str(error))
    memory.write_text(_PASSES if untouched.reward >= top else _FAILS)
    return Checked(untouched.reward >= top, output=untouched.output)


def forget(runner: TaskRunner, task: Task) -> None:
    """Have the task checked again before its next trial."""
    with contextlib.suppress(OSError):
        task.pool.notes.pop(str(memory := memory_of(runner.config, task)), None)
        memory.unlink()


def memory_of(config: Config, task: Task) -> Path:
    """A file named after the task, its solution and all that its scripts run under."""
    tree = Config({key: config[key] for key in ("world", "permissions")}).saved()
    permissions = {key: value for key, value in tree["permissions"].items() if key != "hidden"}
    facts = [task.digest(), task.hash_of("solution"), task.bounds, tree["world"], permissions]
    data = msgspec.json.encode([*facts, os.environ.get("PATH"), __version__], order="sorted")
    return private_folder("checks") / hashlib.sha256(data).hexdigest()[:32]
