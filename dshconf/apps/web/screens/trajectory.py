"""A session step by step: where time and tokens went, and exactly what the model was sent."""

from __future__ import annotations

import asyncio
import difflib
import re

import attrs
import msgspec
from starlette.responses import Response

from dshconf.apps.web import drawing
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.hub import Hub
from dshconf.apps.web.room import Room
from dshconf.apps.web.screens.conversation import Session
from dshconf.experiments.results import request_text
from dshconf.session import codec
from dshconf.session.events import Event, Pruned, Summary
from dshconf.session.history import History
from dshconf.session.requests import request_at
from dshconf.transcript import html
from dshconf.transcript.view import Block
from dshconf.util.errors import ConfigError, nearest

_ROWS = 150
_LONGEST = 400_000  # characters of a request; a download has all of it


class Rows(Session):
    q: str = ""
    before: int | None = None  # a block's index


class Anchor(Session):
    at: str  # step-N, eSEQ or bINDEX


class RequestOf(Session):
    step: int
    show: str = "changes"  # or whole, or file


class Export(Session):
    format: str


async def page(hub: Hub, given: Session) -> str:
    room = hub.room(given.session)
    return draw("trajectory.page", room, await rows(hub, Rows(given.session)))


async def rows(hub: Hub, given: Rows) -> str:
    room = hub.room(given.session)
    blocks = [block for block in room.view.blocks[: given.before] if block.entries or block.step]
    if given.q:
        wanted = msgspec.json.encode(given.q.casefold())[1:-1].decode()
        blocks = [b for b in blocks if any(wanted in codec.encode(event).decode().casefold() for event in b.events)]
    shown = [(block, block.model_seconds or 0.0, _tool_seconds(block)) for block in blocks[-_ROWS:]]
    longest = max((model + tools for _, model, tools in shown), default=0) or 1
    return draw("trajectory.rows", room, shown, longest, len(blocks) - len(shown), given.q)


def _tool_seconds(block: Block) -> float:
    return sum(card.seconds or 0.0 for card in block.cards)


async def inspect(hub: Hub, given: Anchor) -> str:
    room = hub.room(given.session)
    block = _block(room, given.at)
    body = html.blocks([block], attrs.evolve(drawing.links(room), request_url=None))
    compactions = [event for event in block.events if isinstance(event, Summary | Pruned)]
    dropped = [pair for event in compactions for pair in _dropped(room, event)]
    return draw("trajectory.inspector", room, block, body, dropped)


def _block(room: Room, anchor: str) -> Block:
    if found := re.fullmatch(r"(step-|e|b)([0-9]{1,12})", anchor):
        kind, number = found[1], int(found[2])
        for block in room.view.blocks:
            known = {"step-": [block.step], "b": [block.index]}.get(kind) or [event.seq for event in block.events]
            if number in known:
                return block
    raise ConfigError(f"this session has nothing at #{anchor}")


def _dropped(room: Room, compaction: Summary | Pruned) -> list[tuple[Event, str]]:
    """The messages that it took from the model, each with its text as the model last saw it."""
    seen = History.of(room.events[: compaction.seq]).messages
    if isinstance(compaction, Summary):
        return [(message, message.text) for message in seen if message.seq <= compaction.through]
    return [(message, message.text) for message in seen if message.seq in compaction.texts]


async def request(hub: Hub, given: RequestOf) -> str | Response:
    room = hub.room(given.session)
    body = request_at(room.events, given.step, hub.composer)
    if given.show == "file":
        return Response(body, media_type="application/json")
    if given.show == "whole" or given.step == 1:
        text = msgspec.json.format(body).decode()
        return draw("trajectory.request", given, len(body), None, text[-_LONGEST:], len(text) > _LONGEST)
    before = request_at(room.events, given.step - 1, hub.composer)
    text = await asyncio.to_thread(difference, before, body)
    return draw("trajectory.request", given, len(body), len(before), text[:_LONGEST], len(text) > _LONGEST)


def difference(before: bytes, after: bytes) -> str:
    """Two requests as a diff of their outlines. Their shared start is skipped first, since matching is not linear."""
    old, new = (request_text(body).split("\n") for body in (before, after))
    shared = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    start = max(shared - 3, 0)
    lines = list(difflib.unified_diff(old[start:], new[start:], lineterm=""))[2:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines[1:])


async def export(hub: Hub, given: Export) -> Response:
    if not (chosen := hub.formats.get(given.format)):
        raise ConfigError(f"there is no format {given.format!r}; {nearest(given.format, hub.formats)}")
    document = await asyncio.to_thread(chosen.render, hub.room(given.session).path)
    return Response(document, media_type="application/octet-stream")
