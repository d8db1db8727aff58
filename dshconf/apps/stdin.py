"""Text that is piped in beside a task. A caller may also have left stdin open with nothing to say."""

from __future__ import annotations

import asyncio
import contextlib
import os
import select
import sys
import time
from collections.abc import Callable
from pathlib import Path

import attrs

from dshconf.util.text import printable, read_text
from dshconf.util.threads import in_daemon_thread

_GLANCE = 0.25  # seconds, on top of our start-up, for a caller that writes to us itself
_LONGEST = 60  # seconds for a program whose output is piped to us
_BLIND = 5  # the same, on a system that does not tell whether there is one


@attrs.define(eq=False, repr=False)
class Stdin:
    """The standard input of a command that already has its task."""

    is_pending: bool = False  # it is open, and the command went ahead without it

    def has_text(self, task_file: Path | None) -> bool:
        """Waits for as long as text can be expected."""
        if os.isatty(0) or (task_file and os.path.samestat(os.fstat(0), task_file.stat())):
            return False
        started, is_told = time.monotonic(), False
        while not select.select([0], [], [], _GLANCE)[0]:
            waited, producer = time.monotonic() - started, _producer()
            if select.select([0], [], [], 0)[0]:  # it wrote, and may have ended, while we looked for it
                break
            if waited > (_BLIND if producer is None else _LONGEST if producer else 0):
                self.is_pending = True
                _say("stdin is open and silent, so the task starts without it. To wait for it, add task_file=-")
                return False
            if producer and waited > _BLIND and not is_told:
                is_told = True
                _say(f"waiting up to {_LONGEST} s for {printable(producer)} to write to stdin")
        return True

    def forward(self, receive: Callable[[str], None]) -> None:
        """Pass on the text that comes after all, once it is complete."""

        def finished(reading: asyncio.Future[str]) -> None:
            if error := reading.exception():
                _say(str(error))
            elif reading.result().strip():
                receive(reading.result().strip("\n"))

        if self.is_pending:
            in_daemon_thread(lambda: read_text(0)).add_done_callback(finished)


def _producer() -> str | None:
    """The name of a program whose output is our input, or '' for none. None where that cannot be told."""
    try:
        pipe = os.readlink("/proc/self/fd/0")
    except OSError:
        return None
    for pid in filter(str.isdigit, os.listdir("/proc") if pipe.startswith("pipe:") else ()):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/1") == pipe:
                name = os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes()).strip()
                if name != "sleep":  # which only holds the pipe open
                    return name
    return ""


def _say(text: str) -> None:
    print(f"dshconf: {text}", file=sys.stderr, flush=True)
