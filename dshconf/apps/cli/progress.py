"""A turn as plain lines: the answer on stdout, everything else on stderr. A terminal also gets colour and streaming."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import attrs

from dshconf.agent import Result
from dshconf.apps.terminal import DIFF_STYLES
from dshconf.kernel import Context
from dshconf.models.base import Delta
from dshconf.models.silence import Silence
from dshconf.plugins.notices import Notice
from dshconf.session.events import AssistantMessage, AttemptFailed, Call, NestedCall, ToolResult, UserMessage, Withheld
from dshconf.toolbox import ToolStarted
from dshconf.transcript.wording import count, shortened, total_cost, withheld
from dshconf.util.preload import preload
from dshconf.util.text import first_line, printable

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")

_SILENCE_PACE = 30  # seconds


def _heading(call: Call) -> str:
    from dshconf.transcript.entries import Card  # the first request does not wait for it

    return f"● {call.name} {Card.of(call).headline}".rstrip()


def _closing_line(result: Result) -> str:
    usage = result.usage
    parts = [
        count(result.steps, "step"),
        f"{usage.input:,} tokens in ({usage.cached:,} cached), {usage.output:,} out",
        total_cost(result.cost, result.unpriced),
        f"session {result.session}",
    ]
    return " · ".join(parts if result.status == "completed" else [result.status, *parts])


@attrs.define(eq=False, repr=False)
class SilenceLines:
    """The lines that tell of a silent provider: one at once, then one every half minute."""

    say: Callable[[str, str], None]
    _due: float = 0.0

    def hear(self, silence: Silence) -> None:
        if not silence.seconds:
            self._due = 0.0
        elif silence.seconds >= self._due:
            self._due = (silence.seconds // _SILENCE_PACE + 1) * _SILENCE_PACE
            self.say(str(silence), "yellow")


@attrs.define(eq=False, repr=False)
class TaskProgress:
    """The row that prints a single task as it runs."""

    result_lines: int
    diff_lines: int
    _console: Console | None = attrs.field(init=False, default=None)
    _streams: bool = attrs.field(init=False, factory=lambda: sys.stdout.isatty())
    _is_styled: bool = attrs.field(init=False, factory=lambda: sys.stderr.isatty())
    _mid_line: bool = attrs.field(init=False, default=False)
    _thinking: bool = attrs.field(init=False, default=False)
    _open: dict[str, Call] = attrs.field(init=False, factory=dict)  # only the first has been announced
    _nested: dict[str, Call] = attrs.field(init=False, factory=dict)  # each gets one line, when it ends
    _due: list[Callable[[], None]] = attrs.field(init=False, factory=list)  # the printing that was put off

    def mount(self, ctx: Context) -> None:
        preload("dshconf.transcript.entries")
        ctx.on(ToolStarted, self._put_off(self._started))
        ctx.on(NestedCall, self._put_off(self._nested_call))
        ctx.on(ToolResult, self._put_off(self._result))
        ctx.on(Notice, lambda _: self._catch_up())
        ctx.on(Withheld, lambda event: self.say(withheld(event), "yellow"))
        ctx.on(UserMessage, lambda said: self.say(first_line(said.text, 200), "dim") if said.announce else None)
        ctx.on(AttemptFailed, self._failure)
        ctx.on(AssistantMessage, self._reply)
        if self._streams:
            ctx.on(Delta, self._delta)

    def _put_off(self, show: Callable[[T], None]) -> Callable[[T], None]:
        """Print once the agent waits for its command or the model, so that neither waits for the terminal."""

        def hear(event: T) -> None:
            self._due.append(lambda: show(event))
            asyncio.get_running_loop().call_soon(self._catch_up)

        return hear

    def _catch_up(self) -> None:
        due, self._due = self._due, []
        for show in due:
            show()

    def finish(self, result: Result) -> None:
        self._catch_up()
        if result.text and not self._streams and (result.status == "completed" or result.cause == "output"):
            print(printable(result.text), flush=True)
        for action in result.denied:
            self.say(f"denied: {action}", "yellow")
        if result.error:
            self.say(f"dshconf: {result.error}", "red")
        self.say(_closing_line(result), "dim")

    def say(self, text: str, style: str = "") -> None:
        self._catch_up()
        self._end_line()
        if not self._is_styled:
            sys.stderr.write(printable(text) + "\n")
            return
        if not self._console:
            from rich.console import Console

            self._console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._console.print(printable(text), style=style)

    def _delta(self, delta: Delta) -> None:
        if delta.reasoning and not self._thinking:
            self._thinking = True
            self.say("┊ Thinking…", "dim italic")
        if delta.text:
            print(printable(delta.text), end="", flush=True)
            self._mid_line = not delta.text.endswith("\n")

    def _end_line(self) -> None:
        if self._mid_line:
            print(flush=True)
            self._mid_line = False

    def _reply(self, reply: AssistantMessage) -> None:
        self._end_line()
        self._thinking = False
        if reply.calls and reply.text.strip() and not self._streams:
            self.say(reply.text.strip())

    def _nested_call(self, event: NestedCall) -> None:
        self._nested[event.call.id] = event.call

    def _started(self, started: ToolStarted) -> None:
        if started.call.id in self._nested:
            return
        self._open[started.call.id] = started.call
        if len(self._open) == 1:
            self._announce()

    def _announce(self) -> None:
        """Results come in call order, so each of several parallel calls is named right above its own."""
        self.say(_heading(next(iter(self._open.values()))), "bold")

    def _failure(self, failure: AttemptFailed) -> None:
        if failure.wait is not None:
            self.say(f"{failure.error}; trying again in {failure.wait:.1f} s", "yellow")

    def _result(self, result: ToolResult) -> None:
        if call := self._nested.pop(result.call, None):
            cause = result.meta.get("cause")
            self.say(f"  {_heading(call)}{f' ({cause})' if cause else ''}", "red" if result.is_error else "dim")
            return
        if diff := result.meta.get("diff"):
            for line in shortened(diff.split("\n")[2:], self.diff_lines):
                self.say(f"  {line}", DIFF_STYLES.get(line[:1], "dim"))
        else:
            lines = shortened(result.text.split("\n"), self.result_lines)
            self.say("\n".join(f"  {line}" for line in lines), "red" if result.is_error else "dim")
        if self._open.pop(result.call, None) and self._open:
            self._announce()
