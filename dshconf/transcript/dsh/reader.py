"""A dsh log file as rows of plain data."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

from dshconf.session.events import Image
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.stored import read_stored
from dshconf.util.text import sendable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Row = dict[str, Any]

_FORMATS = (0, 4)
_MOST_BYTES = 500_000_000  # unpacked
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def read(path: Path) -> dict[int, Row]:
    """The rows by line number; the first is the header. A last line torn by a crash is left out."""
    lines = _content(path).split(b"\n")
    rows: dict[int, Row] = {}
    for number, line in enumerate(lines, 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                rows[number] = _row(text)
        except (ValueError, RecursionError) as error:
            if rows and number < len(lines):
                raise Failure(f"{path} is damaged at line {number}: {error}") from error
            break
    header = next(iter(rows.values()), {})
    if header.get("type") == "session/start":
        raise ConfigError(f"{path} is a dshconf log already; open it with `dshconf show`")
    if header.get("type") != "session":
        raise ConfigError(f"{path} is not a dsh session log: it does not start with a session header")
    if header.get("version") not in _FORMATS:
        raise ConfigError(f"{path} has dsh log format {header.get('version')}; formats 0 and 4 can be imported")
    return rows


def attachment(log: Path, reference: Row) -> Image | None:
    """An image, which dsh keeps by its hash in the same `$DSH_HOME` as the log."""
    if found := re.fullmatch("sha256:([0-9a-f]{64})", reference["attachmentId"]):
        for folder in log.parents[:4]:
            if (path := folder / "attachments/v1/objects" / found[1][:2] / found[1]).is_file():
                data = read_stored(path)
                if hashlib.sha256(data).hexdigest() == found[1]:  # so a link to some other file brings nothing in
                    return Image(reference["mediaType"], base64.b64encode(data).decode())
    return None


def _content(path: Path) -> bytes:
    data = bytearray()
    try:
        with path.open("rb") as file, contextlib.suppress(EOFError):  # a crash may tear the last frame
            is_packed = file.peek().startswith(_ZSTD_MAGIC)  # dsh appends a frame for each batch of events
            source = zstd.ZstdFile(file) if is_packed else file
            while piece := source.read1(1 << 20):
                if len(data) + len(piece) > _MOST_BYTES:
                    raise ConfigError(f"{path} holds over {_MOST_BYTES / 1e6:g} MB, the most that can be imported")
                data += piece
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except zstd.ZstdError as error:
        raise Failure(f"{path} is damaged: {error}") from error
    return bytes(data)


def _row(text: str) -> Row:
    row = json.loads(text)  # unlike msgspec, it takes the lone surrogates that JavaScript writes
    if not isinstance(row, dict) or not isinstance(row.get("type"), str):
        raise ValueError("it is no event")
    return _sendable(row) if "\\u" in text else row


def _sendable(node: Any) -> Any:
    if isinstance(node, dict):
        return {sendable(key): _sendable(child) for key, child in node.items()}
    if isinstance(node, list):
        return [*map(_sendable, node)]
    return sendable(node) if isinstance(node, str) else node
