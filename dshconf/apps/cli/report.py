"""`dshconf report DIR`: rebuild a sweep's report. `dshconf report A B`: compare two sweeps."""

from __future__ import annotations

from typing import Any

import attrs

from dshconf.apps.base import Launch, output_format
from dshconf.experiments import report, results
from dshconf.experiments.report import stored
from dshconf.experiments.tags.store import checked
from dshconf.util.errors import ConfigError
from dshconf.util.text import user_path


@attrs.frozen
class Report:
    """The report command."""

    transcripts: int = attrs.field(validator=attrs.validators.ge(0))
    megabytes: float = attrs.field(validator=attrs.validators.ge(0))
    gate: bool = False
    taggers: dict[str, Any] = attrs.field(factory=dict, converter=checked)

    def run(self, launch: Launch) -> int:
        if len(launch.arguments) not in (1, 2):
            raise ConfigError("report takes a sweep's folder, or two to compare: dshconf report DIR [DIR]")
        output = output_format(launch.config)
        *first, last = outs = [*map(user_path, launch.arguments)]
        if (last / results.JOURNAL).exists() and not (first or launch.config["out"]):
            from dshconf.experiments.tune import report as tuned  # it imports the sweep engine

            tuned.show(tuned.write(last, self.taggers), output, self.gate)
            return 0
        sweep, folder = stored.read_one_or_both(outs, self.taggers)
        if launch.config["out"]:
            folder = user_path(launch.config["out"])
            if (folder / results.MANIFEST).exists() and (first or not folder.samefile(last)):
                raise ConfigError(f"out={folder} is a sweep, whose own report this one would replace")
            if (folder / results.JOURNAL).exists():
                raise ConfigError(f"out={folder} is a tune, whose own report this one would replace")
            results.check_out(folder)
        summary = report.write(sweep, folder, self.transcripts, self.megabytes)
        report.show(summary, folder, output)
        if self.gate:
            report.gate(summary)
        return 0
