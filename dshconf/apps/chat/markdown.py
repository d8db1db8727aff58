"""rich's Markdown, made plain and compact. It loads with the first reply, so the prompt does not wait for it."""

from __future__ import annotations

from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["reference", "autolink"])  # the first hides lines, and the second would show an address twice


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"  # the default cuts a long word short
            yield table


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield highlighted(self.text.plain.rstrip("\n"), self.lexer_name)


class _Rule(markdown.HorizontalRule):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("─" * min(options.max_width, 40), "dim")


class Markdown(markdown.Markdown):
    """Markdown for the terminal. It keeps line breaks and `<tags>`, and spells out where links lead."""

    elements: ClassVar = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "table_open": _Table,
        "hr": _Rule,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, text: str) -> None:
        self.parsed, self.style, self.justify, self.hyperlinks = _PARSER.parse(text), "none", None, False
        self.code_theme, self.inline_code_theme, self.inline_code_lexer = "", "", None
        for token in (child for parent in self.parsed for child in parent.children or ()):
            if token.type == "softbreak":
                token.type = "hardbreak"


def highlighted(code: str, language: str) -> Text:
    text = Syntax("", language or "text", theme="ansi_dark").highlight(code)
    text.remove_suffix("\n")
    text.justify, text.no_wrap, text.overflow = "default", False, "fold"
    return text
