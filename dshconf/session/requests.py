"""What a session's events say about one of its steps: the config, the request, and where a fork cuts."""

from __future__ import annotations

from collections.abc import Sequence

from dshconf.session import trust
from dshconf.session.config import Composer, Config
from dshconf.session.events import (
    AssistantMessage,
    ConfigChange,
    Event,
    SessionStart,
    StepStart,
    TurnEnd,
    TurnStart,
    UserMessage,
    select,
)
from dshconf.session.history import History
from dshconf.util.errors import ConfigError, Failure


def last_config(events: Sequence[Event]) -> Config:
    """The config in force after these events. Someone else's reads no variable and names no folder."""
    event = last_configured(events)
    return (
        Config.restored(event.config, event.folders) if trust.is_own(event) else Config.restored(event.config, (), {})
    )


def last_configured(events: Sequence[Event]) -> trust.Configured:
    for event in reversed(events):
        if isinstance(event, SessionStart | ConfigChange):
            return event
    raise Failure("the log has no session/start event, so its config is unknown")


def last_step(events: Sequence[Event]) -> int:
    return next(select(reversed(events), StepStart), StepStart(0)).step


def config_at(events: Sequence[Event], step: int) -> Config:
    """The config that a step ran under."""
    return last_config(events[: _start(events, step)])


def request_at(events: Sequence[Event], step: int, composer: Composer) -> bytes:
    """The exact body of a step's request. Where history was compacted between attempts, that of the last attempt."""
    end = _next(events, _start(events, step), (AssistantMessage, StepStart, TurnEnd, TurnStart))
    trust.refuse_foreign_code([last_configured(events[: _start(events, step)])])
    model = composer.build(config_at(events, step), "model")
    return bytes(model.encode(History.of(events[:end]).request()))


def through(events: Sequence[Event], step: int) -> list[Event]:
    """The events up to the end of a step, without what the user did next. Step 0 ends before the first request."""
    if step == 0:
        return list(events[: _next(events, 0, (StepStart,))])
    start = _start(events, step)
    end = _next(events, start, (StepStart, TurnStart, ConfigChange))
    typed = (i for i in range(start, end) if isinstance(said := events[i], UserMessage) and said.source == "user")
    return list(events[: next(typed, end)])


def _start(events: Sequence[Event], step: int) -> int:
    for index, event in enumerate(events):
        if isinstance(event, StepStart) and event.step == step:
            return index
    last = last_step(events)
    raise ConfigError(f"there is no step {step}; the session has {f'steps 1 to {last}' if last else 'no steps'}")


def _next(events: Sequence[Event], after: int, kinds: tuple[type[Event], ...]) -> int:
    return next((index for index in range(after + 1, len(events)) if isinstance(events[index], kinds)), len(events))
