"""An agent's events as rows: those that are finished, and the live ones above the input."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import attrs
import msgspec
from rich.cells import cell_len

from dshconf.apps.chat.paint import Painter
from dshconf.apps.chat.stream import Stream
from dshconf.kernel import Context
from dshconf.models.base import Delta
from dshconf.session import events as log
from dshconf.session.displays import is_announced
from dshconf.toolbox import ToolProgress, ToolStarted
from dshconf.transcript import wording as words
from dshconf.transcript.entries import Card, is_bookkeeping, note_for
from dshconf.transcript.terminal import Terminal
from dshconf.transcript.view import Block, Transcript
from dshconf.util.text import printable

_TAIL = 2000  # characters kept of the reasoning and of a running tool's output
_TAIL_ROWS = 4
_MESSAGE_LINES = 20
_TONES = {"good": "green", "warn": "yellow", "bad": "red"}
_TOLD_ELSEWHERE = {"prompt", "spend", "config", "asked", "completed"}  # the status line or a dialog has these


@attrs.define(eq=False)
class View:
    """The transcript of the chat. It hears an agent's events and writes their rows."""

    painter: Painter
    write: Callable[[list[str]], None]
    result_lines: int
    diff_lines: int
    cards: dict[str, Card] = attrs.field(init=False, factory=dict)  # of the calls that have no result yet
    doing: str = attrs.field(init=False, default="")  # the plan's item in progress
    _running: dict[str, str] = attrs.field(init=False, factory=dict)  # each call's newest output
    _began: dict[str, float] = attrs.field(init=False, factory=dict)  # when each running nested call was made
    _stream: Stream | None = attrs.field(init=False, default=None)
    _thought: str = attrs.field(init=False, default="")
    _clock: float = attrs.field(init=False, default=0.0)  # when the wait for the next reply or result began

    def mount(self, ctx: Context) -> None:
        ctx.on(log.Event, self.hear)
        ctx.on(Delta, self.delta)
        ctx.on(ToolStarted, lambda started: self._running.setdefault(started.call.id, ""))
        ctx.on(ToolProgress, self._progress)

    def say(self, text: str, style: str = "") -> None:
        self.write(["", *self.painter.text(text, style)])

    def recall(self, events: Sequence[log.Event], steps: int) -> None:
        """Show how a session got here."""
        self.cards = {}
        starts = [event.seq for event in events if isinstance(event, log.StepStart)]
        first = starts[-steps] if len(starts) > steps else 0
        turn = max((event.seq for event in events[:first] if isinstance(event, log.TurnStart)), default=0)
        if first:
            self.say(f"… {words.count(len(starts) - steps, 'earlier step')}; `dshconf show` has all", "dim")
        for event in [*log.select(events[turn:first], log.UserMessage), *events[first:]]:
            self.hear(event)

    def unfold(self, events: Sequence[log.Event]) -> None:
        """The newest turn in full."""
        start = next((event.seq for event in reversed(events) if isinstance(event, log.TurnStart)), len(events))
        shown = (event for event in events[start:] if not isinstance(event, log.Header))
        self._write_blocks(Transcript.of(shown).blocks, None)

    def live(self) -> list[str]:
        rows = self._stream.preview() if self._stream else []
        if self._thought:
            rows += ["", *self.painter.text(self._thought.strip(), "dim italic", "┊ ")[-_TAIL_ROWS:]]
        for call, output in self._running.items():
            if card := self.cards.get(call):
                lead = "  " * (call in self._began)
                rows += [] if lead else [""]
                rows += [self.painter.span(self.painter.cut(f"{lead}○ {card.call.name} {card.headline}"), "bold")]
                rows += [self.painter.span(f"  │ {self.painter.cut(line, 4)}", "dim") for line in _tail(output)]
        return rows

    def delta(self, delta: Delta) -> None:
        if delta.reasoning and not self._stream:
            self._thought = (self._thought + delta.reasoning)[-_TAIL:]
        if delta.text:
            if not self._stream:
                self._fold_thought(time.time())
                self._stream = Stream(self.painter)
            self.write(self._stream.feed(delta.text))

    def hear(self, event: log.Event) -> None:
        match event:
            case log.StepStart():
                self._clock = event.time
            case log.UserMessage(source="user"):
                self.echo(event.text)
            case log.UserMessage() if is_announced(event):
                self.say(words.first_line(event.text, 200), "dim")
            case log.AssistantMessage():
                if not self._stream:
                    self._thought = event.reasoning
                    self._fold_thought(event.time)
                    self.delta(Delta(event.text))
                self._end_reply()
                self.cards, self._clock = {call.id: Card.of(call) for call in event.calls}, event.time
            case log.NestedCall():
                if parent := self.cards.get(event.parent):
                    parent.nested.append(card := Card.of(event.call))
                    self.cards[card.call.id], self._began[card.call.id] = card, event.time
            case log.ToolResult():
                self._result(event)
            case log.ApprovalDecided():
                if not (self._running.get(event.call) or event.call in self._began):  # else it was at work before
                    self._clock = event.time
            case log.AttemptFailed():
                self._end_reply()
                if event.wait is not None:
                    self.say(f"{event.error}; trying again in {words.duration(event.wait)}", "yellow")
            case log.TurnEnd():
                self._end_reply()
                self.doing, self._running = "", {}
                self._note(event)
            case log.Summary():
                self.say("Compacted: a summary replaced the earlier conversation.", "dim")
            case log.Withheld():
                self.say(f"{event.reason}; {words.withheld(event)}", "yellow")
            case log.Pruned():
                self.say(f"Compacted: {words.count(len(event.texts), 'old result')} shortened.", "dim")
            case log.SessionStart() | log.TurnStart() | log.UserMessage():
                pass
            case _:
                self._note(event)

    def echo(self, text: str) -> None:
        lines = text.split("\n")
        shown = words.shortened(lines, _MESSAGE_LINES) if len(lines) > _MESSAGE_LINES or len(text) > _TAIL else lines
        self.write(["", *self.painter.text("\n".join(shown), "bold blue", "❯ ", "  ")])

    def answer(self, text: str, style: str = "") -> None:
        """What a command said. The last column of a table wraps within itself."""
        for line in text.split("\n"):
            before, gap, last = printable(line).rpartition("  ")
            lead = before + gap if len(before) < self.painter.width() * 0.6 else ""
            self.write(
                self.painter.text(last if lead else line, style, f"  {lead}", " " * (cell_len(lead) + 2)) or [""]
            )

    def _note(self, event: log.Event) -> None:
        if not is_bookkeeping(event) and not (note := note_for(event)).quiet and note.label not in _TOLD_ELSEWHERE:
            self.say(": ".join(filter(None, [note.label.capitalize(), note.title])), _TONES.get(note.tone, "dim"))

    def _fold_thought(self, now: float) -> None:
        if self._thought:
            self.say(f"┊ Thought for {words.duration(max(now - self._clock, 0))} (ctrl-o unfolds)", "dim italic")
        self._thought = ""

    def _end_reply(self) -> None:
        if self._stream:
            self.write(self._stream.end())
        self._stream, self._thought = None, ""

    def _progress(self, progress: ToolProgress) -> None:
        if progress.call in self._running:
            self._running[progress.call] = (self._running[progress.call] + progress.text)[-_TAIL:]

    def _result(self, result: log.ToolResult) -> None:
        output = self._running.pop(result.call, "")
        if not (card := self.cards.pop(result.call, None)):
            return
        card.result, card.seconds = result, max(result.time - self._began.pop(result.call, self._clock), 0)
        if card.plan:
            self.doing = next((text for status, text in card.plan if status == "in_progress"), "")
        diff, lines = card.meta("diff"), []
        if card.meta("cause") in ("interrupted", "not_started"):
            card.seconds, lines = None, _tail(output)
        elif not (diff or card.plan):
            lines = words.shortened(printable(result.text).strip("\n").split("\n"), self.result_lines)
        meta = result.meta | {"diff": diff.split("\n", 2)[-1]} if diff.startswith("--- ") else result.meta
        text = "\n".join(lines if len(lines) == 1 else (self.painter.cut(line, 4) for line in lines))  # one line wraps
        card.result = msgspec.structs.replace(result, text=text, meta=meta)
        if isinstance(result, log.NestedResult):  # drawn within its parent
            return
        self._clock = result.time
        self._write_blocks([Block(0, 0, 0, 0.0, entries=[card])], self.diff_lines if diff else self.result_lines)

    def _write_blocks(self, blocks: list[Block], most: int | None) -> None:
        lines = Terminal(self.painter.colour, most).blocks(blocks)
        self.write([row for line in lines for row in self.painter.wrapped(line)])


def _tail(output: str) -> list[str]:
    """The last rows of a running tool's output, each as a progress bar has left it."""
    return [line.rstrip("\r").rpartition("\r")[2] for line in output.rstrip().split("\n")[-_TAIL_ROWS:] if output]
