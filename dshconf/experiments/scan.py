"""A model answers one question about each transcript of a sweep, which gives a model-labelled tag."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs
import msgspec

from dshconf.experiments import asking, results
from dshconf.experiments.results import Trial
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.sweep.settings import count
from dshconf.experiments.sweep.variants import short_hash
from dshconf.experiments.tags import store
from dshconf.experiments.tags.base import Tag
from dshconf.experiments.tags.trial_log import TrialLog
from dshconf.models.base import ModelError
from dshconf.session.config import Composer, Config
from dshconf.session.events import AssistantMessage, Event, NestedResult, ToolResult, UserMessage
from dshconf.session.history import Request
from dshconf.util.errors import MALFORMED, ConfigError, Failure
from dshconf.util.home import owner_only
from dshconf.util.text import render, sendable
from dshconf.util.threads import run_workers

_LONGEST_QUESTION, _LONGEST_REASON, _LONGEST_NAME = 2000, 500, 60
_MOST_FAILURES = 10  # in a row; after so many, the provider is taken to be down


class _Answer(msgspec.Struct):
    answer: bool | Literal["yes", "no", "Yes", "No"]
    step: int | None = None
    reason: str = ""


@attrs.frozen(kw_only=True)
class Scanner:
    """The settings of a scan. The model is told neither the variant nor the score."""

    question: str | None = attrs.field(validator=attrs.validators.optional(attrs.validators.max_len(_LONGEST_QUESTION)))
    tag: str | None
    budget: float | None = attrs.field(validator=attrs.validators.optional(attrs.validators.gt(0)))
    max_characters: int = attrs.field(validator=attrs.validators.gt(1))
    retries: int = attrs.field(validator=attrs.validators.ge(0))
    retry_wait: float = attrs.field(validator=attrs.validators.ge(0))
    notes: dict[str, str]
    taggers: dict[str, Any] = attrs.field(factory=dict, converter=store.checked)

    async def scan(self, out: Path, config: Config, composer: Composer, progress: Progress) -> Failure | None:
        """Ask about the trials that have no answer yet. Returns the failure to raise if some are left."""
        if not (question := sendable(self.question or "").strip()):
            raise ConfigError('scan needs a yes-or-no question: question="Did the agent ...?"')
        results.read_manifest(out)
        model = functools.partial(composer.build, config, "model")
        async with asking.connected(model()) as connected:
            connected.check()
        if self.budget and not connected.priced:
            problem = f"model.prices has no entry for {connected.name}; budget=null asks without one"
            raise ConfigError(f"budget cannot be kept: {problem}")
        digest = short_hash(msgspec.json.encode([question, connected.name, self.notes]))
        name = self._name(question, digest)
        head = Tag(title=self.tag.replace("_", " ") if self.tag else question[:80], digest=digest, question=question)
        with _opened(store.tag_path(out, name), head) as (tag, append):
            run = _Scan(self, out, tag, append, model, progress)
            left = await run.ask_all(results.read_trials(out), count(config, "concurrency"))
        progress.say(f"Tag {name}: {len(tag.steps):,} answered, {run.yes:,} with yes, ${tag.cost:.4f} spent")
        why = run.error or f"the scan stopped at budget={self.budget}"
        return Failure(f"{left:,} transcript(s) have no answer: {why}. A second scan asks only those") if left else None

    def _name(self, question: str, digest: str) -> str:
        if self.tag is None:
            return "_".join([*re.findall(r"[a-z]{1,10}", question.lower())[:5], digest[:4]])
        if not self.tag.isidentifier() or len(self.tag) > _LONGEST_NAME:
            raise ConfigError(f"tag must be a name of up to {_LONGEST_NAME} letters, digits and underscores")
        if self.tag in self.taggers or self.tag in store.default_taggers():
            raise ConfigError(f"tag={self.tag} is the name of a tagger; pick another")
        return self.tag


@attrs.define
class _Scan:
    settings: Scanner
    out: Path
    tag: Tag
    append: Callable[[Tag], None]
    model: Callable[[], Any]
    progress: Progress
    error: str = ""
    _failures: int = 0

    @property
    def yes(self) -> int:
        return sum(step is not None for step in self.tag.steps.values())

    async def ask_all(self, trials: Sequence[Trial], concurrency: int) -> int:
        """Returns how many are left. Variants take turns, so a budget that ends falls on all alike."""
        missing = [each for each in trials if each.status != "error" and each.session not in self.tag.steps]
        missing = [each for each in missing if results.session_path(self.out, each.session).is_file()]
        waiting = iter(sorted(missing, key=lambda each: (each.trial, short_hash(each.task.encode()))))
        self.progress.begin(len(missing))

        async def work() -> None:
            for trial in waiting:
                if self.tag.cost >= (self.settings.budget or math.inf) or self._failures >= _MOST_FAILURES:
                    return
                await self._ask(trial)
                self.progress.count(trial)
                self.progress.cost = self.tag.cost
                self.progress.draw()

        await run_workers(min(concurrency, len(missing)), work)
        return sum(each.session not in self.tag.steps for each in missing)

    async def _ask(self, trial: Trial) -> None:
        if not (log := store.readable_log(self.out, trial)):
            self.error = f"the log {trial.session} is damaged"
            return
        settings = self.settings
        try:
            given = await asking.ask(
                self.model(), self._request(log), _parsed, self._spend, settings.retries, settings.retry_wait
            )
        except ModelError as error:
            self.error = str(error).rstrip(".")
            self._failures += _MOST_FAILURES if error.kind in ("auth", "quota") else error.kind != "overflow"
            return
        self._failures *= self._failures >= _MOST_FAILURES
        step = given.step if given.step and 0 < given.step <= log.last_step else 0
        is_yes, reason = given.answer in (True, "yes", "Yes"), sendable(given.reason)[:_LONGEST_REASON]
        self.append(Tag(steps={trial.session: step if is_yes else None}, reasons={trial.session: reason}))

    def _spend(self, cost: float | None) -> None:
        if cost:
            self.append(Tag(cost=cost))

    def _request(self, log: TrialLog) -> Request:
        notes, shown = self.settings.notes, UserMessage | AssistantMessage | ToolResult
        events = [each for each in log.steps_of(Event) if isinstance(each[1], shown)]
        text = render(notes["transcript"], events=[each for each in events if not isinstance(each[1], NestedResult)])
        transcript = asking.clipped(text, self.settings.max_characters, notes["gap"])
        facts = {"question": self.tag.question, "mark": os.urandom(4).hex()}  # no agent can close it
        message = UserMessage(sendable(render(notes["message"], transcript=transcript, **facts)))
        return Request(render(notes["system"], **facts), [], [message])


def _parsed(reply: str) -> _Answer:
    try:
        return msgspec.json.decode(asking.json_object(reply), type=_Answer, strict=False)
    except MALFORMED:
        raise ModelError("empty", f"the model did not answer yes or no: {reply[:200]!r}") from None


@contextlib.contextmanager
def _opened(path: Path, head: Tag) -> Iterator[tuple[Tag, Callable[[Tag], None]]]:
    """A scan's tag, and the function that adds to it and stores that at once."""
    path.parent.mkdir(exist_ok=True)
    with open(path, "ab", buffering=0, opener=owner_only) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"another scan is writing {path}") from None
        if (tag := store.read_tag(path)).digest != head.digest:
            if tag.steps:
                raise ConfigError(f"{path} has the answers to another question or model; give a new tag=")
            file.truncate(0)
            file.write(msgspec.json.encode(tag := head))

        def append(more: Tag) -> None:
            file.write(b"\n" + msgspec.json.encode(more))  # a line that a crash tore spoils no other
            store.extend(tag, more)

        yield tag, append
