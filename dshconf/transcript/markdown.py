"""A transcript as Markdown. All that a user, model or tool wrote is in a code fence or span, so it stays text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator

from dshconf.session.events import Event, Image
from dshconf.transcript import facts
from dshconf.transcript import wording as words
from dshconf.transcript.entries import Card, Entry, Message, Note, Reply
from dshconf.transcript.view import Subagents, Transcript
from dshconf.util.text import printable


def document(events: Iterable[Event], subagents: Subagents | None = None) -> str:
    view = Transcript.of(events)
    parts = [f"# {_span(view.title or view.id)}"]
    parts.append("\n".join(f"- {name}: {_span(value)}" for name, value in facts.session_facts(view).items()))
    for block in view.blocks:
        if block.opens_turn:
            parts.append(f"## Turn {block.turn}")
        if block.step:
            parts += [f"### Step {block.step}", f"*{facts.step_facts(block)}*"]
        parts += (part for entry in block.entries for part in _entry(entry, subagents))
    return "\n\n".join(filter(None, parts)) + "\n"


def _entry(entry: Entry, subagents: Subagents | None = None) -> Iterator[str]:
    match entry:
        case Message(event):
            who = "**User**" if event.source == "user" else f"**Injected by** {_span(event.source)}"
            yield from (who + _aside(entry.dropped), fence(event.text), _images(event.images))
        case Reply(reply):
            if reply.reasoning.strip():
                yield from ("**Reasoning**", fence(reply.reasoning))
            if reply.text.strip():
                yield from ("**Assistant**", fence(reply.text, "markdown"))
        case Note():
            label = entry.label.capitalize() if re.fullmatch("[A-Za-z][A-Za-z ]*", entry.label) else _span(entry.label)
            yield from (f"**{label}** {_span(entry.title)}".strip(), fence(entry.body))
        case Card():
            yield from _card(entry, subagents)


def _card(card: Card, subagents: Subagents | None) -> Iterator[str]:
    yield f"**Call** {_span(card.call.name)} {_span(card.headline)}{_aside(_span(facts.card_facts(card)))}"
    for name, value in card.details.items():
        yield f"{_span(name)}:\n\n{fence(value)}" if "\n" in value else f"{_span(name)}: {_span(value)}"
    for approval in card.approvals:
        yield from _entry(approval)
    if card.repairs:
        yield f"**Repaired** {_span(card.repairs)}"
    for nested in card.nested:
        yield _quoted("\n\n".join(filter(None, _card(nested, subagents))))
    yield fence(card.meta("diff"), "diff")
    yield "\n".join(f"- [{'x' if status == 'completed' else ' '}] {_span(text)}" for status, text in card.plan)
    if card.result:
        yield from (fence(card.result.text), _images(card.result.images))
    if card.pruned is not None:
        yield from ("After pruning, the model sees:", fence(card.pruned))
    if session := card.session:
        yield f"**Subagent** {_span(session)}"
        if subagents and (events := subagents(session)):
            yield _quoted(document(events, subagents).rstrip("\n"))


def _quoted(text: str) -> str:
    return textwrap.indent(text, "> ", lambda _: True)


def _aside(text: str) -> str:
    return f" ({text})" if text else ""


def _images(images: list[Image]) -> str:
    return f"*{words.count(len(images), 'image')}, shown in the HTML export*" if images else ""


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def fence(text: str, language: str = "text") -> str:
    """A code block that nothing in the text can close."""
    text = printable(text).rstrip("\n")
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}" if text else ""


def _span(text: str) -> str:
    text = printable(text).replace("\n", " ")
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}" if text else ""
