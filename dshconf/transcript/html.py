"""A transcript as HTML. Fragments hold no script, handler or inline style, so they suit a strict CSP."""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import jinja2
from markupsafe import Markup

from dshconf.session import codec
from dshconf.session.events import Event
from dshconf.transcript import facts, markup
from dshconf.transcript import wording as words
from dshconf.transcript.view import Block, Subagents, Transcript
from dshconf.util.text import printable_json

_FOLDER = Path(__file__).with_name("templates")
_BLOCKS_IN_A_PART = 100  # a longer transcript is folded into parts, which the browser lays out only when opened


@attrs.frozen
class Options:
    """What a page adds to a transcript's fragments."""

    prefix: str = ""  # of every id, for several transcripts in one page
    raw: bool = False  # add each block's events as JSON
    session_url: Callable[[str], str] | None = None  # where a subagent's session is
    request_url: Callable[[int], str] | None = None  # where the exact request of a step is
    running: Mapping[str, str] | None = None  # for a step still under way: the output so far, by call id
    subagents: Subagents | None = None  # their steps are then drawn inside their calls
    is_trial: bool = False

    def inside(self, session: str) -> tuple[Transcript, Options] | None:
        """A subagent's transcript, and the options to draw it with."""
        events = self.subagents(session) if self.subagents else None
        return (Transcript.of(events), attrs.evolve(self, prefix=f"{session}-")) if events else None


_DEFAULT = Options()


def fragment(events: Iterable[Event], options: Options = _DEFAULT) -> Markup:
    """A whole session, for a page that has the `stylesheet`."""
    return Markup(_macros().transcript(Transcript.of(events, options.is_trial), options))


def summary(transcript: Transcript) -> Markup:
    """The session's totals."""
    return Markup(_macros().summary(transcript))


def blocks(some: Iterable[Block], options: Options = _DEFAULT) -> Markup:
    """One `<section id="bINDEX">` for each block, to go inside an element of the class `transcript`."""
    return Markup().join(_macros().section(block, options) for block in some)


def stylesheet() -> str:
    """The palette, as variables on `:root`, and rules that reach only into the class `transcript`."""
    return _asset("transcript.css")


def page(events: Iterable[Event], subagents: Subagents | None = None) -> str:
    """One self-contained file, whose CSP lets nothing load and only its own script run."""
    style, script = stylesheet() + _asset("page.css"), _asset("page.js")
    allowed = f"style-src {csp_hash(style)}; script-src {csp_hash(script)}"
    policy = f"default-src 'none'; img-src data:; {allowed}; base-uri 'none'"
    options = Options(raw=True, subagents=subagents)
    return str(_macros().page(Transcript.of(events), options, policy, Markup(style), Markup(script)))


def csp_hash(text: str) -> str:
    """The source with which a Content Security Policy allows this inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@functools.cache
def _asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def environment(loader: jinja2.BaseLoader | None = None) -> jinja2.Environment:
    """Jinja for pages in which all text stays text, with the filters of `markup`."""
    made = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: markup.plain(value) if type(value) is str else value,
    )
    filters = markup.prose, markup.growing, markup.code, markup.diff, markup.terminal, markup.breakable
    made.filters |= {each.__name__: each for each in filters}
    made.filters["json"] = lambda event: printable_json(codec.encode(event))
    made.globals |= {"words": words, "session_facts": facts.session_facts, "step_facts": facts.step_facts}
    return made


@functools.cache
def _macros() -> Any:
    return environment().from_string(_asset("transcript.html.j2"), {"part_size": _BLOCKS_IN_A_PART}).module
