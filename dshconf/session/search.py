"""Searching stored sessions for words, in any order and any case."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import msgspec

from dshconf.session import codec
from dshconf.session.events import AssistantMessage, Event, ToolResult, UserMessage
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
    for passage in (text for event in (candidates(entry.path, words) if words else ()) for text in said(event)):
        folded = passage.casefold()
        if len(hits := [word for word in words if word in folded]) > len(best_hits):
            best, best_hits = passage, hits
        missing.difference_update(hits)
        if len(best_hits) == len(words):
            break
    return None if missing else around(best, best_hits)


def around(passage: str, words: list[str]) -> str:
    """One line of a passage, from just before the first of these words, which it holds."""
    start = max(min(map(passage.casefold().find, words), default=0) - _BEFORE, 0)
    return "…" * bool(start) + " ".join(passage[start : start + _LENGTH].split())


def candidates(path: str, words: list[str]) -> Iterator[Event]:
    """The events of a log that could hold one of the words. JSON never escapes ASCII letters and digits."""
    parts = [max(re.findall("[a-z0-9]*", word), key=len) for word in words]
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:  # it may have been deleted meanwhile
        for line in file:
            folded = line.decode(errors="replace").casefold()
            if any(part in folded for part in parts):
                with contextlib.suppress(*codec.UNREADABLE):
                    yield codec.decode(line)


def said(event: Event) -> list[str]:
    """The texts that an event adds to the conversation."""
    if isinstance(event, AssistantMessage):
        return [event.text, *(_values(call.arguments) for call in event.calls)]
    return [event.text] if isinstance(event, UserMessage | ToolResult) else []


def _values(arguments: str) -> str:
    try:
        return " ".join(map(str, msgspec.json.decode(arguments, type=dict).values()))
    except (msgspec.DecodeError, RecursionError):
        return arguments
