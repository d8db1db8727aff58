"""Shortens old tool results, then summarises, before the window fills or when the provider says that it has."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

import attrs

from dshconf.commands import Command, Commands
from dshconf.kernel import Action, Context, Stage
from dshconf.loop import Step
from dshconf.models.base import Model, ModelCall, ModelError
from dshconf.plugins.context.cutting import fair_share, is_typed, shortened, tail_start, total
from dshconf.plugins.context.gauge import Gauge, length, weight
from dshconf.plugins.context.summary import Summariser
from dshconf.session.events import AssistantMessage, Event, Message, Pruned, Summary, ToolResult, UserMessage, select
from dshconf.session.log import Log
from dshconf.util.text import render, sendable

_SHARE = [attrs.validators.gt(0), attrs.validators.le(1)]
_WORTHWHILE = 0.1  # of the capacity: while the request still fits, less than this is not summarised
_SHORTEST_SUMMARY = 400  # bytes


@attrs.define(eq=False, repr=False)
class Compact(Action[Summary | None]):
    """Replacing the oldest messages with a summary. It gives the summary, if one was logged."""

    is_manual: bool = False
    focus: str = ""  # what the user wants kept


@attrs.define(kw_only=True, eq=False, repr=False)
class Compaction:
    """The row that keeps requests inside the window. The shares are of the room: the window less the reply's part."""

    trigger: float = attrs.field(validator=_SHARE)
    target: float = attrs.field(validator=_SHARE)  # pruning is enough if it gets down to this
    keep: float = attrs.field(validator=_SHARE)  # the newest messages, which stay as they are
    summary: float = attrs.field(validator=_SHARE)
    summary_bytes: int = attrs.field(validator=attrs.validators.gt(0))
    result_bytes: int = attrs.field(validator=attrs.validators.gt(0))  # what is left of an old result
    reserve: int = attrs.field(validator=attrs.validators.ge(0))
    use_model: bool = True
    recoveries: int = attrs.field(validator=attrs.validators.ge(0))  # from overflow errors, in one step
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _log: Log = attrs.field(init=False)
    _gauge: Gauge = attrs.field(init=False)
    _summariser: Summariser = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._ctx, self._log, self._gauge = ctx, ctx.need(Log), Gauge(ctx.need(Model), self.reserve)
        self._summariser = Summariser(ctx, self.notes, self.use_model, list(filter(is_typed, self._log.events)))
        for event in self._log.events:
            self._gauge.add(event)
        ctx.on(Event, self._gauge.add)
        ctx.on(UserMessage, self._summariser.hear)
        ctx.provide(Gauge, self._gauge)
        ctx.wrap(Step, self._step, order=Stage.FIT)
        ctx.wrap(ModelCall, self._call, order=Stage.PREPARE)
        about = "replace the conversation with a summary, to free the context"
        ctx.need(Commands).add(Command("compact", "[WHAT TO KEEP]", about, self._command), ctx)

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        if self._gauge.fraction > self.trigger:
            await self._compact(self._gauge.capacity)
        return await proceed(step)

    async def _call(
        self, call: ModelCall, proceed: Callable[[ModelCall], Awaitable[AssistantMessage]]
    ) -> AssistantMessage:
        attempt = 0
        while True:
            try:
                return await proceed(call)
            except ModelError as error:
                if call.request or error.kind != "overflow":
                    raise
                attempt, before = attempt + 1, self._gauge.size
                if attempt <= self.recoveries:  # the window is not what the config says, so go by what was refused
                    await self._compact(min(self._gauge.capacity, before * 0.8**attempt))
                if self._gauge.size >= before:
                    advice = "send less at once, or check model.context_window and model.max_tokens"
                    raise ModelError("overflow", f"{error}\nThe request cannot be made to fit: {advice}.") from error

    async def _compact(self, capacity: float) -> None:
        """Make the next request take well under `capacity` bytes."""
        gauge, history = self._gauge, self._log.history
        target = min(self.target, self.trigger * 0.75) * capacity
        keep = min(self.keep * min(capacity, total(history.messages)), target / 2)  # the prompt may be most of it
        old = history.messages[: tail_start(history, keep, capacity / 3)]
        texts = self._pruned(old, self.result_bytes)
        saved = sum(weight(message) - length(texts[message.seq]) for message in old if message.seq in texts)
        # What plugins said is likely to be said again, so dropping it gains nothing.
        gain = total(message for message in old if is_typed(message) or not isinstance(message, UserMessage))
        if texts and gauge.size - saved <= target:
            self._log.append(Pruned(texts))
        elif gain > (0 if gauge.size > capacity else _WORTHWHILE * capacity):
            limit = max(min(self.summary * capacity, self.summary_bytes, total(old) / 2), _SHORTEST_SUMMARY)
            await self._summarise(Compact(), old, limit, capacity)
        if gauge.size > self.trigger * capacity:  # even the newest results are too much
            sizes = [weight(result) for result in select(history.messages, ToolResult)]
            share = fair_share(sizes, target - gauge.size + sum(sizes))
            if texts := self._pruned(history.messages, max(share, self.result_bytes)):
                self._log.append(Pruned(texts))

    async def _summarise(self, action: Compact, old: Sequence[Message], limit: float, capacity: float) -> None:
        async def write(action: Compact) -> Summary | None:
            summary = await self._summariser.summary(old, limit, capacity, action.focus)
            return self._log.append(summary) if action.is_manual or length(summary.text) < total(old) else None

        await self._ctx.perform(action, write)

    def _pruned(self, messages: Sequence[Message], limit: float) -> dict[int, str]:
        texts = {}
        for result in select(messages, ToolResult):
            if length(result.text) > limit or (result.images and weight(result) > limit):
                gap = render(self.notes["pruned"], images=len(result.images))
                text = shortened(result.text + gap * bool(result.images), limit, gap)
                if result.images or text != result.text:
                    texts[result.seq] = text
        return texts

    async def _command(self, focus: str) -> str:
        gauge, history = self._gauge, self._log.history
        old, before = history.messages[: tail_start(history, 0, 0)], gauge.tokens
        if not any(select(old, AssistantMessage)):
            return "There is nothing to compact yet."
        limit = max(min(self.summary * gauge.capacity, self.summary_bytes), _SHORTEST_SUMMARY)
        await self._summarise(Compact(True, sendable(focus)), old, limit, gauge.capacity)
        self._log.sync()
        return f"A summary replaced {len(old)} messages: from about {before:,} tokens to {gauge.tokens:,}."
