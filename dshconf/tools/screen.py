"""A program's output as a terminal would leave it: the last frame of each progress bar, and no escape codes.

No line wraps, tabs stay, and what a program clears off the screen is kept, as in a terminal's scrollback.
"""

from __future__ import annotations

import re

_WIDTH = 160  # how far the cursor may move past the text
_STYLE = re.compile(r"\x1b\[[0-9;:]*m")
_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_^][^\a\x1b\n]*(?:\a|\x1b\\)|[ -/]*[0-~])")
_CONTROL = re.compile(rf"(\r+\n?|[\n\b\a]|{_CODE.pattern})")
UNFINISHED_CODE = re.compile(r"\x1b(?:\[[0-?]{0,32}|\][^\a\x1b\n]{0,2048})?\Z")


def has_controls(text: str) -> bool:
    return "\r" in text or "\x1b" in text or "\b" in text or "\a" in text


def without_codes(text: str) -> str:
    return _CODE.sub("", text)


def rendered(text: str) -> str:
    if not has_controls(text) or not has_controls(text := _STYLE.sub("", text).replace("\r\n", "\n")):
        return text
    screen = _Screen()
    for index, piece in enumerate(_CONTROL.split(text)):
        if index % 2:
            screen.obey(piece)
        elif piece:
            screen.write(piece)
    return "\n".join("".join(row) for row in screen.rows)


class _Screen:
    """Rows of characters and a cursor."""

    def __init__(self) -> None:
        self.rows: list[list[str]] = [[]]
        self._row = self._column = 0
        self._saved = 0, 0

    def write(self, text: str) -> None:
        row, start = self.rows[self._row], self._column
        self._column += len(text)
        row.extend(" " * (start - len(row)))
        row[start : self._column] = text

    def obey(self, code: str) -> None:
        if code[-1] == "\n":
            self._next_line()
        elif code[0] == "\r":
            self._column = 0
        elif code == "\b":
            self._move(self._row, self._column - 1)
        elif code in ("\x1b7", "\x1b[s"):
            self._saved = self._row, self._column
        elif code in ("\x1b8", "\x1b[u"):
            self._move(*self._saved)
        elif code.startswith("\x1b[") and len(code) > 2:
            self._command(code[-1], int(code[2:-1][:6]) if code[2:-1].isdigit() else 0)

    def _command(self, letter: str, number: int) -> None:
        row, column, count = self._row, self._column, number or 1
        if letter in "ABEF":
            self._move(row + (count if letter in "BE" else -count), column if letter in "AB" else 0)
        elif letter in "CDG":
            self._move(row, {"C": column + count, "D": column - count, "G": count - 1}[letter])
        elif letter == "K" and number == 1:
            self.rows[row][: column + 1] = " " * min(column + 1, _WIDTH)
        elif letter == "K":
            del self.rows[row][0 if number else column :]
        elif letter == "J" and not number:
            del self.rows[row][column:], self.rows[row + 1 :]
        elif letter in "Hf":  # a place on a screen of unknown size
            self._move(len(self.rows), 0)
            if self.rows[-1]:
                self._next_line()

    def _next_line(self) -> None:
        self._row, self._column = self._row + 1, 0
        if self._row == len(self.rows):
            self.rows.append([])

    def _move(self, row: int, column: int) -> None:
        self._row = min(max(row, 0), len(self.rows) - 1)
        self._column = min(max(column, 0), max(len(self.rows[self._row]), _WIDTH))
