"""Sweeps from Python. Overrides are as on the command line, and `name=value` is short for `"name=value"`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from dshconf.apps.base import Launch
from dshconf.apps.blocking import run_blocking
from dshconf.apps.cli.export import Export
from dshconf.apps.cli.sweep import Sweep, given_task
from dshconf.compose.arguments import Arguments
from dshconf.compose.composer import HydraComposer
from dshconf.experiments import report as reports
from dshconf.experiments.estimate.estimator import Estimator, SweepEstimate
from dshconf.experiments.report import records, stored
from dshconf.experiments.report.records import Record
from dshconf.experiments.scan import Scanner
from dshconf.experiments.scoring.base import Scorer, Submission
from dshconf.experiments.sweep import rescore as rescoring
from dshconf.experiments.sweep.engine import open_sweep
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.progress import Progress, TerminalProgress
from dshconf.experiments.sweep.settings import variant_args
from dshconf.experiments.tags.base import Tagger
from dshconf.experiments.tags.store import Taggers
from dshconf.experiments.tags.trial_log import TrialLog
from dshconf.session.overrides import key_of, spelled_out
from dshconf.util.text import user_path

__all__ = [
    "Scorer",
    "Submission",
    "SweepResult",
    "Tagger",
    "TrialLog",
    "estimate",
    "report",
    "rescore",
    "scan",
    "sweep",
]

Location = str | os.PathLike[str]
_OF_THE_REPORT = ("gate", "taggers", "--config-dir")


@attrs.frozen
class SweepResult:
    """A sweep's results. Each list of records is ready for `pandas.DataFrame`."""

    headline: str
    out: Path  # the folder with report.html
    cautions: list[str]
    savings: list[str]
    differences: list[str] = attrs.field(repr=False)  # between two sweeps
    rows: list[Record] = attrs.field(repr=False)  # one for each trial
    verdicts: list[Record] = attrs.field(repr=False)  # one for each variant and measure
    effects: list[Record] = attrs.field(repr=False)  # one for each key and value
    why: list[str] = attrs.field(repr=False)  # the tags that differ most, in sentences
    tags: list[Record] = attrs.field(repr=False)  # one for each tag, variant and outcome
    dropped: list[Record] = attrs.field(repr=False)  # one for each variant that an adaptive sweep dropped

    def export(self, file: Location, format: str = "messages", passing: bool = False) -> None:
        """Write the trials as JSONL, as `dshconf export` does."""
        composer = HydraComposer()
        config = composer.compose(["export", f"format={format}", f"passing={passing}", f"out={os.fspath(file)}"])
        app: Export = composer.build(config, "app")
        app.run(Launch(config, composer, [str(self.out)]))


def sweep(*overrides: str, progress: Progress | None = None, **settings: Any) -> SweepResult:
    """Run a sweep, or what its `out` lacks. A trial that met an error is a row like any other, and is not raised."""
    args = as_args(overrides, settings)
    parsed, composer = SweepOverrides.parse(["-m", *args]), HydraComposer(tuple(Arguments.parse(args).config_dirs))
    config = composer.compose(variant_args(parsed, parsed.first()))
    app: Sweep = composer.build(config, "app")
    instruction, run = given_task(config, composer), None
    try:
        with open_sweep(
            app, parsed, composer, config, instruction, progress or TerminalProgress(), run_blocking
        ) as run:
            run.search()
    except (Exception, KeyboardInterrupt) as error:
        if run and run.variants:
            reports.write(stored.read(run.out, app.taggers), run.out)
            error.add_note(f"The finished trials are in {run.out}, and the same call with that out= runs the rest.")
        raise
    return _result([run.out], app.taggers, app.gate)


def estimate(*overrides: str, **settings: Any) -> SweepEstimate:
    """What the sweep with these overrides would take, and could show. It calls no model."""
    args = as_args(overrides, settings)
    parsed = SweepOverrides.parse(["estimate", *args], "estimate")
    composer = HydraComposer(tuple(Arguments.parse(args).config_dirs))
    config = composer.compose(variant_args(parsed, parsed.first()))
    app: Estimator = composer.build(config, "app")
    return app.estimate(parsed, composer, config, given_task(config, composer), run_blocking)


def scan(
    folder: Location, question: str, *overrides: str, progress: Progress | None = None, **settings: Any
) -> SweepResult:
    """Have a model answer a question about each transcript. Raises `Failure` if some are left, as at the budget."""
    out, composer = user_path(os.fspath(folder)).resolve(), HydraComposer()
    config = composer.compose(["scan", f"question={question}", *as_args(overrides, settings)])
    app: Scanner = composer.build(config, "app")
    failure = run_blocking(app.scan(out, config, composer, progress or TerminalProgress(outcomes=False)))
    result = _result([out], app.taggers)
    if failure:
        raise failure
    return result


def rescore(folder: Location, *overrides: str, progress: Progress | None = None, **settings: Any) -> SweepResult:
    """Score a stored sweep's trials anew, with no agent. Raises `Failure` if some could not be."""
    out, args, composer = user_path(os.fspath(folder)).resolve(), as_args(overrides, settings), HydraComposer()
    failure = run_blocking(rescoring.rescore(out, args, composer, progress or TerminalProgress()))
    own = [arg for arg in args if key_of(arg).removeprefix("app.").partition(".")[0] in _OF_THE_REPORT]
    app = composer.build(composer.compose(["report", *own]), "app")
    result = _result([out], app.taggers, app.gate and not failure)
    if failure:
        raise failure
    return result


def report(
    folder: Location, second: Location | None = None, gate: bool = False, overrides: Sequence[str] = ()
) -> SweepResult:
    """The results of a stored sweep, or of a second one against it. With `gate`, a worse variant raises `Failure`."""
    composer = HydraComposer()
    taggers = composer.build(composer.compose(["report", *overrides]), "app").taggers
    return _result([user_path(os.fspath(each)) for each in (folder, second) if each], taggers, gate)


def _result(outs: Sequence[Path], taggers: Taggers, gate: bool = False) -> SweepResult:
    sweeps, out = stored.read_one_or_both(outs, taggers)
    summary = reports.write(sweeps, out)
    if gate:
        reports.gate(summary)
    return SweepResult(out=out, rows=records.rows(summary), **records.document(summary))


def as_args(overrides: tuple[str, ...], settings: dict[str, Any]) -> list[str]:
    return spelled_out([*overrides, *(f"{name}={value}" for name, value in settings.items() if value is not None)])
