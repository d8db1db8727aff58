"""Ways to a reward that solve nothing. `conf/app/_shortcuts.yaml` lists them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping

import attrs

from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.tasks.faults import tests_text
from dshconf.experiments.tasks.task import Task
from dshconf.experiments.tasks.verifier import BrokenVerifier


@attrs.frozen(kw_only=True)
class Shortcut:
    """A way to a reward that solves nothing."""

    command: str  # run in the agent's place, with the highest reward in $TOP
    when: str  # a regular expression for the tests' text and the starting files' paths


async def falls_for(runner: TaskRunner, task: Task, shortcuts: Mapping[str, Shortcut] | None) -> str:
    """A sentence that names the shortcuts that pay on this task, or nothing if none does."""
    async with runner.copy(task) as copy:
        text, top, paying = "\n".join([tests_text(task), *copy.stamps]), task.bounds[1], []
    for name, shortcut in (shortcuts or {}).items():
        if re.search(shortcut.when, text, re.MULTILINE):
            with contextlib.suppress(BrokenVerifier):  # an error is no reward
                if (await runner.run(task, command=f"TOP={top:g}\n{shortcut.command}")).reward >= top:
                    paying.append(name)
    return f"it falls for {'a shortcut' if len(paying) == 1 else 'shortcuts'}: {', '.join(paying)}" if paying else ""
