"""What a tagger is, and what it leaves."""

from __future__ import annotations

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

    def step(self, trial: Trial) -> int | None:
        """As `Tagger.find`, given the trial's score of today."""
        if trial.status == "error" or (self.only_failed and trial.reward is None):
            return UNKNOWN
        step = self.steps.get(trial.session, UNKNOWN)
        return None if self.only_failed and trial.passed and step != UNKNOWN else step
