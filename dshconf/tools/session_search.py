"""The `search_sessions` tool."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Iterable, Iterator

import attrs

from dshconf.kernel import Context
from dshconf.session import search, store
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage, Event, NestedResult, ToolResult, UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import Tool, ToolError
from dshconf.util.secrets import head
from dshconf.util.threads import in_daemon_thread

_LONGEST_QUERY = 500  # characters
_PLACE = re.compile(r"([\w-]+):(\d{1,12})(?:\+(\d{1,12}))?")  # a session, an event, and characters into it


@attrs.define(kw_only=True, eq=False)
class SearchSessions(Tool):
    """The tool that finds and reads messages which are not in the model's context."""

    read_only = True
    call_kind = "search"

    max_sessions: int = attrs.field(validator=attrs.validators.gt(0))
    max_matches: int = attrs.field(validator=attrs.validators.gt(0))
    per_session: int = attrs.field(validator=attrs.validators.gt(0))
    max_output: int = attrs.field(validator=attrs.validators.ge(1000))  # characters
    _log: Log = attrs.field(init=False)
    _workspace: str = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._log, self._workspace = ctx.need(Log), ctx.need(Config)["workspace"]
        super().mount(ctx)

    async def __call__(self, query: str | None = None, at: str | None = None) -> str:
        await self._log.secrets.update()
        if at:
            return await in_daemon_thread(lambda: self._read(at.strip()))
        if not (words := search.words_of(query or "")) or len(query or "") > _LONGEST_QUERY:
            raise ToolError(self.note("empty", longest=_LONGEST_QUERY), cause="bad_arguments")
        lines = await in_daemon_thread(lambda: list(itertools.islice(self._matches(words), self.max_matches + 1)))
        lines[self.max_matches :] = [self.note("more")] * (len(lines) > self.max_matches)
        return "\n".join(lines) or self.note("none")

    def _earlier(self) -> Iterator[store.Entry]:
        ours = (one for one in store.entries() if one.workspace == self._workspace and not one.is_subagent)
        return itertools.islice((entry for entry in ours if entry.id != self._log.id), self.max_sessions)

    def _text(self, event: Event) -> str:
        """Masked before anything is cut from it, since an earlier session may not have known a secret."""
        return "" if isinstance(event, NestedResult) else self._log.secrets.mask("\n".join(search.said(event)).strip())

    def _matches(self, words: list[str]) -> Iterator[str]:
        """The newest sessions first. A fork repeats its parent's events, which are given once."""
        events = self._log.events[:]
        in_view = {message.seq for message in self._log.history.messages if message is events[message.seq]}
        seen = {(seq, events[seq].time) for seq in in_view}
        own: tuple[str, Iterable[Event]] = self._log.id, events
        others = ((entry.id, search.candidates(entry.path, words)) for entry in self._earlier())
        for session, candidates in itertools.chain([own], others):
            found = 0
            for event in candidates:
                if (key := (event.seq, event.time)) in seen:
                    continue
                folded = (text := self._text(event)).casefold()
                if all(word in folded for word in words):
                    seen.add(key)
                    if (found := found + 1) > self.per_session:
                        yield self.note("more")
                        break
                    day, is_own = time.strftime("%Y-%m-%d", time.localtime(event.time)), session == self._log.id
                    place, text = f"{session}:{event.seq}", search.around(text, words)
                    yield self.note("match", place=place, own=is_own, day=day, role=_role(event), text=text)

    def _read(self, place: str) -> str:
        found = _PLACE.fullmatch(place)
        events: Iterable[Event] = ()
        if found and found[1] == self._log.id:
            events = self._log.events[:]
        elif found and (entry := next((entry for entry in self._earlier() if entry.id == found[1]), None)):
            events = search.candidates(entry.path, [""])
        lines, room = [], self.max_output
        for event in events:
            assert found
            start = int(found[3] or 0) if event.seq == int(found[2]) else 0
            if event.seq >= int(found[2]) and (text := self._text(event)[start:]):
                here, part = f"{found[1]}:{event.seq}", head(text, max(room, 0))
                lines += [self.note("message", place=here, role=_role(event), text=part)] * bool(part)
                if part != text:
                    lines.append(self.note("next", place=f"{here}+{start + len(part)}"))
                    break
                room -= len(lines[-1])
        if not lines:
            raise ToolError(self.note("unknown", place=place[:80]), cause="not_found")
        return "\n".join(lines)


def _role(event: Event) -> str:
    roles = {AssistantMessage: "assistant", ToolResult: "result"}
    return event.source if isinstance(event, UserMessage) else roles[type(event)]
