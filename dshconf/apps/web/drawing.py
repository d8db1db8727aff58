"""The templates, and the parts of a session's page that change while it runs."""

from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.session_view import SessionView
from dshconf.permissions.effective import planning
from dshconf.session import store
from dshconf.transcript import html, markup
from dshconf.transcript.entries import as_json
from dshconf.transcript.view import Block
from dshconf.util.text import printable, roughly

PAGE = 20  # blocks that are drawn at a time


def draw(macro: str, *args: Any, **values: Any) -> Markup:
    """Call `FILE.MACRO` of the templates."""
    file, _, name = macro.partition(".")
    return Markup(getattr(_environment().get_template(f"{file}.html.j2").module, name)(*args, **values))


def warm() -> None:
    """Compile what a conversation needs, while the browser is still starting."""
    for file in ("shell", "conversation", "trajectory"):
        _environment().get_template(f"{file}.html.j2")
    html.fragment([])
    markup.prose("```python\npass\n```")


def block(view: SessionView, one: Block, links_to_request: bool = True) -> Markup:
    running = view.live.output if view.live else dict.fromkeys(list(view.history.open_calls)[:1], "")
    for_now = {call: text for call, text in running.items() if all(ask.call != call for ask in view.asks)}
    options = html.Options(
        session_url=lambda child: f"/s/{child}",
        request_url=(lambda step: f"/s/{view.id}/trajectory#request-{step}") if links_to_request else None,
        running=for_now if view.is_under_way(one) else None,
    )
    return html.blocks([one], options)


def blocks(view: SessionView, some: Iterable[Block]) -> Markup:
    return Markup().join(block(view, one) for one in some)


def parts(view: SessionView) -> dict[str, Markup]:
    """By the id of the element that each fills."""
    plans = bool(view.live and planning(view.live.agent.ctx))
    drawn = {name: draw(f"conversation.{name}", view) for name in ("live", "asks", "waiting")}
    drawn["meters"] = draw("conversation.meters", view, plans)
    drawn["step-count"] = Markup(view.transcript.steps)
    return drawn | {"heading": draw("shared.heading", view), "facts": draw("trajectory.facts", view)}


def sidebar(manager: SessionManager, fresh: bool = False) -> Markup:
    groups: dict[str, list[tuple[store.Entry, str, str]]] = {}
    for entry, asking in manager.library.recent(fresh):
        title, state = manager.library.title(entry), "waiting" if asking else "open" * entry.running
        if (view := manager.views.get(entry.id)) and view.live:
            title, state = title or view.transcript.title, "waiting" if view.asks else "running" * view.busy
        is_fork = entry.parent and entry.parent.relation == "fork"  # its copy is listed with the project
        project = re.sub(r"(-fork\d+)+$", "", entry.workspace) if is_fork else entry.workspace
        groups.setdefault(project, []).append((entry, title or "Empty session", state))
    return draw("shell.sessions", groups)


def _marked(text: str, words: list[str]) -> Markup:
    """The text with each of the words highlighted."""
    pieces = re.split(f"({'|'.join(map(re.escape, words))})", printable(text), flags=re.IGNORECASE)
    return Markup().join(Markup("<mark>{}</mark>").format(piece) if n % 2 else piece for n, piece in enumerate(pieces))


def _moment(then: float) -> str:
    return time.strftime("%b %d, %H:%M:%S", time.localtime(then))


def _ago(then: float) -> str:
    seconds = time.time() - then
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = html.environment(jinja2.FileSystemLoader(Path(__file__).with_name("templates")))
    environment.auto_reload = False
    environment.filters |= {"ago": _ago, "roughly": roughly, "moment": _moment, "number": "{:,}".format}
    environment.filters |= {"as_json": as_json, "basename": os.path.basename, "marked": _marked}
    return environment
