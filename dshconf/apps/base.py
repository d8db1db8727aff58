"""What an app is given."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any, Protocol, TypeVar

import attrs
import msgspec

from dshconf.config import Composer, Config
from dshconf.util.errors import ConfigError
from dshconf.util.text import printable_json, read_text, user_path

T = TypeVar("T")

EXIT_STATUS = {"completed": 0, "failed": 1, "limit": 1, "interrupted": 130}


@attrs.frozen
class Launch:
    config: Config
    composer: Composer
    words: list[str]  # the bare words after the app's name

    def operands(self, *names: str) -> list[str]:
        """The words, which must be as many as `names`."""
        if len(self.words) != len(names):
            wanted = " ".join(names) or "no further word (quote a task that has spaces)"
            raise ConfigError(f"this command takes {wanted}, but got {' '.join(self.words) or 'nothing'}")
        return self.words

    def task(self, may_be_empty: bool = False) -> str | None:
        """The text of `task=`, of `task_file=` or of piped input. None on a terminal with neither."""
        text, path = self.config["task"], self.config["task_file"]
        if text is not None and path is not None:
            raise ConfigError("give task= or task_file=, not both")
        if text is None and path is None and os.isatty(0):
            return None
        if text is None:
            text = (read_text(user_path(path) if path else 0) if path or sys.stdin else "").strip()
            if may_be_empty:
                return text
        if not text.strip():
            raise ConfigError("the task is empty; give task=TEXT, task_file=PATH or text on stdin (see --help)")
        return str(text)


def print_request(body: bytes) -> None:
    """The exact bytes, or indented JSON for a terminal."""
    if sys.stdout.isatty():
        print(*map(printable_json, msgspec.json.format(body).split(b"\n")), sep="\n")
    else:
        sys.stdout.buffer.write(body)
    sys.stdout.flush()


class App(Protocol):
    def run(self, launch: Launch) -> int:
        """Returns the exit status."""


def run_async(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, in which a hang-up or SIGTERM cleans up as Ctrl-C does."""

    async def guarded() -> T:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, signal.raise_signal, signal.SIGINT)
        return await main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job starts with it ignored
    return asyncio.run(guarded())
