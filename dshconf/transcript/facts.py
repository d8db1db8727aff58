"""What is said about a session, a step and a call, the same in every format."""

from __future__ import annotations

from dshconf.session.events import Usage
from dshconf.transcript.entries import Card
from dshconf.transcript.view import Block, Transcript
from dshconf.transcript.wording import count, dollars, duration, moment, tokens, total_cost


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
        "Cost": "" if transcript.cost is None else total_cost(transcript.cost, transcript.unpriced),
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
        "calls recovered from the text" * bool(reply.recovered),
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
