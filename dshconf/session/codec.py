"""Events to lines of JSON, and back."""

import codecs
import contextlib
import functools
import gc
import io
import operator
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from dshconf.session import trust
from dshconf.session.events import BUILT_IN, DISPLAY, FORMAT, Event, Extension, SessionStart
from dshconf.util.errors import Failure

_TAGS = {kind.__struct_config__.tag for kind in BUILT_IN}
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Damaged(Failure):
    """A log with a line that cannot be read."""

    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(
            f"{path} is damaged at line {line}: {problem}\n"
            f"It is unchanged. For a copy of all that can be read: dshconf sessions salvage {shlex.quote(str(path))}"
        )


class _Versioned(msgspec.Struct):
    type: str
    version: int


@functools.cache
def _decoder() -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(functools.reduce(operator.or_, BUILT_IN))


def encode(event: Event) -> bytes:
    """One event, without its line end."""
    if isinstance(event, Extension):
        return msgspec.json.encode(event.fields | {"seq": event.seq, "time": event.time})
    if display := event.event_display():
        return msgspec.json.encode(msgspec.to_builtins(event, str_keys=True) | {DISPLAY: display})
    return msgspec.json.encode(event)


def decode(line: bytes) -> Event:
    """Raises `msgspec.DecodeError` for a line that is no event."""
    try:
        return _decoder().decode(line)  # type: ignore[no-any-return]
    except msgspec.ValidationError:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        if not isinstance(fields.get("type"), str) or fields["type"] in _TAGS:
            raise
        return msgspec.convert({**fields, "type": "extension", "fields": fields}, Extension)


def read(path: Path) -> list[Event]:
    """Every complete event of a log, which may still be growing."""
    return parse(path.read_bytes(), path)[0]


@contextlib.contextmanager
def no_collection() -> Iterator[None]:
    """For records that hold no cycles: collecting while they pile up would walk the earlier ones again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@no_collection()
def parse(data: bytes, path: Path, first_line: int = 1) -> tuple[list[Event], bytes]:
    """The events, and the start of a line that is torn or still being written."""
    data = data.removeprefix(codecs.BOM_UTF8)
    events: list[Event] = []
    torn = b""
    for number, line in enumerate(io.BytesIO(data), first_line):
        try:
            events.append(decode(line))
        except UNREADABLE as error:
            check_format(data, path)
            if not line.endswith(b"\n"):
                torn = line
            elif line.strip():
                raise Damaged(path, number, str(error)) from error
    if events and isinstance(start := events[0], SessionStart):
        if start.version > FORMAT:
            check_format(data, path)
        if not start.signature:
            trust.recognise(path, events)
    return events, torn


def check_format(data: bytes, path: Path) -> None:
    """Refuse a log that a later release wrote."""
    line = io.BytesIO(data).readline()
    with contextlib.suppress(*UNREADABLE):
        if (first := msgspec.json.decode(line, type=_Versioned)).type == "session/start" and first.version > FORMAT:
            raise Failure(f"{path} has log format {first.version}; upgrade dshconf to open it")
