"""Tells the model what did not survive when its session was resumed or forked."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable

import attrs

from dshconf.agent import Turn
from dshconf.kernel import Context
from dshconf.plugins.notices import warn
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage, NestedCall, UserMessage
from dshconf.session.log import Log
from dshconf.session.trust import FOREIGN
from dshconf.toolbox.recovery import never_started

_SOURCE = "resume"


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Resumed:
    """The row that tells a reopened session which of its tools lost their state."""

    notes: dict[str, str]  # by tool id

    def mount(self, ctx: Context) -> None:
        log, tools = ctx.need(Log), ctx.need(Config)["tools"]
        used: set[str] = set()  # since the model was last told
        unstarted = never_started(log, lambda _: False)  # they left no state, and may yet run
        for event in reversed(log.events):
            if isinstance(event, UserMessage) and event.source == _SOURCE:
                break
            if isinstance(event, AssistantMessage):
                used.update(call.meant.name for call in event.calls if call.id not in unstarted)
                unstarted = set()
            elif isinstance(event, NestedCall):
                used.add(event.call.meant.name)
        due = [
            note for key, note in self.notes.items() if note and key in tools and tools[key].get("name", key) in used
        ]

        async def tell(turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
            if due:
                log.append(UserMessage("\n".join(due), _SOURCE))
                due.clear()
            await proceed(turn)

        async def say_foreign(turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
            if foreign:
                warn(ctx, f"{FOREIGN} {foreign.pop()}")
            await proceed(turn)

        if due:
            ctx.wrap(Turn, tell)
        named = ctx.need(Config).tree.get("resume") or ctx.need(Config).tree.get("fork")
        if foreign := [re.sub(r"@\d+$", "", named)] if named and log.foreign == len(log.events) else []:
            ctx.wrap(Turn, say_foreign)
