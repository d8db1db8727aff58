"""What a call gives: its output or error, and the live events of its run."""

from __future__ import annotations

from typing import Any

import attrs

from dshconf.session.events import Call, Image


class ToolError(Exception):
    """A failure that the model should read and act on. Any other exception but `OSError` ends the turn."""


@attrs.frozen
class Output:
    text: str
    is_error: bool = False
    images: list[Image] = attrs.Factory(list)
    meta: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen
class ToolStarted:
    """Emitted, and not logged, just before a tool runs."""

    call: Call


@attrs.frozen
class ToolProgress:
    """The newest output of a running tool. It is emitted to listeners, and not logged."""

    call: str
    text: str
