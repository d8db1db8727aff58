"""What an app is given. An app is a command: the `app` row builds it, and its `run(launch)` gives the exit status."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

import attrs
import msgspec

from dshconf.apps.stdin import Stdin
from dshconf.session.config import Composer, Config
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import printable_json, read_text, user_path

T = TypeVar("T")

EXIT_STATUS = {"completed": 0, "failed": 1, "limit": 1, "interrupted": 130}


@attrs.frozen(eq=False, repr=False)
class Launch:
    """A command's config, and the rest of its command line."""

    config: Config
    composer: Composer
    arguments: list[str]  # the operands after the command's name
    opens_chat: bool = False  # on a terminal, the task is only the chat's first message
    stdin: Stdin = attrs.field(factory=Stdin, kw_only=True)

    def operands(self, *names: str) -> list[str]:
        """The operands, which must be as many as `names`."""
        if len(self.arguments) != len(names):
            wanted = " ".join(names) or "no operand (quote a task that has spaces)"
            raise ConfigError(f"this command takes {wanted}, but got {' '.join(self.arguments) or 'nothing'}")
        return self.arguments

    def task(self, may_be_empty: bool = False) -> str | None:
        """The text of `task=`, `task_file=` or else `goal=`, then any piped input. None on a terminal with none."""
        text, path = self.config["task"], self.config["task_file"]
        if text is not None and path not in (None, "-"):
            raise ConfigError("give task= or task_file=, not both")
        if text is None and path is None:
            text = self.config.tree.get("goal")
        if text is None and path is None and os.isatty(0):
            return None
        may_be_empty &= text is None
        if path and path != "-":
            text = read_text(user_path(path)).strip()
        if sys.stdin and (text is None or path == "-" or self.stdin.has_text(user_path(path) if path else None)):
            text = "\n\n".join(filter(None, [text, read_text(0).strip("\n" if text else None)]))
        if not ((text := text or "").strip() or may_be_empty):
            raise ConfigError("the task is empty; give task=TEXT, task_file=PATH or text on stdin (see --help)")
        return str(text)


def output_format(config: Config, *more: str) -> str:
    """The value of `output=`: text, json, or one of the `more` that this command has."""
    if (output := str(config["output"])) not in (choices := ("text", "json", *more)):
        raise ConfigError(f"output cannot be {output!r}; {nearest(output, choices)}")
    return output


def confirmed(question: str) -> bool:
    """Ask on the terminal. Anything but a yes is a no."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_request(body: bytes) -> None:
    """The exact bytes, or indented JSON for a terminal."""
    if sys.stdout.isatty():
        print(*map(printable_json, msgspec.json.format(body).split(b"\n")), sep="\n")
    else:
        sys.stdout.buffer.write(body)
    sys.stdout.flush()


def run_async(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, in which a hang-up or SIGTERM cleans up as Ctrl-C does."""

    async def guarded() -> T:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, signal.raise_signal, signal.SIGINT)
        return await main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job starts with it ignored
    return asyncio.run(guarded())
