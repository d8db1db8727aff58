"""The fields at the top of a skill or a command file."""

from __future__ import annotations

import contextlib
import re

import yaml

_COMMENTS = re.compile(r"(?:\s*<!--.*?-->)*+\s*", re.DOTALL)  # such as a licence
_FRONT = re.compile(r"---[ \t\xa0]*\n(.*?)^---[ \t\xa0]*$", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:""", re.MULTILINE)
_INDENT = re.compile(r"^[ \t]*+(?=[^#\n])", re.MULTILINE)
_LONGEST_VALUE = 10_000  # characters


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """The fields, each as one line, and the body. Without a `description`, the body's first line is one."""
    front = _FRONT.match(_without_comments(text))
    body = front.string[front.end() :].strip() if front else text
    fields = _fields(front[1].replace("\xa0", " ")) if front else {}
    first_line = _without_comments(body).partition("\n")[0].lstrip("# ")
    return fields | {"description": fields.get("description") or first_line}, body


def _without_comments(text: str) -> str:
    return text[found.end() :] if (found := _COMMENTS.match(text)) else text


def _fields(front: str) -> dict[str, str]:
    """Each key is read alone, so that one which is not YAML spoils no other. The first sets the margin."""
    if margin := _INDENT.search(front):
        front = "\n".join(line.removeprefix(margin[0]) for line in front[margin.start() :].split("\n"))
    if front.startswith("{"):
        with contextlib.suppress(yaml.YAMLError, RecursionError):
            pairs = yaml.load(front[:_LONGEST_VALUE], yaml.BaseLoader).items()
            return {key.lower(): " ".join(value.split()) for key, value in pairs if isinstance(value, str)}
    _, *parts = _KEY.split(front)
    return {key.lower(): _text(value[:_LONGEST_VALUE]) for key, value in zip(parts[::2], parts[1::2], strict=True)}


def _text(written: str) -> str:
    """What YAML makes of it, if that is text. People also write `Use when: ...` and `[pr] [priority]`."""
    with contextlib.suppress(yaml.YAMLError, RecursionError):
        if isinstance(value := yaml.load(f"key: {written}", yaml.BaseLoader)["key"], str):
            written = value
    return " ".join(written.split())
