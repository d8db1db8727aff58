"""One attempt at a trial: copy the workspace, run the agent, take its diff, verify."""

from __future__ import annotations

import asyncio
import contextlib
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import attrs
import msgspec

from dshconf.agent import Agent, Result
from dshconf.experiments.results import SESSIONS, Trial, diff_path, verifier_path
from dshconf.experiments.sweep.checks import checked, forget
from dshconf.experiments.sweep.fixed_ports import ports_of
from dshconf.experiments.sweep.isolation import Isolation
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.sweep.trial_state import AGENTS, SharedLimits, TrialAgents, TrialState
from dshconf.experiments.tasks.diff import without_secrets
from dshconf.experiments.tasks.task import Task
from dshconf.experiments.tasks.verifier import BrokenVerifier, confirm_shared
from dshconf.experiments.tasks.working_copy import Copy
from dshconf.session.config import Composer, Config
from dshconf.session.events import Fingerprint, ToolResult, select
from dshconf.session.log import FileLog, Log, new_id
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import owner_only
from dshconf.util.text import sendable
from dshconf.util.threads import in_disk_thread
from dshconf.world.base import World

WORKSPACES = "workspaces"
_KEY = ("variant", "task", "trial")
_OF_ONE_TRIAL = ("seq", "time", "world")  # the fields of a fingerprint that differ within a variant


@attrs.frozen(kw_only=True)
class Job:
    """All that a trial needs, here or on another machine."""

    variant: str
    config: Config
    digest: str  # of the variant, which no trial's own paths enter
    task: Task
    number: int
    isolation: Isolation
    agent_faults: list[str]
    keep_workspace: bool
    check: bool = True  # whether the task must pass its check first
    only_check: bool = False  # whether the attempt ends with that
    verify: bool = True  # whether the task's tests run at all
    session: str = attrs.Factory(new_id)  # the id of its log

    @property
    def key(self) -> tuple[str, str, int]:
        return self.variant, self.task.name, self.number

    @property
    def needs_check(self) -> bool:
        return self.check and self.verify and self.task.verifiable

    def row(self, **fields: Any) -> Trial:
        return Trial(variant=self.variant, task=self.task.name, trial=self.number, **fields)


@attrs.frozen
class Attempt:
    """The outcome of one try at a trial, from which the sweep decides whether to try again."""

    row: Trial
    cause: str = ""  # of an error

    @classmethod
    def failed(cls, job: Job, error: Exception, /, **fields: Any) -> Attempt:
        text = str(error) if isinstance(error, Failure | OSError) else f"{type(error).__name__}: {error}"
        return cls(job.row(**fields | {"status": "error", "error": sendable(text)}), type(error).__name__)


MakeAttempt = Callable[[Job], Awaitable[Attempt]]


class _TrialLog(FileLog):
    """A log that waits for the disk in a thread, since the other trials share the event loop."""

    async def synced(self) -> None:
        await in_disk_thread(self.sync)


@attrs.frozen
class TrialRunner:
    """Makes attempts on this machine. Logs go to `out`, and working copies into `store`."""

    composer: Composer
    shared: SharedLimits
    out: Path
    store: Path

    async def attempt(self, job: Job, work: Callable[[Job, Copy], Awaitable[Attempt]] | None = None) -> Attempt:
        """`work` stands in for the method of that name. Nothing but cancellation is raised."""
        runner = TaskRunner(job.isolation, job.config, self.composer, self.store)
        fields: dict[str, Any] = {}
        try:
            async with ports_of(runner, job.task):
                if job.needs_check:
                    fields["passes_untouched"] = await checked(runner, job.task)
                if job.only_check:
                    return Attempt(job.row(status="completed"))
                async with runner.copy(job.task, for_agent=True) as copy:
                    made = await (work or self.work)(job, copy)
                    made = Attempt(msgspec.structs.replace(made.row, **fields), made.cause)
                    fields = {k: v for k, v in msgspec.structs.asdict(made.row).items() if k not in _KEY}
                    if job.keep_workspace and not made.cause:
                        await self._keep(copy, job.session)
        except Exception as error:
            return Attempt.failed(job, error, **fields | {"reward": None})
        if made.cause == BrokenVerifier.__name__:  # the machine may have changed since the check
            forget(runner, job.task)
        return made

    async def work(self, job: Job, copy: Copy) -> Attempt:
        """Run the agent in the copy, and score what it did."""
        runner = TaskRunner(job.isolation, job.config, self.composer, self.store)
        log = _TrialLog(folder=str(self.out / SESSIONS))
        log.id = job.session
        joined = AGENTS.set(agents := TrialAgents(self.shared, job.agent_faults))
        fields: dict[str, Any] = {}
        try:
            cause = await _run(job, runner, copy, log, agents, self.out, fields)
        except Exception as error:
            if isinstance(error, BrokenVerifier):
                error = BrokenVerifier(log.secrets.mask(str(error)))
            return Attempt.failed(job, error, **fields | _used(log, job.digest) | {"reward": None})
        finally:
            AGENTS.reset(joined)
        return Attempt(job.row(**fields, **_used(log, job.digest)), cause)

    async def _keep(self, copy: Copy, session: str) -> None:
        (self.out / WORKSPACES).mkdir(exist_ok=True)
        with contextlib.suppress(shutil.Error):  # another disk takes all but pipes, sockets and the like
            await asyncio.to_thread(shutil.move, copy.root, self.out / WORKSPACES / session)


