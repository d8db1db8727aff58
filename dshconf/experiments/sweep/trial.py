"""One attempt at a trial: copy the workspace, run the agent, verify."""

from __future__ import annotations

import asyncio
import contextlib
import shutil
from pathlib import Path
from typing import Any

import attrs
import msgspec

from dshconf.agent import Agent, Result
from dshconf.config import Composer, Config
from dshconf.experiments.results import SESSIONS, Trial, verifier_path
from dshconf.experiments.sweep.isolation import Isolation
from dshconf.experiments.sweep.trial_state import TEAM, Shared, Team, TrialState
from dshconf.experiments.tasks.copies import clone, scratch
from dshconf.experiments.tasks.suite import TEST, Task
from dshconf.experiments.tasks.verifier import BrokenVerifier, confirm_shared, verify
from dshconf.session.events import Fingerprint, ToolResult, select
from dshconf.session.log import FileLog, Log
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import sendable
from dshconf.world.base import World
from dshconf.world.local.folders import remove

WORKSPACES = "workspaces"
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

    @property
    def key(self) -> tuple[str, str, int]:
        return self.variant, self.task.name, self.number

    def row(self, **fields: Any) -> Trial:
        return Trial(variant=self.variant, task=self.task.name, trial=self.number, **fields)


@attrs.frozen
class Attempt:
    row: Trial
    cause: str = ""  # of an error

    @classmethod
    def failed(cls, job: Job, error: Exception, **fields: Any) -> Attempt:
        text = str(error) if isinstance(error, Failure | OSError) else f"{type(error).__name__}: {error}"
        return cls(job.row(**fields | {"status": "error", "error": sendable(text)}), type(error).__name__)


async def attempt(job: Job, composer: Composer, shared: Shared, out: Path, store: Path) -> Attempt:
    """Logs go to `out`, and the working copy into `store`. Nothing but cancellation is raised."""
    log, task = FileLog(folder=str(out / SESSIONS)), job.task
    member = {"_target_": f"{TrialState.__module__}.TrialState", "origin": task.origin, "notes": job.isolation.notes}
    joined = TEAM.set(team := Team(shared, job.agent_faults))
    try:
        with scratch(store) as folder:
            workspace = folder / "workspace"
            await asyncio.to_thread(clone, task.folder / "workspace", workspace, task.origin, task.anchored)
            config = job.isolation.placed(job.config, task, workspace, folder).changed({"trial": member})
            async with Agent(config, composer, {"plugins.log": log}) as agent:
                await confirm_shared(agent.ctx.need(World), workspace)
                result = await agent.run(task.instruction)
                ending, cause = _ending(result, team, config["limits"].get("seconds"))
                if not cause and task.has(TEST):
                    verdict = await verify(agent.ctx.need(World), task, folder)
                    ending |= {"reward": verdict.reward, "error": verdict.note or result.error}
                    verifier_path(out, log.id).parent.mkdir(exist_ok=True)
                    verifier_path(out, log.id).write_text(verdict.output, encoding="utf-8")
            if job.keep_workspace and not cause:
                (out / WORKSPACES).mkdir(exist_ok=True)
                with contextlib.suppress(shutil.Error):  # another disk takes all but pipes, sockets and the like
                    await asyncio.to_thread(shutil.move, workspace, out / WORKSPACES / log.id)
            await asyncio.to_thread(remove, str(folder))
    except Exception as error:
        return Attempt.failed(job, error, **_used(log, job.digest))
    finally:
        TEAM.reset(joined)
    return Attempt(job.row(**ending, **_used(log, job.digest)), cause)


def is_final(cause: str) -> bool:
    """Whether another attempt would only hide the problem."""
    return cause in (BrokenVerifier.__name__, ConfigError.__name__)


def _ending(result: Result, team: Team, seconds: float | None) -> tuple[dict[str, Any], str]:
    """The row's status and error, and the cause if the trial cannot be scored."""
    if failure := team.failure:
        return {"status": "error", "error": failure.error}, failure.cause or "error"
    if result.cause == "seconds" and seconds and team.waited > seconds / 2:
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
        "seconds": round(log.events[-1].time - log.events[0].time, 3),
        "tool_errors": sum(result.is_error for result in select(log.events, ToolResult)),
        "fingerprint": {key: fields[key] for key in fields if key not in _OF_ONE_TRIAL} | {"config": digest},
    }
