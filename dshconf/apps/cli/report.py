"""`dshconf report DIR`: rebuild a sweep's report from its rows and logs."""

from __future__ import annotations

from pathlib import Path

import attrs

from dshconf.apps.base import Launch
from dshconf.experiments.report import finish


@attrs.frozen
class Report:
    transcripts: int = attrs.field(validator=attrs.validators.ge(0))
    megabytes: float = attrs.field(validator=attrs.validators.ge(0))

    def run(self, launch: Launch) -> int:
        (folder,) = launch.operands("DIR")
        finish(Path(folder).expanduser(), self.transcripts, self.megabytes)
        return 0
