"""Tells `dshconf "show the diff"`, a task, from `dshconf "show last"`, a command in quotes."""

import difflib
import re
from collections.abc import Sequence

from dshconf.util.errors import ConfigError

_OPERAND = re.compile(
    r"last|list|ls|undo|clean|forget|(?=.*\d)[0-9a-f]{4,}|\w+@[\w-]+|.*\.jsonl(@[\w-]+)?|[+~]*[\w.]+=.*|--?\w.*"
)
_KEYS = ("resume", "fork")  # which other programs have as commands
_VERBS = ("search", "delete", "salvage", "trust")  # of `sessions`, which any text may follow


def refuse_command(text: str, commands: Sequence[str]) -> None:
    """Raise if the text is like a command's name, and then what commands take."""
    first, *rest = text.split() or [""]
    if not (rest and (close := difflib.get_close_matches(first, [*commands, *_KEYS], 1, 0.75))):
        return
    name = close[0]
    if all(map(_OPERAND.fullmatch, rest)) or (name == "sessions" and (len(rest) == 1 or rest[0] in _VERBS)):
        meant = f"{name}={rest[0]}" if name in _KEYS else f"{name} ..."
        raise ConfigError(
            f"{text!r:.60} looks like a command; did you mean `dshconf {meant}`, without the quotes?\n"
            "A task is given as task='...'."
        )
