"""`dshconf estimate`: what a sweep with these overrides would take, and could show."""

from __future__ import annotations

import attrs
import msgspec

from dshconf.apps.base import Launch, output_format, run_async
from dshconf.apps.cli.sweep import Sweep, given_task, main
from dshconf.experiments.estimate.estimator import Estimator
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.session.config import Composer, Config
from dshconf.util.text import printable, printable_json


@attrs.frozen(kw_only=True)
class Estimate(Estimator, Sweep):
    """The estimate command."""

    def run(self, launch: Launch) -> int:
        return main(launch.config.args, launch.composer, command="estimate")

    def sweep(self, overrides: SweepOverrides, composer: Composer, config: Config) -> int:
        is_json = output_format(config) == "json"
        estimate = self.estimate(overrides, composer, config, given_task(config, composer), run_async)
        print(printable_json(msgspec.json.encode(estimate)) if is_json else printable("\n".join(estimate.lines)))
        return 0
