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
    """A message's place. It is noted beforehand, so only the log says whether the message got there."""

    session: str
    events: int  # how many the log had

    def has_arrived(self, text: str, events: Sequence[Event]) -> bool:
        later = events[self.events :]
        typed = [one.text for one in select(later, UserMessage) if one.source in ("user", "shell")]
        typed += [one.text for one in select(later, Queued)] + [one.answer for one in select(later, QuestionAnswered)]
        return text in typed or bool(typed and text.startswith(("/", "!")))  # a command logs what it stands for


def receipts() -> dict[str, Receipt]:
    """By the id that the page gave each message."""
    try:
        return msgspec.json.decode((private_folder() / _FILE).read_bytes(), type=dict[str, Receipt])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def note(id: str, receipt: Receipt) -> None:
    newest = [*(receipts() | {id: receipt}).items()][-_KEPT:]
    write_private(private_folder() / _FILE, msgspec.json.encode(dict(newest)).decode())
