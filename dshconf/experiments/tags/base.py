"""What a tagger is, and what it leaves."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from dshconf.experiments.results import Trial
from dshconf.experiments.tags.trial_log import TrialLog

UNKNOWN = -1  # in place of a step: the log cannot tell


class Tagger:
    """A row under `app.taggers`, whose id names a tag. Subclass it and write `find`."""

    UNKNOWN = UNKNOWN
    title: str = ""  # default: the row's id
    only_failed: bool = False  # whether the tag holds only for a trial that was scored and did not pass

    def find(self, log: TrialLog) -> int | None:
        """The step at which it first happened, None if it did not, or `UNKNOWN`."""
        raise NotImplementedError


class Tag(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What one tagger or one scan found. It is also a line of `tags/NAME.jsonl`."""

    title: str = ""
    digest: str = ""  # of what gave it
    only_failed: bool = False
    question: str = ""  # of a scan, whose tag is model-labelled
    steps: dict[str, int | None] = {}  # by session, as `Tagger.find` gives them
    reasons: dict[str, str] = {}  # by session, from a scan
    cost: float = 0.0  # US dollars
    problem: str = ""  # the tagger's first exception, which is not stored

    def steps_of(self, trials: Sequence[Trial]) -> list[int | None]:
        """As `Tagger.find` for each trial, given its score of today."""
        known = self.steps
        steps = [UNKNOWN if trial.status == "error" else known.get(trial.session, UNKNOWN) for trial in trials]
        if not self.only_failed:
            return steps
        return [
            UNKNOWN if trial.reward is None or step == UNKNOWN else None if trial.passed else step
            for trial, step in zip(trials, steps, strict=True)
        ]
