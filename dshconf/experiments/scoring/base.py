"""What a scorer is given, and the scorer that every sweep has."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import ClassVar

import attrs

from dshconf.experiments import results
from dshconf.experiments.tasks.task import Task
from dshconf.session import codec
from dshconf.session.events import AssistantMessage, Event, select

Metrics = Mapping[str, float]

VERIFIER = "verifier"  # the metric that holds the reward of a task's own tests


@attrs.define(kw_only=True, slots=False)
class Submission:
    """A finished trial, as a scorer sees it. Its files are read when they are first asked for."""

    task: Task
    out: Path
    session: str
    verify: Callable[[], Awaitable[Metrics]]  # what the task's own tests give
    spend: Callable[[float | None], None]  # counts dollars against the sweep's budget
    notes: list[str] = attrs.Factory(list)  # a scorer's reasons, which the report shows

    @functools.cached_property
    def events(self) -> list[Event]:
        return codec.read(results.session_path(self.out, self.session))

    @property
    def answer(self) -> str:
        return next(select(reversed(self.events), AssistantMessage), AssistantMessage()).text

    @functools.cached_property
    def diff(self) -> str | None:
        """A git patch. None for a trial that kept none."""
        path = results.diff_path(self.out, self.session)
        return path.read_bytes().decode(errors="replace") if path.is_file() else None

    @property
    def transcript(self) -> str:
        """The session as Markdown."""
        from dshconf.transcript import markdown

        return markdown.document(self.events)


class Scorer:
    """A row under `app.scorers`. Subclass it and write `score`."""

    model_labelled: ClassVar[bool] = False  # whether a model gives its scores

    async def check(self, priced: bool) -> None:
        """Raise `ConfigError` if it could score nothing, or if it must be `priced` and cannot say what it spends."""

    async def score(self, submission: Submission) -> Metrics | float:
        """Metrics by name, or one that takes the row's id. An exception leaves the trial to be scored again."""
        raise NotImplementedError


class ScriptVerifier(Scorer):
    """The task's own tests: their reward, and any other metric that they write."""

    async def score(self, submission: Submission) -> Metrics:
        return await submission.verify()
