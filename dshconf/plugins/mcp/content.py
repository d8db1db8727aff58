"""What a server returns, as the text and images that a model takes."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Iterable

import attrs
import mcp_types as types
import msgspec

from dshconf.commands import Message
from dshconf.models.images import fitted
from dshconf.session.config import mapped
from dshconf.session.events import Image
from dshconf.tools.clip import clipped
from dshconf.util.text import render

_DIGIT = r"(?:[A-Za-z0-9+/]|\\/)"  # of base64. JSON text may escape the slash and the line ends
_LINE_END = r"(?:\r?\n|(?:\\r)?\\n)"
_FULL_LINE = rf"{_DIGIT}{{64}}(?:{_DIGIT}{{12}})?{_LINE_END}"  # as PEM and MIME wrap it
_SHORTEST_COPY = 64  # characters of base64; less could be a coincidence
_SHORTEST_IMAGE = 1000  # the same, of a data URL in text that is shown as an image
_DATA_URL = re.compile(rf"data:(image\\?/[\w.+-]+);base64,((?:{_FULL_LINE})*+{_DIGIT}*+=*)")
_RUN = re.compile(rf"(?:{_DIGIT}|{_LINE_END}|=)++")
_FILLER = re.compile(r"\\[nr]|[\\\s]")
_WORD = re.compile(r"\w+")
_ENVELOPES = ({"result"}, {"content"})  # what the SDKs put around a value that is no object


@attrs.frozen
class ContentReader:
    """The conversion of content blocks, for tool results, resources and prompts alike."""

    notes: dict[str, str]
    max_output: int

    def read(self, blocks: Iterable[types.ContentBlock], structured: object = None) -> Message:
        """`structured` counts unless the blocks repeat it. Binary content that either repeats is left out."""
        blocks, encoded = list(blocks), list[str]()
        parts = [self._part(block, encoded) for block in blocks]
        images = [part for part in parts if isinstance(part, Image)]

        def shown(found: re.Match[str]) -> str:
            if len(data := _bare(found[2])) < _SHORTEST_IMAGE:
                return found[0]
            if data not in encoded:
                encoded.append(data)
                if isinstance(part := self._binary(found[1], data), str):
                    return part
                images.append(part)
            return self._note("image")

        def without_copies(run: re.Match[str]) -> str:
            if len(run[0]) < _SHORTEST_COPY:
                return run[0]
            left = bare = _bare(run[0])
            for data in (data for data in encoded if len(data) >= _SHORTEST_COPY):
                left = left.replace(data, self._note("copy"))
            return run[0] if left == bare else left

        def plain(text: str) -> str:
            text = _DATA_URL.sub(shown, text)
            return _RUN.sub(without_copies, text) if encoded else text

        texts = [plain(part) for part in parts if isinstance(part, str)]
        if structured is not None and not _is_repeated(structured, blocks):
            texts.append(msgspec.json.encode(mapped(structured, plain)).decode())
        text = clipped("\n".join(texts), self.max_output, lambda size: self._note("clipped", size=size))
        return Message(text or (self._note("image") if images else ""), images)

    def _note(self, name: str, /, **values: object) -> str:
        return render(self.notes[name], **values)

    def _part(self, block: types.ContentBlock, encoded: list[str]) -> str | Image:
        match block:
            case types.TextContent():
                return block.text
            case types.ResourceLink():
                return self._note("link", uri=block.uri, name=block.name, description=block.description)
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                return self._note("resource", uri=resource.uri, text=resource.text)
            case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
                encoded.append(_bare(blob.blob))
                if text := _text_in(blob):
                    return self._note("resource", uri=blob.uri, text=text)
                return self._binary(blob.mime_type or "", encoded[-1])
            case types.ImageContent() | types.AudioContent():
                encoded.append(_bare(block.data))
                return self._binary(block.mime_type, encoded[-1])
        return self._note("binary", media_type=block.type)

    def _binary(self, media_type: str, encoded: str) -> str | Image:
        with contextlib.suppress(ValueError):  # the bytes decide, since the type is often wrong
            return fitted(base64.b64decode(encoded)).image
        return self._note("binary", media_type=media_type)


def _bare(data: str) -> str:
    """Base64 without line ends, escapes, or the start of a data URL."""
    return _FILLER.sub("", data.rpartition(",")[2])


def _is_repeated(structured: object, blocks: list[types.ContentBlock]) -> bool:
    """Whether the blocks hold every word of it, in whatever layout."""
    if isinstance(structured, dict) and set(structured) in _ENVELOPES:
        (structured,) = structured.values()
    said: list[object] = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]
    for block in blocks:
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            said += [msgspec.json.decode(block.text)] if isinstance(block, types.TextContent) else []
    return bool(blocks) and _words(structured) <= _words(said)


def _words(value: object) -> set[str]:
    return set(_WORD.findall(msgspec.json.encode(value).decode().replace("\\n", " ")))


def _text_in(blob: types.BlobResourceContents) -> str:
    errors = "replace" if (blob.mime_type or "").startswith("text/") else "strict"
    with contextlib.suppress(ValueError):
        if "\0" not in (text := base64.b64decode(_bare(blob.blob)).decode("utf-8-sig", errors)):
            return text
    return ""
