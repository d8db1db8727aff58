"""`dshconf -m` and `suite=`: every variant on every task, and the report."""

from __future__ import annotations

import functools
import shlex
import sys
from collections.abc import Sequence

import attrs

from dshconf.apps.base import Launch, output_format, run_async
from dshconf.compose.yaml_text import as_yaml
from dshconf.experiments.sweep.engine import SweepRun, open_sweep
from dshconf.experiments.sweep.multirun import Multirun
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.progress import TerminalProgress
from dshconf.experiments.sweep.settings import SweepSettings, variant_args
from dshconf.experiments.tasks.copies import scratch
from dshconf.session.config import Composer, Config
from dshconf.util.errors import Failure


def main(args: Sequence[str], composer: Composer, dump: bool = False, command: str = "sweep") -> int:
    overrides = SweepOverrides.parse(args, command)
    config = composer.compose(variant_args(overrides, overrides.first()))
    app: Sweep = composer.build(config, "app")
    return app.dump(overrides, composer, config) if dump else app.sweep(overrides, composer, config)


def given_task(config: Config, composer: Composer) -> str | None:
    """The single task, if the overrides name one. Stdin alone is none."""
    has_task = config["suite"] is None and any(
        config.tree.get(key) is not None for key in ("task", "task_file", "goal")
    )
    return Launch(config, composer, []).task() if has_task else None


@attrs.frozen(kw_only=True)
class Sweep(SweepSettings):
    """The sweep command: the engine, with progress on stderr and the report on stdout."""

    gate: bool = False

    def run(self, launch: Launch) -> int:
        return main(launch.config.args, launch.composer)

    def sweep(self, overrides: SweepOverrides, composer: Composer, config: Config) -> int:
        output_format(config)  # a wrong one is refused before any trial runs
        instruction = None if config["suite"] is not None else Launch(config, composer, []).task()
        progress, run = TerminalProgress(), None
        try:
            with open_sweep(self, overrides, composer, config, instruction, progress, run_async) as run:
                run.search()
        except (Exception, KeyboardInterrupt):
            if run and run.variants:
                self._report(run)
                progress.say(f"The same command with {shlex.quote(f'out={run.out}')} runs what is missing.")
            raise
        self._report(run, gate=self.gate and not progress.errors)
        if errors := progress.errors:
            raise Failure(f"{errors} trial(s) met an error and are not scored; the same out= runs them again")
        return 0

    def _report(self, run: SweepRun, gate: bool = False) -> None:
        from dshconf.experiments import report

        if run.ledger.rows:
            summary = report.finish(run.out, output=run.config["output"], taggers=self.taggers)
            sys.stdout.flush()
            if gate:
                report.gate(summary)
        if (best := run.out / "optimization_results.yaml").exists():
            run.progress.say(best.read_text(encoding="utf-8").rstrip())

    def dump(self, overrides: SweepOverrides, composer: Composer, config: Config) -> int:
        """Print each variant's tree, as one YAML document each."""

        def show(batch: list[dict[str, str]]) -> list[tuple[float, float]]:
            trees = (compose(values).saved() | {"workspace": config["workspace"]} for values in batch)
            print(*map(as_yaml, trees), sep="---\n", end="")
            return [(0.0, 0.0)] * len(batch)

        compose = functools.partial(self.compose, overrides, composer)
        with scratch() as folder:
            Multirun(config.folders, [], {}, folder).sweep(list(overrides.swept), compose, show)
        return 0
