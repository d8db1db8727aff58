"""The `search_sessions` tool."""

from __future__ import annotations

import functools
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.session import search, store
from dshconf.session.config import Config, checkout_of
from dshconf.session.events import AssistantMessage, Event, NestedResult, ToolResult, UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import Tool, ToolError
from dshconf.tools.closed_calls import ClosedCalls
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
    _ctx: Context = attrs.field(init=False)
    _log: Log = attrs.field(init=False)
    _workspace: str = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._ctx, self._log, self._workspace = ctx, ctx.need(Log), ctx.need(Config)["workspace"]
        super().mount(ctx)

    async def __call__(self, query: str | None = None, at: str | None = None) -> str:
        await self._log.secrets.update()
        closed = await ClosedCalls.of(self._ctx)
        if at:
            return await in_daemon_thread(lambda: self._read(at.strip(), closed))
        if not (words := search.words_of(query or "")) or len(query or "") > _LONGEST_QUERY:
            raise ToolError(self.note("empty", longest=_LONGEST_QUERY), cause="bad_arguments")
        matches = itertools.islice(self._matches(words, closed), self.max_matches + 1)
        lines = await in_daemon_thread(lambda: list(matches))
        lines[self.max_matches :] = [self.note("more")] * (len(lines) > self.max_matches)
        return "\n".join(lines) or self.note("none")

    def _earlier(self) -> Iterator[store.Entry]:
        """Subagents are not counted, or one session's could crowd out all the rest."""
        checkout, count = checkout_of(self._workspace), 0
        for entry in store.entries():
            if checkout_of(entry.workspace) == checkout and entry.id != self._log.id:
                if (count := count + (not entry.is_subagent)) > self.max_sessions:
                    return
                yield entry

    def _text(self, event: Event, is_closed: Callable[[str], bool] = lambda call: False) -> str:
        """Masked before anything is cut from it, since an earlier session may not have known a secret."""
        if isinstance(event, NestedResult) or (isinstance(event, ToolResult) and is_closed(event.call)):
            return ""
        if isinstance(event, AssistantMessage):  # an edit's arguments hold the file's text too
            event = msgspec.structs.replace(event, calls=[call for call in event.calls if not is_closed(call.id)])
        return self._log.secrets.mask("\n".join(search.said(event)).strip())

    def _closed_in(self, entry: store.Entry | None, closed: ClosedCalls | None) -> Callable[[str], bool]:
        """The test for a call of that session, or else of this one. A log's calls are read when it is first used."""

        @functools.cache
        def test(closed: ClosedCalls) -> Callable[[str], bool]:
            events = search.candidates(entry.path, ["arguments"]) if entry else self._log.events[:]
            return closed.among(events, entry.workspace if entry else self._workspace, self.name)

        return lambda call: closed is not None and test(closed)(call)

    def _matches(self, words: list[str], closed: ClosedCalls | None) -> Iterator[str]:
        """The newest sessions first. A fork repeats its parent's events, which are given once."""
        events = self._log.events[:]
        in_view = {message.seq for message in self._log.history.messages if message is events[message.seq]}
        seen = {(seq, events[seq].time) for seq in in_view}

        def holds_all(text: str) -> bool:
            return all(map(text.casefold().__contains__, words))

        for entry in itertools.chain([None], self._earlier()):
            session, is_closed, found = (entry or self._log).id, self._closed_in(entry, closed), 0
            for event in search.candidates(entry.path, words) if entry else events:
                if (key := (event.seq, event.time)) in seen:
                    continue
                if holds_all(self._text(event)) and holds_all(text := self._text(event, is_closed)):
                    seen.add(key)
                    if (found := found + 1) > self.per_session:
                        yield self.note("more")
                        break
                    day, is_own = time.strftime("%Y-%m-%d", time.localtime(event.time)), session == self._log.id
                    place, text = f"{session}:{event.seq}", search.around(text, words)
                    yield self.note("match", place=place, own=is_own, day=day, role=_role(event), text=text)

    def _read(self, place: str, closed: ClosedCalls | None) -> str:
        found, entry = _PLACE.fullmatch(place), None
        events: Iterable[Event] = ()
        if found and found[1] == self._log.id:
            events = self._log.events[:]
        elif found and (entry := next((entry for entry in self._earlier() if entry.id == found[1]), None)):
            events = search.candidates(entry.path, [""])
        lines, room, is_closed = [], self.max_output, self._closed_in(entry, closed)
        for event in events:
            assert found
            start = int(found[3] or 0) if event.seq == int(found[2]) else 0
            if event.seq >= int(found[2]) and (text := self._text(event, is_closed)[start:]):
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
