"""An HTML page as Markdown."""

from __future__ import annotations

import contextlib
import re
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from justhtml import Drop, JustHTML
from markdownify import ATX, MarkdownConverter

_UNREAD = 'title, script, style, svg, nav, noscript, template, [hidden]:not([hidden="until-found"]), img[src^="data:"]'
_BLOCKS = ["address", "aside", "details", "fieldset", "figure", "footer", "form", "header", "legend", "main", "summary"]
_TABLE_PARTS = ["thead", "tbody", "tfoot", "tr", "td", "th"]
_WIDEST_CELL = 20  # columns


class _Converter(MarkdownConverter):
    """Keeps code as it is written, and a cell's text in its column."""

    def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        code = text.strip("\n").rstrip()
        return f"\n\n{fence}{_language(el)}\n{code}\n{fence}\n\n" if code else ""

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        cell = " ".join(text.split()).replace("|", r"\|")
        return f" {cell}" + " |" * int(str(el.get("colspan", "1")))

    convert_th = convert_td


def as_markdown(html: str, url: str) -> str:
    """Links are made absolute. JustHTML reads the page as a browser does, which closes the tags that it leaves open."""
    page = JustHTML(html, sanitize=False, transforms=[Drop(_UNREAD)])
    soup = BeautifulSoup(page.to_html(pretty=False), "html.parser")
    for name, tags in (("href", ["base", "a"]), ("src", ["img"])):
        for tag in soup.find_all(tags, attrs={name: True}):
            with contextlib.suppress(ValueError):  # not an address, so it stays as written
                tag[name] = address = urljoin(url, str(tag[name]))
                url = address if tag.name == "base" else url
    _simplify(soup)
    converter = _Converter(
        heading_style=ATX,
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        sub_symbol="<sub>",
        sup_symbol="<sup>",
    )
    try:
        return converter.convert_soup(soup)
    except RecursionError:  # hundreds of levels deep
        return page.to_text()


def _simplify(soup: BeautifulSoup) -> None:
    """Rewrite what Markdown has no form for, so that it is not run together."""
    for tag in soup.find_all(_BLOCKS):
        tag.name = "div"
    for tag in soup.find_all(["button", "option"]):
        tag.append(" ")
    for cell in soup.find_all(["td", "th"], colspan=True):
        span = str(cell["colspan"])
        cell["colspan"] = str(min(int(span), _WIDEST_CELL)) if re.fullmatch("[1-9][0-9]{0,3}", span) else "1"
    for line in soup.select("pre br, pre div"):  # how highlighters mark the lines of code
        line.name = "span"
        if not line.find(["br", "div"]) and not line.get_text().endswith("\n"):
            line.append("\n")
    for tag in soup.find_all(["table", "pre", "h1", "h2", "h3"]):  # a table around these only lays the page out
        if table := tag.find_parent("table"):
            _unmake(table)


def _unmake(part: Tag) -> None:
    part.name = "div"
    for child in part.find_all(_TABLE_PARTS, recursive=False):
        _unmake(child)


def _language(pre: Tag) -> str:
    classes = " ".join(name for tag in (pre, pre.code) if tag for name in tag.get_attribute_list("class"))
    return found[1] if (found := re.search(r"\blang(?:uage)?-(\S+)", classes)) else ""
