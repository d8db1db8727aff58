"""Figures and facts in words, the same in every format."""

from __future__ import annotations

import datetime
from typing import TYPE_CHECKING

from dshconf.session.events import Usage

if TYPE_CHECKING:
    from dshconf.transcript.entries import Card
    from dshconf.transcript.view import Block, Transcript

PLAN_MARKS = {"completed": "✓", "in_progress": "▸"}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def first_line(text: str, width: int) -> str:
    line = text.strip().partition("\n")[0][:width]
    return line if line == text.strip() else f"{line} …"


def shortened(lines: list[str], most: int) -> list[str]:
    """The first and the last lines, each of a length that can be read."""
    if (hidden := len(lines) - most) > 1:
        lines = [*lines[: most // 2], f"… {hidden:,} more lines", *lines[most // 2 + hidden :]]
    return [line if len(line) <= 400 else f"{line[:400]} …" for line in lines]


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))


def dollars(cost: float) -> str:
    return "<$0.0001" if 0 < cost < 0.00005 else f"${cost:.4f}"


def moment(time: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(time, datetime.UTC)


def tokens(usage: Usage) -> str:
    cached = f" ({usage.cached / usage.input:.0%} cached)" if usage.cached and usage.input else ""
    return f"{usage.input:,} in{cached}, {usage.output:,} out"


def session_facts(transcript: Transcript) -> dict[str, str]:
    parent = transcript.parent
    facts = {
        "Session": transcript.id,
        "Started": f"{moment(transcript.started):%Y-%m-%d %H:%M} UTC" if transcript.started else "",
        "Model": transcript.model,
        "Status": transcript.status,
        "Length": f"{count(transcript.turns, 'turn')}, {count(transcript.steps, 'step')}",
        "Time": f"model {duration(transcript.model_seconds)}, tools {duration(transcript.tool_seconds)}",
        "Tokens": tokens(transcript.usage),
        "Cost": "" if transcript.cost is None else dollars(transcript.cost),
        "Origin": f"{parent.relation} of {parent.session}{f' at step {parent.step}' * bool(parent.step)}"
        if parent
        else "",
    }
    return {name: value for name, value in facts.items() if value}


def step_facts(block: Block) -> str:
    if not (reply := block.reply):
        return "no reply"
    facts = [
        duration(block.model_seconds or 0.0),
        tokens(reply.usage) if reply.usage != Usage() else "",
        dollars(reply.cost) if reply.cost else "",
        {"length": "cut off by the output limit", "interrupted": "interrupted"}.get(reply.finish, ""),
        "later summarised" * block.summarised,
    ]
    return " · ".join(filter(None, facts))


def card_facts(card: Card) -> str:
    facts = [
        card.problem,
        "" if card.pruned is None else "pruned",
        "" if card.seconds is None else duration(card.seconds),
    ]
    return " · ".join(filter(None, facts))
