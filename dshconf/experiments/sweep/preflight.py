"""What must hold before a sweep's first request."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import attrs
import msgspec

from dshconf.agent import Agent
from dshconf.experiments.sweep.checks import memory_of
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.sweep.settings import scorers_keys
from dshconf.experiments.sweep.trial import Attempt, Job
from dshconf.experiments.sweep.variants import Inspector
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.task import Task
from dshconf.models.base import Model
from dshconf.permissions.approval import Approver
from dshconf.plugins.rules.rule import Rule
from dshconf.session.config import Config
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.util.errors import ConfigError
from dshconf.world.base import World


async def check_model(inspector: Inspector, config: Config, task: Task, has_budget: bool) -> None:
    """`config` is the one that a trial gets, with the suite and the keys hidden."""
    with scratch(inspector.store) as folder:
        workspace = inspector.isolation.starting_files(config, task)
        placed = inspector.isolation.placed(config, task, workspace, folder)
        async with Agent(placed, inspector.composer, {"plugins.log": Log()}, dry=True) as agent:
            (model := agent.ctx.need(Model)).check()
            if passed := [*filter(agent.ctx.need(World).policy.passes, scorers_keys(config))]:
                raise ConfigError(f"permissions.allow_env would show the agent {passed[0]}, another model's key")
            if not agent.ctx.get(Approver):
                _check_ask_rules(inspector, config, agent.ctx.need(Toolbox))
    if has_budget and not model.priced:
        raise ConfigError(f"budget cannot be kept: model.prices has no entry for {model.name}")


def _check_ask_rules(inspector: Inspector, config: Config, toolbox: Toolbox) -> None:
    """Nobody answers in a trial, so a habit of approving each command or edit would only be scored as failure."""

    def covered(config: Config) -> set[str]:
        rules = msgspec.convert(config["plugins"].get("rules", {}).get("ask", []), list[Rule])
        patterns = [rule.tool for rule in rules if not rule.narrow]
        return {name for name, tool in toolbox.tools.items() if not tool.read_only and tool.is_named(*patterns)}

    if tools := covered(config):  # what the command line asks for is part of the experiment
        tools -= covered(inspector.isolation.unpatched(inspector.composer, config))
    if tools:
        raise ConfigError(
            f"an ask rule of your home patch or project covers every call of {min(tools)}, and a trial has nobody "
            "to ask.\nTo let trials run unasked, give 'plugins.rules.ask=[]', and after it any rules that should hold."
        )


async def check_tasks(
    jobs: Sequence[Job], attempt: Callable[[Job], Awaitable[Attempt]], concurrency: int, progress: Progress
) -> None:
    """Check each task of these jobs where its trials will run, unless a good outcome is remembered."""
    cells = {(job.variant, job.task.name): job for job in jobs if job.needs_check}
    checks = {memory_of(job.config, job.task): job for job in cells.values()}
    if not (unknown := [job for memory, job in checks.items() if not memory.exists()]):
        return
    progress.say(f"Checking {len({job.task.name for job in unknown}):,} task(s) before the first request.")
    slots = asyncio.Semaphore(concurrency)

    async def check(job: Job) -> None:
        async with slots:
            row = (await attempt(attrs.evolve(job, only_check=True))).row
        if row.status == "error":
            progress.say(f"warning: {row.task}: {' '.join(row.error.split())[:300]}")

    async with asyncio.TaskGroup() as group:
        for job in unknown:
            group.create_task(check(job))
