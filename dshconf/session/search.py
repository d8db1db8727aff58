"""Searching stored sessions for words, in any order and any case."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import msgspec

from dshconf.session import codec
from dshconf.session.events import AssistantMessage, ToolResult, UserMessage
from dshconf.session.store import Entry

_BEFORE, _LENGTH = 30, 200  # characters of an excerpt


def words_of(query: str) -> list[str]:
    """Quotes around a word are dropped, so it is found with or without them."""
    return [word.strip("\"'") or word for word in query.casefold().split()]


def excerpt(entry: Entry, query: str) -> str | None:
    """None unless each word is in the id, the title, the workspace or the conversation.

    Otherwise the passage with the most of the words, which is empty if the conversation has none.
    """
    words, listed = words_of(query), f"{entry.title} {entry.workspace}".casefold()
    missing = {word for word in words if not (entry.id.startswith(word) or word in listed)}
    best, best_hits = "", list[str]()
    for passage in _passages(entry, words) if words else ():
        folded = passage.casefold()
        if len(hits := [word for word in words if word in folded]) > len(best_hits):
            best, best_hits = passage, hits
        missing.difference_update(hits)
        if len(best_hits) == len(words):
            break
    if missing:
        return None
    start = max(min(map(best.casefold().find, best_hits), default=0) - _BEFORE, 0)
    return "…" * bool(start) + " ".join(best[start : start + _LENGTH].split())


def _passages(entry: Entry, words: list[str]) -> Iterator[str]:
    """Only the lines that could hold a word are decoded. JSON never escapes ASCII letters and digits."""
    parts = [max(re.findall("[a-z0-9]*", word), key=len) for word in words]
    with contextlib.suppress(FileNotFoundError), open(entry.path, "rb") as file:  # it may have been deleted meanwhile
        for line in file:
            folded = line.decode(errors="replace").casefold()
            if any(part in folded for part in parts):
                yield from _said(line)


def _said(line: bytes) -> list[str]:
    with contextlib.suppress(*codec.UNREADABLE):
        match event := codec.decode(line):
            case AssistantMessage():
                return [event.text, *(_values(call.arguments) for call in event.calls)]
            case UserMessage() | ToolResult():
                return [event.text]
    return []


def _values(arguments: str) -> str:
    try:
        return " ".join(map(str, msgspec.json.decode(arguments, type=dict).values()))
    except (msgspec.DecodeError, RecursionError):
        return arguments
