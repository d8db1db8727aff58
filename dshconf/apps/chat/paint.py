"""Untrusted text and Markdown as coloured lines. The only control codes in them are the colours added here."""

from __future__ import annotations

from collections.abc import Callable

import attrs
from rich.cells import cell_len
from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.text import Text
from rich.theme import Theme

from dshconf.util.text import printable

_STYLES = {"code": "cyan", "h1": "bold underline", "h2": "bold", "h3": "bold", "h4": "bold", "block_quote": "italic"}


@attrs.frozen
class Painter:
    """The renderer of text as rows that fit the terminal."""

    width: Callable[[], int]
    _console: Console = attrs.Factory(lambda: Console(theme=Theme({f"markdown.{k}": v for k, v in _STYLES.items()})))

    @property
    def colour(self) -> bool:
        return not self._console.no_color

    def text(self, text: str, style: str = "", first: str = "", rest: str | None = None) -> list[str]:
        """Wrapped at words, after the margin `first`, and `rest` on later rows."""
        rows = self._lines(Text(printable(text), style), self.width() - cell_len(first))
        margins = [self.span(margin, style) for margin in (first, first if rest is None else rest)]
        return [margins[index > 0] + row for index, row in enumerate(rows)]

    def wrapped(self, painted: str) -> list[str]:
        """A line of the transcript's renderer, wrapped at words under its own margin."""
        if len(painted) <= self.width() // 2:
            return [painted]
        line = Text.from_ansi(painted)
        margin = min(len(line) - len(line.plain.lstrip(" ┊│")), self.width() // 2)
        lead = self.span(line.plain[:margin], "dim")
        return [lead + row for row in self._lines(line[margin:], self.width() - margin)]

    def cut(self, text: str, margin: int = 0) -> str:
        """One line, made to fit one row."""
        line = Text(printable(text[: 4 * self.width()]).expandtabs(4))
        line.truncate(max(self.width() - margin, 2), overflow="ellipsis")
        return line.plain

    def span(self, text: str, style: str) -> str:
        return self._painted(Segment(text, self._console.get_style(style or "none")))

    def prose(self, text: str) -> list[str]:
        from dshconf.apps.chat.markdown import Markdown

        rows = self._lines(Markdown(printable(text)), self.width())
        return rows[1:] if rows and not rows[0] else rows

    def code(self, text: str, language: str) -> list[str]:
        """With no margin, and left for the terminal to wrap, so that it can be copied."""
        from dshconf.apps.chat.markdown import highlighted

        return self._lines(highlighted(printable(text), language), 1 << 20)

    def _lines(self, shown: RenderableType, width: int) -> list[str]:
        rows = []
        for row in Segment.split_lines(self._console.render(shown, self._console.options.update_width(max(width, 8)))):
            while row and not row[-1].text.strip():
                row.pop()
            row[-1:] = [last._replace(text=last.text.rstrip()) for last in row[-1:]]
            rows.append("".join(map(self._painted, row)))
        return rows

    def _painted(self, segment: Segment) -> str:
        text, style = printable(segment.text), segment.style  # Markdown can spell a control code as an entity
        if not style:
            return text
        return (style if self.colour else style.without_color).render(text, color_system=ColorSystem.STANDARD)
