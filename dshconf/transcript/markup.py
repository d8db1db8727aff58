"""Untrusted text as HTML: Markdown, code, diffs and terminal output. None of it can run or load anything."""

from __future__ import annotations

import functools
import itertools
import re
from typing import Any

import pygments
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from dshconf.util.text import printable

_LONGEST_HIGHLIGHTED = 20_000  # characters; lexers are slow, and some are not linear
_LONGEST_RENDERED = 200_000  # characters of Markdown
_FENCED_OR_BREAK = re.compile(r"^(?P<fence>`{3,}|~{3,}).*?(?:^(?P=fence)|\Z)|\n\n(?=\S)", re.MULTILINE | re.DOTALL)
_COLOUR = re.compile(r"(\x1b\[[0-9;]{0,60}m)")
_DIFF_CLASSES = {"+": "add", "-": "del", "@": "hunk"}


def plain(text: str) -> Markup:
    return escape(printable(text))


def breakable(name: str) -> Markup:
    """A key or a value that wraps after its dots, commas and slashes."""
    return Markup("<wbr>").join(map(plain, re.split(r"(?<=[.,/=])(?!\d)", name)))


@functools.lru_cache(1024)  # a live page draws a step again for each of its events
def prose(text: str) -> Markup:
    """Markdown without raw HTML or images, whose links go to the web or to mail only."""
    if len(text) > _LONGEST_RENDERED:
        return Markup('<div class="t-text">{}</div>').format(plain(text))
    return Markup(_markdown().render(printable(text)))


def growing(text: str) -> Markup:
    """The `prose` of a reply that is still streaming. Only its last paragraph or code block is parsed anew."""
    ends = [0, *(found.end() for found in _FENCED_OR_BREAK.finditer(text) if not found["fence"])]
    settled = (prose(text[start:end]) for start, end in itertools.pairwise(ends))
    return Markup().join([*settled, prose.__wrapped__(text[ends[-1] :])])


def code(text: str, language: str) -> Markup:
    if len(text) > _LONGEST_HIGHLIGHTED or not (lexer := _lexer(language)):
        return plain(text)
    return Markup(pygments.highlight(printable(text), lexer, _formatter()))


def diff(text: str) -> Markup:
    lines = printable(text).rstrip("\n").split("\n")
    line = Markup('<span class="t-line t-{}">{}\n</span>')
    names = 2 * text.startswith("--- ")  # the lines that name the file
    kinds = ["hunk"] * names + [_DIFF_CLASSES.get(row[:1], "same") for row in lines[names:]]
    return Markup().join(map(line.format, kinds, lines))


def terminal(text: str) -> Markup:
    """Colours become the classes of the 16 standard ones. Other escape sequences are dropped."""
    if not _COLOUR.search(text):
        return plain(text)
    from rich.ansi import AnsiDecoder
    from rich.color import ColorSystem

    decoder, parts = AnsiDecoder(), []
    for index, piece in enumerate(_COLOUR.split(text)):
        if index % 2:
            decoder.decode_line(piece)
        elif piece:
            style = decoder.style
            number = style.color.downgrade(ColorSystem.STANDARD).number if style.color else None
            names = [f"t-{name}" for name in ("bold", "dim", "italic", "underline") if getattr(style, name)]
            names += [] if number is None else [f"t-ansi{number % 8}"]
            span = Markup('<span class="{}">{}</span>')
            parts.append(span.format(" ".join(names), plain(piece)) if names else plain(piece))
    return Markup().join(parts)


@functools.cache
def _formatter() -> HtmlFormatter[str]:
    return HtmlFormatter(nowrap=True, classprefix="hl-")


@functools.lru_cache(256)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False) if language else None
    except ClassNotFound:
        return None


class _WebLinksOnly(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


@functools.cache
def _markdown() -> MarkdownIt:
    options = {"html": False, "breaks": True, "highlight": lambda text, language, _: str(code(text, language))}
    parser = _WebLinksOnly("commonmark", options).enable(["table", "strikethrough"]).disable("image")
    for rule in ("th_open", "td_open", "link_open"):
        parser.add_render_rule(rule, _open_tag)
    return parser


def _open_tag(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
    token = tokens[index]
    if style := token.attrs.pop("style", ""):  # a strict CSP allows no inline style
        token.attrs["class"] = f"t-{style.partition(':')[2]}"
    if token.tag == "a":
        token.attrs |= {"rel": "noopener noreferrer", "target": "_blank"}
    return renderer.renderToken(tokens, index, options, env)
