"""The search: each commit is sorted out, or drafted, proven and stored."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path

import attrs
import msgspec
from msgspec.structs import replace

from dshconf.experiments.mining.draft import Draft, draft, message_of, unfit
from dshconf.experiments.mining.events import Dropped, Event, Outcome, Searched, Step
from dshconf.experiments.mining.history import Commit, GitHistory
from dshconf.experiments.mining.layout import Dependencies
from dshconf.experiments.mining.proof import Proof, runner_for
from dshconf.experiments.mining.settings import MineSettings
from dshconf.experiments.mining.store import MiningProgress, Store
from dshconf.experiments.sweep.isolation import left_out, secrets
from dshconf.experiments.sweep.open_files import fit_concurrency
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.sweep.settings import count, path_at
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.pool import Pool
from dshconf.experiments.tasks.suite import SuiteOptions
from dshconf.experiments.tasks.task import SOLUTION_PATCH, TEST_PATCH, NamedTests
from dshconf.session.config import Composer, Config
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import first_line, read_text, render
from dshconf.util.threads import cancel_and_wait


@attrs.frozen
class Mined:
    """The result of a search."""

    out: Path
    outcomes: list[Outcome]  # of each commit that it read, the newest first
    tasks: list[str]  # all that `out` holds now
    described: int  # how many of those have a model-written instruction
    top: Path | None  # the repository's top folder, if only one below it was read


async def mine(settings: MineSettings, config: Config, composer: Composer, emit: Callable[[Event], None]) -> Mined:
    """Search the config's `workspace` and fill its `out`. If it is cancelled, the next call goes on from there."""
    if not (settings.command and (out := path_at(config, "out"))):
        raise ConfigError('mine needs the test command and a folder for the tasks: verify="python -m pytest" out=DIR')
    workspace = Path(config["workspace"]).resolve()
    slots = asyncio.Semaphore(fit_concurrency(count(config, "concurrency"), logging.getLogger("dshconf").warning))
    with scratch() as folder:
        (borrowed := folder / "history.git").mkdir()
        history = await asyncio.to_thread(GitHistory.open, workspace, settings.revision, borrowed)
        trials = settings.isolation.compose(composer, config.args, hermetic=True)
        runner = TaskRunner(settings.isolation, trials, composer, folder)
        model = await settings.describer.check(runner, bool(settings.budget)) if settings.describe else None
        needs = await asyncio.to_thread(Dependencies.find, workspace, history.places[0])
        with Store.open(out) as store:
            outcomes = await _Search(settings, history, needs, store, runner, model, slots, emit).run()
            await asyncio.to_thread(store.pack)
            described = sum(map(store.is_described, store.tasks())) if model else 0
            return Mined(out, outcomes, store.tasks(), described, history.places[0] if history.prefix else None)


