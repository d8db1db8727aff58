"""Git's config files, read with the place of each entry, so that one can be taken out and the rest left as it is."""

from __future__ import annotations

import re
from collections.abc import Collection

import msgspec

_TOKEN = re.compile(
    r"""[ \t\r]*\n | [ \t]+\Z | [ \t]*[#;][^\n]*
    | [ \t]*(?P<header>\[(?P<section>[A-Za-z0-9.-]+)(?:[ \t]+"(?P<subsection>(?:[^"\\\n]|\\[^\n])*+)")?\])
    | [ \t]*(?P<name>[A-Za-z][A-Za-z0-9-]*)[ \t]*
      (?:=(?P<value>(?:[^\n"\\#;]|\\\r?\n|\\.|"(?:[^\n"\\]|\\\r?\n|\\.)*+")*+)(?:[#;][^\n]*)?)?(?:\r?\n|\Z)""",
    re.VERBOSE,
)
_QUOTING = re.compile(r'\\\r?\n|\\(.)|"')
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", None: ""}


class Entry(msgspec.Struct, frozen=True):
    """One setting in a config file."""

    key: str  # as `git config --list` names it
    value: str
    header: str  # its section, as written
    span: tuple[int, int]

    @property
    def is_include(self) -> bool:
        return self.key == "include.path" or (self.key.startswith("includeif.") and self.key.endswith(".path"))

    def __str__(self) -> str:
        return f"{self.key} = {self.value}"


def entries(text: str) -> list[Entry]:
    """Raises `ValueError` for a file that git might read in another way."""
    found, header, prefix, at = [], "", "", int(text.startswith("\ufeff"))
    while at < len(text):
        if not (token := _TOKEN.match(text, at)) or "\0" in token[0]:
            raise ValueError("not a git config")
        if token["header"]:
            subsection = "" if token["subsection"] is None else re.sub(r"\\(.)", r"\1", token["subsection"]) + "."
            header, prefix = token["header"], f"{token['section'].lower()}.{subsection}"
        elif token["name"]:
            written = "true" if token["value"] is None else token["value"].strip(" \t\r")
            value = _QUOTING.sub(lambda found: _ESCAPES.get(found[1], found[1]), written)
            found.append(Entry(prefix + token["name"].lower(), value, header, token.span()))
        at = token.end()
    return found


def reverted(text: str, keys: Collection[str], old: str) -> str:
    """`text`, with those keys as they are in `old`."""
    for entry in reversed(entries(text)):
        if entry.key in keys:
            start, end = entry.span
            text = text[:start] + ("" if text[start - 1 : start] == "\n" else "\n") + text[end:]
    lines = set(old.splitlines(keepends=True))
    text = re.sub(r"(?m)^\[[^\n]*\]\n(?=\[|\Z)", lambda empty: empty[0] if empty[0] in lines else "", text)
    kept = (entry for entry in entries(old) if entry.key in keys)
    return text + "".join(f"\n{entry.header}\n{old[slice(*entry.span)]}" for entry in kept)
