"""The built-in taggers. None calls a model."""

from __future__ import annotations

import re

import attrs
import msgspec

from dshconf.experiments.tags.base import UNKNOWN, Tagger
from dshconf.experiments.tags.trial_log import LoggedCall, TrialLog
from dshconf.session.events import ApprovalDecided, AttemptFailed, TurnEnd

_NEVER_RAN = ("unknown_tool", "bad_json", "bad_arguments", "cut_off", "denied", "not_started")
_HARMLESS = ("read", "search", "think", "fetch", "switch_mode")


@attrs.frozen(kw_only=True, slots=False)
class FailedCall(Tagger):
    """A call failed for one of `causes`. `edit/not_found` is that cause in a call of that kind."""

    causes: list[str]
    title: str = ""

    def find(self, log: TrialLog) -> int | None:
        for call in log.calls:
            if call.cause and (call.cause in self.causes or f"{call.kind}/{call.cause}" in self.causes):
                return call.step
        return None


class DeniedAction(Tagger):
    """A call was denied, or something that it asked for while it ran."""

    def find(self, log: TrialLog) -> int | None:
        refused = [step for step, decision in log.steps_of(ApprovalDecided) if not decision.allowed]
        return min([*refused, *(call.step for call in log.calls if call.cause == "denied")], default=None)


@attrs.frozen(kw_only=True, slots=False)
class RepeatedCall(Tagger):
    """A call was made again with the same result, and nothing new was tried in between."""

    exempt: list[str] = attrs.Factory(list)  # tools that are meant to be called again

    def find(self, log: TrialLog) -> int | None:
        seen: dict[tuple[str, bytes, str], int] = {}  # with the number of different calls up to its last time
        for call in log.calls:
            key = call.name, msgspec.json.encode(call.arguments, order="sorted"), call.result.text
            if seen.get(key) == len(seen) and call.name not in self.exempt:
                return call.step
            seen[key] = len(seen) + (key not in seen)
        return None


class LimitHit(Tagger):
    """The turn ended at a limit."""

    def find(self, log: TrialLog) -> int | None:
        return next((step for step, end in log.steps_of(TurnEnd) if end.status == "limit"), None)


class ContextOverflow(Tagger):
    """A request did not fit the context window, whether or not the agent recovered."""

    def find(self, log: TrialLog) -> int | None:
        refused = [step for step, failure in log.steps_of(AttemptFailed) if failure.kind == "overflow"]
        return min([*refused, *(step for step, end in log.steps_of(TurnEnd) if end.cause == "overflow")], default=None)


class NoChange(Tagger):
    """The files ended as they began. Without a whole diff, only the calls can tell."""

    def find(self, log: TrialLog) -> int | None:
        if diff := log.diff:
            return None
        acts = [call for call in _ran(log) if call.kind not in _HARMLESS and not (call.kind == "edit" and call.cause)]
        if not acts or (diff is not None and not log.trial.omitted):
            return log.last_step
        return None if any(call.kind == "edit" for call in acts) else UNKNOWN


@attrs.frozen(kw_only=True, slots=False)
class RanNothing(Tagger):
    """The agent finished, and had run no command."""

    title: str = ""

    def find(self, log: TrialLog) -> int | None:
        calls = _ran(log)
        if log.trial.status != "completed" or any(call.kind == "execute" for call in calls):
            return None
        is_unseen = any("session" in call.result.meta and not log.subagent(call.result) for call in calls)
        return UNKNOWN if is_unseen else log.last_step


@attrs.frozen(kw_only=True, slots=False)
class SaidDone(Tagger):
    """The agent finished with an answer that `admits` no failure, and the trial failed."""

    only_failed = True
    admits: str = attrs.field()  # a regular expression

    @admits.validator
    def _compiles(self, _: object, pattern: str) -> None:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"admits is no regular expression: {error}") from error

    def find(self, log: TrialLog) -> int | None:
        claims = log.trial.status == "completed" and not re.search(self.admits, log.answer.strip(), re.IGNORECASE)
        return log.last_step if claims else None


def _ran(log: TrialLog) -> list[LoggedCall]:
    return [call for call in log.calls if call.cause not in _NEVER_RAN]
