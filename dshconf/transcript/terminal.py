"""A transcript as lines for a terminal or a pipe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import attrs

from dshconf.session.events import Image
from dshconf.transcript import facts
from dshconf.transcript import wording as words
from dshconf.transcript.entries import Card, Entry, Message, Note, Reply
from dshconf.transcript.view import Block, Transcript
from dshconf.util.text import printable

_SGR = {"bold": 1, "dim": 2, "plain": 2, "bad": 31, "good": 32, "warn": 33, "user": 34, "step": 35, "tool": 36}
_DIFF_STYLES = {"+": "good", "-": "bad", "@": "tool"}


@attrs.frozen
class Terminal:
    """Draws a transcript, or some of its blocks, as lines."""

    colour: bool = False
    most: int | None = None  # lines of each result, argument and aside; None shows all

    def lines(self, view: Transcript) -> Iterator[str]:
        yield from (
            self._paint(f"{name:<8}", "dim") + self._paint(value) for name, value in facts.session_facts(view).items()
        )
        yield from self.blocks(view.blocks)

    def blocks(self, blocks: Iterable[Block]) -> Iterator[str]:
        for block in blocks:
            yield ""
            if block.opens_turn:
                yield self._paint(f"── Turn {block.turn} ".ljust(60, "─"), "bold")
            if block.step:
                yield self._heading(f"Step {block.step}", "step", facts.step_facts(block))
            for entry in block.entries:
                yield from (f"  {line}" if block.step else line for line in self._entry(entry))

    def _entry(self, entry: Entry) -> Iterator[str]:
        match entry:
            case Message(event):
                is_user = event.source == "user"
                yield self._heading("User" if is_user else f"Injected by {event.source}", "user", entry.dropped)
                yield from self._body(event.text, "" if is_user else "dim", whole=is_user)
                yield from self._images(event.images)
            case Reply(reply):
                yield from self._body(reply.reasoning, "dim", "┊ ")
                yield from self._body(reply.text, "", "", whole=True)
            case Note():
                yield self._heading(entry.label.capitalize(), entry.tone, entry.title)
                yield from self._body(entry.body, "dim")
            case Card():
                yield from self._card(entry)

    def _card(self, card: Card) -> Iterator[str]:
        name = self._paint(f"● {card.call.name} ", "bad" if card.problem else "tool")
        yield name + self._heading(card.headline, "bold", facts.card_facts(card))
        change, plan = card.meta("diff"), card.plan
        if self.most is None or not (change or plan):
            for key, value in card.details.items():
                yield from self._body(f"{key}: {value}", "")
        for approval in card.approvals:
            yield from (f"  {line}" for line in self._entry(approval))
        if card.repairs:
            yield self._paint(f"  repaired: {card.repairs}", "dim")
        shown = card.nested if self.most is None else card.nested[-max(self.most, 1) :]
        if earlier := len(card.nested) - len(shown):
            yield self._paint(f"  … {words.count(earlier, 'earlier call')}", "dim")
        yield from (f"  {line}" for nested in shown for line in self._card(nested))
        yield from (self._paint(f"  {line}", _DIFF_STYLES.get(line[:1], "dim")) for line in self._clipped(change))
        yield from (self._paint(f"  {words.PLAN_MARKS.get(status, '○')} {text}") for status, text in plan)
        if card.result:
            yield from self._body(card.result.text, "dim", "  │ ")
            yield from self._images(card.result.images)
        if session := card.session:
            yield self._paint(f"  subagent: dshconf show {session}", "tool")

    def _heading(self, label: str, style: str, aside: str) -> str:
        return self._paint(label, style) + self._paint(aside and f"  {aside}", "dim")

    def _body(self, text: str, style: str, indent: str = "  ", whole: bool = False) -> Iterator[str]:
        return (self._paint(indent + line, style) for line in self._clipped(text, whole))

    def _images(self, images: list[Image]) -> Iterator[str]:
        return (self._paint(f"  [{image.media_type}]", "dim") for image in images)

    def _clipped(self, text: str, whole: bool = False) -> list[str]:
        lines = printable(text).strip("\n").split("\n") if text.strip() else []
        return lines if whole or self.most is None else words.shortened(lines, self.most)

    def _paint(self, text: str, style: str = "") -> str:
        text = printable(text)
        return f"\x1b[{_SGR[style]}m{text}\x1b[0m" if self.colour and style and text else text