async def _run(
    job: Job, runner: TaskRunner, copy: Copy, log: FileLog, agents: TrialAgents, out: Path, fields: dict[str, Any]
) -> str:
    """Fill in the row's fields. Returns the cause, if the trial cannot be scored."""
    task, state = job.task, TrialState.row(job.task, job.isolation.notes)
    config = job.isolation.placed(job.config, task, copy.root, copy.root.parent).changed({"trial": state})
    async with contextlib.AsyncExitStack() as session:
        agent = await session.enter_async_context(Agent(config, runner.composer, {"plugins.log": log}))
        await confirm_shared(world := agent.ctx.need(World), copy.root)
        result = await agent.run(*await agent.expand(task.instruction))
        ending, cause = _ending(result, agents, config["limits"].get("seconds"))
        fields |= ending
        if cause:
            return cause
        await log.secrets.update()
        if task.tests:  # nothing that the agent started may outlive the restoring of the tests
            await session.aclose()
        diff, changes = await runner.diff(task, copy, agents.are_busy)
        diff = without_secrets(diff, log.secrets.mask)
        fields |= {"flagged": diff.flagged, "omitted": diff.omitted}
        _store(diff_path(out, log.id), diff.patch)
        if job.verify and task.verifiable:
            verdict = await runner.score(task, copy, world, changes)
            fields |= {"reward": verdict.reward, "metrics": verdict.metrics, "error": verdict.note or result.error}
            await log.secrets.update(verdict.output)
            _store(verifier_path(out, log.id), log.secrets.mask(verdict.output).encode())
    return ""


def _store(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with open(path, "wb", opener=owner_only) as file:
        file.write(data)


def is_final(cause: str) -> bool:
    """Whether another attempt would only hide the problem."""
    return cause in (BrokenVerifier.__name__, ConfigError.__name__)


def _ending(result: Result, agents: TrialAgents, seconds: float | None) -> tuple[dict[str, Any], str]:
    """The row's status and error, and the cause if the trial cannot be scored."""
    if failure := agents.failure:
        return {"status": "error", "error": failure.error}, failure.cause or "error"
    if result.cause == "seconds" and seconds and agents.waited > seconds / 2:
        return {"status": "error", "error": "most of the time limit went on waiting for the provider"}, "rate_limit"
    return {"status": result.status, "error": result.error}, ""


def _used(log: Log, digest: str) -> dict[str, Any]:
    if not log.events:
        return {}
    stamp = next(select(log.events, Fingerprint), None)
    fields = msgspec.structs.asdict(stamp) if stamp else {}
    return {
        "session": log.id,
        "steps": log.history.steps,
        "usage": log.history.usage,
        "cost": log.history.cost,
        "unpriced": log.history.unpriced,
        "seconds": round(log.events[-1].time - log.events[0].time, 3),
        "tool_errors": sum(result.is_error for result in select(log.events, ToolResult)),
        "fingerprint": {key: fields[key] for key in fields if key not in _OF_ONE_TRIAL} | {"config": digest},
    }
