"""Warnings for the user, which neither the model nor the log gets."""

from __future__ import annotations

import logging

import attrs

from dshconf.kernel import Context
from dshconf.util.text import printable


@attrs.define(eq=False, repr=False)
class Notice:
    """Emitted to listeners. One that no front end takes goes to `logging`, and so by default to stderr."""

    text: str
    taken: bool = False

    def take(self) -> str:
        self.taken = True
        return self.text


def warn(ctx: Context, text: str) -> None:
    ctx.emit(notice := Notice(printable(text)))
    if not notice.taken:
        logging.getLogger("dshconf").warning("dshconf: %s", notice.text)
