"""The sweep engine, which every front end and every search strategy drives."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
import shutil
from collections.abc import Callable, Coroutine, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from dshconf.experiments.adaptive import Race, Slot, slots_of
from dshconf.experiments.results import Trial, read_spent
from dshconf.experiments.sweep.adaptive_run import forget_if_whole, run_race
from dshconf.experiments.sweep.continuation import Continuation
from dshconf.experiments.sweep.isolation import secrets
from dshconf.experiments.sweep.ledger import Ledger, making
from dshconf.experiments.sweep.multirun import Multirun
from dshconf.experiments.sweep.open_files import fit_concurrency
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.preflight import check_model, check_tasks
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.sweep.schedule import Scheduler, interleaved
from dshconf.experiments.sweep.settings import SweepSettings, count, out_folder
from dshconf.experiments.sweep.stored_command import without_secrets
from dshconf.experiments.sweep.trial import Job, MakeAttempt, TrialRunner
from dshconf.experiments.sweep.trial_state import SharedLimits
from dshconf.experiments.sweep.variants import BuiltVariant, Inspector, listed
from dshconf.experiments.sweep.workers import Workers, processes_for
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.predictions import write_predictions
from dshconf.experiments.tasks.suite import Suite
from dshconf.experiments.tasks.task import Task
from dshconf.session.config import Composer, Config
from dshconf.util.errors import ConfigError, Failure

T = TypeVar("T")
Values = dict[str, str]  # a variant's swept keys and values, as the command line spells them
RunAsync = Callable[[Coroutine[Any, Any, Any]], Any]

_MANY_VARIANTS = 20


@contextlib.contextmanager
def open_sweep(
    settings: SweepSettings,
    overrides: SweepOverrides,
    composer: Composer,
    config: Config,
    instruction: str | None = None,
    progress: Progress | None = None,
    run_async: RunAsync = asyncio.run,
) -> Iterator[SweepRun]:
    """Read the tasks and lock `out`. `instruction` is the single task, where there is no suite."""
    trials, concurrency = (count(config, key) for key in ("trials", "concurrency"))
    for key in ("resume", "fork"):
        if config[key]:
            raise ConfigError(f"{key}= does not go with a sweep; the same out= goes on with one")
    out = out_folder(config)
    progress = progress or Progress()
    concurrency = fit_concurrency(concurrency, progress.say)
    with scratch() as store, making(out.parent):  # inside the workspace, it is part of the task from the first run on
        (notes := store / "hydra").mkdir(0o700)  # not `out`, which a refused sweep must leave as it was
        hydra = Multirun(config.folders, overrides.hydra, settings.plugin_defaults, notes)
        tasks = (suite := settings.read_tasks(config, instruction, out, store)).tasks
        with Ledger.open(out, without_secrets(overrides.given), tasks, trials) as ledger:
            scheduler = Scheduler(
                ledger=ledger, shared=SharedLimits(settings.budget or math.inf, read_spent(out), ledger.spend),
                progress=progress, concurrency=concurrency, retries=settings.retries,
                retry_wait=settings.retry_wait, hopeless=settings.hopeless, panel=settings.panel(config),
            )  # fmt: skip
            inspector = Inspector(composer, settings.isolation.for_tasks(composer, tasks), tasks, store)
            with contextlib.closing(
                SweepRun(settings, overrides, config, suite, inspector, scheduler, hydra, run_async)
            ) as run:
                yield run


class SweepRun:
    """One run of a sweep into its `out` folder. Get it from `open_sweep`, in a thread that has no event loop.

    `search` runs the variants that the command line asks for. A strategy of its own calls `add` and `run` instead.
    """

    def __init__(
        self, settings: SweepSettings, overrides: SweepOverrides, config: Config, suite: Suite, inspector: Inspector,
        scheduler: Scheduler, hydra: Multirun, run_async: RunAsync,
    ) -> None:  # fmt: skip
        self.settings, self.overrides, self.config, self.tasks = settings, overrides, config, inspector.tasks
        self.ledger, self.progress, self.shared = scheduler.ledger, scheduler.progress, scheduler.shared
        self.out: Path = self.ledger.out
        self.variants: dict[str, BuiltVariant] = {}  # those that this run has added, by name
        self.inspector, self._scheduler, self._run_async = inspector, scheduler, run_async
        self._hidden = secrets(suite, self.out)
        self._configs: dict[tuple[tuple[str, str], ...], Config] = {}
        self._continuation = Continuation(self.ledger, settings, overrides, inspector.composer)
        self._scheduled: set[tuple[str, str, int]] = set()
        self._checked: set[tuple[str, str]] = set()  # variants and tasks
        self._stopped = False
        self._cancel: Callable[[], object] | None = None
        self._hydra, self._remote = hydra, None
        if self._hydra.remote:
            from dshconf.experiments.sweep.remote import Remote

            self._remote = Remote(self._hydra.remote, self.shared, self.out, inspector.store)

    def search(self, run: Callable[[list[BuiltVariant]], object] | None = None) -> None:
        """Add each batch of variants that Hydra's sweeper picks, and `run` it: by default, every trial of it."""

        def batch(values: list[Values]) -> list[tuple[float, float]]:
            if self.settings.adaptive:
                self.settings.check_adaptive(self._hydra.is_grid, len({tuple(each.items()) for each in values}))
            known = {tuple(each.items()) for each in (*values, *(old.values for old in self.ledger.manifest.variants))}
            if self.config["app"].get("gate") and self._hydra.is_grid and len(known) < 2:
                raise ConfigError("gate=true needs two variants; for two sweeps, use dshconf report A B gate=true")
            variants = self.add(values)
            (run or (self._race if self.settings.adaptive else self._run_grid))(variants)
            return [self.ledger.score(each.name) for each in variants]

        try:
            self._hydra.sweep(list(self.overrides.swept), self._compose, batch)
        except ValueError as error:
            if self.progress.errors:  # a sweeper that got no score at all
                raise Failure(f"the sweeper failed: {error}") from error
            raise

    def inspect(self, batch: Sequence[Values]) -> list[BuiltVariant]:
        """Build variants and refuse all that can be refused. It writes nothing and calls no model."""
        return self.wait(self._inspect(batch))

    def add(self, batch: Sequence[Values]) -> list[BuiltVariant]:
        """Inspect variants and enter them in `out`."""
        variants = self.inspect(batch)
        if new := {each.name: each for each in variants if each.name not in self.variants}:
            labels = {} if self.variants else self.settings.labelled(list(new))
            self.ledger.enrol([*map(self._continuation.noted, new.values())], labels)
            if not self.variants:
                self.progress.say(f"Results go to {self.out}")
            self.variants |= new
        return variants

    def run(
        self, variants: Sequence[BuiltVariant], tasks: Sequence[Task] | None = None, trials: int | None = None
    ) -> list[Trial]:
        """The rows of the first `trials` trials of these variants on these tasks. Those that `out` lacks are run."""
        unique = [(each, self.hiding(each.config)) for each in {each.name: each for each in variants}.values()]
        order = interleaved(unique, self.tasks if tasks is None else tasks, trials or self.config["trials"])
        return self._finish([self.job(each, config, task, number) for (each, config), task, number in order])

    def _run_grid(self, variants: Sequence[BuiltVariant]) -> None:
        self.run(variants)
        forget_if_whole(self.ledger)

    def _race(self, variants: Sequence[BuiltVariant]) -> None:
        configs, tasks = {each.name: self.hiding(each.config) for each in variants}, {t.name: t for t in self.tasks}

        def run(names: Sequence[str], slots: Sequence[Slot]) -> None:
            order = interleaved(names, slots, 1)
            self._finish([self.job(self.variants[name], configs[name], tasks[task], n) for name, (task, n), _ in order])

        names = [each.name for each in self.ledger.manifest.variants if each.name in configs]  # the baseline first
        slots = slots_of(list(tasks), self.config["trials"], self.settings.seed)
        race = Race(rule=self.settings.dropping, variants=names, slots=slots, gate=bool(self.config["app"].get("gate")))
        self._check([self.job(self.variants[name], configs[name], task, 1) for name in names for task in self.tasks])
        run_race(race, self.ledger, self.progress, run)

    def _finish(self, jobs: Sequence[Job]) -> list[Trial]:
        new = [job for job in jobs if job.key not in self._scheduled]
        self._scheduled.update(job.key for job in new)
        self._check(new)
        if new:
            self._launch(functools.partial(self._scheduler.run, new), self._processes(new))
        return [self.ledger.rows[job.key] for job in jobs]

    def _check(self, jobs: Sequence[Job]) -> None:
        wanted = {job.key[:2]: job for job in jobs if not self.ledger.is_done(job.key)}
        if (new := [job for key, job in wanted.items() if key not in self._checked]) and not self.shared.exhausted:
            self._checked.update(wanted)
            self._launch(lambda attempt: check_tasks(new, attempt, self._scheduler.concurrency, self.progress))

    def _processes(self, jobs: Sequence[Job]) -> int:
        if self.settings.budget:  # each request must know of all that has been spent
            return 1
        missing, concurrency = [job for job in jobs if not self.ledger.is_done(job.key)], self._scheduler.concurrency
        return min(processes_for(missing, concurrency, self.settings.processes), concurrency, len(missing))

    def _launch(self, work: Callable[[MakeAttempt], Coroutine[Any, Any, None]], processes: int = 1) -> None:
        """Run work that makes attempts, with the launcher's way to make one."""
        if self._remote:
            with self._remote.running():
                return self.wait(work(self._remote.attempt))
        workers = Workers(TrialRunner(self.inspector.composer, self.shared, self.out, self.inspector.store))
        return self.wait(workers.run(work, processes))

    def job(self, built: BuiltVariant, config: Config, task: Task, number: int) -> Job:
        return Job(
            variant=built.name, config=config, digest=built.variant.config, task=task, number=number,
            isolation=self.inspector.isolation, agent_faults=self.settings.agent_faults,
            keep_workspace=self.settings.workspaces, check=self.settings.check, verify=self._scheduler.panel.verifies,
        )  # fmt: skip

    def hiding(self, config: Config) -> Config:
        """The config in which an agent cannot read the suite, any results or a scorer's key."""
        return self.settings.hiding(config, self._hidden)

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine to its end. After `stop` it raises `KeyboardInterrupt`, as Ctrl-C would."""

        async def stoppable() -> T:
            task = asyncio.ensure_future(work)
            self._cancel = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, task.cancel)
            if self._stopped:
                task.cancel()
            return await task

        try:
            return self._run_async(stoppable())  # type: ignore[no-any-return]
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None

    def stop(self) -> None:
        """End the run from another thread. Finished trials are kept."""
        self._stopped = True
        if self._cancel:
            with contextlib.suppress(RuntimeError):  # between two event loops
                self._cancel()

    def close(self) -> None:
        if self._remote:
            self._remote.close()
        if self.variants:
            self.progress.cost = self.shared.spent
            self.progress.close()
            self.ledger.tidy()
            if any(task.predicted for task in self.tasks):
                write_predictions(self.out, self.ledger.manifest, self.ledger.rows.values())
            shutil.copytree(self._hydra.folder, self.out, dirs_exist_ok=True)

    def _compose(self, values: Values) -> Config:
        if (key := tuple(values.items())) not in self._configs:
            self._configs[key] = self.settings.compose(self.overrides, self.inspector.composer, values)
            if len(self._configs) == _MANY_VARIANTS and not self.variants:
                self.progress.say("Every variant is built and checked before the first request.")
        return self._configs[key]

    async def _inspect(self, batch: Sequence[Values]) -> list[BuiltVariant]:
        inspector, variants = self.inspector, []
        for values in batch:
            variants.append(await inspector.build(values, self._compose(values)))
            self._continuation.confirm(variants[-1])
            for task in {task.image: task for task in reversed(self.tasks)}.values():
                await check_model(inspector, self.hiding(variants[-1].config), task, bool(self.settings.budget))
        if not self.variants:  # the stored variants must be what this command would make of them
            for old in self.ledger.manifest.variants:
                if old.values not in batch:
                    self._continuation.confirm(await inspector.build(old.values, self._compose(old.values)))
            self._continuation.confirm_scoring(self._scheduler.panel.digest)
            await self._scheduler.panel.check(priced=self.settings.budget is not None)
            if upgraded := list(self._continuation.upgraded):
                self.progress.say(
                    f"dshconf has changed since this sweep began. Its defaults differ: {listed(upgraded)}"
                )
            if any(each.config["permissions"].get("mode") == "full-access" for each in variants):
                self.progress.say("warning: with permissions=full-access, an agent can reach tests and other trials")
        for warning in await inspector.twins(variants, known=self.variants):
            self.progress.say(f"warning: {warning}")
        needs_score = self.settings.adaptive or "direction" in self._hydra.config.hydra.sweeper
        if needs_score and not self.settings.is_scored(self.tasks):
            who = "adaptive=true" if self.settings.adaptive else "this sweeper"
            raise ConfigError(f"{who} needs a score: give suite=DIR, or verify=COMMAND with the task")
        return variants
