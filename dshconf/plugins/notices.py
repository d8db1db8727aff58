"""Warnings for the user, which neither the model nor the log gets."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

import attrs

from dshconf.kernel import Context
from dshconf.util.text import printable

_UNTAKEN: ContextVar[dict[str, None] | None] = ContextVar("untaken", default=None)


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
        if (collected := _UNTAKEN.get()) is not None:
            collected[notice.text] = None


@contextlib.contextmanager
def untaken_warnings() -> Iterator[dict[str, None]]:
    """Collects, as keys, the warnings that no front end takes in this task and those that it starts."""
    token = _UNTAKEN.set(collected := dict[str, None]())
    try:
        yield collected
    finally:
        _UNTAKEN.reset(token)
