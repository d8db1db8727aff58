"""From the events of a stream to one reply: what the protocols share."""

from __future__ import annotations

import abc
import itertools
import json
import os
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from dshconf.models.base import Delta, ModelError
from dshconf.models.failures import outcome_of
from dshconf.session.events import AssistantMessage, Call, ToolResult, Usage
from dshconf.session.history import Request
from dshconf.util.text import sendable

T = TypeVar("T")

ANY_JSON = msgspec.json.Decoder()
MAX_DEPTH = 200  # of an event; parts of it are logged and sent back, which a deeper one could make fail
_NOT_A_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^][{}"]+', re.DOTALL)


class Assembler(abc.ABC):
    """Builds one reply from the events of its stream."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.progress = 0  # counts any other output, such as pieces of arguments, for the stall timer
        self.done = False  # the stream's last event has come
        self.finish = ""  # why the reply ended, in the provider's word
        self.served = ""

    @abc.abstractmethod
    def feed(self, data: bytes) -> None: ...

    @abc.abstractmethod
    def reply(self) -> AssistantMessage:
        """Called once the stream has ended. The caller judges `finish`."""

    def take(self, events: Iterable[bytes]) -> Delta:
        """Feed events that came together. What they add is returned, and kept in one piece to save memory."""
        texts, thoughts = len(self.text), len(self.reasoning)
        for data in events:
            if not self.done:
                self.feed(data)
        return Delta(_joined(self.text, texts), _joined(self.reasoning, thoughts))

    def finished(self, reason: str | None) -> None:
        """A gateway's closing `stop` does not undo what the model's own server said before it."""
        if reason and outcome_of(self.finish) == "stop":
            self.finish = reason

    def message(self, calls: Iterable[Call], usage: Usage, opaque: dict[str, Any]) -> AssistantMessage:
        return AssistantMessage(
            text=sendable("".join(self.text)),
            reasoning=sendable("".join(self.reasoning)),
            calls=self._distinct(calls),
            finish="length" if outcome_of(self.finish) == "length" else "stop",
            usage=Usage(*(count if 0 <= count < 1 << 53 else 0 for count in msgspec.structs.astuple(usage))),
            served=self.served,
            opaque=opaque,
        )

    def _distinct(self, calls: Iterable[Call]) -> list[Call]:
        """Ids must exist and differ, also from those of the step before: some servers count from 0 in each reply."""
        earlier = itertools.takewhile(lambda m: isinstance(m, ToolResult), reversed(self.request.messages))
        taken = {"", *(result.call for result in earlier if isinstance(result, ToolResult))}
        distinct = []
        for call in calls:
            call_id = new_call_id() if call.id in taken or not call.id.isprintable() else call.id
            taken.add(call_id)
            distinct.append(Call(call_id, sendable(call.name) or "unnamed", sendable(call.arguments) or "{}"))
        return distinct


def _joined(pieces: list[str], start: int) -> str:
    if text := "".join(pieces[start:]):
        pieces[start:] = [text]
    return text


def new_call_id() -> str:
    return f"call_{os.urandom(8).hex()}"


def decode_event(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    if len(data) > 2 * MAX_DEPTH and _is_too_deep(data):
        raise ModelError("refused", f"one event of the model's stream is nested over {MAX_DEPTH} levels deep")
    try:
        try:
            return decoder.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):  # such as half of a surrogate pair
            return decoder.decode(sendable(json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ModelError("server", f"the stream holds an unreadable event ({error}): {data[:200]!r}") from error


def _is_too_deep(data: bytes) -> bool:
    if data.count(b"{") + data.count(b"[") <= MAX_DEPTH:
        return False
    depths = itertools.accumulate(1 if bracket in b"[{" else -1 for bracket in _NOT_A_BRACKET.sub(b"", data))
    return any(depth > MAX_DEPTH for depth in depths)


class TokenDetails(msgspec.Struct):
    """How both of OpenAI's protocols break down a count."""

    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


def usage_of(
    read: int | None, written: int | None, of_read: TokenDetails | None, of_written: TokenDetails | None
) -> Usage:
    cache, thought = of_read or TokenDetails(), (of_written or TokenDetails()).reasoning_tokens
    return Usage(read or 0, written or 0, cache.cached_tokens or 0, cache.cache_write_tokens or 0, thought or 0)
