"""Events, live or stored, as the updates of one session."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
from acp import Client, schema

from dshconf.apps.acp.cards import EditorCall, image_block, literal, text_block
from dshconf.apps.acp.settings import Kind
from dshconf.models.base import Delta
from dshconf.models.silence import Silence
from dshconf.plugins.notices import Notice
from dshconf.session import events as log
from dshconf.toolbox import ToolProgress, ToolStarted
from dshconf.transcript.entries import Card, is_bookkeeping, note_for
from dshconf.transcript.wording import withheld
from dshconf.util.text import printable

_TAIL = 8000  # characters of a running tool's output
_PACE = 0.1  # seconds between two updates of it
_STATUSES = ("in_progress", "completed")


@attrs.frozen
class _Run:
    """Pieces of one message that go out as one update, since they came faster than the editor reads."""

    kind: type[schema.AgentMessageChunk | schema.AgentThoughtChunk]
    message: str
    pieces: list[str]


def _new_id() -> str:
    return os.urandom(8).hex()


@attrs.define(eq=False)
class UpdateSender:
    """The updates of one session. Listeners may not wait, so they queue here and one task sends them in order."""

    client: Client
    kinds: Mapping[str, Kind]
    session: str = ""
    workspace: str = ""
    calls: dict[str, EditorCall] = attrs.Factory(dict)  # those without a result, by the model's id
    _message: str = attrs.Factory(_new_id)
    _streamed: bool = False
    _just_warned: bool = False
    _silence_card: str = ""  # the id of the card that tells of a silent provider
    _queue: deque[Any] = attrs.Factory(deque)
    _sender: asyncio.Task[None] | None = None
    _paced: dict[str, asyncio.TimerHandle] = attrs.Factory(dict)

    def send(self, update: object) -> None:
        self._queue.append(update)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())

    def say(self, text: str) -> None:
        """A message of the harness's own."""
        self.send(_Run(schema.AgentMessageChunk, _new_id(), [f"\n\n{text}\n\n"]))

    async def flush(self) -> None:
        if self._sender:
            await asyncio.shield(self._sender)

    async def _send_all(self) -> None:
        while self._queue:
            if isinstance(update := self._queue.popleft(), _Run):
                update = update.kind(content=text_block("".join(update.pieces)), message_id=update.message)
            with contextlib.suppress(ConnectionError):  # the editor has gone
                await self.client.session_update(session_id=self.session, update=update)

    def hear(self, event: object) -> None:
        is_repeat, self._just_warned = self._just_warned, False  # a plugin may log a problem and then warn of it
        match event:
            case Delta():
                self._streamed = True
                self._add(event)
            case Silence():
                self._show_silence(event)
            case log.AssistantMessage():
                self._reply(event)
            case log.NestedCall():  # the protocol has no nesting
                self._open(event.call)
            case ToolStarted(call=call) if call.id in self.calls:
                self.mark(self.calls[call.id], "in_progress")
            case ToolProgress() if display := self.calls.get(event.call):
                display.output = (display.output + event.text)[-_TAIL:]
                if event.call not in self._paced:
                    self._paced[event.call] = asyncio.get_running_loop().call_later(_PACE, self._progress, event.call)
            case log.ToolResult() if display := self.calls.pop(event.call, None):
                self.hold(event.call)
                self.send(schema.ToolCallProgress(**display.closing(event)))
                if isinstance(event.meta.get("plan"), list):
                    self.send(schema.AgentPlanUpdate(entries=[_plan_entry(*item) for item in display.card.plan]))
            case log.AttemptFailed(wait=None) | log.TurnEnd(status="completed" | "failed" | "interrupted"):
                self._end_message()  # the answer to the prompt tells of these
            case log.AttemptFailed() | log.TurnEnd():
                self._end_message()
                self._warn(event)
            case Notice() if not is_repeat:
                self.say(event.take())
            case log.Withheld():
                self.say(f"*rejected:* {withheld(event)}")
            case log.Summary():
                self.say("*The earlier conversation was summarised.*")
            case log.Event() if not isinstance(event, log.BUILT_IN) and not is_bookkeeping(event):
                self._warn(event)

    def replay(self, events: list[log.Event]) -> None:
        for event in events:
            if isinstance(event, log.UserMessage) and event.source == "user":
                message = _new_id()
                for block in [*[text_block(event.text)] * bool(event.text), *map(image_block, event.images)]:
                    self.send(schema.UserMessageChunk(content=block, message_id=message))  # type: ignore[arg-type]
            self.hear(event)
        for display in self.calls.values():  # their process ended first
            self.mark(display, "failed")
        self.calls.clear()

    def reopen(self, calls: Iterable[log.Call]) -> None:
        """Draw new cards for calls that outlived their process, and are taken up again."""
        for call in calls:
            self._open(call)

    def mark(self, display: EditorCall, status: schema.ToolCallStatus) -> None:
        self.send(schema.ToolCallProgress(tool_call_id=display.id, status=status))

    def hold(self, call: str) -> None:
        """Drop the output that is due, which would cover what comes now."""
        if timer := self._paced.pop(call, None):
            timer.cancel()

    def display(self, call: log.Call) -> EditorCall:
        return EditorCall(_new_id(), Card.of(call), self.kinds, self.workspace)

    def _add(self, delta: Delta) -> None:
        for kind, text in ((schema.AgentThoughtChunk, delta.reasoning), (schema.AgentMessageChunk, delta.text)):
            if not text:
                continue
            last = self._queue[-1] if self._queue else None
            if isinstance(last, _Run) and last.kind is kind and last.message == self._message:
                last.pieces.append(text)
            else:
                self.send(_Run(kind, self._message, [text]))

    def _reply(self, reply: log.AssistantMessage) -> None:
        if not self._streamed:
            self._add(Delta(reply.text, reply.reasoning))
        self._end_message()
        for call in reply.calls:
            self._open(call)

    def _open(self, call: log.Call) -> None:
        display = self.calls[call.id] = self.display(call)
        self.send(schema.ToolCallStart(status="pending", **display.opening()))

    def _show_silence(self, silence: Silence) -> None:
        """One card whose title counts up. The protocol has no status line."""
        if not (self._silence_card or silence.seconds):
            return
        if not self._silence_card:
            self._silence_card = _new_id()
            card = {"title": str(silence), "kind": "think", "status": "in_progress"}
            self.send(schema.ToolCallStart.model_validate({"tool_call_id": self._silence_card, **card}))
        elif silence.seconds:
            self.send(schema.ToolCallProgress(tool_call_id=self._silence_card, title=str(silence)))
        else:
            self.send(schema.ToolCallProgress(tool_call_id=self._silence_card, status="completed"))
            self._silence_card = ""

    def _end_message(self) -> None:
        self._message, self._streamed = _new_id(), False

    def _progress(self, call: str) -> None:
        del self._paced[call]
        if display := self.calls.get(call):
            self.send(schema.ToolCallProgress(tool_call_id=display.id, content=[literal(display.output)]))

    def _warn(self, event: log.Event) -> None:
        if (note := note_for(event)).tone in ("warn", "bad"):
            self.say(f"*{note.label}:* {printable(note.title)}")
            self._just_warned = True


def _plan_entry(status: str, text: str) -> schema.PlanEntry:
    known = {"content": text, "priority": "medium", "status": status if status in _STATUSES else "pending"}
    return schema.PlanEntry.model_validate(known)
