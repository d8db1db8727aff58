"""Says each thing once: again only when it changes or a summary has dropped it, and not again after a resume."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable
from typing import Any

import attrs

from dshconf.agent import Turn
from dshconf.kernel import Context, Stage
from dshconf.loop import Step
from dshconf.models.base import ModelCall
from dshconf.session.events import Event, EventDisplay, Summary, UserMessage, select
from dshconf.session.log import Log
from dshconf.util.text import sendable


class Briefed(Event, tag="context/briefed"):
    """What the message just before it told."""

    source: str
    digests: dict[str, str]  # by topic; empty for one that was withdrawn

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


@attrs.define(eq=False, repr=False)
class Briefing:
    """The topics that one row keeps the model told of."""

    gather: Callable[[], Awaitable[dict[str, str] | None]]  # how things stand, by topic; None if not known yet
    message: Callable[[dict[str, str], list[str]], str]  # for the new or changed topics, and those gone
    stale: bool = False  # gather before the next request, and not only when a turn begins
    topics: set[str] = attrs.Factory(set)  # all that were ever told
    _told: dict[str, tuple[int, str]] = attrs.Factory(dict)  # the message's seq and the digest, while it is in view
    _log: Log = attrs.field(init=False)
    _source: str = attrs.field(init=False)

    def mount(self, ctx: Context, rank: int) -> None:
        """A lower `rank` speaks first; it lies between 0 and 4."""
        self._log, self._source = ctx.need(Log), ctx.row.rpartition(".")[2]
        for briefed in select(self._log.events, Briefed):
            self._note(briefed)
        if summary := next(select(reversed(self._log.events), Summary), None):
            self._forget(summary)
        ctx.on(Summary, self._forget)
        ctx.wrap(Turn, self._tell_first, order=Stage.BRIEF + rank)
        ctx.wrap(Step, self._before, order=Stage.BRIEF + rank)  # before compaction, which then counts it
        ctx.wrap(ModelCall, self._before, order=Stage.BRIEF + rank)  # and after

    def _note(self, briefed: Briefed) -> None:
        if briefed.source == self._source:
            self._told |= {topic: (briefed.seq - 1, digest) for topic, digest in briefed.digests.items()}
            self.topics.update(briefed.digests)

    def _forget(self, summary: Summary) -> None:
        self._told = {topic: told for topic, told in self._told.items() if told[0] > summary.through}
        self.stale = True

    async def _tell_first(self, action: Any, proceed: Callable[[Any], Awaitable[Any]]) -> Any:
        await self._tell()
        return await proceed(action)

    def _before(self, action: Any, proceed: Callable[[Any], Awaitable[Any]]) -> Awaitable[Any]:
        is_due = self.stale and not getattr(action, "request", None)
        return self._tell_first(action, proceed) if is_due else proceed(action)

    async def _tell(self) -> None:
        if (gathered := await self.gather()) is None:
            return
        now = {sendable(topic): sendable(text) for topic, text in gathered.items()}
        self.stale = False
        told = {topic: digest for topic, (_, digest) in self._told.items() if digest}
        digests = {topic: hashlib.sha256(text.encode()).hexdigest()[:16] for topic, text in now.items()}
        changed = {topic: text for topic, text in now.items() if told.get(topic) != digests[topic]}
        gone = [topic for topic in told if topic not in now]
        if (changed or gone) and (text := self.message(changed, gone).strip()):
            self._log.append(UserMessage(text, self._source))
            said = {topic: digests.get(topic, "") for topic in (*changed, *gone)}
            self._note(self._log.append(Briefed(self._source, said)))
