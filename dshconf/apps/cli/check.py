"""`dshconf check SUITE`: each task must fail untouched and pass with its solution. No model is called."""

from __future__ import annotations

import asyncio
import textwrap
from pathlib import Path

import attrs

from dshconf.apps.base import Launch, run_async
from dshconf.config import Composer, Config
from dshconf.experiments.sweep.isolation import Isolation, left_out, secrets
from dshconf.experiments.sweep.settings import count, path_at
from dshconf.experiments.tasks.copies import clone, scratch
from dshconf.experiments.tasks.suite import SOLUTION, Task, read_suite
from dshconf.experiments.tasks.verifier import BrokenVerifier, Verdict, confirm_shared, shown, solve, verify
from dshconf.kernel import Context
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import printable
from dshconf.world.base import World


@attrs.frozen(kw_only=True)
class Check:
    isolation: Isolation
    verifier_seconds: float = attrs.field(validator=attrs.validators.gt(0))

    def run(self, launch: Launch) -> int:
        config = self.isolation.compose(launch.composer, launch.config.args, hermetic=True)
        if launch.words:
            config = config.changed({"suite": launch.operands("SUITE")[0]})
        if not (suite := path_at(config, "suite")):
            raise ConfigError("check needs a suite's folder: dshconf check DIR")
        with scratch() as store:
            tasks = read_suite(suite, store, left_out(config), self.verifier_seconds)
            config = self.isolation.hiding(config, secrets(tasks, suite))
            isolation = self.isolation.for_tasks(launch.composer, tasks)
            words = run_async(_Checker(isolation, config, launch.composer, store).all(tasks))
        if failed := words.count("FAIL"):
            raise Failure(f"{failed} of {len(tasks)} tasks failed the check")
        print(f"{words.count('ok')} of {len(tasks)} tasks fail untouched and pass with their solution")
        return 0


@attrs.frozen
class _Checker:
    isolation: Isolation
    config: Config
    composer: Composer
    store: Path

    async def all(self, tasks: list[Task]) -> list[str]:
        slots = asyncio.Semaphore(count(self.config, "concurrency"))

        async def one(task: Task) -> tuple[str, str, str]:
            async with slots:
                try:
                    return await self._judge(task)
                except BrokenVerifier as error:
                    return "FAIL", str(error), ""

        words = []
        for task, running in zip(tasks, [asyncio.create_task(one(task)) for task in tasks], strict=True):
            word, reason, output = await running
            tail = textwrap.indent("\n".join(output.strip().split("\n")[-10:]), " " * 9)
            print(printable(f"{word:<9}{task.name}{reason and ': '}{reason}\n{tail}".rstrip()), flush=True)
            words.append(word)
        return words

    async def _judge(self, task: Task) -> tuple[str, str, str]:
        """A word, the reason for it, and the output that explains it."""
        if (untouched := await self._verdict(task, solved=False)).reward >= 1:
            return "FAIL", "it passes untouched", untouched.output
        if not task.has(SOLUTION):
            return "unproven", f"it fails untouched, and has no {SOLUTION}", ""
        if (solved := await self._verdict(task, solved=True)).reward < 1:
            reason = f"its solution earns {solved.reward:g}" + (f" ({solved.note})" if solved.note else "")
            return "FAIL", reason, solved.output
        return "ok", "", ""

    async def _verdict(self, task: Task, solved: bool) -> Verdict:
        with scratch(self.store) as folder:
            await asyncio.to_thread(clone, task.folder / "workspace", folder / "workspace", task.origin, task.anchored)
            config, ctx = self.isolation.placed(self.config, task, folder / "workspace", folder), Context()
            ctx.provide(Config, config)
            try:
                await ctx.mount({key: self.composer.build(config, key) for key in ("permissions", "world")})
                await confirm_shared(ctx.need(World), folder / "workspace")
                outcome = await solve(ctx.need(World), task, folder) if solved else None
                verdict = await verify(ctx.need(World), task, folder)
            finally:
                await ctx.close()
        if outcome and outcome.status != 0:
            ending = "ran out of time" if outcome.status is None else f"exited with status {outcome.status}"
            return Verdict(verdict.reward, shown(outcome.output), f"{SOLUTION} {ending}")
        return verdict
