"""Keeps a session going after the provider has rejected something in its history."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterator

import attrs

from dshconf.kernel import Context, Stage
from dshconf.models.base import Delta, ModelCall, ModelError
from dshconf.session.events import AssistantMessage, Message, ToolResult, TurnEnd, UserMessage, Withheld, select
from dshconf.session.history import withhold
from dshconf.session.log import Log
from dshconf.util.text import sendable

_ABOUT_IMAGES = re.compile("image|vision|multi.?modal|media", re.IGNORECASE)
_ABOUT_REASONING = re.compile("signature|encrypted|(thinking|reasoning)`? (block|item)", re.IGNORECASE)


@attrs.define(kw_only=True, eq=False, repr=False)
class Rejections:
    """The row that finds what a provider rejects, by asking without it, and leaves that out from then on.

    A suspect is logged as `Withheld` only once a request without it has succeeded, so a wrong guess loses nothing.
    """

    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _log: Log = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._ctx, self._log = ctx, ctx.need(Log)
        ctx.wrap(ModelCall, self._call, order=Stage.DEFAULT - 10)  # outside retries, inside what adds messages

    async def _call(
        self, call: ModelCall, proceed: Callable[[ModelCall], Awaitable[AssistantMessage]]
    ) -> AssistantMessage:
        try:
            return await proceed(call)
        except ModelError as error:
            # A request of too many bytes is first left to compaction, which spares what is new.
            if call.request or not error.rejected or (error.kind == "overflow" and not self._earlier_refusal()):
                raise
            request, tried = self._log.history.request(), [Withheld({})]
            for suspect in self._suspects(str(error)):
                if suspect in tried:
                    continue
                tried.append(suspect)
                try:
                    reply = await proceed(
                        ModelCall(attrs.evolve(request, messages=withhold(request.messages, suspect)))
                    )
                except ModelError as again:
                    if again.rejected:
                        continue
                    raise
                suspect.reason = sendable(str(error))
                self._log.append(suspect)
                self._ctx.emit(Delta(reply.text, reply.reasoning))
                return reply
            raise

    def _suspects(self, complaint: str) -> Iterator[Withheld]:
        """The smallest loss first. Text is given up only if the turn before was refused as well."""
        messages = self._log.history.messages
        reply = next(select(reversed(messages), AssistantMessage), None)
        new = [message for message in messages if not reply or message.seq > reply.seq]
        refusal = self._earlier_refusal()
        yield self._without_images(new)
        if refusal or _ABOUT_IMAGES.search(complaint):
            yield self._without_images(messages)
        if refusal or _ABOUT_REASONING.search(complaint):
            yield Withheld({}, reasoning=any(said.opaque for said in select(messages, AssistantMessage)))
        if not refusal:
            return
        refused = [message for message in new if message.seq < refusal.seq]
        yield self._without([*select(refused, ToolResult)])
        if any(said.source == "user" and said.seq > refusal.seq for said in select(new, UserMessage)):
            yield self._without([m for m in refused if not isinstance(m, UserMessage) or m.source == "user"])
            yield self._without(refused)
            yield self._without([*refused, reply] if reply else refused)
        yield self._without([*select(messages, ToolResult)])

    def _earlier_refusal(self) -> TurnEnd | None:
        """The end of the newest turn that was refused, if no reply has come since."""
        for event in reversed(self._log.events):
            if isinstance(event, AssistantMessage):
                break
            if isinstance(event, TurnEnd) and event.cause in ("refused", "overflow"):
                return event
        return None

    def _without_images(self, messages: list[Message]) -> Withheld:
        illustrated = (said for said in messages if not isinstance(said, AssistantMessage) and said.images)
        return Withheld({said.seq: f"{said.text}\n{self.notes['image']}".lstrip("\n") for said in illustrated})

    def _without(self, messages: list[Message]) -> Withheld:
        return Withheld({message.seq: self.notes["message"] for message in messages})
