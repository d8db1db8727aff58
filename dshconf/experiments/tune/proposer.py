"""The model that reads trials and suggests a new text. It runs in the command's own process, never in a trial."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from dshconf.experiments import asking
from dshconf.models.base import Model, ModelError
from dshconf.plugins.context.cutting import fair_share, shortened
from dshconf.plugins.context.gauge import length
from dshconf.session.config import Composer, Config
from dshconf.session.events import AssistantMessage, Event, ToolResult, Usage, UserMessage
from dshconf.session.history import Request
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.settings import typed
from dshconf.util.text import render, sendable

_BYTES_PER_TOKEN = 3  # few, since transcripts are full of code and paths
_LEAST_EVIDENCE = 600  # bytes
_TAGGED = re.compile(r"<text>((?:(?!<text>).)*?)(?:</text>|\Z)", re.DOTALL)
_FENCED = re.compile(r"^```[^\n`]*\n(.*)\n```", re.DOTALL | re.MULTILINE)


@attrs.frozen(kw_only=True)
class Evidence:
    """One trial of a search task."""

    instruction: str
    events: Sequence[Event]
    verifier: str  # what the tests printed, and the scorers' reasons
    tags: list[str]
    passed: bool


@attrs.frozen(kw_only=True)
class Question:
    """A text to improve, and the trials that ran with it."""

    key: str
    kind: str  # section, setting or file
    text: str
    evidence: Sequence[Evidence]  # failures first
    spend: Callable[[float | None], None]  # counts dollars against the budget
    may_spend: Callable[[], None]  # raises once the budget has ended


@attrs.frozen
class Proposal:
    """A text that the proposer suggests, or why it gave none that can be used."""

    text: str
    problem: str = ""  # why it cannot be used
    exchange: str = ""  # the last request and its reply, for the user to read


@attrs.define(kw_only=True, field_transformer=typed)
class Proposer:
    """The `app.proposer` row. It fits its prompt to its model's window, and asks again after a malformed reply."""

    model: dict[str, Any]  # a row, or the fields in which it differs from the agent's model
    max_tokens: int = attrs.field(validator=attrs.validators.gt(0))
    max_characters: int = attrs.field(validator=attrs.validators.gt(0))
    max_evidence: int = attrs.field(validator=attrs.validators.ge(_LEAST_EVIDENCE))
    reminders: int = attrs.field(validator=attrs.validators.ge(0))
    retries: int = attrs.field(validator=attrs.validators.ge(0))
    retry_wait: float = attrs.field(validator=attrs.validators.ge(0))
    notes: dict[str, str]
    name: str = attrs.field(init=False, default="")
    _build: Callable[[], Any] = attrs.field(init=False, repr=False, eq=False)
    _room: int = attrs.field(init=False, default=0)  # bytes of a request

    async def prepare(self, config: Config, composer: Composer, texts: Sequence[str], priced: bool) -> None:
        """Raise `ConfigError` if it could suggest nothing, or cannot say what it spends."""
        row = self._row(config)
        self._build = lambda: composer.build(config.changed({"app.proposer.model": row}), "app.proposer.model")
        async with asking.connected(self._build()) as model:
            asking.check(model, priced, "the proposer's ")
            if prepare := getattr(model, "prepare", None):
                await prepare()
            self.name, window = model.name, model.context_window
        reply = min(self.max_tokens, window // 4)
        row |= {"max_tokens": reply} if "max_tokens" in row else {}
        self._room = (window - reply) * _BYTES_PER_TOKEN
        self.max_characters = min(self.max_characters, reply * _BYTES_PER_TOKEN)
        if (longest := max(map(len, texts))) > self.max_characters:
            raise ConfigError(
                f"a text to tune has {longest:,} characters, and the proposer can write {self.max_characters:,}; "
                "raise proposer.max_characters and proposer.max_tokens, or give it a model with a larger window"
            )

    def most_cost(self, config: Config, composer: Composer) -> float | None:
        """The dollars for one edit, if its requests and replies are as long as they may be. None with no prices."""
        model = composer.build(config.changed({"app.proposer.model": self._row(config)}), "app.proposer.model")
        if not (prices := hasattr(model, "prices_of") and model.prices_of(model.name)):
            return None
        read = self.max_evidence + self.max_characters + length(self.notes["system"] + self.notes["question"])
        return (self.reminders + 1) * float(prices.cost(Usage(read // _BYTES_PER_TOKEN, self.max_tokens)))

    def _row(self, config: Config) -> dict[str, Any]:
        return dict(self.model) if "_target_" in self.model else config["model"] | self.model

    async def propose(self, question: Question) -> Proposal:
        """Raises `Failure` if the provider does. A reply that cannot be used is a proposal with a problem."""
        proposal = Proposal("")
        async with asking.connected(self._build()) as model:
            for _ in range(self.reminders + 1):
                request, reply = await self._ask(model, question, remind=bool(proposal.problem))
                exchange = "\n\n".join([request.system, request.messages[0].text, "-" * 40, reply.text])
                if not (proposal := Proposal(*self._read(reply), exchange)).problem:
                    break
        return proposal

    async def _ask(self, model: Model, question: Question, remind: bool) -> tuple[Request, AssistantMessage]:
        failures = 0
        while True:
            question.may_spend()
            request = self._request(question, remind)
            try:
                reply = await model.complete(request, lambda _: None)
            except ModelError as error:
                question.spend(error.spent.cost if error.spent else None)
                if error.kind in ("empty", "bad_call"):
                    return request, AssistantMessage()
                if error.kind == "overflow" and self._room > 4 * _LEAST_EVIDENCE:
                    self._room = min(self._room, length(request.system + request.messages[0].text)) * 2 // 3
                elif (failures := failures + 1) > self.retries or not error.retryable:
                    raise Failure(f"the proposer failed: {error}") from error
                else:
                    await asking.back_off(error, self.retry_wait, failures - 1)
            else:
                question.spend(reply.cost)
                return request, reply

    def _request(self, question: Question, remind: bool) -> Request:
        """The text goes in whole. The long parts of the trials lose their middles, and then trials are left out."""
        facts = {"key": question.key, "kind": question.kind, "text": question.text, "remind": remind}
        facts |= {"limit": self.max_characters, "tag": os.urandom(4).hex()}  # no agent can close such a tag
        system, evidence = render(self.notes["system"], **facts), list(question.evidence)

        def worded(share: float) -> str:
            cut = [{name: shortened(text, share, self.notes["gap"]) for name, text in each.items()} for each in parts]
            trials = [part | {"tags": of.tags, "passed": of.passed} for part, of in zip(cut, evidence, strict=True)]
            return render(self.notes["question"], trials=trials, **facts)

        while True:
            parts = [*map(self._parts, evidence)]
            free = min(self._room - length(system + worded(0)), self.max_evidence)
            if free >= _LEAST_EVIDENCE * len(evidence) or len(evidence) == 1:
                break
            evidence.pop()
        share = min(fair_share((length(text) for each in parts for text in each.values()), max(free, 0)), max(free, 0))
        return Request(system, [], [UserMessage(sendable(worded(share)))])

    def _parts(self, trial: Evidence) -> dict[str, str]:
        steps = [event for event in trial.events if isinstance(event, AssistantMessage | ToolResult)]
        transcript = render(self.notes["transcript"], steps=steps)
        return {"task": trial.instruction.strip(), "transcript": transcript.strip(), "verifier": trial.verifier.strip()}

    def _read(self, reply: AssistantMessage) -> tuple[str, str]:
        """The new text, and what is wrong with the reply."""
        if reply.finish == "length" and "</text>" not in reply.text:
            return "", "the reply was cut off"
        found = [text for text in _TAGGED.findall(reply.text) or _FENCED.findall(reply.text) if text.strip()]
        text = sendable(max(found, key=len, default="")).strip()
        if not any(map(str.isalpha, text)) or text == "and":  # the prompt says "between <text> and </text>"
            return "", "the reply held no new text"
        if len(text) > self.max_characters:
            return "", f"the text is over {self.max_characters:,} characters"
        return text, ""
