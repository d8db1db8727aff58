"""A task outside the agent's turn: its working copies, their diffs, and their scores."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import attrs

from dshconf.experiments.sweep.isolation import Isolation
from dshconf.experiments.tasks import forgery, git, verifier
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.diff import Diff, take_diff
from dshconf.experiments.tasks.evidence import NO_TEST
from dshconf.experiments.tasks.faults import FaultLine, find_sign, may_be_transient
from dshconf.experiments.tasks.hidden_tests import paths_of_tests, put_solution, restore_tests
from dshconf.experiments.tasks.task import SOLUTION, Task
from dshconf.experiments.tasks.verifier import BrokenVerifier, Verdict
from dshconf.experiments.tasks.working_copy import Copy, Start
from dshconf.session.config import Composer, Config
from dshconf.util.errors import Failure
from dshconf.world.base import World, world_of
from dshconf.world.local.folders import remove
from dshconf.world.local.ports import is_serving_from

_FULL_DISK = 4 << 20  # bytes free


@attrs.frozen
class TaskRunner:
    """Runs tasks in the world and under the permissions of one config. It calls no model."""

    isolation: Isolation
    config: Config  # in which the suite is hidden
    composer: Composer
    store: Path

    @contextlib.asynccontextmanager
    async def copy(self, task: Task, start: Start | None = None, for_agent: bool = False) -> AsyncIterator[Copy]:
        """A clean working copy, by default from after the setup. Its parent takes one run's other private files."""
        copy = None
        task.pool.hold(task.folder)
        with scratch(self.store) as folder:
            try:
                start = start or await self._start(task)
                copy = await task.pool.take(task.folder, start, folder / "workspace", task.repository, for_agent)
                yield copy
            finally:
                dropped = task.pool.release(task.folder, copy)
            for path in (folder, *dropped):
                await asyncio.to_thread(remove, str(path))

    @contextlib.asynccontextmanager
    async def world(self, task: Task, workspace: Path, caches: Path | None = None) -> AsyncIterator[World]:
        """A new world on that folder, with a temp folder of its own, and caches too unless their folder is given."""
        with contextlib.nullcontext(caches) if caches else scratch(workspace.parent) as private:
            async with world_of(self.isolation.placed(self.config, task, workspace, private), self.composer) as world:
                await verifier.confirm_shared(world, workspace)
                yield world

    async def diff(self, task: Task, copy: Copy, is_busy: bool) -> tuple[Diff, list[str] | None]:
        """What has changed in the copy, and the paths for `score`. `is_busy`: the agent may have left a process."""
        try:
            changes = await asyncio.to_thread(copy.changes)
        except OSError as error:
            return Diff(omitted=[f"everything, as the workspace cannot be read: {error}"]), None
        diff = await asyncio.to_thread(take_diff, copy, changes, task.predicted)
        if (task.environment or task.image) and not task.tests:
            diff.omitted.append("the rest of the container")
        elif is_busy and not task.tests and await asyncio.to_thread(is_serving_from, copy.root):
            diff.omitted.append("a running server")
        return diff, changes

    async def score(self, task: Task, copy: Copy, world: World | None, changes: list[str] | None = None) -> Verdict:
        """Verify a copy, and raise `BrokenVerifier` if a failure is the machine's.

        A script runs in `world`, if the agent's is given. For named tests, that world must have been closed.
        """
        verdict = await self._verify(task, copy, world, changes, control=True)
        if verdict.reward < task.bounds[1] and may_be_transient(verdict.output):
            verdict = await self._verify(task, copy, world, None, control=True)
        if verdict.reason == forgery.FORGED:
            if task.solvable and (await self.run(task, solved=True, control=True)).reason == forgery.FORGED:
                output = verdict.output.removesuffix(f"{forgery.FORGED}\n")  # the command runs other files
                return Verdict(float(task.bounds[1]), output)
            return attrs.evolve(verdict, note=forgery.FORGED)
        await self.rule_out_faults(task, verdict)
        return verdict

    async def verify_diff(self, task: Task, patch: bytes) -> Verdict:
        """Score a stored diff with no agent."""
        async with self.copy(task) as copy:
            try:
                await asyncio.to_thread(git.apply, patch, copy.root)
            except Failure as error:
                raise Failure(f"the diff does not fit the starting files of {task.name}: {error}") from error
            return await self.score(task, copy, None)

    async def run(
        self, task: Task, solved: bool = False, command: str | None = None, files_only: bool = False,
        control: bool = False,
    ) -> Verdict:  # fmt: skip
        """The verdict on a copy that is untouched, solved by the task's solution, or changed by a shell command.

        With `files_only`, the verifier gets no process and no temp file of those. `control` is that of `forgery`.
        """
        async with self.copy(task) as copy, contextlib.AsyncExitStack() as session:
            outcome, world = None, None
            if solved:
                copy.held_solution = True
                await asyncio.to_thread(put_solution, task, copy)
            if command or (solved and task.has(SOLUTION)):
                world = await session.enter_async_context(self.world(task, copy.root))
                folder = copy.root.parent
                outcome = await (verifier.act(world, task, command) if command else verifier.solve(world, task, folder))
            if task.tests or files_only:
                await session.aclose()
            verdict = await self._verify(task, copy, None if files_only else world, None, control)
        if solved and outcome and outcome.status != 0:
            ending = "ran out of time" if outcome.status is None else f"exited with status {outcome.status}"
            output = f"{verdict.output}\n{verifier.shown(outcome.output)}"
            return attrs.evolve(verdict, output=output, note=f"{SOLUTION} {ending}")
        return verdict

    async def rule_out_faults(self, task: Task, verdict: Verdict) -> None:
        """Raise `BrokenVerifier` if a failure would have met any agent."""
        if verdict.reward >= task.bounds[1]:
            return
        if shutil.disk_usage(self.store).free < _FULL_DISK:
            raise BrokenVerifier(f"the disk of {self.store} is full")
        sign = await asyncio.to_thread(find_sign, task, verdict.output)
        if task.solvable:
            cause = sign or verdict.note or (NO_TEST if verdict.reason == NO_TEST else "")
            if cause and (await self.run(task, solved=True)).reward < task.bounds[1]:
                raise BrokenVerifier(f"{cause}; the task's own solution fails as well")
        elif sign and await self._is_real(task, sign):
            raise BrokenVerifier(str(sign))

    async def _is_real(self, task: Task, sign: FaultLine) -> bool:
        """Whether an untouched copy shows the fault too."""
        if sign.probe:
            async with self.copy(task) as copy, self.world(task, copy.root) as world:
                if (await verifier.act(world, task, sign.probe)).status != 0:
                    return True
        again = find_sign(task, (await self.run(task)).output)
        return bool(again and again.cause == sign.cause)

    async def _verify(
        self, task: Task, copy: Copy, world: World | None, changes: list[str] | None, control: bool = False
    ) -> Verdict:
        if task.tests and (problem := await asyncio.to_thread(restore_tests, task, copy, changes)):
            return Verdict(float(task.bounds[0]), problem, reason=problem)
        if not (task.tests and control):
            return await self._run_verifier(task, copy, None if task.tests else world)
        files = await asyncio.to_thread(lambda: forgery.read_tests(copy.root, paths_of_tests(task, copy)))
        caches = Path(tempfile.mkdtemp(dir=copy.root.parent))  # so that the second run compiles little
        run = functools.partial(self._run_verifier, copy=copy, caches=caches)
        if (verdict := await run(task)).reason or not await forgery.is_forged(task, copy, files, verdict, run):
            return verdict
        return Verdict(float(task.bounds[0]), f"{verdict.output}{forgery.FORGED}\n", reason=forgery.FORGED)

    async def _run_verifier(
        self, task: Task, copy: Copy, world: World | None = None, caches: Path | None = None
    ) -> Verdict:
        """In a new world, unless one is given."""
        folder = Path(tempfile.mkdtemp(prefix="verifier-", dir=copy.root.parent))
        async with contextlib.nullcontext(world) if world else self.world(task, copy.root, caches) as place:
            return await verifier.verify(place, task, folder)

    async def _start(self, task: Task) -> Start:
        """The starting files, after the task's setup."""
        async with task.pool.lock(str((task.environment and task.environment.tag) or task.folder)):
            files = await asyncio.to_thread(self.isolation.starting_files, self.config, task)
            if not task.setup:
                return Start.at(files)
            if not (prepared := task.folder / "prepared").with_suffix(".json").exists():
                await self._set_up(task, task.setup, Start.at(files), prepared)
            return Start.at(prepared)

    async def _set_up(self, task: Task, command: str, start: Start, prepared: Path) -> None:
        async with self.copy(task, start) as copy:
            async with self.world(task, copy.root) as world:
                argv = ["bash", "-c", command]
                ended = await verifier.run_command(verifier.writing(world), argv, {}, task.setup_seconds)
            if ended.status != 0:
                ending = "ran out of time" if ended.status is None else f"exited with status {ended.status}"
                raise BrokenVerifier(f"the task's setup {ending}: {ended.output.strip()[-500:]}")
            remove(str(prepared))
            await asyncio.to_thread(copy.save, prepared)
