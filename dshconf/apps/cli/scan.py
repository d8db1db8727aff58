"""`dshconf scan OUT question="…"`: have a model tag a sweep's trials."""

from __future__ import annotations

import sys

import attrs

from dshconf.apps.base import Launch, output_format, run_async
from dshconf.experiments import report
from dshconf.experiments.scan import Scanner
from dshconf.experiments.sweep.progress import TerminalProgress
from dshconf.util.text import user_path


@attrs.frozen(kw_only=True)
class Scan(Scanner):
    """The scan command."""

    def run(self, launch: Launch) -> int:
        (folder,) = launch.operands("OUT")
        output = output_format(launch.config)
        out = user_path(folder).resolve()
        failure = run_async(self.scan(out, launch.config, launch.composer, TerminalProgress(outcomes=False)))
        report.finish(out, output=output, taggers=self.taggers)
        sys.stdout.flush()
        if failure:
            raise failure
        return 0
