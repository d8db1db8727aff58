import re

from markdown_it import MarkdownIt
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    """The ids that GitHub gives the headings."""
    tokens = MarkdownIt().parse(page.read_text())
    titles = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_and_anchor_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r'(?:href|src)="(?!https?:)([^"]+)"', MarkdownIt().render(page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken
