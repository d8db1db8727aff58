"""What must hold before a sweep's first request."""

from __future__ import annotations

import contextlib
import resource

from dshconf.agent import Agent
from dshconf.config import Config
from dshconf.experiments.sweep.settings import scorers_keys
from dshconf.experiments.sweep.variants import Inspector
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.task import Task
from dshconf.models.base import Model
from dshconf.session.log import Log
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
    if has_budget and not model.priced:
        raise ConfigError(f"budget cannot be kept: model.prices has no entry for {model.name}")


def allow_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
