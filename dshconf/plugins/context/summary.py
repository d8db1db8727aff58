"""The message that stands in for the oldest ones: written by the model if it can, or else without it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import attrs

from dshconf.kernel import Context
from dshconf.loop import ask
from dshconf.models.base import ModelCall, ModelError
from dshconf.plugins.context.cutting import fair_share, is_typed, shortened, total
from dshconf.plugins.context.gauge import length
from dshconf.session.events import AssistantMessage, Call, Message, NestedCall, Spend, Summary, ToolResult, UserMessage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.util.text import render, sendable

_OUTAGES = ("auth", "quota", "transport", "rate_limit")  # the next request would fail too, so nothing is given up
_LINE = 200  # bytes of a message in a record, at the least
_WORD = 8  # bytes
_REQUESTS = 8  # the user's messages that are quoted


@attrs.define(eq=False, repr=False)
class Summariser:
    """Writes the summary that replaces the oldest messages."""

    ctx: Context
    notes: dict[str, str]
    use_model: bool
    typed: list[UserMessage] = attrs.Factory(list)  # all that the user has said
    _bodies: dict[int, str] = attrs.Factory(dict)  # the newest summary without its frame, by its seq
    _kept: dict[str, tuple[int, str]] = attrs.Factory(dict)  # by tool: the seq of a result, and what lasts of it
    _read: int = 0  # the events before this one are in `_kept`

    def hear(self, message: UserMessage) -> None:
        if is_typed(message):
            self.typed.append(message)

    async def summary(self, span: Sequence[Message], limit: float, capacity: float, focus: str = "") -> Summary:
        """Its text stays near `limit` bytes, and a request for it within `capacity`."""
        through = span[-1].seq
        typed = [message.text for message in self.typed if message.seq <= through]
        typed = typed[:1] + typed[1:][1 - _REQUESTS :]
        lasting = self._lasting(through)
        share = fair_share(map(length, typed + lasting), limit / 2)
        requests, kept = ([self._short(text, share) for text in texts] for texts in (typed, lasting))
        limit -= sum(map(length, requests + kept))
        written = await self._ask(span, limit, capacity, focus) if self.use_model else ""
        body = self._short(written, limit) or self._record(span, limit, _LINE)
        self._bodies = {through: body}
        text = render(self.notes["summary"], requests=requests, kept=kept, summary=body, by_model=bool(written))
        return Summary(through, sendable(text))

    def _lasting(self, through: int) -> list[str]:
        """What the tools want kept, such as the task list, unless a newer call stays in view."""
        events, tools = self.ctx.need(Log).events, self.ctx.need(Toolbox).tools
        calls: dict[str, Call] = {}
        for event in events[self._read :]:
            if isinstance(event, AssistantMessage):
                calls = {call.id: call.meant for call in event.calls if call.meant.name in tools}
                self._read = event.seq  # its results may be yet to come
            elif isinstance(event, NestedCall) and event.call.meant.name in tools:
                calls[event.call.id] = event.call.meant
            elif isinstance(event, ToolResult) and not event.is_error and (call := calls.get(event.call)):
                text = tools[call.name].lasting(call, event)
                self._kept |= {} if text is None else {call.name: (event.seq, text)}
        return [text for seq, text in self._kept.values() if text and seq <= through]

    async def _ask(self, span: Sequence[Message], limit: float, capacity: float, focus: str) -> str:
        instruction = render(self.notes["summarise"], words=max(int(limit / _WORD), 20), focus=focus)
        for request in self._requests(span, instruction, capacity):
            try:
                reply = await ask(self.ctx, ModelCall(request))
            except ModelError as error:
                if error.kind in _OUTAGES:
                    raise
                if error.kind == "overflow":
                    continue
                break
            self.ctx.need(Log).append(Spend("summary", reply.usage, reply.cost))
            if reply.text.strip() and not reply.calls:
                return reply.text.strip()
        return ""

    def _requests(self, span: Sequence[Message], instruction: str, capacity: float) -> Iterator[Request]:
        """First the conversation as it was sent, which the provider has cached; then ever shorter records of it."""
        header = self.ctx.need(Log).history.header
        if total(span) + length(instruction) + length(header.system) + length(repr(header.tools)) <= capacity:
            yield Request(header.system, header.tools, [*span, UserMessage(instruction, "summary")])
        for limit in (capacity / 2, capacity / 8):
            line = max(fair_share((length(_said(message)) for message in span), limit * 0.8), _LINE)
            text = render(self.notes["record"], record=self._record(span, limit, line))
            yield Request(header.system, [], [UserMessage(f"{text}\n\n{instruction}", "summary")])

    def _record(self, span: Sequence[Message], limit: float, line: float) -> str:
        """The earlier summary, then the newest messages that fit, each cut to `line` bytes."""
        earlier, lines = "", []
        if isinstance(first := span[0], UserMessage) and first.source == "summary":
            earlier, span = self._short(self._bodies.get(first.seq, first.text), limit * 0.6), span[1:]
        limit -= length(earlier)
        for message in reversed(span):
            role = getattr(message, "source", "result" if isinstance(message, ToolResult) else "assistant")
            entry = render(self.notes["line"], role=role, text=self._short(_said(message), line))
            if (limit := limit - length(entry) - 1) < 0:
                lines.append(self.notes["gap"].strip())
                break
            lines.append(entry)
        return "\n".join([earlier, *reversed(lines)]).strip()

    def _short(self, text: str, limit: float) -> str:
        return shortened(text, limit, self.notes["gap"])


def _said(message: Message) -> str:
    calls = message.calls if isinstance(message, AssistantMessage) else []
    return " ".join([message.text, *(f"{call.name}({call.arguments})" for call in calls)]).strip()
