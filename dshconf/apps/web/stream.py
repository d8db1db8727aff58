"""One stream of server-sent events for all of a browser's tabs.

It keeps no queue: whenever it can write, it draws what differs from what it last sent. So a slow reader gets
fewer and newer updates, and holds up nobody else.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

import attrs
import msgspec
from starlette.responses import StreamingResponse

from dshconf.apps.web import drawing
from dshconf.apps.web.manager import SessionManager
from dshconf.util.errors import Failure

_POLL = 0.01  # seconds between looks at the logs that other processes write
_IDLE_POLL = 0.2  # when no other process has a watched session open
_HEARTBEAT = 5
_MOST_BLOCKS = 300  # past this, the page is told to load afresh


class FollowedSessions(msgspec.Struct):
    """The sessions that a browser follows."""

    sessions: dict[str, int]  # how many events of each the browser has seen


@attrs.define
class _Feed:
    session: str
    seen: int
    version: tuple[int, int] | None = None
    elsewhere: bool = False
    sent: dict[str, str] = attrs.Factory(dict)

    def update(self, manager: SessionManager) -> dict[str, Any] | None:
        view = manager.view(self.session)
        self.elsewhere = view.elsewhere
        if (id(view), view.version) == self.version:
            return None
        changed, self.seen = view.changed_since(self.seen), len(view.events)
        self.version = id(view), view.version
        if len(fresh := changed[-_MOST_BLOCKS:]) < len(changed):
            return {"session": self.session, "stale": True}
        newest = [block for block in view.transcript.blocks[-3:] if block.step][-1:]  # its calls may be running
        blocks = {f"b{b.index}": drawing.block(view, b) for b in sorted({*fresh, *newest}, key=lambda b: b.index)}
        parts = drawing.parts(view)
        before, self.sent = self.sent, {**blocks, **parts}
        return {
            "session": self.session,
            "seen": self.seen,
            "busy": view.busy,
            "blocks": {name: str(text) for name, text in blocks.items() if before.get(name) != text},
            "parts": {name: str(text) for name, text in parts.items() if before.get(name) != text},
        }


async def stream(manager: SessionManager, watch: FollowedSessions) -> StreamingResponse:
    feeds = [_Feed(*pair) for pair in watch.sessions.items()]
    return StreamingResponse(_events(manager, feeds), media_type="text/event-stream")


def _updates(manager: SessionManager, feeds: list[_Feed]) -> Iterator[dict[str, Any]]:
    for feed in feeds[:]:
        try:
            if update := feed.update(manager):
                yield update
        except (Failure, OSError):  # the page loads afresh, and says why
            feeds.remove(feed)
            yield {"session": feed.session, "stale": True}


async def _events(manager: SessionManager, feeds: list[_Feed]) -> AsyncIterator[bytes]:
    woken, sidebar, listed, written = asyncio.Event(), "", 0.0, 0.0
    manager.watchers.add(woken)
    try:
        while not manager.closed:
            woken.clear()
            began, cpu = time.monotonic(), time.thread_time()
            updates = list(_updates(manager, feeds))
            if began - listed > 0.25:
                before, sidebar, listed = sidebar, str(drawing.sidebar(manager, fresh=not sidebar)), began
                updates += [{"parts": {"sessions": sidebar}}] * (sidebar != before)
            if updates or began - written > _HEARTBEAT:
                written, spent = began, time.thread_time() - cpu
                yield b"".join(b"data: %s\n\n" % msgspec.json.encode(update) for update in updates or [{}])
                await asyncio.sleep(max(0.004, 2 * spent))  # drawing gets a third of the time at most
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL if any(feed.elsewhere for feed in feeds) else _IDLE_POLL):
                    await woken.wait()
    finally:
        manager.watchers.discard(woken)
