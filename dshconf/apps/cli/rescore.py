"""`dshconf rescore OUT`: score a sweep's stored trials with today's verifiers and scorers."""

from __future__ import annotations

import sys

import attrs

from dshconf.apps.base import Launch, output_format, run_async
from dshconf.apps.cli.sweep import Sweep
from dshconf.experiments import report
from dshconf.experiments.sweep.progress import TerminalProgress
from dshconf.experiments.sweep.rescore import rescore
from dshconf.util.text import user_path


@attrs.frozen(kw_only=True)
class Rescore(Sweep):
    """The rescore command. It takes a sweep's settings, which go on top of those that the sweep ran with."""

    def run(self, launch: Launch) -> int:
        (folder,) = launch.operands("OUT")
        overrides = [text for text in launch.config.args if text not in ("rescore", folder)]
        out, output = user_path(folder).resolve(), output_format(launch.config)
        failure = run_async(rescore(out, overrides, launch.composer, TerminalProgress()))
        summary = report.finish(out, output=output, taggers=self.taggers)
        sys.stdout.flush()
        if failure:
            raise failure
        if self.gate:
            report.gate(summary)
        return 0
