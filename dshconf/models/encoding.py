"""From a history, whoever wrote it, to one that any provider accepts: what the protocols share."""

from __future__ import annotations

import abc
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from dshconf.session.events import AssistantMessage, Call, Image, Message, ToolResult, UserMessage

Json = dict[str, Any]
T = TypeVar("T")

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BLOCK, _UNSETTLED = 20, 30  # parts; the newest may still be merged, or gain and lose a cache breakpoint
_ENOUGH = 1 << 20  # bytes; a block of that size grows no more


class Notes(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """What the model reads in place of something that cannot be sent, or after a reply that was of no use."""

    image: str = ""
    empty: str = ""
    bridge: str = ""  # its own words between a tool result and a user message, where roles must alternate
    empty_reply: str = ""
    bad_call: str = ""


class TargetModel(msgspec.Struct, frozen=True):
    """The model that a history is encoded for."""

    origin: str
    sees_images: bool
    notes: Notes
    short_ids: bool = False  # a call's id must be nine letters or digits


class Encoder(abc.ABC):
    """Encodes each message once, so that a long conversation costs no more per step than a short one.

    Its state follows from the messages alone, so a used encoder gives the same bytes as a new one.
    """

    def __init__(self, target: TargetModel) -> None:
        self.target = target
        self.parts: list[bytes] = []
        self._messages: list[Message] = []
        self._ids: set[str] = set()
        self._renamed: dict[str, str] = {}  # the id in the log -> the id that was sent, for the latest call with it

    @abc.abstractmethod
    def user(self, text: str, images: list[Image]) -> None: ...

    @abc.abstractmethod
    def assistant(self, message: AssistantMessage, calls: list[Call], opaque: Json) -> None:
        """`opaque` is empty unless the target model wrote the message."""

    @abc.abstractmethod
    def result(self, call: str, text: str, images: list[Image], is_error: bool) -> None: ...

    def encoded(self) -> list[bytes]:
        """The pieces of the JSON array's inside, the first with a leading comma."""
        return self.parts

    def add(self, item: Json) -> None:
        self.parts.append(element(item))

    def extend_to(self, messages: Sequence[Message]) -> bool:
        """Encode what is new. False if `messages` does not begin with what has been encoded."""
        if not _begins_with(messages, self._messages):
            return False
        for message in messages[len(self._messages) :]:
            match message:
                case UserMessage():
                    self.user(*self._content(message))
                case AssistantMessage():
                    own = message.origin == self.target.origin
                    calls = [self._portable(call, own) for call in message.calls]
                    self.assistant(message, calls, message.opaque if own else {})
                case ToolResult():
                    call = self._renamed.get(message.call, message.call)
                    self.result(call, *self._content(message), message.is_error)
            self._messages.append(message)
        return True

    def _content(self, message: UserMessage | ToolResult) -> tuple[str, list[Image]]:
        notes = self.target.notes
        shown = [image for image in message.images if self.target.sees_images and image.media_type in IMAGE_TYPES]
        lines = [message.text] if message.text.strip() else []
        lines += [notes.image] * (len(message.images) - len(shown))
        return "\n".join(lines) or ("" if shown else notes.empty), shown

    def _portable(self, call: Call, own: bool) -> Call:
        """Providers reject an id that repeats or is not in their alphabet, and a name that no tool could have."""
        sent = call.id
        is_valid = _SHORT_ID.fullmatch(sent) if self.target.short_ids else own or _PORTABLE_ID.fullmatch(sent)
        if sent in self._ids or not is_valid:
            digest = hashlib.sha256(f"{len(self._ids)} {sent}".encode()).hexdigest()
            sent = digest[:9] if self.target.short_ids else f"call_{digest[:24]}"
        self._ids.add(sent)
        self._renamed[call.id] = sent
        return Call(
            sent, _NOT_IN_A_NAME.sub("_", call.name)[:64], call.arguments if is_object(call.arguments) else "{}"
        )


class Blocks:
    """Joins the older parts of a growing list once, so that a request does not copy the whole conversation."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._blocks: list[bytes] = []

    def split(self, parts: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """Blocks that hold the first parts, and the other parts."""
        if not _begins_with(parts, self._parts):
            self._parts, self._blocks = [], []
        while len(parts) > (start := len(self._parts)) + _BLOCK + _UNSETTLED:
            self._parts += parts[start : start + _BLOCK]
            block = b"".join(self._parts[start:])
            while self._blocks and len(self._blocks[-1]) < min(2 * len(block), _ENOUGH):  # each block costs a write
                block = self._blocks.pop() + block
            self._blocks.append(block)
        return self._blocks, parts[start:]


def _begins_with(items: Sequence[T], start: list[T]) -> bool:
    """Lists of the same objects compare at once, whereas a slice of `items` would touch each of them."""
    length = len(start)
    start += items[length:]
    try:
        return start == (items if isinstance(items, list) else list(items))
    finally:
        del start[length:]


def element(item: Json) -> bytes:
    return b"," + msgspec.json.encode(item)


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def is_object(arguments: str) -> bool:
    try:
        msgspec.json.decode(arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def in_order(text: str, calls: list[Call], layout: list[Json]) -> Iterator[tuple[str | Call | None, Json]]:
    """A reply's pieces in the order in which they came, each with the provider's own fields for it.

    An entry of `layout` is `{"text": length}` or `{"call": true}`, which point into the reply, or neither, which is
    reasoning; its `fields` are the provider's. Without a layout the text comes first, then the calls.
    """
    start, waiting = 0, iter(calls)
    for entry in layout:
        fields = entry.get("fields", {})
        if "text" in entry:
            piece, start = text[start : start + entry["text"]], start + entry["text"]
            if piece.strip():
                yield piece, fields
        elif "call" not in entry:
            yield None, fields
        elif call := next(waiting, None):
            yield call, fields
    if text[start:].strip():
        yield text[start:], {}
    yield from ((call, {}) for call in waiting)
