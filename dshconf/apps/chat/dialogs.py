"""Approvals, questions and the API key, asked one at a time in place of the input."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

import attrs
from prompt_toolkit.buffer import Buffer

from dshconf.apps.chat.paint import Painter

_PAUSE = 0.8  # seconds without typing before a dialog opens, so that half a message is never an answer


@attrs.define(eq=False)
class Dialog:
    """One open question: its choices, and the future that gets the answer."""

    hint: str
    choices: dict[str, str] = attrs.Factory(dict)  # by what is typed to pick them
    picked: str = ""  # what enter alone answers
    secret: bool = False
    answer: asyncio.Future[str] = attrs.field(init=False, factory=asyncio.Future)

    def meant(self, typed: str) -> str:
        """The key of the choice that it names, by key or by position; otherwise the text itself."""
        named = {str(number): key for number, key in enumerate(self.choices, 1)} | {key: key for key in self.choices}
        return named.get(typed.strip().lower(), typed.strip() or self.picked)


@attrs.define(eq=False)
class Dialogs:
    """The dialogs of the screen, which take over its input one at a time."""

    _painter: Painter
    _buffer: Buffer
    _write: Callable[[list[str]], None]
    open: Dialog | None = attrs.field(init=False, default=None)
    _typed: float = attrs.field(init=False, default=0.0)
    _turn: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock)

    def __attrs_post_init__(self) -> None:
        self._buffer.on_text_changed += lambda _: setattr(self, "_typed", time.monotonic())

    @property
    def is_secret(self) -> bool:
        return self.open is not None and self.open.secret

    async def ask(self, rows: list[str], dialog: Dialog) -> str:
        """The key of a choice, or what was typed. `rows` go to the scrollback, where any length can be read."""
        async with self._turn:
            while self._buffer.text and time.monotonic() - self._typed < _PAUSE:
                await asyncio.sleep(_PAUSE / 8)
            draft, self.open = self._buffer.document, dialog
            self._buffer.reset()
            self._write(["", *rows])
            try:
                return await dialog.answer
            finally:
                self.open = None
                self._buffer.reset(draft)
                self._write([])

    def answer(self, text: str) -> None:
        if self.open and not self.open.answer.done():
            self.open.answer.set_result(self.open.meant(text))

    def move(self, by: int) -> None:
        if self.open and (keys := list(self.open.choices)):
            at = keys.index(self.open.picked) + by if self.open.picked else min(by, 0)
            self.open.picked = keys[at % len(keys)]
            self._buffer.reset()

    def rows(self) -> list[str]:
        if not self.open:
            return []
        rows, picked = [""] * bool(self.open.choices), self.open.meant(self._buffer.text)
        for key, label in self.open.choices.items():
            mark, style = ("▸", "bold cyan") if key == picked else (" ", "")
            rows += self._painter.text(label, style, f"{mark} {key}  ", " " * (len(key) + 4))
        return [*rows, *self._painter.text(self.open.hint, "dim", "  "), ""]
