import json
import re
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from support import require
from transcripts import eventful, long_session

from dshconf.permissions.effective import PlanChanged
from dshconf.plugins.checkpoints.events import Checkpoint, CheckpointFailed
from dshconf.plugins.hooks.dispatch import HookRan
from dshconf.session import codec
from dshconf.session.events import DISPLAY, Extension
from dshconf.transcript import html, markdown, markup
from dshconf.transcript.terminal import Terminal
from dshconf.transcript.view import Transcript

HOSTILE = (
    "\"'><script>alert(1)</script></pre></title><img src=x onerror=alert(1)> [a](javascript:alert(1)) `\n```\n"
    "![b](https://example.org/b.png) <iframe>\n\n# heading\n{{ 7*7 }} \x1b]0;title\x07\x1b[2J\x9b\u202e"
)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(str(source))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attrs[name] for _, attrs in self.tags if name in attrs]


def test_the_view_pairs_calls_with_results_and_counts_everything():
    view = Transcript.of(eventful())
    cards = [card for block in view.blocks for card in block.cards]
    assert [card.problem for card in cards] == ["exit 1", "", "", "error", "", "", "no result"]
    assert [card.seconds for card in cards] == [0.5, 0.5, 0.5, 1.5, 1.0, 0.5, None]
    assert [note.label for note in cards[3].approvals] == ["asked", "denied"]
    assert (cards[0].pruned, cards[5].arguments) == ("[pruned]", None)
    assert [block.step for block in view.blocks if block.summarised] == [1, 2]
    assert (view.status, view.turns, view.steps, view.model) == ("unfinished", 2, 5, "served-model")
    assert (view.usage.input, view.usage.cached, view.cost) == (10_100, 7_500, pytest.approx(0.007))


def test_redrawing_only_the_changed_blocks_gives_the_whole_page_after_every_event():
    events, view, drawn, options = eventful(), Transcript(), {}, html.Options(raw=True)
    for event in events:
        drawn |= {block.index: html.blocks([block], options) for block in view.add(event)}
        assert "".join(drawn.values()) == html.blocks(Transcript.of(events[: event.seq + 1]).blocks, options)


def test_ranges_of_steps_tile_the_transcript():
    view = Transcript.of(eventful())
    assert view.between(1, 1) + view.between(2, 4) + view.between(5, 5) == view.blocks
    assert Page(html.blocks(view.between(2, 3))).values("data-step") == ["2", "3"]


def test_html_shows_each_kind_of_event_with_an_anchor():
    options = html.Options("x-", session_url="/s/{}".format, request_url="/r/{}".format)
    page = Page(html.fragment(eventful(), options))
    for text in ("75% cached", "overloaded", "1 of 2 done", "git push (by nobody)", "lint/ran", "[pruned]", "Use tabs"):
        assert text in page.text
    assert {"t-bold t-ansi1", "t-line t-add", "hl-k", "t-right"} <= {*page.values("class")}
    assert {"/s/c0ffee", "/r/5", "https://example.org/median"} <= {*page.values("href")}
    ids = page.values("id")
    assert len(ids) == len({*ids})
    assert {f"x-e{seq}" for seq in range(2, 31)} - {*ids} == {f"x-e{seq}" for seq in (5, 9, 17, 24, 27, 29)}
    assert {link[1:] for link in page.values("href") if link.startswith("#")} <= {*ids}


def test_hostile_text_stays_text_in_html():
    source = html.fragment(eventful(HOSTILE), html.Options(raw=True))
    page = Page(source)
    assert not {"script", "iframe", "style"} & {tag for tag, _ in page.tags}
    assert not [name for _, attrs in page.tags for name in attrs if name == "style" or name.startswith("on")]
    assert all(link.startswith(("#", "https://")) for link in page.values("href"))
    assert [link[:15] for link in page.values("src")] == ["data:image/png;"]
    assert "<script>alert(1)</script>" in page.text
    assert not re.search("[\x1b\x9b\u202e]", source)
    assert [tag for tag, _ in Page(html.page(eventful(HOSTILE))).tags].count("script") == 1


