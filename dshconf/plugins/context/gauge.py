"""How full the context is: the provider's last count, plus an estimate of what came since."""

from __future__ import annotations

import attrs
import msgspec

from dshconf.models.base import Model
from dshconf.session.events import AssistantMessage, Event, Header, Message, Pruned, Summary, ToolResult, UserMessage

_DENSITY = 4.0  # bytes a token, until the provider has counted; denser text is learnt, and thinner is not trusted
_FRAME = 40  # bytes around a message or a call
_IMAGE = 6000  # bytes of text that cost about as much


def length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def weight(message: Message) -> int:
    """What a message adds to a request, in bytes."""
    if not isinstance(message, AssistantMessage):
        return _FRAME + length(message.text) + _IMAGE * len(message.images)
    thought = max(length(message.reasoning), int(message.usage.reasoning * _DENSITY))  # it may be encrypted
    return _FRAME + length(message.text) + thought + sum(2 * _FRAME + length(call.arguments) for call in message.calls)


@attrs.define(eq=False, repr=False)
class Gauge:
    """A service. A status line shows `fraction`, or `tokens` of `room`."""

    model: Model
    reserve: int  # tokens kept for the reply of a model that has no `max_tokens`
    size: int = 0  # of the next request, in bytes
    _tokens: float = 0.0
    _density: float = _DENSITY
    _weights: dict[int, int] = attrs.Factory(dict)  # by seq
    _header: int = 0

    @property
    def tokens(self) -> int:
        """Of the next request."""
        return round(self._tokens)

    @property
    def room(self) -> int:
        """The window less the reply's part, which counts for at most half of it."""
        window = self.model.context_window
        return window - min(self.model.max_tokens or min(self.reserve, window // 8), window // 2)

    @property
    def fraction(self) -> float:
        return self._tokens / self.room

    @property
    def capacity(self) -> float:
        """`room` in bytes of this conversation."""
        return self.room * min(self.size / max(self._tokens, 1), _DENSITY)

    def add(self, event: Event) -> None:
        match event:
            case UserMessage() | ToolResult():
                self._put(event.seq, weight(event))
            case AssistantMessage():
                if event.usage.input:
                    self._density = min(max(self.size / event.usage.input, 1.0), _DENSITY)
                if event.text or event.calls:
                    self._put(event.seq, weight(event))
                    if event.usage.input:
                        self._tokens = event.usage.input + event.usage.output
            case Header():
                before, self._header = self._header, length(event.system) + len(msgspec.json.encode(event.tools))
                self._grow(self._header - before)
            case Pruned():
                self._weights |= {seq: _FRAME + length(t) for seq, t in event.texts.items() if seq in self._weights}
                self._recount()
            case Summary():
                self._weights = {seq: size for seq, size in self._weights.items() if seq > event.through}
                self._weights[event.through] = _FRAME + length(event.text)
                self._recount()

    def _put(self, seq: int, size: int) -> None:
        self._weights[seq] = size
        self._grow(size)

    def _grow(self, size: int) -> None:
        self.size += size
        self._tokens += size / self._density

    def _recount(self) -> None:
        self.size = self._header + sum(self._weights.values())
        self._tokens = self.size / self._density
