"""The parts of the protocol that the tool reads, and its ways to count columns and to name files."""

from __future__ import annotations

import os
import urllib.parse
from typing import Any, Literal

import msgspec

Encoding = Literal["utf-8", "utf-16", "utf-32"]
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}

CAPABILITIES = {
    "general": {"positionEncodings": ["utf-16"]},
    "workspace": {"configuration": True, "didChangeWatchedFiles": {"dynamicRegistration": True}},
    "textDocument": {
        "hover": {"contentFormat": ["plaintext", "markdown"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {"versionSupport": True},
    },
}
CREATED, CHANGED, DELETED = 1, 2, 3


class Position(msgspec.Struct, frozen=True, order=True):
    """A line and a column, counted from 0."""

    line: int
    character: int


class Range(msgspec.Struct, frozen=True, order=True):
    """A span of a file, of which only the start is used."""

    start: Position


class Location(msgspec.Struct, frozen=True, order=True):
    """A place in a file."""

    uri: str
    range: Range


class Symbol(msgspec.Struct, rename="camel"):
    """A server gives a tree with `selection_range`, or a flat list with `location`."""

    name: str
    kind: int
    selection_range: Range | None = None
    location: Location | None = None
    container_name: str | None = None
    children: list[Symbol] | None = None

    @property
    def line(self) -> int:
        found = self.location.range if self.location else self.selection_range
        return found.start.line if found else 0


class Diagnostic(msgspec.Struct):
    """An error, a warning or a hint about a file."""

    range: Range
    message: str
    severity: int | None = None


class Published(msgspec.Struct):
    """The diagnostics that a server sends unasked."""

    uri: str
    diagnostics: list[Diagnostic]
    version: int | None = None


class Report(msgspec.Struct):
    """The diagnostics that a server gives when asked."""

    items: list[Diagnostic]


class _TsserverPlace(msgspec.Struct):
    line: int  # from 1


class _TsserverDiagnostic(msgspec.Struct):
    start: _TsserverPlace
    text: str
    category: str


class TsserverReport(msgspec.Struct):
    """The diagnostics of one kind, in the protocol of TypeScript's own server."""

    body: list[_TsserverDiagnostic]

    @property
    def items(self) -> list[Diagnostic]:
        return [
            Diagnostic(Range(Position(item.start.line - 1, 0)), item.text, 1 if item.category == "error" else 2)
            for item in self.body
        ]


class Markup(msgspec.Struct):
    """Formatted text in a hover."""

    value: str


class Hover(msgspec.Struct):
    """What a server says about the symbol at a position."""

    contents: str | Markup | list[str | Markup] = ""

    @property
    def text(self) -> str:
        parts = self.contents if isinstance(self.contents, list) else [self.contents]
        return "\n".join(part if isinstance(part, str) else part.value for part in parts).strip()


def locations(result: Any) -> list[Location]:
    return sorted(set(msgspec.convert([result] if isinstance(result, dict) else result or [], list[Location])))


def units(text: str, encoding: Encoding) -> int:
    """The length of the text, as the server counts."""
    codec, width = _UNITS[encoding]
    return len(text.encode(codec)) // width


def characters(line: str, count: int, encoding: Encoding) -> int:
    """The inverse of `units`, for the start of a line."""
    codec, width = _UNITS[encoding]
    return len(line.encode(codec)[: count * width].decode(codec, errors="ignore"))


def uri_of(path: str) -> str:
    return f"file://{urllib.parse.quote(os.fsencode(path))}"


def path_of(uri: str) -> str:
    return os.fsdecode(urllib.parse.unquote_to_bytes(uri.removeprefix("file://")))
