"""An HTML page as Markdown."""

from __future__ import annotations

import contextlib
import re
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from justhtml import Drop, JustHTML
from markdownify import ATX, MarkdownConverter

_UNREAD = 'title, script, style, svg, nav, noscript, template, [hidden], img[src^="data:"]'


def as_markdown(html: str, url: str) -> str:
    """Links are made absolute. JustHTML reads the page as a browser does, which closes the tags that it leaves open."""
    page = JustHTML(html, sanitize=False, transforms=[Drop(_UNREAD)])
    soup = BeautifulSoup(page.to_html(pretty=False), "html.parser")
    for name, tags in (("href", ["base", "a"]), ("src", ["img"])):
        for tag in soup.find_all(tags, attrs={name: True}):
            with contextlib.suppress(ValueError):  # not an address, so it stays as written
                tag[name] = address = urljoin(url, str(tag[name]))
                url = address if tag.name == "base" else url
    converter = MarkdownConverter(
        heading_style=ATX,
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        sub_symbol="<sub>",
        sup_symbol="<sup>",
        code_language_callback=_language,
    )
    try:
        return converter.convert_soup(soup)
    except RecursionError:  # hundreds of levels deep
        return page.to_text()


def _language(pre: Tag) -> str | None:
    classes = " ".join(name for tag in (pre, pre.code) if tag for name in tag.get_attribute_list("class"))
    return found[1] if (found := re.search(r"\blang(?:uage)?-(\S+)", classes)) else None
