"""The text of a file, edited so that every byte outside the edit stays as it was."""

from __future__ import annotations

import codecs
import difflib
import heapq
import re
from collections.abc import Iterable, Iterator

import msgspec

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE_END = re.compile(r"\r\n|\n")
_WORD = re.compile(r"\w+|\S")
_BLOCK = 1 << 16
_CONTEXT = 3
_MOST_COMPARED = 2000  # lines; a diff of more could take seconds


class Document(msgspec.Struct, frozen=True):
    """A decoded text file, with what is needed to encode it the same way again."""

    text: str  # bytes that are not UTF-8 are kept as lone surrogates
    mark: bytes = b""
    newline: str = "\n"  # what "\n" stands for: CR in a file that has no other line ends

    @classmethod
    def of(cls, data: bytes) -> Document | None:
        """None for binary data."""
        mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        try:
            text = data[len(mark) :].decode(*_codec(mark))
        except UnicodeDecodeError:
            return None
        if "\0" in text[:8192]:
            return None
        return cls(text.replace("\r", "\n"), mark, "\r") if "\n" not in text and "\r" in text else cls(text, mark)

    def encoded(self) -> bytes:
        return self.mark + self.text.replace("\n", self.newline).encode(*_codec(self.mark))

    def accepts(self, new: str) -> bool:
        """A file in an unknown encoding takes only ASCII, or it would end up in two encodings."""
        return new.isascii() or not re.search("[\udc80-\udcff]", self.text)

    @property
    def line_count(self) -> int:
        return self.text.count("\n") + (self.text[-1:] not in ("", "\n"))

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def end_of_line(self, number: int) -> int:
        """The offset just after that many lines."""
        offset = 0
        while offset < len(self.text) and (count := self.text.count("\n", offset, offset + _BLOCK)) < number:
            offset, number = offset + _BLOCK, number - count
        for _ in range(number if offset < len(self.text) else 0):
            offset = self.text.index("\n", offset) + 1
        return min(offset, len(self.text))

    def lines(self, first: int, last: int) -> list[str]:
        return _split(self.text[self.end_of_line(first - 1) : self.end_of_line(last)])

    def matches(self, old: str) -> Iterator[tuple[int, int]]:
        """Where `old` stands, overlaps included, whichever line ends either side uses."""
        parts = _LINE_END.split(old)
        if "\r" in self.text:
            pattern, start = re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, parts))), 0
            while found := pattern.search(self.text, start):
                yield found.span()
                start = found.start() + 1
        else:
            old, start = "\n".join(parts), -1
            while (start := self.text.find(old, start + 1)) >= 0:
                yield start, start + len(old)

    def replaced(self, spans: Iterable[tuple[int, int]], new: str) -> Document:
        """`new` goes to each span, with the line ends of that place. The spans are in order and do not overlap."""
        lines, done, near, last = _LINE_END.split(new), 0, -1, self.text.rfind("\n")
        pieces: list[str] = []
        for start, end in spans:
            if near < start:
                near = self.text.find("\n", start) if start <= last else last
            ending = "\r\n" if near > 0 and self.text[near - 1] == "\r" else "\n"
            pieces += self.text[done:start], ending.join(lines)
            done = end
        return msgspec.structs.replace(self, text="".join([*pieces, self.text[done:]]))

    def nearest(self, old: str) -> tuple[int, list[str]] | None:
        """The number and the text of the lines that look most like `old`."""
        wanted = _split(old) or [old]
        index = max(range(len(wanted)), key=lambda i: len(wanted[i].strip()))
        target = wanted[index].strip()[:300]
        words = set(_WORD.findall(target))
        present = sorted((count, word) for word in words if (count := self.text.count(word)))
        starts = {
            self.text.rfind("\n", 0, found.start()) + 1
            for _, word in present[:3]
            for found, _ in zip(re.finditer(re.escape(word), self.text), range(500), strict=False)
        }

        def likeness(start: int) -> float:
            line = self.text[start : start + 400].partition("\n")[0].strip()
            return difflib.SequenceMatcher(None, target, line).quick_ratio()

        firsts = [max(self.line_at(start) - index, 1) for start in heapq.nlargest(8, sorted(starts), key=likeness)]
        blocks = [(first, self.lines(first, first + len(wanted) - 1)) for first in firsts]
        return max(blocks, key=lambda block: _similarity(wanted, block[1]), default=None)


def diff(path: str, before: Document, after: Document, start: int, end: int) -> str:
    """A unified diff of the one place, `start` to `end` of `before`, where two documents differ."""
    first, last = max(before.line_at(start) - _CONTEXT, 1), before.line_at(end) + _CONTEXT
    low, high = before.end_of_line(first - 1), before.end_of_line(last)
    old, new = _split(before.text[low:high]), _split(after.text[low : high + len(after.text) - len(before.text)])
    rows = list(difflib.unified_diff(old[:_MOST_COMPARED], new[:_MOST_COMPARED], path, path, lineterm="", n=_CONTEXT))
    shifted = (
        re.sub(r"([-+])(\d+)", lambda n: f"{n[1]}{int(n[2]) + first - 1}", row) if row.startswith("@@") else row
        for row in rows
    )
    return "\n".join(shifted)


def _codec(mark: bytes) -> tuple[str, str]:
    name = _MARKS.get(mark, "utf-8")
    return name, "surrogateescape" if name == "utf-8" else "surrogatepass"


def _split(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _similarity(wanted: list[str], found: list[str]) -> float:
    left, right = (_WORD.findall("\n".join(lines)[:4000]) for lines in (wanted, found))
    return difflib.SequenceMatcher(None, left, right, autojunk=False).ratio()
