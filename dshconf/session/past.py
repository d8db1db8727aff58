"""The recorded events that `resume=` and `fork=` start from."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

import msgspec

from dshconf.session import codec, store
from dshconf.session.events import ConfigChange, Event, Extension, SessionStart
from dshconf.session.requests import last_configured, last_step, through
from dshconf.util.errors import ConfigError


def session_and_step(fork: str) -> tuple[str, int | None]:
    """The two parts of a `fork=` value."""
    if found := re.fullmatch(r"(.*)@([0-9]{1,12})", fork, re.DOTALL):
        return found[1], int(found[2])
    if "@" in fork and not fork.endswith(".jsonl"):
        raise ConfigError(f"cannot read {fork}: write ID@STEP, where STEP is a number from 0")
    return fork, None


def recorded_config(path: Path, step: int | None) -> SessionStart | ConfigChange:
    """The event with the config at a step, or at the end, for which one line of a long log is enough."""
    if step is not None:
        return last_configured(through(StoredSession.read(path).events, step))
    data = path.read_bytes()
    start = data.rfind(b'"session/config"')
    line = data[data.rfind(b"\n", 0, max(start, 0)) + 1 : data.find(b"\n", max(start, 0))]
    with contextlib.suppress(*codec.UNREADABLE):
        if isinstance(event := codec.decode(line), SessionStart | ConfigChange) and event.signature:
            return event
    return last_configured(StoredSession.read(path).events)


class StoredSession(msgspec.Struct, frozen=True):
    """A stored session's events, read to be continued."""

    path: Path
    events: list[Event]
    torn: bytes = b""  # a last line that was never finished

    @classmethod
    def read(cls, path: Path) -> StoredSession:
        """A log to build on, so no event may be missing or repeated."""
        data = path.read_bytes()
        events, torn = codec.parse(data, path)
        if not events or not isinstance(events[0], SessionStart):
            raise codec.Damaged(path, 1, "it does not begin with a whole session/start event")
        for index, event in enumerate(events):
            if event.seq != index:
                numbers = [number for number, line in enumerate(data.split(b"\n"), 1) if line.strip()]
                raise codec.Damaged(path, numbers[index], f"event {index} should be here, not event {event.seq}")
        return cls(path, events, torn)

    @classmethod
    def forked(cls, reference: str, workspace: str | None = None) -> StoredSession:
        """`ID@STEP` is a session up to the end of that step, and `ID` all of it."""
        session, step = session_and_step(reference)
        whole = cls.read(store.find(session, workspace))
        if step is None:
            return cls(whole.path, whole.events)
        events = through(whole.events, step)
        for late in whole.events[len(events) :]:  # a step's checkpoint is logged while later steps run
            if isinstance(late, Extension) and isinstance(its := late.fields.get("step"), int) and its <= step:
                events.append(msgspec.structs.replace(late, seq=len(events), fields=late.fields | {"seq": len(events)}))
        return cls(whole.path, events)

    @property
    def step(self) -> int:
        return last_step(self.events)
