"""A session step by step: where time and tokens went, and exactly what the model was sent."""

from __future__ import annotations

import asyncio
import difflib
import re

import msgspec
from starlette.responses import Response

from dshconf.apps.web import drawing, steps
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.conversation import Session
from dshconf.apps.web.session_view import SessionView
from dshconf.experiments.results import request_text
from dshconf.session.events import Event, Pruned, Summary
from dshconf.session.history import History
from dshconf.session.requests import request_at
from dshconf.transcript.view import Block
from dshconf.util.errors import ConfigError, nearest

_LONGEST = 200_000  # characters of a request that are drawn at a time


class Rows(Session):
    """A request for a page of the trajectory's rows."""

    q: str = ""
    before: int | None = None  # each is a block's index
    after: int | None = None
    around: int | None = None


class Anchor(Session):
    """A request for the block at a link."""

    at: str  # step-N, request-N, eSEQ or bINDEX


class RequestOf(Session):
    """A request for what the model was sent in one step."""

    step: int
    show: str = "changes"  # or whole, or file
    start: int = 0  # the first character to draw


class Export(Session):
    """A request for the session as a document."""

    format: str


async def page(manager: SessionManager, given: Session) -> str:
    view = manager.view(given.session)
    return draw("trajectory.page", view, await rows(manager, Rows(given.session)))


async def rows(manager: SessionManager, given: Rows) -> str:
    view = manager.view(given.session)
    blocks = steps.matching(view.transcript.blocks, given.q)
    start, end = steps.page_of(blocks, given.before, given.after, given.around)
    shown = [(block, block.model_seconds or 0.0, _tool_seconds(block)) for block in blocks[start:end]]
    longest = max((model + tools for _, model, tools in shown), default=0) or 1
    earlier, later = start * (given.after is None), (len(blocks) - end) * (given.before is None)
    return draw("trajectory.rows", view, shown, longest, earlier, later, given.q)


def _tool_seconds(block: Block) -> float:
    return sum(card.seconds or 0.0 for card in block.cards)


async def inspect(manager: SessionManager, given: Anchor) -> str:
    view = manager.view(given.session)
    block = _block(view, given.at)
    body = drawing.block(view, block, links_to_request=False)
    compactions = [event for event in block.events if isinstance(event, Summary | Pruned)]
    dropped = [pair for event in compactions for pair in _dropped(view, event)]
    step = max(one.step for one in view.transcript.blocks[: block.index + 1])
    return draw("trajectory.inspector", view, block, step, body, dropped)


def _block(view: SessionView, anchor: str) -> Block:
    if found := re.fullmatch(r"(step-|e|b)([0-9]{1,12})", anchor.replace("request-", "step-")):
        kind, number = found[1], int(found[2])
        for block in view.transcript.blocks:
            known = {"step-": [block.step], "b": [block.index]}.get(kind) or [event.seq for event in block.events]
            if number in known:
                return block
    raise ConfigError(f"this session has nothing at #{anchor}")


def _dropped(view: SessionView, compaction: Summary | Pruned) -> list[tuple[Event, str]]:
    """The messages that it took from the model, each with its text as the model last saw it."""
    seen = History.of(view.events[: compaction.seq]).messages
    if isinstance(compaction, Summary):
        return [(message, message.text) for message in seen if message.seq <= compaction.through]
    return [(message, message.text) for message in seen if message.seq in compaction.texts]


async def request(manager: SessionManager, given: RequestOf) -> str | Response:
    view = manager.view(given.session)
    body = request_at(view.events, given.step, manager.composer)
    if given.show == "file":
        return Response(body, media_type="application/json")
    before = (
        None if given.show == "whole" or given.step == 1 else request_at(view.events, given.step - 1, manager.composer)
    )
    text = msgspec.json.format(body).decode() if before is None else await asyncio.to_thread(difference, before, body)
    end = given.start + _LONGEST
    if end < len(text):
        end = text.rfind("\n", end - _LONGEST // 10, end) + 1 or end
    size_before = None if before is None else len(before)
    return draw("trajectory.request", given, len(body), size_before, text[given.start : end], end, len(text))


def difference(before: bytes, after: bytes) -> str:
    """Two requests as a diff of their outlines. Their shared start is skipped first, since matching is not linear."""
    old, new = (request_text(body).split("\n") for body in (before, after))
    shared = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    start = max(shared - 3, 0)
    lines = list(difflib.unified_diff(old[start:], new[start:], lineterm=""))[2:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines[1:])


async def export(manager: SessionManager, given: Export) -> Response:
    if not (chosen := manager.formats.get(given.format)):
        raise ConfigError(f"there is no format {given.format!r}; {nearest(given.format, manager.formats)}")
    document = await asyncio.to_thread(chosen.render, manager.view(given.session).path)
    return Response(document, media_type="application/octet-stream")
