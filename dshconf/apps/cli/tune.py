"""`dshconf tune`: improve text of the config, and say honestly what it gained."""

from __future__ import annotations

import shlex

import attrs

from dshconf.apps.base import Launch, output_format, run_async
from dshconf.apps.cli.sweep import main
from dshconf.compose.yaml_text import as_yaml
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.progress import TerminalProgress
from dshconf.experiments.tune import report
from dshconf.experiments.tune.engine import TuneRun
from dshconf.experiments.tune.settings import TuneSettings
from dshconf.session.config import Composer, Config


class TuneProgress(TerminalProgress):
    """A search plans a few trials at a time, so the time that it has left is not known."""

    @property
    def seconds_left(self) -> None:
        return None


@attrs.frozen(kw_only=True)
class Tune(TuneSettings):
    """The tune command: progress on stderr, and the verdict on stdout."""

    def run(self, launch: Launch) -> int:
        return main(["tune", *launch.config.args], launch.composer, command="tune")

    def dump(self, overrides: SweepOverrides, composer: Composer, config: Config) -> int:
        print(as_yaml(config.saved()), end="")
        return 0

    def sweep(self, overrides: SweepOverrides, composer: Composer, config: Config) -> int:
        output = output_format(config)
        run = TuneRun.of(overrides.given, composer, TuneProgress(), run_async)
        try:
            outcome = run.run()
        except (Exception, KeyboardInterrupt):
            if run.has_begun:
                run.progress.say(f"The same command with {shlex.quote(f'out={run.out}')} goes on from here.")
            raise
        report.show(outcome, output, self.gate)
        return 0
