"""A model that scores a trial against written criteria."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import msgspec

from dshconf.experiments import asking
from dshconf.experiments.scoring.base import Metrics, Scorer, Submission
from dshconf.models.base import ModelError
from dshconf.session.events import AssistantMessage, ToolResult, UserMessage
from dshconf.session.history import Request
from dshconf.util.errors import MALFORMED
from dshconf.util.text import render, sendable


class _Grade(msgspec.Struct):
    score: float
    reason: str = ""


@attrs.frozen(kw_only=True)
class RubricJudge(Scorer):
    """Gives `NAME.CRITERION` from 0 to 1 for each criterion, and their mean as `NAME`.

    It is told neither the variant nor what the tests said.
    """

    model_labelled: ClassVar[bool] = True

    name: str
    model: Callable[[], Any]  # a row with `_partial_`
    criteria: dict[str, str] = attrs.field(validator=attrs.validators.min_len(1))
    scale: int = attrs.field(validator=attrs.validators.gt(0))
    max_characters: int = attrs.field(validator=attrs.validators.gt(1))
    retries: int = attrs.field(validator=attrs.validators.ge(0))
    retry_wait: float = attrs.field(validator=attrs.validators.ge(0))
    notes: dict[str, str]

    async def check(self, priced: bool) -> None:
        async with asking.connected(self.model()) as model:
            asking.check(model, priced, "the judge's ")

    async def score(self, submission: Submission) -> Metrics:
        request = self._request(submission)
        grades = await asking.ask(self.model(), request, self._grades, submission.spend, self.retries, self.retry_wait)
        submission.notes += [f"{name}: {each.score:g} of {self.scale}. {each.reason}" for name, each in grades.items()]
        scores = {f"{self.name}.{name}": grade.score / self.scale for name, grade in grades.items()}
        return {self.name: sum(scores.values()) / len(scores)} | (scores if len(scores) > 1 else {})

    def _request(self, submission: Submission) -> Request:
        steps = [event for event in submission.events if isinstance(event, AssistantMessage | ToolResult)]
        parts = {
            "task": submission.task.instruction,
            "transcript": render(self.notes["transcript"], steps=steps),
            "diff": submission.diff,
            "answer": submission.answer,
        }
        facts = {"criteria": self.criteria, "scale": self.scale, "tag": os.urandom(4).hex()}  # no agent can close it
        shown = {
            name: asking.clipped(text, self.max_characters, self.notes["gap"])
            for name, text in parts.items()
            if text is not None
        }
        question = UserMessage(sendable(render(self.notes["question"], parts=shown, **facts)))
        return Request(render(self.notes["system"], **facts), [], [question])

    def _grades(self, text: str) -> dict[str, _Grade]:
        """An unusable reply counts as an empty one, which is worth another attempt."""
        try:
            grades = msgspec.json.decode(asking.json_object(text), type=dict[str, _Grade])
            if all(name in grades and 0 <= grades[name].score <= self.scale for name in self.criteria):
                return {name: grades[name] for name in self.criteria}
        except MALFORMED:
            pass
        raise ModelError("empty", f"the judge did not score each criterion from 0 to {self.scale}: {text[:200]!r}")
