"""All of a sweep's scorers together. They run in the sweep's own process, so their keys reach no trial or worker."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Mapping

import attrs
from msgspec.structs import replace

from dshconf.experiments import results
from dshconf.experiments.results import PENDING, Trial
from dshconf.experiments.scoring.base import VERIFIER, Metrics, Scorer, ScriptVerifier, Submission
from dshconf.experiments.tasks.task import Task
from dshconf.util.errors import Failure
from dshconf.util.text import sendable


@attrs.frozen
class Panel:
    """Gives a trial's row its reward and its metrics."""

    scorers: Mapping[str, Scorer]
    reward: str  # the metric that is the reward
    digest: str  # of the scorers' settings; empty where the task's tests alone score
    model_labelled: set[str] = attrs.Factory(set)  # the metrics that a model has given so far

    @property
    def verifies(self) -> bool:
        return any(isinstance(scorer, ScriptVerifier) for scorer in self.scorers.values())

    async def check(self, priced: bool) -> None:
        for scorer in self.scorers.values():
            await scorer.check(priced)

    def pending(self, row: Trial, task: Task) -> Trial:
        """A row that only the task's tests have scored, as it is stored while it waits for the other scorers."""
        row = replace(row, full_reward=task.bounds[1] if self.reward == VERIFIER else 1.0, scoring="")
        if not self.digest or row.status == "error":
            return row
        verified = row.metrics if row.reward is None else {VERIFIER: row.reward, **row.metrics}
        return replace(row, reward=None, metrics={}, verified=verified, scoring=PENDING)

    async def score(self, row: Trial, submission: Submission) -> Trial:
        """Raises `Failure`, which names the scorer, if one gives no usable score."""
        metrics: dict[str, float] = {}
        for name, scorer in self.scorers.items():
            try:
                given = await scorer.score(submission)
                named = given if isinstance(given, Mapping) else {name: given}
                new = {str(key): float(value) for key, value in named.items()}
            except Exception as error:
                text = str(error) if isinstance(error, Failure | OSError) else f"{type(error).__name__}: {error}"
                raise Failure(f"scorer {name}: {sendable(text)}") from error
            if bad := [key for key, value in new.items() if key in metrics or not math.isfinite(value)]:
                raise Failure(f"scorer {name}: {bad[0]} is not a finite number, or another scorer has that name")
            metrics |= new
            if scorer.model_labelled:
                self.model_labelled.update("reward" if key == self.reward else key for key in new)
        if self.reward not in metrics and self.reward != VERIFIER:
            raise Failure(f"no scorer gave reward={self.reward}; they gave {', '.join(metrics) or 'nothing'}")
        path = results.notes_path(submission.out, row.session)
        if submission.notes:
            results.replace_file(path, sendable("\n".join(submission.notes)).encode())
        else:
            path.unlink(missing_ok=True)
        reward = metrics.pop(self.reward, None)
        return replace(row, reward=reward, metrics=metrics, scoring=self.digest)


def known(metrics: Metrics) -> Callable[[], Awaitable[Metrics]]:
    """A `Submission.verify` for tests that have run already."""

    async def verify() -> Metrics:
        return metrics

    return verify
