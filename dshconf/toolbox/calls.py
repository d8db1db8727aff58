"""What a call gives: its output or error, and the live events of its run."""

from __future__ import annotations

import asyncio
import errno
from typing import Any

import attrs
import msgspec

from dshconf.session.events import Call, Image

_CAUSES = {
    errno.EROFS: "denied",
    errno.EACCES: "denied",
    errno.EPERM: "denied",
    errno.ENOENT: "not_found",
    errno.ESTALE: "stale_edit",
}


class ToolError(Exception):
    """A failure that the model should read and act on. Any other exception but `OSError` ends the turn.

    `cause` is a word for programs, which is logged in the result's `meta`.
    """

    cause = ""

    def __init__(self, *args: object, cause: str = "") -> None:
        super().__init__(*args)
        self.cause = cause


def cause_of(error: BaseException | None) -> str:
    """The cause that an error names, or else the one that it was raised from. Empty if neither does."""
    if isinstance(error, ToolError):
        return error.cause or cause_of(error.__cause__ or error.__context__)
    if isinstance(error, TimeoutError):
        return "timeout"
    return _CAUSES.get(error.errno or 0, "failed") if isinstance(error, OSError) else ""


@attrs.frozen
class Output:
    """A tool's result. The model reads the text and the images; `meta` is for front ends and programs."""

    text: str
    is_error: bool = False
    images: list[Image] = attrs.Factory(list)
    meta: dict[str, Any] = attrs.Factory(dict)


class ToolStarted(msgspec.Struct, frozen=True):
    """Emitted, and not logged, when a call's turn has come, before its wrappers run."""

    call: Call


class PartialOutput(msgspec.Struct, frozen=True):
    """What a cancelled tool had to show so far. The tool emits it, and it opens the call's `interrupted` result."""

    call: str
    text: str


class LeftRunning(msgspec.Struct, frozen=True):
    """A tool emits it for a command that may go on after the call, so that its changes count as the agent's."""

    command: str
    ended: asyncio.Future[None]


class ToolProgress(msgspec.Struct, frozen=True):
    """The newest output of a running tool. It is emitted to listeners, and not logged."""

    call: str
    text: str
