"""Tuning from Python. Overrides are as on the command line, and `name=value` is short for `"name=value"`."""

from __future__ import annotations

from typing import Any

from dshconf.apps.blocking import run_blocking
from dshconf.apps.cli.tune import TuneProgress
from dshconf.apps.sweep_api import as_args
from dshconf.compose.arguments import Arguments
from dshconf.compose.composer import HydraComposer
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.tune.engine import TuneRun
from dshconf.experiments.tune.report import Outcome

__all__ = ["tune"]


def tune(*overrides: str, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Run `dshconf tune`, or what its `out` lacks."""
    args = as_args(overrides, settings)
    composer = HydraComposer(tuple(Arguments.parse(args).config_dirs))
    run = TuneRun.of(args, composer, progress or TuneProgress(), run_blocking)
    try:
        return run.run()
    except (Exception, KeyboardInterrupt) as error:
        if run.has_begun:
            error.add_note(f"The finished work is in {run.out}, and the same call with that out= goes on from there.")
        raise
