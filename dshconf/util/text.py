"""Text from users, models and tools: cleaned for the wire, made safe for a terminal, or put into a template."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dshconf.util.errors import ConfigError

if TYPE_CHECKING:
    import jinja2

LONGEST_TEXT = 16_000_000  # characters in a task or a settings file: four times the largest context window
LONGEST_MESSAGE = 64 << 20  # bytes from an editor, a server or another agent

_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))|\r(?=\n)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def sendable(text: str) -> str:
    """Replace NULs and lone surrogates, which providers reject."""
    return text if text.isascii() and "\0" not in text else _UNSENDABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Drop escape sequences, and spell out any other character that could drive a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _ESCAPE_SEQUENCE.sub("", text))


def printable_json(data: bytes) -> str:
    """One line of JSON, with the control characters that JSON allows raw escaped as well."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode())


def print_json(value: object) -> None:
    import msgspec

    print(printable_json(msgspec.json.encode(value)), flush=True)


def first_line(text: str, width: int) -> str:
    line = text.strip().partition("\n")[0][:width]
    return line if line == text.strip() else f"{line} …"


def last_line(text: object) -> str:
    """Where a program's complaint usually names the cause."""
    return str(text).strip().rpartition("\n")[2].strip()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def first_few(items: Sequence[str], most: int) -> list[str]:
    """At most that many, and then how many more there are."""
    return [*items[:most], *[f"and {len(items) - most:,} more"] * (len(items) > most)]


def roughly(seconds: float) -> str:
    """A time that is only an estimate."""
    size, unit = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return f"{max(seconds / size, 1):.{int(unit == 'h')}f} {unit}"


def total_cost(cost: float | None, unpriced: int) -> str:
    """A sum in US dollars, and the number of requests that it leaves out."""
    if cost is None:
        return "no price set"
    dollars = "<$0.0001" if 0 < cost < 0.00005 else f"${cost:.4f}"
    return f"{dollars} + {count(unpriced, 'unpriced request')}" if unpriced else dollars


def split_command(text: str) -> list[str]:
    """A line that a user typed, as a shell would split it into arguments."""
    import shlex

    if "\0" in text:
        raise ConfigError("a command cannot hold a null character")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ConfigError(f"cannot read {text!r:.80}: {error}") from error


def user_path(text: str) -> Path:
    """A path as a user typed it, made absolute."""
    return Path(os.path.expanduser(text)).absolute()


def read_text(source: Path | int) -> str:
    """A file that a user wrote, or an open descriptor: UTF-8, with or without a BOM, with any line ends."""
    name = source if isinstance(source, Path) else "stdin"
    try:
        with open(source, encoding="utf-8-sig", closefd=isinstance(source, Path)) as file:
            text = file.read(LONGEST_TEXT + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {name}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{name} is not UTF-8 text; save it as UTF-8") from error
    if len(text) > LONGEST_TEXT:
        raise ConfigError(f"{name} is over {LONGEST_TEXT:,} characters")
    return text


@functools.cache
def templates(*folders: Path) -> jinja2.Environment:
    """The Jinja settings for all that the model reads."""
    import jinja2.sandbox  # a replayed log brings its own templates

    loader = jinja2.FileSystemLoader(folders, encoding="utf-8-sig")
    return jinja2.sandbox.SandboxedEnvironment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


@functools.cache
def _compiled(source: str) -> jinja2.Template:
    return templates().from_string(source)


def is_plain(source: str) -> bool:
    """Whether Jinja would leave a template as it is, but for its last newline. Then Jinja need not be loaded."""
    return not any(mark in source for mark in ("{{", "{%", "{#", "\r"))


def render(source: str, /, **values: object) -> str:
    """Fill in a template from the config. The values are never evaluated."""
    try:
        return source.removesuffix("\n") if is_plain(source) else _compiled(source).render(values)
    except Exception as error:  # a template can raise anything
        raise ConfigError(f"in the template {source[:60]!r}: {error}") from error