@attrs.frozen
class _Search:
    settings: MineSettings
    history: GitHistory
    needs: Dependencies
    store: Store
    runner: TaskRunner
    model: str | None  # the name of the one that describes
    slots: asyncio.Semaphore
    emit: Callable[[Event], None]
    _costs: list[float] = attrs.field(init=False, factory=list)
    _pool: Pool = attrs.field(init=False, factory=Pool)  # one for all commits, so that they pass their copies on

    async def run(self) -> list[Outcome]:
        source = {"verify": self.settings.command, "setup": self.settings.setup, "folder": self.history.prefix or None}
        for name in self.store.tasks()[:1]:
            stored = self.store.settings(name).get("metadata", {})
            if key := next((key for key in source if stored.get(key) != source[key]), None):
                if key == "folder":
                    place = f"the repository's {f'folder {stored[key]}' if stored.get(key) else 'top folder'}"
                    raise ConfigError(f"out: its tasks were mined in {place}; run it there, or give a new out=")
                before = stored.get(key) or "none"
                raise ConfigError(f"out: its tasks were mined with another {key} ({before}); give a new out=")
        commits = await asyncio.to_thread(self.history.newest, self.settings.commits)
        if self.model:
            commits += await asyncio.to_thread(self._undescribed, {commit.id for commit in commits})
        outcomes = await asyncio.to_thread(self._sorted_out, commits)
        self.store.record(*outcomes.values())
        candidates = [commit for commit in commits if commit.id not in outcomes]
        self.emit(Searched(len(commits), len(candidates), any(commit.id in self.history.edge for commit in commits)))
        for outcome in outcomes.values():
            self.emit(outcome)
        digest = self._digest()
        progress = MiningProgress(time.time(), sum(not self._earlier(commit, digest) for commit in candidates))
        running = [asyncio.create_task(self._settle(commit, source, progress)) for commit in candidates]
        try:
            outcomes |= {outcome.commit: outcome for outcome in await asyncio.gather(*running)}
        finally:
            await cancel_and_wait(*running)
        return [outcomes[commit.id] for commit in commits]

    def _undescribed(self, read: set[str]) -> list[Commit]:
        """The commits of the tasks that an earlier search found beyond this one's reach."""
        commits, tasks = list[Commit](), set(self.store.tasks())
        for known in self.store.known.values():
            if known.task in tasks and known.commit not in read and not self.store.is_described(known.task):
                with contextlib.suppress(Failure):  # the history has been rewritten
                    commits += self.history.commits(known.commit, most=1)
        return commits

    def _sorted_out(self, commits: list[Commit]) -> dict[str, Outcome]:
        """The commits that are dropped with no test run."""
        parents = {commit.id: commit.parents[:1] for commit in commits}
        mainline = [self.history.head]
        for name in mainline:
            mainline += parents.get(name, [])
        on_mainline, dropped = set(mainline), {}
        first: dict[object, str] = {}  # by change
        kept = {name for name, outcome in self.store.known.items() if outcome.task}
        for commit in sorted(commits, key=lambda commit: (commit.id not in kept, len(commit.parents))):
            reason = unfit(self.settings, self.history, commit)
            if not reason and commit.parents[1:] and commit.id not in on_mainline:
                reason = "it is a merge into a side branch"
            if not reason and first.setdefault(tuple(commit.changes), commit.id) != commit.id:
                reason = "another commit makes the same change"
            if reason and commit.id not in kept:
                dropped[commit.id] = Outcome(
                    commit=commit.id, subject=_subject(commit), status="dropped", reason=reason
                )
        return dropped

    def _digest(self) -> str:
        return self.settings.digest(self.needs) + self.history.prefix

    def _earlier(self, commit: Commit, digest: str) -> Outcome | None:
        """What an earlier run found, if that still holds."""
        known = self.store.known.get(commit.id)
        return known if known and (known.task or (known.status == "dropped" and known.settings == digest)) else None

    async def _settle(self, commit: Commit, source: dict[str, str | None], progress: MiningProgress) -> Outcome:
        known = self._earlier(commit, digest := self._digest())
        outcome = Outcome(commit=commit.id, subject=_subject(commit), status="kept", tried=True, settings=digest)
        costs: list[float] = []
        async with self.slots:
            try:
                if known and known.task:
                    outcome = replace(outcome, task=known.task, earlier=True)
                elif known:
                    outcome = replace(known, earlier=True)
                else:
                    outcome = replace(outcome, task=await self._try(commit, source))
                    self.store.record(outcome)
                if self.model and outcome.task:
                    await self._describe(commit, outcome.task, self.model, costs.append)
            except Dropped as dropped:
                outcome = replace(outcome, status="dropped", reason=dropped.reason, detail=dropped.detail)
            except ConfigError:  # it would meet every commit
                raise
            except (Failure, OSError) as error:
                reason = "it could not be described" if outcome.task else "it could not be tested"
                outcome = replace(outcome, status="error", reason=reason, detail=" ".join(str(error).split()))
        self.store.record(replace(outcome, earlier=False))
        if not known:
            progress.advance(self.store.folder)
        self.emit(outcome := replace(outcome, cost=sum(costs), earlier=outcome.earlier and not costs))
        return outcome

    async def _try(self, commit: Commit, source: dict[str, str | None]) -> str:
        """The name of its task."""
        with scratch(self.runner.store) as folder:
            made = await asyncio.to_thread(draft, self.settings, self.history, self.needs, commit, folder / "draft")
            tests = await self._proven(made, folder, lambda doing: self.emit(Step(commit.id, doing)))
            tables = made.tables | {"metadata": made.tables["metadata"] | source, "tests": msgspec.to_builtins(tests)}
            await asyncio.to_thread(self.store.add, made.name, made.folder, tables)
        return made.name

    async def _proven(self, made: Draft, folder: Path, say: Callable[[str], None]) -> NamedTests:
        """The draft is read, hidden and run just as a sweep will do with the task."""
        settings, config = self.settings, self.runner.config
        suite = SuiteOptions().read_suite(made.folder, folder, left_out(config))
        config = settings.isolation.hiding(config, secrets(suite, self.store.folder))
        task = attrs.evolve(suite.tasks[0], folder=self.runner.store / made.name, pool=self._pool)
        proof = Proof(attrs.evolve(self.runner, config=config), task, say)
        row, command = runner_for(settings.command, settings.runners)
        named = replace(made.tests, command=command, evidence=row.evidence, allow_skipped=True)
        tests = await proof.by_name(named, made.own) or await proof.by_status(
            replace(made.tests, evidence="exit"), settings.summary, made.ending
        )
        if row.try_shortcuts or tests.evidence == "exit":
            await proof.rule_out(tests, settings.shortcuts)
        return replace(tests, allow_skipped=False)

    async def _describe(self, commit: Commit, name: str, model: str, spend: Callable[[float], None]) -> None:
        folder = self.store.folder / name
        if not folder.exists() or self.store.is_described(name):
            return
        message = await asyncio.to_thread(message_of, self.settings, self.history, commit)
        mined = message, render(self.settings.instruction, message=message)
        if read_text(folder / "instruction.md").split() not in map(str.split, mined):  # the user's own words
            return
        if self.settings.budget and (spent := sum(self._costs)) >= self.settings.budget:
            raise Failure(f"stopped at budget={self.settings.budget:g}, with ${spent:.4f} spent")

        def pay(cost: float) -> None:
            self._costs.append(cost)
            spend(cost)

        self.emit(Step(commit.id, "describing"))
        change, tests = (self._text(folder / patch) for patch in (SOLUTION_PATCH, TEST_PATCH))
        self.store.describe(name, await self.settings.describer.write(self.runner, message, change, tests, pay), model)

    def _text(self, patch: Path) -> str:
        """A patch without documentation, which a statement may well repeat, and without binary files."""
        files = re.split("^(?=diff --git )", patch.read_bytes().decode(errors="replace"), flags=re.MULTILINE)
        names = (re.search('^(?:--- "?a|\\+\\+\\+ "?b)/(.*?)"?\t?$', text, re.MULTILINE) for text in files)
        return "".join(
            text
            for text, name in zip(files, names, strict=True)
            if name and self.settings.layout.kind(name[1]) != "docs"
        )


def _subject(commit: Commit) -> str:
    return first_line(commit.subject, 100)
