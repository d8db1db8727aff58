"""Markdown that arrives in pieces. Each block is painted for good once it ends, so the work is linear."""

from __future__ import annotations

import re

import attrs

from dshconf.apps.chat.paint import Painter

_LONGEST = 4000  # characters that may wait; a longer block is painted in parts
_FENCE = re.compile(r"(\s*)(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)")
_ITEM = re.compile(r"([-*+]|\d{1,9}[.)]) ")
_TABLE_RULE = re.compile(r"[ :-]*\|[ |:-]*")


@attrs.define
class Stream:
    """A reply that is arriving. `feed` gives the rows of each Markdown block once it is whole."""

    painter: Painter
    _block: list[str] = attrs.Factory(list)  # whole lines that wait
    _size: int = 0  # of those
    _line: str = ""  # the start of the next
    _fence: re.Match[str] | None = None  # that opened the code block which this is in
    _gap: bool = True  # a blank row precedes the block

    def feed(self, text: str) -> list[str]:
        """Returns the rows that can no longer change."""
        rows: list[str] = []
        for index, piece in enumerate(text.split("\n")):
            if index:
                line, self._line = self._line.removesuffix("\r"), ""
                rows += self._add(line)
            for start in range(0, len(piece), _LONGEST):
                self._line += piece[start : start + _LONGEST]
                if len(self._line) > _LONGEST * (8 if self._fence else 1):  # a break would change code
                    rows += self._break_line()
        return rows

    def preview(self) -> list[str]:
        """The rest, as it looks so far."""
        is_marker = not self._line.strip(" `~")  # or the start of one
        return self._painted(self._block if is_marker else [*self._block, self._line[-_LONGEST:]])

    def end(self) -> list[str]:
        return [*self.feed("\n" if self._line else ""), *self._flush(gap=True)]

    def _add(self, line: str) -> list[str]:
        rows, fence = [], _FENCE.match(line)
        if self._fence:
            indent, marker = len(self._fence[1]), self._fence[2]
            if fence and fence[2].startswith(marker) and not fence[3] and len(fence[1]) < indent + 4:
                rows, self._fence = self._flush(gap=True), None
                return rows
            line = line[:indent].lstrip() + line[indent:]
        elif fence:
            rows, self._fence = self._flush(gap=True), fence
            return rows
        elif self._block and line[:1].strip():
            if not self._block[-1].strip():
                rows = self._flush(gap=True)
            elif _ITEM.match(line) and _ITEM.match(self._block[0]):
                rows = self._flush(gap=False)
        if self._size > _LONGEST:
            head = self._block[:2]
            is_table = not self._fence and len(head) == 2 and len(head[0]) < 400 and _TABLE_RULE.fullmatch(head[1])
            rows = self._flush(gap=bool(is_table))
            self._block = head if is_table else []
        if self._block or self._fence or line.strip():
            self._block.append(line)
            self._size += len(line) + 1
        else:
            self._gap = True
        return rows

    def _break_line(self) -> list[str]:
        """After a sentence or a word, if there is one."""
        ends = (self._line.rfind(mark, _LONGEST // 2) + len(mark) for mark in (". ", "。", " "))
        at = next((end for end in ends if end > _LONGEST // 2 and not self._fence), len(self._line))
        line, self._line = self._line[:at], self._line[at:]
        return [*self._add(line), *self._flush(gap=False)]

    def _flush(self, gap: bool) -> list[str]:
        rows = self._painted(self._block)
        self._block, self._size, self._gap = [], 0, gap
        return rows

    def _painted(self, lines: list[str]) -> list[str]:
        if not lines:
            return []
        text = "\n".join(lines)
        if self._fence:
            rows = self.painter.code(text, self._fence[3] if len(text) < 2 * _LONGEST else "")  # lexers are not linear
        else:
            rows = self.painter.prose(text)
        return [""] * self._gap + rows
