"""One turn after another, in the background, until nothing waits."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import attrs

from dshconf.agent import Agent, Result
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.apps.conversation.pending import Request
from dshconf.apps.conversation.queue import MessageQueue
from dshconf.apps.conversation.recovery import recovery_of
from dshconf.loop import Inbox
from dshconf.session.events import Image, TurnEnd


@attrs.define(eq=False)
class TurnRunner:
    """The task in which a conversation runs one agent's turns. Start it only while it is not `running`."""

    agent: Agent
    queue: MessageQueue
    front_end: FrontEnd
    on_stop: Callable[[], None]
    running: asyncio.Task[Result | None] | None = None
    _newest: asyncio.Task[Result | None] | None = None

    @property
    def is_woken(self) -> bool:
        """Whether a row has posted a message that needs an answer."""
        inbox = self.agent.ctx.need(Inbox)
        return inbox.urgent and bool(inbox.waiting)

    def start(self, text: str | None = None, images: Sequence[Image] = ()) -> None:
        """Begin with this message, with none if it is empty, or by default with the queue."""
        self.queue.is_held = False
        self._start(self._run(text, images))

    def wake(self) -> None:
        """Answer what rows have posted. Messages that are held stay held."""
        if self.is_woken:
            self._start(self._run())

    def take_up(self, requests: Sequence[Request]) -> None:
        """Put these to the user again, finish the step that an earlier agent left, and go on."""
        self.queue.is_held = False
        self._start(self._take_up(requests))

    async def wind_down(self) -> None:
        """Wait for turns that are already ending, so that what was typed after a stop is not stopped with them."""
        if (task := self.running) and (task.cancelling() or task.done()):
            await asyncio.wait([task])

    async def finished(self) -> Result | None:
        if not (task := self._newest):
            return None
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    def _start(self, turns: Coroutine[Any, Any, Result | None]) -> None:
        self.running = self._newest = asyncio.create_task(turns)
        self.running.add_done_callback(self._stopped)
        self.front_end.changed()

    async def _run(self, text: str | None = None, images: Sequence[Image] = ()) -> Result | None:
        result = None
        while True:
            if text is None:
                if queued := self.queue.next():
                    text, images = queued.text, queued.images
                elif not self.is_woken:
                    return result
            result, text, images = await self.agent.run(text or "", images), None, ()
            while result.status == "failed" and await self.front_end.retries(self.agent, result):
                result = await self.agent.run("")
            if result.status != "completed":
                return result

    async def _take_up(self, requests: Sequence[Request]) -> Result | None:
        recovery = await recovery_of(self.agent)
        try:
            await recovery.ask_again(requests)
            await recovery.settle()
        except asyncio.CancelledError:
            if not self.agent.is_suspended:
                self.agent.end_turn(TurnEnd("interrupted"))
            raise
        return await self._run("")

    def _stopped(self, task: asyncio.Task[Result | None]) -> None:
        self.running, error = None, None if task.cancelled() else task.exception()
        result = None if task.cancelled() or error else task.result()
        if not (result and result.status == "completed"):
            self.queue.hold()
            self.agent.ctx.need(Inbox).urgent = False  # what waits goes with the next turn, and starts none
        self.front_end.stopped(error)
        self.on_stop()
