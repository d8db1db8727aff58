"""The hook events of a session's course: its start and end, compaction, a failed turn, and waiting for the user."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import msgspec

from dshconf.agent import Agent, Closing, Turn
from dshconf.kernel import Context, Stage
from dshconf.models.base import ModelError
from dshconf.plugins.context.compaction import Compact
from dshconf.plugins.hooks.convention import Answer, Group
from dshconf.plugins.hooks.dispatch import LAST_SECONDS, Dispatcher
from dshconf.session.events import ApprovalAsked, Summary
from dshconf.session.log import Log
from dshconf.util.errors import Failure
from dshconf.util.text import first_line

_IDLE_SECONDS = 60.0
_ERRORS = {  # Claude Code's names for the kinds of `ModelError`
    "rate_limit": "rate_limit",
    "auth": "authentication_failed",
    "quota": "billing_error",
    "refused": "invalid_request",
    "overflow": "invalid_request",
    "server": "server_error",
}


@attrs.define(eq=False, repr=False)
class Lifecycle:
    """Fires the events that are about neither a prompt nor a call. `tell` passes their context on to the model."""

    ctx: Context
    dispatcher: Dispatcher
    hooks: dict[str, list[Group]]
    tell: Callable[[list[Answer]], None]
    _started: bool = False
    _idle: asyncio.Task[None] | None = None

    def listen(self) -> None:
        self.ctx.wrap(Turn, self._turn, order=Stage.HOOK - 1)
        self.ctx.wrap(Compact, self._compact, order=Stage.HOOK)
        self.ctx.wrap(Closing, self._closing, order=Stage.HOOK)
        self.ctx.on(ApprovalAsked, lambda asked: self.notify("permission_prompt", f"Allow this? {asked.action}"))
        self.ctx.effect(self._stop_idling)

    def notify(self, kind: str, message: str) -> None:
        """It holds nothing up. A subagent's requests reach the user through its parent, which notifies."""
        if self.hooks["Notification"] and not self._is_child:
            text = first_line(self.ctx.need(Log).secrets.mask(message), 200)
            facts = {"notification_type": kind, "title": "dshconf", "message": text}
            self.dispatcher.in_background(self._fire("Notification", facts, kind))

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        self._stop_idling()
        if not self._started:
            self._started = True
            await self._start()
        try:
            await proceed(turn)
        except ModelError as error:
            if not self._is_child:
                kind = _ERRORS.get(error.kind, "unknown")
                await self._fire("StopFailure", {"error": kind, "error_details": str(error)}, kind)
            raise
        finally:
            if self.hooks["Notification"] and not self.ctx.need(Agent).waits:  # a conversation, with a user
                self._idle = asyncio.create_task(self._notify_when_idle())

    async def _start(self) -> None:
        log = self.ctx.need(Log)
        if self._is_child:
            self.tell(await self._fire("SubagentStart", {"agent_id": log.id}))
        else:
            await self._session_start("resume" if log.inherited else "startup")

    async def _session_start(self, source: str) -> None:
        self.tell(await self._fire("SessionStart", {"source": source}, source))

    async def _compact(self, action: Compact, proceed: Callable[[Compact], Awaitable[Any]]) -> Summary | None:
        trigger = "manual" if action.is_manual else "auto"
        before = await self._fire("PreCompact", {"trigger": trigger, "custom_instructions": action.focus}, trigger)
        if blocking := next((answer for answer in before if answer.blocks), None):
            if action.is_manual:
                raise Failure(f"a PreCompact hook blocked it: {first_line(blocking.why, 500)}")
            return None
        summary: Summary | None = await proceed(action)
        if summary:
            await self._fire("PostCompact", {"trigger": trigger, "compact_summary": summary.text}, trigger)
            if not self._is_child:
                await self._session_start("compact")
        return summary

    async def _closing(self, closing: Closing, proceed: Callable[[Closing], Awaitable[None]]) -> None:
        self._stop_idling()
        if self._started and not self._is_child:
            await self.dispatcher.fire("SessionEnd", _brief(self.hooks["SessionEnd"]), {"reason": "other"}, ["other"])
        await self.dispatcher.close()  # while the guards are still mounted
        await proceed(closing)

    async def _notify_when_idle(self) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        self.notify("idle_prompt", "dshconf is waiting for your input")

    def _stop_idling(self) -> None:
        if self._idle:
            self._idle.cancel()

    async def _fire(self, event: str, facts: dict[str, Any], *names: str) -> list[Answer]:
        return await self.dispatcher.fire(event, self.hooks[event], facts, names)

    @property
    def _is_child(self) -> bool:
        return self.ctx.need(Log).is_subagent


def _brief(groups: list[Group]) -> list[Group]:
    """With a short timeout for each hook that has none of its own, since the user is waiting to leave."""
    replace = msgspec.structs.replace
    return [
        replace(group, hooks=[replace(hook, timeout=hook.timeout or LAST_SECONDS) for hook in group.hooks])
        for group in groups
    ]
