"""A local server's real context window, and the signs that it dropped part of a request to fit it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import attrs
import msgspec

from dshconf.models.base import ModelError
from dshconf.models.encoding import is_object
from dshconf.session.events import AssistantMessage, Message, UserMessage
from dshconf.session.history import Request

Ask = Callable[[str, dict[str, Any] | None], Awaitable[Any]]  # a path and a body to post; gives JSON, or None

_WORD = re.compile(r"[A-Za-z]+|[0-9]+|[^\x00-\x7f]{1,4}")  # each takes at least a token
_FRAME = 50  # tokens that a template may put around a message


class WindowQuery(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """Where a server states the window that it runs a model with. The paths start beside `/v1`."""

    path: str
    field: str
    load: str | None = None  # posting the model's name here loads it, if `path` does not list it yet
    remedy: str = ""  # how the user enlarges the window

    async def window(self, name: str, ask: Ask) -> int | None:
        if (listing := await ask(self.path, None)) is None:
            return None
        if not self._find(listing, name) and self.load:
            await ask(self.load, {"model": name})
            listing = await ask(self.path, None)
        return self._find(listing, name)

    def _find(self, listing: Any, name: str) -> int | None:
        entries = listing.get("models", listing.get("data")) if isinstance(listing, dict) else None
        if isinstance(entries, list):
            listing = [entry for entry in entries if isinstance(entry, dict) and _may_answer(entry, name.lower())]
        return min(_numbers(listing, self.field), default=None)


def _may_answer(entry: dict[str, Any], name: str) -> bool:
    if name in ("", "default"):  # LM Studio also lists the embedding model that it has loaded, whose window is small
        return not str(entry.get("type")).startswith("embedding")
    return str(entry.get("id") or entry.get("name")).lower() in (name, f"{name}:latest")


def _numbers(node: Any, field: str) -> Iterator[int]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict) and isinstance(value := node.get(field), int) and value > 0:
            yield value
        waiting += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


@attrs.define(eq=False, repr=False)
class TruncationCheck:
    """Compares the tokens that a server says it read with the fewest that the request can have."""

    _last: Request | None = None  # the newest request that was read whole
    _tokens: int = 0  # of that

    def is_truncated(self, request: Request, read: int, window: int) -> bool:
        if (added := self._added(request)) is None:
            known, tools = 0, msgspec.json.encode(request.tools).decode()
            texts = [request.system, *map(_text, request.messages)]
        else:
            known, tools, texts = self._tokens, "", [*map(_text, added)]
        most = known + sum(len(text.encode(errors="replace")) // 2 + _FRAME for text in (tools, *texts))
        if read and most > window:
            fewest = known + sum(map(_fewest_tokens, texts))  # without the tools, which some templates leave out
            if read < fewest or read >= window - 1 or fewest + _fewest_tokens(tools) > window:
                return True
        self._last, self._tokens = request if read else None, read
        return False

    def _added(self, request: Request) -> list[Message] | None:
        """The messages since the last request, if the server must have read all of that again."""
        last = self._last
        if not last or attrs.evolve(request, messages=request.messages[: len(last.messages)]) != last:
            return None
        added = list(request.messages[len(last.messages) :])
        has_thought = any(isinstance(message, AssistantMessage) and message.reasoning for message in last.messages)
        # Templates drop the reasoning of earlier turns.
        return None if has_thought and any(isinstance(message, UserMessage) for message in added) else added


@attrs.define(eq=False, repr=False)
class ServerWindow:
    """The window that a server has stated. Of several queries, the first that gives one is kept."""

    queries: list[WindowQuery]
    tokens: int | None = None
    _truncation: TruncationCheck = attrs.Factory(TruncationCheck)
    _asks_again: bool = True

    async def update(self, name: str, ask: Ask) -> None:
        found = await asyncio.gather(*(query.window(name, ask) for query in self.queries))
        self.tokens = next(filter(None, found), None)
        self._asks_again = not self.tokens
        if self.tokens:
            self.queries = [self.queries[found.index(self.tokens)]]

    async def after_reply(self, name: str, ask: Ask) -> None:
        """The reply may be what loaded the model. A server that still fits none of several queries is asked no more."""
        if self._asks_again and self.queries:
            await self.update(name, ask)
            self._asks_again, self.queries = False, self.queries if len(self.queries) == 1 else []

    def check(self, request: Request, read: int) -> None:
        """Raise `ModelError` if the server, which counted `read` tokens, cannot have read the whole request."""
        if self.tokens and self._truncation.is_truncated(request, read, self.tokens):
            problem = f"the server dropped part of the request to fit its window of {self.tokens:,} tokens"
            raise ModelError("overflow", "; ".join(filter(None, [problem, self.queries[0].remedy])))


def _text(message: Message) -> str:
    """Some templates leave out the text that comes with calls."""
    calls = message.calls if isinstance(message, AssistantMessage) else []
    return " ".join(call.arguments.replace("\\n", " ") for call in calls if is_object(call.arguments)) or message.text


def _fewest_tokens(text: str) -> int:
    return len(_WORD.findall(text))
