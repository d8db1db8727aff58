"""The fields at the top of a skill or a command file."""

from __future__ import annotations

import contextlib
import re

import yaml

_FRONT = re.compile(r"---[ \t\xa0]*\n(.*?)^---[ \t\xa0]*$", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:""", re.MULTILINE)
_LONGEST_VALUE = 10_000  # characters


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """The fields, each as one line, and the body. Without a `description`, the body's first line is one."""
    front = _FRONT.match(text)
    body = text[front.end() :].strip() if front else text
    _, *parts = _KEY.split(front[1].replace("\xa0", " ") if front else "")
    fields = {key.lower(): _text(value[:_LONGEST_VALUE]) for key, value in zip(parts[::2], parts[1::2], strict=True)}
    return fields | {"description": fields.get("description") or body.partition("\n")[0].lstrip("# ")}, body


def _text(written: str) -> str:
    """What YAML makes of it, if that is text. People also write `Use when: ...` and `[pr] [priority]`."""
    with contextlib.suppress(yaml.YAMLError, RecursionError):
        if isinstance(value := yaml.load(f"key: {written}", yaml.BaseLoader)["key"], str):
            written = value
    return " ".join(written.split())
