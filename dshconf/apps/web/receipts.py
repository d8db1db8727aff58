"""Where each recent message was sent, so that a later server can tell whether one that comes again has arrived."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from dshconf.apps.conversation.pending import QuestionAnswered, Queued
from dshconf.session.events import Event, UserMessage, select
from dshconf.util.home import private_folder, write_private

_FILE = "sent.json"
_KEPT = 100


class Receipt(msgspec.Struct, frozen=True):
    """A message's place. It is noted beforehand, so only the log says whether the message got there.

    A command may leave nothing in the log, so its end is noted too.
    """

    session: str
    events: int  # how many the log had
    go: str | None = None  # once a command has run: the page that it led to, or ""

    def has_arrived(self, text: str, events: Sequence[Event]) -> bool:
        later = events[self.events :]
        typed = [one.text for one in select(later, UserMessage) if one.source in ("user", "shell")]
        typed += [one.text for one in select(later, Queued)] + [one.answer for one in select(later, QuestionAnswered)]
        return text in typed or bool(typed and may_be_command(text))  # a command logs what it stands for


def may_be_command(text: str) -> bool:
    return text.startswith(("/", "!"))


def receipts() -> dict[str, Receipt]:
    """By the id that the page gave each message."""
    try:
        return msgspec.json.decode((private_folder() / _FILE).read_bytes(), type=dict[str, Receipt])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def note(id: str, receipt: Receipt | None) -> None:
    """None forgets the message, so that it may be sent again."""
    newest = [pair for pair in (receipts() | {id: receipt}).items() if pair[1]][-_KEPT:]
    write_private(private_folder() / _FILE, msgspec.json.encode(dict(newest)))
