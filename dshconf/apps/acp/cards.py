"""A tool call as an editor draws it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, cast, get_args

import attrs
from acp import schema

from dshconf.apps.acp.settings import Kind
from dshconf.session.events import Image, ToolResult
from dshconf.transcript.entries import Card
from dshconf.transcript.markdown import fence
from dshconf.util.text import first_line, printable, sendable

_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@$", re.MULTILINE)
_DEEPEST = 100  # levels of JSON; the SDK and editors refuse not many more


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=sendable(text))


def image_block(image: Image) -> schema.ImageContentBlock:
    return schema.ImageContentBlock(data=image.data, mime_type=image.media_type)


def prose(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(text))


def literal(text: str) -> schema.ContentToolCallContent:
    """Editors render Markdown."""
    return prose(fence(text))


@attrs.define
class EditorCall:
    """One tool call in the editor. Each method gives the fields of an update."""

    id: str  # some models use a call's own id again in a later step
    card: Card
    kinds: Mapping[str, Kind]
    workspace: str
    output: str = ""  # the end of it, while the call runs

    @property
    def kind(self) -> Kind:
        """`kinds` overrides the tool's own, by its name alone or with the first word of the call's headline."""
        name, own = self.card.call.meant.name, self.card.display.kind
        chosen = self.kinds.get(f"{name} {self.card.headline.partition(' ')[0]}") or self.kinds.get(name)
        return chosen or (cast(Kind, own) if own in get_args(Kind) else "other")

    @property
    def _path(self) -> str:
        path = sendable(self.card.display.path) or "~"  # which is the world's to expand
        return "" if path.startswith("~") else posixpath.normpath(posixpath.join(self.workspace, path))

    def opening(self) -> dict[str, Any]:
        display, headline = self.card.display, self.card.headline
        if display.title:
            title = first_line(display.title.replace(f" {self.workspace}/", " "), 160)
        else:
            title = headline if display.code else f"{self.card.call.meant.name} {headline}"
        line = display.line if 0 < (display.line or 0) < 2**32 else None
        places = [schema.ToolCallLocation(path=self._path, line=line)] if self._path else []
        is_shallow = sum(map(self.card.call.meant.arguments.count, "[{")) <= _DEEPEST
        raw = self.card.arguments if is_shallow else self.card.fields
        fields = {"title": printable(title).strip(), "kind": self.kind, "raw_input": raw}
        return fields | {"tool_call_id": self.id, "locations": places, "content": self._proposal()}

    def _proposal(self) -> list[schema.FileEditToolCallContent]:
        """The change that the arguments ask for."""
        old, new = self.card.display.old, self.card.display.new
        if new is None or not self._path:
            return []
        return [schema.FileEditToolCallContent(path=self._path, old_text=old and sendable(old), new_text=sendable(new))]

    def asking(self, action: str, reason: str, diff: str = "") -> dict[str, Any]:
        """All of the action is shown, escape sequences too."""
        action = action.replace("\x1b", r"\x1b")
        shown = prose(action) if self.card.display.prose else literal(action)
        change = [literal(diff.replace("\x1b", r"\x1b"))] if diff else self._proposal()
        return self.opening() | {"content": [shown, prose(reason), *change]}

    def closing(self, result: ToolResult) -> dict[str, Any]:
        self.card.result = result
        images = [schema.ContentToolCallContent(content=image_block(image)) for image in result.images]
        fields = {"tool_call_id": self.id, "status": "failed" if result.is_error else "completed"}
        if result.meta.get("exit_code"):
            fields["status"] = "failed"
        if not (path := self.card.meta("path") or self._path) or not (hunks := list(_hunks(self.card.meta("diff")))):
            return fields | {"content": [literal(result.text), *images]}
        made = [schema.FileEditToolCallContent(path=path, old_text=old, new_text=new) for _, old, new, _ in hunks]
        is_partial = self.card.display.old is None or not all(whole for *_, whole in hunks)
        content = (is_partial and self._proposal()) or made
        return fields | {"content": content, "locations": [schema.ToolCallLocation(path=path, line=hunks[0][0])]}


def _hunks(diff: str) -> Iterator[tuple[int, str, str, bool]]:
    """The first changed line of each, its text before and after, and whether the log holds all of it."""
    parts = _HUNK.split(diff)
    for start, count, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        rows = body.strip("\n").split("\n")
        old, new = ([f"{row[1:]}\n" for row in rows if row.startswith((" ", sign))] for sign in "-+")
        lead = next((index for index, row in enumerate(rows) if not row.startswith(" ")), 0)
        yield max(int(start) + lead, 1), "".join(old), "".join(new), len(new) == int(count or 1)
