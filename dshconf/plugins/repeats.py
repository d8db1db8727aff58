"""Reminds the model when it keeps making the same call and getting the same result."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.loop import Inbox, Step
from dshconf.session.events import AssistantMessage, Call, ToolResult, TurnStart, UserMessage, select
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.util.text import render, sendable


@attrs.define(kw_only=True, eq=False, repr=False)
class Repeats:
    """The row that posts a reminder after each run of identical steps."""

    every: int = attrs.field(validator=attrs.validators.gt(1))  # steps in a row
    exempt: list[str] = attrs.Factory(list)  # tools that are meant to be called again
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _streaks: dict[tuple[str, bytes, str], int] = attrs.field(init=False, factory=dict)

    def mount(self, ctx: Context) -> None:
        ctx.need(Log), ctx.need(Toolbox)
        self._ctx = ctx
        ctx.on(TurnStart, lambda _: self._streaks.clear())
        ctx.wrap(Step, self._count)

    async def _count(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        reply = await proceed(step)
        self._streaks = {key: self._streaks.get(key, 0) + 1 for key in outcomes(self._ctx.need(Log), reply)}
        for (name, *_), times in self._streaks.items():
            if times % self.every == 0 and not self._is_exempt(name):
                text = render(self.notes["reminder"], tool=name, times=times)
                self._ctx.need(Inbox).post(UserMessage(sendable(text), "repeats"))
                break
        return reply

    def _is_exempt(self, name: str) -> bool:
        tool = self._ctx.need(Toolbox).tools.get(name)
        return tool is not None and tool.is_named(*self.exempt)


def outcomes(log: Log, reply: AssistantMessage) -> list[tuple[str, bytes, str]]:
    """The tool, the arguments and the result of each call of the newest reply, equal for a call that is repeated."""
    results = {result.call: result for result in select(log.events[reply.seq :], ToolResult)}
    return [(call.name, _canonical(call), _gist(results[call.id])) for call in reply.calls if call.id in results]


def _gist(result: ToolResult) -> str:
    return "".join([result.text, *(image.data for image in result.images)])


def _canonical(call: Call) -> bytes:
    try:
        return msgspec.json.encode(msgspec.json.decode(call.arguments), order="sorted")
    except (msgspec.DecodeError, RecursionError):
        return call.arguments.encode()
