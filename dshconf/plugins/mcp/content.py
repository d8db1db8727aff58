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

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,([A-Za-z0-9+/]{1000,}=*)")
_SHORTEST_COPY = 64  # characters of base64; less could be a coincidence


@attrs.frozen
class ContentReader:
    """The conversion of content blocks, for tool results, resources and prompts alike."""

    notes: dict[str, str]
    max_output: int

    def read(self, blocks: Iterable[types.ContentBlock], structured: object = None) -> Message:
        """`structured` counts only where there is no text. Binary content that either repeats is left out."""
        blocks, encoded = list(blocks), list[str]()
        parts = [self._part(block, encoded) for block in blocks]
        images = [part for part in parts if isinstance(part, Image)]

        def shown(found: re.Match[str]) -> str:
            if found[2] not in encoded:
                encoded.append(found[2])
                if isinstance(part := self._binary(found[1], found[2]), str):
                    return part
                images.append(part)
            return self._note("image")

        def plain(text: str) -> str:
            text = _DATA_URL.sub(shown, text)
            for data in (data for data in encoded if len(data) >= _SHORTEST_COPY):
                text = text.replace(data, self._note("copy"))
            return text

        texts = [plain(part) for part in parts if isinstance(part, str)]
        is_copy = bool(blocks) and isinstance(structured, dict) and structured.keys() == {"content"}
        if not (structured is None or is_copy or any(block.type == "text" for block in blocks)):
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
                encoded.append(blob.blob)
                if text := _text_in(blob):
                    return self._note("resource", uri=blob.uri, text=text)
                return self._binary(blob.mime_type or "", blob.blob)
            case types.ImageContent() | types.AudioContent():
                encoded.append(block.data)
                return self._binary(block.mime_type, block.data)
        return self._note("binary", media_type=block.type)

    def _binary(self, media_type: str, encoded: str) -> str | Image:
        with contextlib.suppress(ValueError):  # the bytes decide, since the type is often wrong
            return fitted(base64.b64decode(encoded)).image
        return self._note("binary", media_type=media_type)


def _text_in(blob: types.BlobResourceContents) -> str:
    errors = "replace" if (blob.mime_type or "").startswith("text/") else "strict"
    with contextlib.suppress(ValueError):
        if "\0" not in (text := base64.b64decode(blob.blob).decode("utf-8-sig", errors)):
            return text
    return ""
