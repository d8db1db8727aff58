"""The rows of a trajectory: which blocks a search finds, and which of them a page shows."""

from __future__ import annotations

import bisect
from collections.abc import Iterator

from dshconf.transcript.entries import Card, Entry, Message, Note, Reply
from dshconf.transcript.view import Block

_ROWS = 150


def matching(blocks: list[Block], query: str) -> list[Block]:
    """Those whose shown text holds the query, or if none does, each of its words."""
    blocks = [block for block in blocks if block.entries or block.step]
    if not (words := query.casefold().split()):
        return blocks
    texts = [(block, "\n".join(text for one in block.entries for text in _shown(one)).casefold()) for block in blocks]
    phrase = " ".join(words)
    exact = [block for block, text in texts if phrase in text]
    if exact or any(word.isdecimal() for word in words):  # a lone number is almost anywhere
        return exact
    return [block for block, text in texts if all(word in text for word in words)]


def page_of(blocks: list[Block], before: int | None, after: int | None, around: int | None) -> tuple[int, int]:
    """Where a page starts and ends, by default at the end. The arguments are values of `Block.index`."""

    def place(index: int) -> int:
        return bisect.bisect_left(blocks, index, key=lambda block: block.index)

    if after is not None:
        return place(after + 1), min(place(after + 1) + _ROWS, len(blocks))
    if around is not None:
        end = min(max(place(around) + _ROWS // 2, _ROWS), len(blocks))
    else:
        end = len(blocks) if before is None else place(before)
    return max(end - _ROWS, 0), end


def _shown(entry: Entry) -> Iterator[str]:
    match entry:
        case Message(event):
            yield event.text
        case Reply(reply):
            yield from (reply.reasoning, reply.text)
        case Note():
            yield from (entry.label, entry.title, entry.body)
        case Card():
            yield from (entry.call.name, entry.headline, entry.problem, entry.meta("diff"), *entry.fields.values())
            yield entry.result.text if entry.result else ""
            within: list[Entry] = [*entry.approvals, *entry.nested]
            yield from (text for inner in within for text in _shown(inner))
