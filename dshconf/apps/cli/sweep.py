"""`dshconf -m` and `suite=`: every variant on every task, and the report."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import resource
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from dshconf.agent import Agent
from dshconf.apps.base import Launch, run_async
from dshconf.compose.yaml_text import as_yaml
from dshconf.config import Composer, Config
from dshconf.experiments.results import read_spent
from dshconf.experiments.sweep.isolation import Isolation, left_out, secrets
from dshconf.experiments.sweep.ledger import Ledger
from dshconf.experiments.sweep.multirun import Multirun
from dshconf.experiments.sweep.overrides import Words, check_sweepable
from dshconf.experiments.sweep.progress import Display
from dshconf.experiments.sweep.schedule import Scheduler, interleaved
from dshconf.experiments.sweep.trial import Job, attempt
from dshconf.experiments.sweep.trial_state import Shared
from dshconf.experiments.sweep.variants import Arm, Inspector
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.suite import TEST, Task, read_suite, single_task
from dshconf.models.base import Model
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import private_folder
from dshconf.util.text import user_path

_FILES_PER_TRIAL = 16
_MANY_VARIANTS = 20
_TWIN_WARNINGS = 5


def main(args: Sequence[str], composer: Composer, dump: bool = False) -> int:
    words = Words.parse(args)
    config = composer.compose(words.args(words.first()))
    app: Sweep = composer.build(config, "app")
    return app.dump(words, composer, config) if dump else app.sweep(words, composer, config)


@attrs.frozen(kw_only=True)
class Sweep:
    isolation: Isolation
    verifier_seconds: float = attrs.field(validator=attrs.validators.gt(0))
    budget: float | None = attrs.field(validator=attrs.validators.optional(attrs.validators.gt(0)))
    verify: str | None
    hermetic: bool
    workspaces: bool
    checkpoints: bool
    retries: int = attrs.field(validator=attrs.validators.ge(0))
    retry_wait: float = attrs.field(validator=attrs.validators.ge(0))
    agent_faults: list[str]
    hopeless: list[str]
    plugin_defaults: dict[str, list[str]]

    def run(self, launch: Launch) -> int:
        return main(launch.config.args, launch.composer)

    def sweep(self, words: Words, composer: Composer, config: Config) -> int:
        trials, concurrency = (count(config, key) for key in ("trials", "concurrency"))
        for key in ("resume", "fork"):
            if config[key]:
                raise ConfigError(f"{key}= does not go with a sweep; the same out= goes on with one")
        suite, out = path_at(config, "suite"), path_at(config, "out") or _new_out()
        if (source := suite or Path(config["workspace"])).is_relative_to(out):
            raise ConfigError(f"out: {out} holds {source}, and needs to be a folder of its own")
        _allow_files(concurrency * _FILES_PER_TRIAL)
        with scratch() as store:
            tasks = self._tasks(Launch(config, composer, []), suite, out, store)
            digests = {task.name: task.digest() for task in tasks}
            with Ledger.open(out, words.given, digests, trials) as ledger:
                shared = Shared(self.budget or math.inf, read_spent(out), ledger.spend)
                scheduler = Scheduler(
                    ledger=ledger, shared=shared, display=Display(), concurrency=concurrency,
                    retries=self.retries, retry_wait=self.retry_wait, hopeless=self.hopeless,
                )  # fmt: skip
                inspector = Inspector(composer, self.isolation.for_tasks(composer, tasks), tasks, store)
                return _Run(self, words, config, inspector, scheduler, secrets(tasks, suite, out)).finish()

    def dump(self, words: Words, composer: Composer, config: Config) -> int:
        """Print each variant's tree, as one YAML document each."""

        def show(batch: list[dict[str, str]]) -> list[tuple[float, float]]:
            trees = (compose(values).saved() | {"workspace": config["workspace"]} for values in batch)
            print(*map(as_yaml, trees), sep="---\n", end="")
            return [(0.0, 0.0)] * len(batch)

        compose = functools.partial(self.compose, words, composer)
        with scratch() as folder:
            Multirun(config.folders, compose, [], {}, folder).sweep(list(words.swept), show)
        return 0

    def compose(self, words: Words, composer: Composer, values: dict[str, str]) -> Config:
        for key in values:
            check_sweepable(key, list(attrs.fields_dict(Sweep)))
        config = self.isolation.compose(composer, words.args(values), self.hermetic, self.checkpoints)
        if folders := config["prompt"].get("folders"):  # a worker starts elsewhere
            config = config.changed({"prompt.folders": [os.path.abspath(os.path.expanduser(f)) for f in folders]})
        return config

    def _tasks(self, launch: Launch, suite: Path | None, out: Path, store: Path) -> list[Task]:
        config, skip = launch.config, left_out(launch.config, out)
        if suite:
            if given := [word for word in config.args if word.startswith(("task=", "task_file=", "verify="))]:
                raise ConfigError(f"give suite= or {given[0].partition('=')[0]}=, not both")
            return read_suite(suite, store, skip, self.verifier_seconds)
        if (text := launch.task()) is None:
            raise ConfigError("a sweep needs suite=DIR or task=TEXT")
        return [single_task(text, Path(config["workspace"]), self.verify, store, skip, self.verifier_seconds)]


