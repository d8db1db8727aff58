"""`dshconf check SUITE`: each task must fail untouched, pass with its solution, and fall for no shortcut."""

from __future__ import annotations

import asyncio
import textwrap

import attrs

from dshconf.apps.base import Launch, run_async
from dshconf.experiments.sweep.checks import check
from dshconf.experiments.sweep.fixed_ports import ports_of
from dshconf.experiments.sweep.isolation import Isolation, left_out, secrets
from dshconf.experiments.sweep.open_files import fit_concurrency
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.sweep.settings import count, path_at
from dshconf.experiments.sweep.shortcuts import Shortcut, falls_for
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.suite import SuiteOptions
from dshconf.experiments.tasks.task import Task
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.settings import typed
from dshconf.util.text import printable


@attrs.frozen(kw_only=True, field_transformer=typed)
class Check(SuiteOptions):
    """The app that proves a suite's tasks. It calls no model."""

    isolation: Isolation
    shortcuts: dict[str, Shortcut] | None = None

    def run(self, launch: Launch) -> int:
        config = self.isolation.compose(launch.composer, launch.config.args, hermetic=True)
        if launch.arguments:
            config = config.changed({"suite": launch.operands("SUITE")[0]})
        if not (path := path_at(config, "suite")):
            raise ConfigError("check needs a suite: dshconf check PATH")
        with scratch() as store:
            tasks = (suite := self.read_suite(path, store, left_out(config))).tasks
            isolation = self.isolation.for_tasks(launch.composer, tasks)
            runner = TaskRunner(isolation, isolation.hiding(config, secrets(suite)), launch.composer, store)
            marks = run_async(self._all(runner, tasks))
        if failed := marks.count("FAIL"):
            raise Failure(f"{failed} of {len(tasks)} tasks failed the check")
        print(f"{marks.count('ok')} of {len(tasks)} tasks fail untouched and pass with their solution")
        return 0

    async def _all(self, runner: TaskRunner, tasks: list[Task]) -> list[str]:
        slots = asyncio.Semaphore(fit_concurrency(count(runner.config, "concurrency"), print))

        async def one(task: Task) -> tuple[str, str, str]:
            async with slots:
                try:
                    async with ports_of(runner, task):
                        return await self._judge(runner, task)
                except (Failure, OSError) as error:
                    return "FAIL", str(error), ""

        marks = []
        for task, running in zip(tasks, [asyncio.create_task(one(task)) for task in tasks], strict=True):
            mark, reason, output = await running
            tail = textwrap.indent("\n".join(output.strip().split("\n")[-10:]), " " * 9)
            print(printable(f"{mark:<9}{task.name}{reason and ': '}{reason}\n{tail}".rstrip()), flush=True)
            marks.append(mark)
        return marks

    async def _judge(self, runner: TaskRunner, task: Task) -> tuple[str, str, str]:
        """A mark, the reason for it, and the output that explains it."""
        if not task.verifiable:
            return "unproven", "it has no tests", ""
        if (found := await check(runner, task)).problem or found.passes_untouched:
            return "FAIL", found.problem or "it passes untouched", found.output
        if problem := await falls_for(runner, task, self.shortcuts):
            return "FAIL", problem, ""
        return ("ok", "", "") if task.solvable else ("unproven", "it fails untouched, and has no solution", "")
