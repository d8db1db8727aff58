"""The messages that the user typed while the agent was busy."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs

from dshconf.apps.conversation.pending import Pending, Queued, Unqueued
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, Step
from dshconf.models.base import ModelCall
from dshconf.session.events import Event, Image, UserMessage
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError
from dshconf.util.text import sendable


@attrs.define(eq=False)
class MessageQueue:
    """The row that keeps typed messages in the log until a step or a turn takes them."""

    pending: Pending = attrs.field(init=False)
    is_held: bool = True  # after a stop, a failure or a restart, nothing is sent until the user acts
    _due: set[int] = attrs.Factory(set)  # for the next step, although they were queued for later
    _posted: dict[int, UserMessage] = attrs.Factory(dict)  # in the inbox, for the step that is beginning
    _log: Log = attrs.field(init=False)
    _inbox: Inbox = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._log, self._inbox = ctx.need(Log), ctx.need(Inbox)
        self.pending = Pending(self._log.id)
        for event in self._log.events:
            self.pending.add(event)
        ctx.on(Event, self.pending.add)
        ctx.wrap(Step, self._step, order=Stage.GUARD)  # after limits and compaction, and before the user's hooks
        ctx.wrap(ModelCall, self._request, order=Stage.SYNC)

    @property
    def items(self) -> dict[int, Queued]:
        return self.pending.queue

    def add(self, text: str, images: Sequence[Image], steer: bool) -> None:
        """A steering message never overtakes those that were held: they go with it, in the order typed."""
        if self.is_held and steer:
            self._due.update(self.items)
        self._log.append(Queued(self._log.id, sendable(text), list(images), steer))
        self.is_held = False

    def hold(self) -> None:
        self.is_held = True
        self._due.clear()

    def remove(self, item: int) -> Queued:
        if not (queued := self.items.get(item)):
            raise ConfigError("that message is no longer in the queue")
        message = self._posted.pop(item, None)
        self._inbox.withdraw(message)
        self._log.append(Unqueued(item))
        return queued

    def next(self) -> Queued | None:
        """Take the message that opens the next turn."""
        ready = self._for_next_step() or ([] if self.is_held else list(self.items))
        return self.remove(ready[0]) if ready else None

    def _for_next_step(self) -> list[int]:
        return (
            [] if self.is_held else [item for item, queued in self.items.items() if queued.steer or item in self._due]
        )

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[Any]]) -> Any:
        for item in self._for_next_step():
            self._posted[item] = UserMessage(self.items[item].text, images=self.items[item].images)
            self._inbox.post(self._posted[item])
        try:
            return await proceed(step)
        finally:
            self._settle()

    async def _request(self, call: ModelCall, proceed: Callable[[ModelCall], Awaitable[Any]]) -> Any:
        if not call.request:
            self._settle()
        return await proceed(call)

    def _settle(self) -> None:
        """A posted message leaves the queue if the step took it, and otherwise leaves the inbox."""
        while self._posted:
            item, message = self._posted.popitem()
            if any(other is message for other in self._inbox.waiting):
                self._inbox.withdraw(message)
            else:
                self._log.append(Unqueued(item))