class _Run:
    """One run of a sweep, over all the batches that the sweeper asks for."""

    def __init__(
        self, app: Sweep, words: Words, config: Config, inspector: Inspector, scheduler: Scheduler, hidden: list[str]
    ) -> None:
        self._app, self._words, self._config, self._hidden = app, words, config, hidden
        self._inspector, self._scheduler = inspector, scheduler
        self._ledger, self._display = scheduler.ledger, scheduler.display
        self._configs: dict[tuple[tuple[str, str], ...], Config] = {}
        self._arms: dict[str, Arm] = {}
        self._notes = inspector.store / "hydra"  # not `out`, which a refused sweep must leave as it was
        self._notes.mkdir()
        self._hydra = Multirun(config.folders, self._compose, words.hydra, app.plugin_defaults, self._notes)
        self._remote = None
        if self._hydra.remote:
            from dshconf.experiments.sweep.remote import Remote

            self._remote = Remote(self._hydra.remote, scheduler.shared, self._ledger.out, inspector.store)

    def finish(self) -> int:
        """Run the sweep, and report on whatever it got done."""
        try:
            self._hydra.sweep(list(self._words.swept), self._batch)
        except (Exception, KeyboardInterrupt) as error:
            if not self._arms:
                raise
            self._report()
            again = shlex.quote(f"out={self._ledger.out}")
            self._display.say(f"The same command with {again} runs what is missing.")
            if isinstance(error, ValueError) and self._display.errors:  # a sweeper that got no score at all
                raise Failure(f"the sweeper failed: {error}") from error
            raise
        finally:
            if self._remote:
                self._remote.close()
        self._report()
        if errors := self._display.errors:
            raise Failure(f"{errors} trial(s) met an error and are not scored; the same out= runs them again")
        return 0

    def _report(self) -> None:
        from dshconf.experiments import report

        self._display.cost = self._scheduler.shared.spent
        self._display.close()
        self._ledger.tidy()
        shutil.copytree(self._notes, self._ledger.out, dirs_exist_ok=True)
        if self._ledger.rows:
            report.finish(self._ledger.out)
            sys.stdout.flush()
        if (best := self._notes / "optimization_results.yaml").exists():
            self._display.say(best.read_text(encoding="utf-8").rstrip())

    def _compose(self, values: dict[str, str]) -> Config:
        if (key := tuple(values.items())) not in self._configs:
            self._configs[key] = self._app.compose(self._words, self._inspector.composer, values)
            if len(self._configs) == _MANY_VARIANTS and not self._arms:
                self._display.say("Every variant is built and checked before the first request.")
        return self._configs[key]

    def _batch(self, batch: list[dict[str, str]]) -> list[tuple[float, float]]:
        arms = run_async(self._inspect(batch))
        if new := [arm for name, arm in {arm.variant.name: arm for arm in arms}.items() if name not in self._arms]:
            self._ledger.enrol(new)
            if not self._arms:
                self._display.say(f"Results go to {self._ledger.out}")
            self._arms |= {arm.variant.name: arm for arm in new}
            self._run(new)
        return [self._ledger.score(arm.variant.name) for arm in arms]

    async def _inspect(self, batch: list[dict[str, str]]) -> list[Arm]:
        """All that can be refused or warned of before any money is spent."""
        inspector, arms = self._inspector, []
        for values in batch:
            arms.append(await inspector.arm(values, self._compose(values)))
            self._ledger.confirm(arms[-1])
            for task in {task.image: task for task in reversed(inspector.tasks)}.values():
                await self._check(arms[-1].config, task)
        if not self._arms:  # the stored variants must be what this command would make of them
            for old in self._ledger.manifest.variants:
                if old.values not in batch:
                    self._ledger.confirm(await inspector.arm(old.values, self._compose(old.values)))
            if any(arm.config["permissions"].get("mode") == "full-access" for arm in arms):
                self._display.say("warning: with permissions=full-access, an agent can reach tests and other trials")
        new = [(arm, arms[:number]) for number, arm in enumerate(arms) if arm.variant.name not in self._arms]
        warnings = [warning for pair in new if (warning := await inspector.twins(*pair))]
        if more := warnings[_TWIN_WARNINGS:]:
            warnings[_TWIN_WARNINGS:] = [f"so do {len(more)} more pairs"]
        for warning in warnings:
            self._display.say(f"warning: {warning}")
        if "direction" in self._hydra.config.hydra.sweeper and not inspector.tasks[0].has(TEST):
            raise ConfigError("this sweeper needs a score: give suite=DIR, or verify=COMMAND with the task")
        return arms

    async def _check(self, config: Config, task: Task) -> None:
        inspector = self._inspector
        with scratch(inspector.store) as folder:
            placed = inspector.isolation.placed(self._hiding(config), task, task.folder / "workspace", folder)
            async with Agent(placed, inspector.composer, {"plugins.log": Log()}, dry=True) as agent:
                (model := agent.ctx.need(Model)).check()
        if self._app.budget and not model.priced:
            raise ConfigError(f"budget cannot be kept: model.prices has no entry for {model.name}")

    def _hiding(self, config: Config) -> Config:
        return self._app.isolation.hiding(config, self._hidden)

    def _run(self, arms: list[Arm]) -> None:
        app, inspector, scheduler = self._app, self._inspector, self._scheduler
        variants = [(arm.variant, self._hiding(arm.config)) for arm in arms]
        jobs = [
            Job(
                variant=variant.name, config=config, digest=variant.config, task=task, number=number,
                isolation=inspector.isolation, agent_faults=app.agent_faults, keep_workspace=app.workspaces,
            )
            for (variant, config), task, number in interleaved(variants, inspector.tasks, self._config["trials"])
        ]  # fmt: skip
        if self._remote:
            with self._remote.running():
                return run_async(scheduler.run(jobs, self._remote.attempt))
        here = functools.partial(
            attempt, composer=inspector.composer, shared=scheduler.shared, out=self._ledger.out, store=inspector.store
        )
        return run_async(scheduler.run(jobs, here))


def count(config: Config, key: str) -> int:
    if type(value := config[key]) is not int or value < 1:
        raise ConfigError(f"{key} must be a whole number from 1 up, not {value!r}")
    return value


def path_at(config: Config, key: str) -> Path | None:
    if config[key] == "":
        raise ConfigError(f"{key}= needs a folder")
    return user_path(config[key]).resolve() if config[key] else None


def _new_out() -> Path:
    return private_folder("sweeps") / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def _allow_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
