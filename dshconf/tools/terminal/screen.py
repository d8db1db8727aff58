"""What a terminal shows, emulated by pyte."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from typing import Any

import attrs
import pyte

from dshconf.util import secrets

_SCROLLBACK = 2000  # rows


@attrs.frozen
class _Row:
    text: str  # with every column
    wraps: bool  # the line goes on in the next row


class Screen(pyte.Screen):
    """A screen that also keeps the rows which scrolled off it, and knows where a long line wrapped."""

    def __init__(self, columns: int, rows: int, answer: Callable[[str], None]) -> None:
        super().__init__(columns, rows)
        self._answer, self._is_drawing = answer, False
        self._scrolled: deque[_Row] = deque(maxlen=_SCROLLBACK)
        self._stream = pyte.ByteStream(self)

    def feed(self, data: bytes) -> None:
        for piece in re.split(rb"(?=\x1b)", data):
            try:
                self._stream.feed(piece)
            except Exception:  # pyte raises all sorts at a malformed code, as in a binary file, and then recovers
                self._is_drawing = False

    def write_process_input(self, data: str) -> None:
        self._answer(data)

    def select_graphic_rendition(self, *_: int, **__: Any) -> None:
        """Colours are not read."""

    def draw(self, data: str) -> None:
        self._is_drawing = True
        super().draw(data)
        self._is_drawing = False

    def linefeed(self) -> None:
        if self._is_drawing:
            vars(self.buffer[self.cursor.y])["wrapped"] = self._text(self.cursor.y)  # it holds until the row changes
        super().linefeed()

    def index(self) -> None:
        if self.cursor.y == self.lines - 1 and not (self.margins and self.margins != (0, self.lines - 1)):
            self._scrolled.append(self._row(0))
        super().index()

    def _text(self, y: int) -> str:
        cells = self.buffer[y]
        return "".join([cells[x].data for x in range(self.columns)])

    def _row(self, y: int) -> _Row:
        text = self._text(y)
        return _Row(text, vars(self.buffer[y]).get("wrapped") == text)

    def visible(self) -> list[str]:
        return _joined([self._row(y) for y in range(self.lines)])

    def cursor_line(self) -> str:
        first = last = self.cursor.y
        while first and self._row(first - 1).wraps:
            first -= 1
        while last < self.lines - 1 and self._row(last).wraps:
            last += 1
        return "".join(map(self._text, range(first, last + 1))).rstrip()

    def take(self) -> str:
        """The screen, after the lines that scrolled off it since the last time."""
        lines = _joined([*self._scrolled, *(self._row(y) for y in range(self.lines))])
        begun: list[_Row] = []  # the start of a line whose end is still on the screen
        while self._scrolled and self._scrolled[-1].wraps:
            begun.append(self._scrolled.pop())
        self._scrolled.clear()
        self._scrolled.extendleft(begun)
        return "\n".join(lines).rstrip("\n")


def _joined(rows: list[_Row]) -> list[str]:
    """A secret is joined too where a program broke the line itself, since it is masked only in one piece."""
    lines, wraps = [""], True
    for row in rows:
        if wraps or secrets.head(lines[-1] + row.text, len(lines[-1])) != lines[-1]:
            lines[-1] += row.text
        else:
            lines.append(row.text)
        wraps = row.wraps
    return [line.rstrip() for line in lines]
