"""The row of every agent in a trial, subagents too. It stays in the log, so a fork of the trial has it as well."""

from __future__ import annotations

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path

import attrs

from dshconf.agent import Agent
from dshconf.experiments.sweep.isolation import left_out
from dshconf.experiments.tasks.copies import clone, scratch
from dshconf.experiments.tasks.images import Engine
from dshconf.experiments.tasks.staging import stage
from dshconf.experiments.tasks.task import Image, Task
from dshconf.experiments.tasks.working_copy import Start
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, LimitReached
from dshconf.models.base import ModelCall
from dshconf.plugins.notices import warn
from dshconf.session.config import Config, Tree
from dshconf.session.events import AssistantMessage, AttemptFailed, Spend, TurnEnd, UserMessage
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError, Failure
from dshconf.world.base import World
from dshconf.world.local.world import LocalWorld

OVER_BUDGET = "sweep_budget"


@attrs.define
class SharedLimits:
    """What the trials of one machine have in common: the money, and each provider's patience."""

    budget: float = math.inf
    spent: float = 0.0
    on_spend: Callable[[float], None] = lambda cost: None
    on_pause: Callable[[str, float], None] = lambda provider, until: None
    quiet_until: dict[str, float] = attrs.Factory(dict)  # by provider, in `time.monotonic`
    slots: int = 1  # how many trials run at once
    _shares: list[float] = attrs.field(init=False, factory=list)

    @property
    def exhausted(self) -> bool:
        return self.spent >= self.budget

    def spend(self, cost: float | None) -> None:
        if cost:
            self.spent += cost
            self.on_spend(cost)

    def pause(self, provider: str, until: float) -> None:
        if until > self.quiet_until.get(provider, 0):
            self.quiet_until[provider] = until
            self.on_pause(provider, until)

    @contextlib.contextmanager
    def share(self) -> Iterator[float]:
        """Set money aside for a trial in another process, which cannot see what the others spend."""
        free = self.budget - self.spent - sum(self._shares) if self.budget < math.inf else math.inf
        self._shares.append(share := max(free, 0.0) / max(self.slots - len(self._shares), 1))
        try:
            yield share
        finally:
            self._shares.remove(share)


@attrs.define
class TrialAgents:
    """A trial's agent and its subagents."""

    shared: SharedLimits
    agent_faults: Sequence[str]
    waited: float = 0.0  # seconds lost to the provider's failures
    failure: TurnEnd | None = None  # the first that was no agent's fault
    _worlds: list[World] = attrs.field(init=False, factory=list)

    @property
    def are_busy(self) -> bool:
        """Whether anything but an idle shell may be running."""
        return not all(isinstance(world, LocalWorld) and not world.any_busy for world in self._worlds)

    def join(self, ctx: Context) -> None:
        self._worlds.append(ctx.need(World))
        provider, quiet = str(ctx.need(Config)["model"].get("base_url")), self.shared.quiet_until

        def failed(event: AttemptFailed) -> None:
            self.waited += event.wait or 0
            if event.kind == "rate_limit" and event.wait:
                self.shared.pause(provider, time.monotonic() + event.wait)

        async def ask(call: ModelCall, proceed: Callable[[ModelCall], Awaitable[AssistantMessage]]) -> AssistantMessage:
            while (wait := quiet.get(provider, 0) - time.monotonic()) > 0:
                self.waited += wait
                await asyncio.sleep(wait * random.uniform(1, 1.25))  # so that they do not all return at once
            if self.shared.exhausted:
                raise LimitReached(OVER_BUDGET, "the sweep has spent its budget")
            if self.failure:
                raise Failure(f"a subagent failed: {self.failure.error}")
            return await proceed(call)

        if not ctx.need(Log).parent:  # whose log repeats what its subagents spend
            ctx.on(AssistantMessage, lambda event: self.shared.spend(event.cost))
            ctx.on(Spend, lambda event: self.shared.spend(event.cost))
        ctx.on(AttemptFailed, failed)
        ctx.on(TurnEnd, self._ended)
        ctx.wrap(ModelCall, ask, order=Stage.CHECK)

    def _ended(self, end: TurnEnd) -> None:
        if end.cause == OVER_BUDGET or (end.status == "failed" and end.cause not in self.agent_faults):
            self.failure = self.failure or end


AGENTS: ContextVar[TrialAgents] = ContextVar("agents")  # where a subagent, built from config alone, finds its trial


@attrs.frozen(kw_only=True)
class TrialState:
    """A trial's row, which also says where a fork finds the task's starting files."""

    origin: str
    notes: dict[str, str]
    withheld: list[str] = attrs.Factory(list)
    repository: str | None = None
    commit: str | None = None
    in_image: bool = False
    setup: str | None = None
    files: dict[str, str] = attrs.Factory(dict)  # those that lie in no folder, as Latin-1, which holds any bytes

    @classmethod
    def row(cls, task: Task, notes: dict[str, str]) -> Tree:
        files = {
            place: data.decode("latin-1")
            for place, data in task.files.items()
            if place.startswith("workspace/") and isinstance(data, bytes)
        }
        sources = {
            "withheld": list(task.withheld), "repository": task.repository and str(task.repository),
            "commit": task.commit, "in_image": bool(task.environment), "setup": task.setup, "files": files,
        }  # fmt: skip
        row = {"_target_": f"{cls.__module__}.{cls.__name__}", "origin": task.origin, "notes": notes}
        return row | {name: value for name, value in sources.items() if value}

    def mount(self, ctx: Context) -> None:
        config, log = ctx.need(Config), ctx.need(Log)
        if agents := AGENTS.get(None):
            agents.join(ctx)
        elif config["fork"] and not ctx.need(Agent).dry:
            workspace, steps = Path(config["workspace"]), log.history.steps
            if workspace.exists() and not (workspace.is_dir() and not any(workspace.iterdir())):
                warn(ctx, f"the fork works on the files in {workspace} as they are; a new workspace=DIR starts afresh")
            elif not steps:
                self._restore(ctx, workspace)
            elif "checkpoints" not in config["plugins"]:
                self._restore(ctx, workspace)
                ctx.need(Inbox).post(UserMessage(self.notes["forked"], "trial"))
                warn(ctx, "the fork has the task's starting files; sweep with checkpoints=true for those of a step")

    def _restore(self, ctx: Context, workspace: Path) -> None:
        config = ctx.need(Config)
        origin, world = Path(self.origin), config["world"]
        if self.setup:
            warn(ctx, f"the fork has the files from before the task's setup; to repeat it, run: {self.setup}")
        if self.origin and not origin.parent.is_dir():
            raise ConfigError(f"the trial's task is no longer in {origin.parent}; give a workspace=DIR with its files")
        image = Image(name=world["image"], workdir=world["folder"]) if self.in_image else None
        with scratch() as store:
            task = Task(
                name="of the trial", instruction="", origin=self.origin, withheld=tuple(self.withheld),
                skip=left_out(config, workspace), repository=Path(self.repository) if self.repository else None,
                commit=self.commit, environment=image, folder=store / "task",
                files={place: text.encode("latin-1") for place, text in self.files.items()},
            )  # fmt: skip
            start = Start.at(stage(task, Engine(world)))
            clone(Path(start.folder), workspace, start.origin, start.anchored)
