"""What a sweep would take and could show. It calls no model, needs no key and writes no result."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import msgspec

from dshconf.experiments import results
from dshconf.experiments.estimate.amounts import Assumed, Range, prices_of, spelled, total, use_of
from dshconf.experiments.estimate.pilot import Noise, Pilot
from dshconf.experiments.estimate.power import comparisons_of, detectable
from dshconf.experiments.report.wording import count as counted
from dshconf.experiments.report.wording import dollars
from dshconf.experiments.sweep.engine import RunAsync, Values
from dshconf.experiments.sweep.multirun import Multirun
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.settings import SweepSettings, count, path_at
from dshconf.experiments.sweep.variants import BuiltVariant, Inspector
from dshconf.experiments.tasks.copies import scratch
from dshconf.session.config import Composer, Config
from dshconf.util.home import home
from dshconf.util.settings import typed
from dshconf.util.text import roughly, user_path


class SweepEstimate(msgspec.Struct, frozen=True, kw_only=True):
    """What a sweep would take and could show. `lines` says it in words."""

    variants: int
    tasks: int
    trials: int  # of the whole grid
    done: int  # those that `out` has already
    to_run: int  # at most
    cost: Range | None  # US dollars; None where a model has no prices
    seconds: Range
    detectable: float | None  # the least difference in reward that is found four times in five
    pilot: str | None  # the sweep that it is judged from
    lines: list[str]


@attrs.frozen(kw_only=True, slots=False, field_transformer=typed)
class Estimator(SweepSettings):
    """A sweep's settings, and those of its estimate."""

    pilot: str | None
    assumed: Assumed

    def estimate(
        self, overrides: SweepOverrides, composer: Composer, config: Config, instruction: str | None, run: RunAsync
    ) -> SweepEstimate:
        trials, concurrency, out = count(config, "trials"), count(config, "concurrency"), path_at(config, "out")
        with scratch() as store:
            tasks = self.read_tasks(config, instruction, out or store / "out", store).tasks
            inspector = Inspector(composer, self.isolation.for_tasks(composer, tasks), tasks, store)
            compose = functools.cache(lambda items: self.compose(overrides, composer, dict(items)))
            picked = self._sweepers_picks(overrides, config, lambda values: compose(tuple(values.items())), store)

            async def build() -> list[BuiltVariant]:
                return [await inspector.build(values, compose(tuple(values.items()))) for values in picked]

            variants, digests = run(build()), {task.name: task.digest() for task in tasks}
        done = _done(out, variants, digests, trials)
        if self.pilot is not None:
            pilot: Pilot | None = Pilot.read(user_path(self.pilot).resolve())
        elif out and any(done.values()):
            pilot = Pilot.read(out)
        else:
            pilot = Pilot.find([home() / "sweeps", *([out.parent] if out else [])], digests)
        grid, finished = len(variants) * len(tasks) * trials, sum(done.values())
        most = self.dropping.most_trials(len(variants), len(tasks) * trials) if self.adaptive else grid
        to_run, costs, times = max(most - finished, 0), [], []
        for built in variants:
            weights = {
                task.name: (trials - done.get((built.name, task.name), 0)) * to_run / (grid - finished or 1)
                for task in tasks
            }
            cost, seconds = use_of(self.assumed, built, prices_of(built, composer), pilot, weights)
            costs.append(cost)
            times.append(seconds)
        known = [cost for cost in costs if cost]
        span = tasks[0].bounds[1] - tasks[0].bounds[0]
        prior = self.assumed.variance * span**2
        noise = (pilot and pilot.noise(prior)) or Noise(prior, 0.0)
        least = detectable(noise, len(tasks), trials, comparisons_of(variants), span)
        estimate = SweepEstimate(
            variants=len(variants), tasks=len(tasks), trials=grid, done=finished, to_run=to_run,
            cost=total(known, pilot.overhead if pilot else 1.0) if len(known) == len(costs) else None,
            seconds=total(times, 1 / min(concurrency, to_run or 1)),
            detectable=least if self.is_scored(tasks) else None,
            pilot=str(pilot.out) if pilot else None, lines=[],
        )  # fmt: skip
        estimate.lines.extend(self._lines(estimate, concurrency, span, pilot, digests, self.is_scored(tasks)))
        return estimate

    def _sweepers_picks(
        self, overrides: SweepOverrides, config: Config, compose: Callable[[Values], Config], store: Path
    ) -> list[Values]:
        """The variants that the sweeper picks if all score the same."""
        picked: dict[tuple[tuple[str, str], ...], Values] = {}

        def note(batch: list[Values]) -> list[tuple[float, float]]:
            picked.update({tuple(values.items()): values for values in batch})
            return [(0.0, 0.0)] * len(batch)

        (folder := store / "hydra").mkdir()
        hydra = Multirun(config.folders, overrides.hydra, self.plugin_defaults, folder)
        hydra.config.hydra.callbacks = {}
        if hydra.config.hydra.sweeper.get("storage"):
            hydra.config.hydra.sweeper.storage = None  # the user's study must not get these scores
        hydra.sweep(list(overrides.swept), compose, note)
        self.labelled([*map(str, picked)])
        if self.adaptive:
            self.check_adaptive(hydra.is_grid, len(picked))
        return list(picked.values())

    def _lines(
        self, estimate: SweepEstimate, concurrency: int, span: float, pilot: Pilot | None, digests: dict[str, str],
        is_scored: bool,
    ) -> list[str]:  # fmt: skip
        each = estimate.trials // estimate.variants // estimate.tasks
        size = " × ".join(map(counted, (estimate.variants, estimate.tasks, each), ("variant", "task", "trial")))
        left = f"; {'at most ' * self.adaptive}{estimate.to_run:,} to run" * (estimate.to_run < estimate.trials)
        cost = spelled(estimate.cost, dollars) if estimate.cost else "unknown: model.prices lacks a variant's model"
        if estimate.cost and self.budget and (estimate.cost.high or estimate.cost.likely) > self.budget:
            cost += f"; budget={self.budget:g} may end it early"
        if estimate.detectable is not None:
            least = f"{math.ceil(estimate.detectable * 100)} points" if span == 1 else f"{estimate.detectable:.3g}"
            detects = f"a difference of {least} or more, four times in five"
        elif estimate.variants == 1 or not is_scored:
            detects = "nothing: " + ("there is one variant" if is_scored else "the task has no verifier")
        else:
            detects = "no difference of any size; add tasks"
        basis = (
            f"no earlier sweep, so a guess of {self.assumed.steps[1]} steps a trial. Run a small one and give pilot=DIR"
        )
        if pilot:
            shared = len({trial.task for trial in pilot.trials} & digests.keys())
            basis = f"{counted(len(pilot.trials), 'trial')} in {pilot.out}, on {shared:,} of these tasks"
        return [
            f"Trials   {estimate.trials:,} ({size}){f', {estimate.done:,} done' * (estimate.done > 0)}{left}",
            f"Cost     {cost}",
            f"Time     {spelled(estimate.seconds, roughly)} at concurrency={concurrency}",
            f"Detects  {detects}",
            f"From     {basis}",
        ]


def _done(
    out: Path | None, variants: Sequence[BuiltVariant], tasks: dict[str, str], trials: int
) -> dict[tuple[str, str], int]:
    """How many trials `out` has of each variant and task."""
    done: dict[tuple[str, str], int] = {}
    if out and (out / results.MANIFEST).exists():
        manifest, names = results.read_manifest(out), {each.name for each in variants}
        for row in results.read_trials(out):
            is_wanted = (
                row.variant in names and row.trial <= trials and tasks.get(row.task) == manifest.tasks.get(row.task)
            )
            done[row.variant, row.task] = done.get((row.variant, row.task), 0) + (is_wanted and row.status != "error")
    return done
