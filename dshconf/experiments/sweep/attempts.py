"""`attempts.jsonl`: what a sweep is doing now, and which trial each log belongs to, for other processes to read."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dshconf.session.log import new_id
from dshconf.util.errors import MALFORMED
from dshconf.util.home import owner_only

ATTEMPTS = "attempts.jsonl"


class AttemptRecord(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A line of attempts.jsonl: the start or the end of one attempt at a trial."""

    session: str
    key: tuple[str, str, int]  # its variant, task and number
    run: float  # when the command that made it began
    time: float
    ended: bool = False


@contextlib.contextmanager
def marked(out: Path, key: tuple[str, str, int], run: float) -> Iterator[str]:
    """Note an attempt's start and end. Gives the id for its session."""
    session = new_id()

    def write(ended: bool) -> None:
        with open(out / ATTEMPTS, "ab", opener=owner_only) as file:
            file.write(msgspec.json.encode(AttemptRecord(session, key, run, time.time(), ended)) + b"\n")

    write(ended=False)
    try:
        yield session
    finally:
        write(ended=True)


def parse_attempts(data: bytes) -> dict[str, AttemptRecord]:
    """The newest mark of each session, in the order in which they began. No result rests on a damaged line."""
    marks, decoder = {}, msgspec.json.Decoder(AttemptRecord)
    for line in data.splitlines():
        with contextlib.suppress(*MALFORMED):
            mark = decoder.decode(line)
            marks[mark.session] = mark
    return marks
