"""`dshconf export ID`: a session as one document, on stdout or in the file `out=`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Protocol

import attrs
import msgspec

from dshconf.apps.base import Launch
from dshconf.session import codec, store
from dshconf.session.events import Event
from dshconf.transcript import atif, html, markdown
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import printable_json, user_path


class Format(Protocol):
    def render(self, path: Path) -> str:
        """The document for the log at this path."""


class Markdown:
    def render(self, path: Path) -> str:
        return markdown.document(codec.read(path))


class Html:
    def render(self, path: Path) -> str:
        return html.page(codec.read(path))


class Atif:
    def render(self, path: Path) -> str:
        def sibling(session: str) -> list[Event] | None:
            child = path.parent / f"{session}.jsonl"
            return codec.read(child) if session.isalnum() and child.is_file() else None

        document = msgspec.json.format(msgspec.json.encode(atif.trajectory(codec.read(path), sibling)))
        return printable_json(document) + "\n"


@attrs.frozen
class Export:
    format: str | None
    default: str
    extensions: dict[str, str]
    formats: dict[str, Format]

    def run(self, launch: Launch) -> int:
        (reference,) = launch.operands("ID")
        extension = Path(launch.config["out"] or "").suffix[1:].lower()
        name = self.format or self.extensions.get(extension, self.default)
        if not (chosen := self.formats.get(name)):
            raise ConfigError(f"format cannot be {name!r}; {nearest(name, self.formats)}")
        path = store.find(reference, launch.config["workspace"])
        if not launch.config["out"]:
            sys.stdout.buffer.write(chosen.render(path).encode())
            return 0
        out = user_path(launch.config["out"])
        if out.exists() and (out.samefile(path) or out.suffix == ".jsonl"):
            raise ConfigError(f"out={out} is a session log, which an export never replaces")
        text = chosen.render(path)
        with open(out, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if out.is_file():  # an older export may have been readable; a device stays as it is
                os.fchmod(file.fileno(), 0o600)
            file.write(text)
        return 0