def test_hostile_text_stays_text_in_markdown():
    events = [*eventful(HOSTILE), Extension({"type": "own/event", DISPLAY: {"label": HOSTILE, "title": "t"}})]
    page = Page(MarkdownIt("commonmark", {"html": True}).render(markdown.document(events)))
    tags = [tag for tag, _ in page.tags]
    assert {*tags} == {"h1", "h2", "h3", "p", "ul", "li", "pre", "code", "em", "strong"}
    assert (tags.count("h1"), tags.count("h3")) == (1, 5)
    assert "<script>alert(1)</script>" in page.text


def test_hostile_text_cannot_drive_a_terminal():
    view = Transcript.of(eventful(HOSTILE))
    plain, coloured = ("\n".join(Terminal(colour).lines(view)) for colour in (False, True))
    assert not re.search("[\x1b\x07\x9b\u202e]", plain)
    assert coloured != plain == re.sub(r"\x1b\[\d+m", "", coloured)


def test_a_colour_lasts_across_lines_until_it_is_reset():
    assert markup.terminal("\x1b[92ma\n<\x1b[0mb\x1b[K") == '<span class="t-ansi2">a\n&lt;</span>b'


def test_every_prefix_of_a_log_renders():
    events = eventful()
    for end in range(len(events)):
        steps = Transcript.of(events[:end]).steps
        assert markdown.document(events[:end]).count("### Step") == steps
        assert len(Page(html.fragment(events[:end])).values("data-step")) == steps


def test_a_browser_lays_out_only_the_ends_of_a_long_export_and_its_keys_work(tmp_path):
    require("chromium")
    (tmp_path / "export.html").write_text(html.page(long_session(1000)), encoding="utf-8")
    (tmp_path / "probe.html").write_text("""<iframe src="export.html"></iframe><script>onload = () => {
        const page = frames[0].document;
        const seen = (selector) => [...page.querySelectorAll(selector)].filter((node) => node.checkVisibility()).length;
        const before = [seen("[data-step]"), seen(".t-raw")];
        for (const key of "jjjkx") frames[0].dispatchEvent(new KeyboardEvent("keydown", {key}));
        const after = [seen(".t-raw"), page.querySelector("#position").innerText];
        document.body.textContent = JSON.stringify([...before, ...after]);
    }</script>""")
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--disable-background-networking"]
    argv = ["chromium", *flags, f"--user-data-dir={tmp_path}/browser", "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(argv, capture_output=True, text=True, timeout=90, check=True).stdout
    assert json.loads(re.search(r"<body>(.*?)</body>", dom)[1]) == [100, 0, 101, "Step 2 of 1000"]


@pytest.mark.parametrize(
    ("event", "shown"),
    [
        (Checkpoint(1, "tree", "step"), ""),
        (HookRan("Stop", "true"), ""),
        (HookRan("PreToolUse", "./guard", True, "no pushes"), "Hook  PreToolUse: ./guard blocked: no pushes"),
        (CheckpointFailed(1, "disk full"), "Checkpoint  not taken: disk full"),
        (PlanChanged(False), "Plan mode  off"),
    ],
)
def test_plugins_events_are_put_in_words_or_left_out(event, shown):
    for form in (event, codec.decode(codec.encode(event))):
        assert "\n".join(Terminal(False, None).blocks(Transcript.of([form]).blocks)).strip() == shown


def test_a_growing_reply_is_drawn_as_it_will_be_when_whole():
    text = "# A\n\nOne *b*\n\n````python\nx = 1\n\n```\n\ny = 2\n````\n\n- c\n\n  d\n\n~~~\ne\n\nf\n~~~\n\n<b>g</b>"
    for end in range(len(text) + 1):
        assert markup.growing(text[:end]) == markup.prose(text[:end])


def test_a_huge_reply_is_shown_as_plain_text():
    assert markup.prose("*a* <b> " * 30_000).count("*a* &lt;b&gt;") == 30_000
