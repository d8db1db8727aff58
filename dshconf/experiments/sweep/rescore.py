"""Scores a stored sweep's trials anew, from their diffs and logs. No agent runs."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import msgspec
from msgspec.structs import replace

from dshconf.agent import Agent
from dshconf.experiments import results
from dshconf.experiments.results import PENDING, Trial
from dshconf.experiments.scoring.base import VERIFIER, Submission
from dshconf.experiments.scoring.panel import known
from dshconf.experiments.sweep.checks import checked
from dshconf.experiments.sweep.isolation import secrets
from dshconf.experiments.sweep.ledger import Ledger, ran_here, start_of
from dshconf.experiments.sweep.open_files import fit_concurrency
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.sweep.settings import SweepSettings, count, variant_args
from dshconf.experiments.sweep.stored_command import refuse_lacking, without_secrets
from dshconf.experiments.sweep.trial_state import SharedLimits
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.task import SOLUTION, Task
from dshconf.kernel import Context
from dshconf.session import codec
from dshconf.session.config import Composer, Config
from dshconf.session.events import TurnEnd, select
from dshconf.session.log import Log
from dshconf.session.overrides import spelled_out
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.secrets import Secrets
from dshconf.util.text import first_few, read_text, sendable, user_path
from dshconf.util.threads import run_workers

_PATHS = ("suite", "workspace", "task_file", "--patch", "--config-dir")
_OF_ONE_RUN = ("out", "output", "gate", "only", "skip", "sample")
_LISTED = 10


async def rescore(out: Path, overrides: Sequence[str], composer: Composer, progress: Progress) -> Failure | None:
    """The overrides go on top of the sweep's own command. Returns the failure to raise if some trials were left."""
    with Ledger.reopen(out) as ledger, scratch() as store:
        if not ledger.rows:
            raise ConfigError(f"{out} holds no finished trial to rescore")
        is_own = ran_here(ledger.manifest)
        if not (is_own or any(text.startswith(("suite=", "task=", "task_file=")) for text in overrides)):
            raise ConfigError(f"{out} was not run with this dshconf home, so its command is not used; give suite=DIR")
        stored = [*_anchored(ledger.manifest.command, Path(ledger.manifest.folder))] if is_own else []
        stored = refuse_lacking(stored, overrides)
        tuned = [[*variant.values] for variant in ledger.manifest.variants[:1]] == [["candidate"]]
        parsed = SweepOverrides.parse(["-m", *stored, *overrides], "tune" if is_own and tuned else "sweep")
        rescorer = _Rescorer(ledger, parsed, composer, store, progress, is_own and not tuned)
        await rescorer.run()
        if is_own:
            ledger.update(command=without_secrets([*stored, *_anchored(overrides, Path.cwd())]))
            ledger.vouch()
    left = rescorer.left
    return (
        Failure("\n  ".join([f"{len(left):,} trial(s) could not be scored anew:", *first_few(left, _LISTED)]))
        if left
        else None
    )


def _anchored(command: Sequence[str], folder: Path) -> Iterator[str]:
    """The command, such that it means the same in any folder, and without what concerned only that run."""
    command = spelled_out(command)
    keys = [text.partition("=")[0].lstrip("+").removeprefix("app.") for text in command]
    if {"task", "task_file"} & set(keys) and "workspace" not in keys:
        yield f"workspace={folder}"
    for key, text in zip(keys, command, strict=True):
        if key in _PATHS:
            yield f"{key}={folder / Path(text.partition('=')[2]).expanduser()}"
        elif key not in _OF_ONE_RUN:
            yield text


class _Rescorer:
    def __init__(
        self,
        ledger: Ledger,
        overrides: SweepOverrides,
        composer: Composer,
        store: Path,
        progress: Progress,
        by_variant: bool,  # whether each variant has overrides of its own to compose
    ) -> None:
        self._ledger, self._out, self._progress = ledger, ledger.out, progress
        self._config = config = composer.compose(variant_args(overrides, overrides.first()))
        settings: SweepSettings = composer.build(config, "app")
        if config["suite"] and settings.only is None and settings.skip is None:
            settings = attrs.evolve(settings, only=sorted({row.task for row in ledger.rows.values()}))
        instruction = read_text(user_path(config["task_file"])).strip() if config["task_file"] else config["task"]
        suite = settings.read_tasks(config, instruction, self._out, store)
        self._tasks, self._panel = {task.name: task for task in suite.tasks}, settings.panel(config)
        self._shared = SharedLimits(settings.budget or math.inf, results.read_spent(self._out), ledger.spend)
        isolation, hidden = settings.isolation.for_tasks(composer, suite.tasks), secrets(suite, self._out)
        values = {variant.name: variant.values for variant in ledger.manifest.variants if by_variant}

        @functools.cache
        def runner(variant: str) -> TaskRunner:
            own = settings.compose(overrides, composer, values.get(variant, overrides.first()))
            return TaskRunner(isolation, settings.hiding(own, hidden), composer, store)

        self._runner, self._check = runner, settings.check
        self._secrets: dict[str, Secrets] = {}
        self._stale: set[str] = set()  # the tasks with a trial that today's verifier has not scored
        self.left: list[str] = []  # for each trial that could not be scored anew, why

    async def run(self) -> None:
        ledger, panel = self._ledger, self._panel
        await panel.check(priced=self._shared.budget < math.inf)
        rows = [row for row in ledger.rows.values() if row.task in self._tasks]
        rows = [row for row in rows if row.status != "error" or results.diff_path(self._out, row.session).is_file()]
        names = (self._out / f"results.before-rescore-{number}.jsonl" for number in itertools.count(1))
        backup = next(name for name in names if not name.exists())
        results.replace_file(backup, msgspec.json.Encoder().encode_lines(ledger.rows.values()))
        self._progress.begin(len(rows))
        waiting = iter(sorted(rows, key=lambda row: row.task))

        async def work() -> None:
            for row in waiting:
                new = await self._rescored(row)
                ledger.mark_model_labelled(panel.model_labelled)
                await ledger.record(new)
                self._progress.count(new)
                self._progress.draw()

        try:
            await run_workers(fit_concurrency(count(self._config, "concurrency"), self._progress.say), work)
        finally:
            ledger.tidy()
        fresh = {
            name: task.digest() for name, task in self._tasks.items() if panel.verifies and name not in self._stale
        }
        ledger.update(tasks={name: fresh.get(name, old) for name, old in ledger.manifest.tasks.items()})
        if all(row.scoring in ("", panel.digest, PENDING) for row in ledger.rows.values()):
            ledger.update(model_labelled=sorted(panel.model_labelled))
        self._progress.close()
        changed = sum(ledger.rows[row.key].reward != row.reward for row in rows)
        self._progress.say(f"{changed:,} reward(s) changed. The earlier rows are in {backup}")

    async def _rescored(self, stored: Trial) -> Trial:
        task, row = self._tasks[stored.task], _as_verified(stored)
        if self._panel.verifies and task.verifiable:
            try:
                row = await self._verified(row, task)
            except (Failure, OSError) as error:
                self._stale.add(task.name)
                self._leave(row, error)
        if (row := self._panel.pending(row, task)).scoring != PENDING:
            return row
        try:
            if self._shared.exhausted:
                raise Failure("the sweep has spent its budget")
            verify, spend = known(row.verified), self._shared.spend
            submission = Submission(task=task, out=self._out, session=row.session, verify=verify, spend=spend)
            return await self._panel.score(row, submission)
        except Failure as error:
            self._leave(row, error)
            return row

    async def _verified(self, row: Trial, task: Task) -> Trial:
        manifest, diff = self._ledger.manifest, results.diff_path(self._out, row.session)
        if not diff.is_file():
            raise Failure("it has no stored diff")
        if manifest.starts.get(task.name) != start_of(task):
            raise Failure("the task's instruction or starting files have changed")
        runner = self._runner(row.variant)
        passes_untouched = self._check and await checked(runner, task)
        verdict = await runner.verify_diff(task, diff.read_bytes())
        if verdict.reward < (task.bounds[1] if row.reward is None else row.reward):
            if row.omitted:
                raise Failure(f"it earns {verdict.reward:g}, but its diff lacks {', '.join(row.omitted)}")
            if row.reward is not None and manifest.tasks.get(task.name) == task.digest():
                raise Failure(f"the same tests now give {verdict.reward:g}: they vary, or need what no diff holds")
            if await self._needs_more_than_files(runner, task):
                raise Failure(f"it earns {verdict.reward:g}, but these tests need more than files, such as a server")
        if task.name not in self._secrets:
            self._secrets[task.name] = await _secrets_of(runner, task)
        mask = self._secrets[task.name].mask
        results.replace_file(results.verifier_path(self._out, row.session), sendable(mask(verdict.output)).encode())
        end = next(select(reversed(codec.read(results.session_path(self._out, row.session))), TurnEnd), None)
        status, error = (end.status, end.error) if end else (row.status, "")
        return replace(
            row, status=status, error=mask(verdict.note) or error, reward=verdict.reward, metrics=verdict.metrics,
            passes_untouched=passes_untouched,
        )  # fmt: skip

    async def _needs_more_than_files(self, runner: TaskRunner, task: Task) -> bool:
        """Whether the task's own solution fails once its processes and temp files are gone."""
        if task.tests or not task.has(SOLUTION):
            return False
        async with task.pool.lock(key := f"files of {task.name}"):
            if key not in task.pool.notes:
                task.pool.notes[key] = await runner.run(task, solved=True, files_only=True)
        return bool(task.pool.notes[key].reward < task.bounds[1])

    def _leave(self, row: Trial, error: Exception) -> None:
        self.left.append(f"{row.task} #{row.trial} ({results.shortened(row.variant)}): {' '.join(str(error).split())}")


def _as_verified(row: Trial) -> Trial:
    """The row as the task's tests alone scored it."""
    if not row.scoring:
        return row
    metrics = dict(row.verified)
    return replace(row, reward=metrics.pop(VERIFIER, None), metrics=metrics, verified={}, scoring="")


async def _secrets_of(runner: TaskRunner, task: Task) -> Secrets:
    """Those that a session on this task would mask."""
    log, composer = Log(), runner.composer
    if "secrets" in runner.config["plugins"]:
        async with runner.copy(task) as copy, Context() as ctx:
            config = runner.isolation.placed(runner.config, task, copy.root, copy.root.parent)
            ctx.provide(Config, config)
            ctx.provide(Agent, Agent(config, composer))
            rows = {key: composer.build(config, key) for key in ("permissions", "world", "plugins.secrets")}
            await ctx.mount({"plugins.log": log, **rows})
            await log.secrets.update()
    return log.secrets
