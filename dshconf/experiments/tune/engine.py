"""One run of `dshconf tune`: a sweep that the search drives, then a sweep of two variants on the held-out tasks."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import msgspec

from dshconf.experiments import results
from dshconf.experiments.sweep.engine import RunAsync, SweepRun, open_sweep
from dshconf.experiments.sweep.ledger import ADVICE
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.sweep.settings import out_folder, variant_args
from dshconf.experiments.sweep.stored_command import without_secrets
from dshconf.experiments.sweep.variants import other_agent
from dshconf.experiments.tune import quotes, report
from dshconf.experiments.tune.journal import HELD_OUT, SEARCH, START, Journal, Plan, Texts
from dshconf.experiments.tune.problem import CANDIDATE, OUT_OF_MONEY, Allowance, Problem, SearchEnded
from dshconf.experiments.tune.settings import PhaseSettings, TuneSettings
from dshconf.experiments.tune.texts import broken_note, starting_texts
from dshconf.session.config import Composer, Config
from dshconf.util.errors import ConfigError, Failure

_PLAN_NAMES = {
    "start": "the texts to tune",
    "search_tasks": "the split of the tasks",
    "held_out_tasks": "the split of the tasks",
}


@attrs.define(eq=False)
class TuneRun:
    """Make one with `of`, and call `run` in a thread that has no event loop. Any thread may `stop` it."""

    settings: TuneSettings
    overrides: SweepOverrides
    composer: Composer
    config: Config
    progress: Progress
    run_async: RunAsync
    out: Path
    journal: Journal
    has_begun: bool = False  # whether `out` now holds something of this run
    _sweep: SweepRun | None = None
    _stopped: bool = False

    @classmethod
    def of(
        cls, args: Sequence[str], composer: Composer, progress: Progress | None = None,
        run_async: RunAsync = asyncio.run,
    ) -> TuneRun:  # fmt: skip
        """`args` are the command's overrides. Nothing is written yet."""
        overrides = SweepOverrides.parse(["tune", *(arg for arg in args if arg != "tune")], "tune")
        if overrides.swept:
            raise ConfigError(f"tune starts from one config, but {next(iter(overrides.swept))} has several values")
        config = composer.compose(variant_args(overrides, {}))
        settings: TuneSettings = composer.build(config, "app")
        if config["suite"] is None or not settings.keys:
            raise ConfigError("tune needs suite=DIR and the text to improve, as in tune=[prompt.sections.guidance]")
        if settings.budget is None and settings.max_trials is None:
            raise ConfigError("tune needs a limit: budget=DOLLARS, or max_trials=N for a model without prices")
        if settings.adaptive or settings.labels:
            raise ConfigError("adaptive= and labels= are for a sweep; tune picks and names its own candidates")
        if other := other_agent(config):
            raise ConfigError(f"tune changes what our own agent reads, which agent={other} never sees")
        if ((out := out_folder(config)) / results.MANIFEST).exists():
            raise ConfigError(f"out: {out} holds a sweep; give tune a folder of its own")
        results.check_out(out)
        return cls(settings, overrides, composer, config, progress or Progress(), run_async, out, Journal.read(out))

    def run(self) -> report.Outcome:
        """Run what `out` lacks. The report is written however it ends."""
        try:
            with self._open(is_final=False) as sweep:
                self._search(sweep)
            if self.journal.winner:
                with self._open(is_final=True) as sweep:
                    self._compare(sweep)
        except BaseException:
            if self.has_begun:
                report.write(self.out, self.settings.taggers)
            raise
        return report.write(self.out, self.settings.taggers)

    def stop(self) -> None:
        """`run` then raises `KeyboardInterrupt`. Finished trials and edits are kept."""
        self._stopped = True
        if self._sweep:
            self._sweep.stop()

    @contextlib.contextmanager
    def _open(self, is_final: bool) -> Iterator[SweepRun]:
        settings = PhaseSettings.of(self.settings, self.out, self.journal, is_final)
        changes = {"out": str(self.out / HELD_OUT), "trials": self.settings.final_trials}
        config = self.config.changed(changes if is_final else {"out": str(self.out / SEARCH)})
        with open_sweep(settings, self.overrides, self.composer, config, None, self.progress, self.run_async) as sweep:
            self._sweep = sweep
            if self._stopped:
                sweep.stop()
            yield sweep

    def _search(self, sweep: SweepRun) -> None:
        journal, settings = self.journal, self.settings
        assert isinstance(sweep.settings, PhaseSettings)
        every_task, allowance = sweep.settings.every_task, self._begin(sweep, sweep.settings)
        if journal.winner:  # to search on after a look at the held-out tasks would spoil them
            return

        def screen(texts: Texts, outputs: Sequence[str]) -> str:
            if key := broken_note(journal.plan.start, texts):
                return f"it changes the Jinja tags of {key}"
            task = quotes.quoted("\n".join(texts.values()), "\n".join(journal.plan.start.values()), every_task, outputs)
            return "" if task is None else f"it quotes {f'the tests or answers of {task}' if task else 'a verifier'}"

        problem = Problem(
            sweep=sweep, journal=journal, out=self.out, proposer=settings.proposer, allowance=allowance, screen=screen
        )
        try:
            problem.scores(problem.start, problem.tasks)
            settings.search.run(problem)
            journal.ended = "it had nothing more to try"
        except SearchEnded as end:
            journal.ended = str(end)
            if not journal.edits and journal.ended == OUT_OF_MONEY:
                journal.ended = ""
                needs = f"the start, one edit and the {allowance.final_trials} held-out trials"
                spent = f"${sweep.shared.spent:.4f} went on {len(sweep.ledger.rows)} trials"
                raise Failure(f"budget={settings.budget:g} is too small for {needs}: {spent}") from None
        journal.winner = "" if problem.best == START else problem.best
        journal.store(self.out)
        self.progress.say(f"The search has ended: {journal.ended}.")

    def _begin(self, sweep: SweepRun, phase: PhaseSettings) -> Allowance:
        """Refuse all that can be refused, then store the plan."""
        settings, journal = self.settings, self.journal
        if not settings.is_scored(sweep.tasks):
            raise ConfigError("tune needs scores, and these tasks have no tests; add a scorer and reward=NAME")
        config = sweep.hiding(phase.compose(self.overrides, self.composer, {}))
        start = sweep.wait(starting_texts(settings.keys, config, sweep.inspector, Path(self.config["workspace"])))
        search, held_out = ([task.name for task in side] for side in settings.split(phase.every_task))
        plan = Plan(
            start=start, search_tasks=search, held_out_tasks=held_out, seed=settings.seed,
            trials=self.config["trials"], final_trials=settings.final_trials,
        )  # fmt: skip
        if journal.edits or any(row.reward is not None for row in sweep.ledger.rows.values()):
            for name, value in msgspec.structs.asdict(plan).items():
                if value != getattr(journal.plan, name):
                    raise ConfigError(f"since {self.out} began, {_PLAN_NAMES.get(name, name)} changed.\n{ADVICE}")
        journal.plan, final = plan, 2 * len(held_out) * plan.final_trials
        least = len(sweep.ledger.rows) + final if journal.winner else 2 * len(search) * plan.trials + final
        if settings.max_trials and settings.max_trials < least:
            raise ConfigError(f"max_trials must be at least {least}, of which the held-out tasks take {final}")
        if not journal.winner:
            getattr(settings.search, "check", bool)()
            sweep.wait(settings.proposer.prepare(config, self.composer, [*start.values()], bool(settings.budget)))
            journal.proposer, journal.ended = settings.proposer.name, ""
        sweep.add([{CANDIDATE: START}])
        journal.command, self.has_begun = without_secrets(self.overrides.given), True
        journal.budget, journal.max_trials = settings.budget, settings.max_trials
        journal.store(self.out)
        self.progress.say(f"Searching on {len(search)} tasks, with {len(held_out)} held out")
        if len(held_out) < report.ENOUGH_TASKS:
            self.progress.say(f"warning: no gain can be shown on fewer than {report.ENOUGH_TASKS} held-out tasks")
        return Allowance(settings.budget or math.inf, settings.max_trials or math.inf, settings.max_proposals, final)

    def _compare(self, sweep: SweepRun) -> None:
        sweep.shared.spent += results.read_spent(self.out / SEARCH)  # one budget covers both sweeps
        self.progress.say(f"Comparing {self.journal.winner} with the start on the held-out tasks")
        rows = sweep.run(sweep.add([{CANDIDATE: START}, {CANDIDATE: self.journal.winner}]))
        if errors := sum(row.reward is None for row in rows):
            raise Failure(f"{errors} held-out trial(s) met an error and are not scored")
