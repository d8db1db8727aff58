"""Subagents in the background, and the tool and the command that list, message, wait for and stop them."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Literal

import attrs
import msgspec

from dshconf.agent import Agent, Turn
from dshconf.commands import Command, Commands
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox
from dshconf.plugins.subagents.base import Mailbox
from dshconf.session.events import Event, EventDisplay, UserMessage, select
from dshconf.session.log import Log
from dshconf.toolbox import Output, Tool, ToolCall, ToolError
from dshconf.tools.clip import clipped
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import first_line, sendable
from dshconf.world.base import World

_SOURCE = "subagent"


class Child(Event, tag="subagent/state"):
    """A subagent's work. That of one in the background is logged at each change."""

    agent: str
    task: str
    schema: str = ""
    worktree: str = ""
    id: int = 0
    owner: str = ""  # the session that logged this
    title: str = ""
    state: Literal["running", "completed", "failed", "stopped", "lost"] = "running"
    session: str = ""  # of its newest turn
    report: str = ""

    def event_display(self) -> EventDisplay:
        title = f"{self.id} {self.state}: {self.title}" + f" (session {self.session})" * bool(self.session)
        return EventDisplay("subagent", title, quiet=True, hidden=self.state == "running" and not self.session)


Runner = Callable[[ToolCall, Child, Mailbox], Awaitable[Output]]


@attrs.define(kw_only=True, eq=False, repr=False)
class SubagentControl(Tool):
    """The tool for the children that the `subagent` tool starts in the background. That tool mounts it."""

    read_only = True  # each call that a child makes is judged on its own

    max_running: int = attrs.field(validator=attrs.validators.gt(0))
    max_wait: float = attrs.field(validator=attrs.validators.gt(0))  # seconds
    max_report: int = attrs.field(validator=attrs.validators.gt(1))  # characters
    children: dict[int, Child] = attrs.field(init=False, factory=dict)
    _ctx: Context = attrs.field(init=False)
    _run: Runner = attrs.field(init=False)
    _listeners: Collection[str] = attrs.field(init=False)
    _running: dict[int, tuple[asyncio.Task[None], Mailbox]] = attrs.field(init=False, factory=dict)
    _notices: dict[int, UserMessage] = attrs.field(init=False, factory=dict)

    def attach(self, ctx: Context, run: Runner, listeners: Collection[str]) -> None:
        """`listeners` are the agents that take messages."""
        log, commands, _, _ = ctx.need(Log), ctx.need(Commands), ctx.need(Inbox), ctx.need(World)
        self.mount(ctx)
        self._ctx, self._run, self._listeners = ctx, run, listeners
        for child in select(() if log.is_subagent else log.events[log.foreign :], Child):
            is_lost = child.state == "running"
            self.children[child.id] = msgspec.structs.replace(child, state="lost", owner="") if is_lost else child
        usage, about = "[stop ID|send ID TEXT]", "list, stop or message background subagents"
        commands.add(Command("subagents", usage, about, self._command, while_busy=True), ctx)
        ctx.wrap(Turn, self._turn, order=Stage.LIMIT - 1)
        ctx.effect(lambda: self._cancel(*self._running))  # the log says `running`, so a resumed session is told

    async def __call__(
        self,
        call: ToolCall,
        action: Literal["list", "send", "wait", "stop"],
        id: int | None = None,
        message: str | None = None,
    ) -> str:
        if action == "list":
            return self._listing()
        if action == "wait" and id is None:
            return await self._wait(list(self.children))
        if id is None or not (child := self.children.get(id)):
            raise ToolError(self.note("unknown", ids=list(self.children)), cause="not_found")
        if action == "send":
            return await self._send(call, child, message or "")
        if action == "stop":
            await self._stop(id)
        return await self._wait([id])

    def check_room(self) -> None:
        if len(self._running) >= self.max_running:
            raise ToolError(self.note("too_many", limit=self.max_running))

    async def start(self, call: ToolCall, child: Child) -> str:
        self.check_room()
        id, title = child.id or max(self.children, default=0) + 1, child.title or first_line(child.task, 60)
        self.children[id] = child = msgspec.structs.replace(child, id=id, title=title)
        self._record(id, state="running", report="")
        call = attrs.evolve(call, id=f"subagent-{id}")  # some models use a call's id again
        mailbox = Mailbox(lambda session: self._record(id, session=session))
        self._running[id] = asyncio.create_task(self._work(call, child, mailbox)), mailbox
        await asyncio.sleep(0)  # it announces itself, and a fork takes the conversation as it is now
        return self.note("started", child=child)

    async def _work(self, call: ToolCall, child: Child, mailbox: Mailbox) -> None:
        done = self._ctx.need(Inbox).expect(f"subagent {child.id} ({child.title})")
        try:
            reports = [output := await self._output(call, child, mailbox)]
            while mailbox.unread and not output.is_error:  # they came as it was ending
                child = msgspec.structs.replace(self.children[child.id], task=mailbox.unread.pop(0))
                reports.append(output := await self._output(call, child, mailbox))
            text = clipped(
                "\n\n".join(report.text for report in reports),
                self.max_report,
                lambda size: self.note("clipped", bytes=size),
            )
            self._end(child.id, "failed" if output.is_error else "completed", text)
        finally:
            del self._running[child.id]
            done()

    async def _output(self, call: ToolCall, child: Child, mailbox: Mailbox) -> Output:
        try:
            return await self._run(call, child, mailbox)
        except Exception as error:  # no turn is there for a bug to end
            return Output(str(error) if isinstance(error, ToolError | OSError) else repr(error), is_error=True)

    def _record(self, id: int, **changes: object) -> None:
        log = self._ctx.need(Log)
        self.children[id] = log.append(msgspec.structs.replace(self.children[id], owner=log.id, **changes))

    def _end(self, id: int, state: str, report: str = "") -> None:
        self._record(id, state=state, report=report)
        self._notices[id] = UserMessage(self._ended(id), _SOURCE, announce=True)
        self._ctx.need(Inbox).post(self._notices[id], urgent=state in ("completed", "failed"))

    def _ended(self, id: int) -> str:
        return self.note("ended", child=self.children[id]).strip()

    async def _cancel(self, *ids: int) -> list[int]:
        """Returns those that had not ended by themselves."""
        tasks = [self._running[id][0] for id in ids if id in self._running]
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks)
        return [id for id in ids if self.children[id].state == "running"]

    async def _stop(self, *ids: int) -> None:
        async def stop() -> None:
            for id in await self._cancel(*ids):
                self._end(id, "stopped")

        await asyncio.shield(stop())

    async def _send(self, call: ToolCall | None, child: Child, text: str) -> str:
        if not text.strip():
            raise ToolError(self.note("empty"), cause="bad_arguments")
        if child.agent not in self._listeners:
            raise ToolError(self.note("deaf", child=child))
        text = sendable(self.note("message", text=text))
        if child.id in self._running:
            self._running[child.id][1].send(text)
            return self.note("sent", child=child)
        if not call:
            raise ToolError(f"subagent {child.id} has ended; ask the agent to restart it")
        task = text if child.session else f"{child.task}\n\n{text}"
        return await self.start(call, msgspec.structs.replace(child, task=task))

    async def _wait(self, ids: list[int]) -> str:
        """Until one of them has a report that the model has not read. Gives each such report."""
        inbox = self._ctx.need(Inbox)

        def unread() -> list[int]:
            return [id for id in ids if any(message is self._notices.get(id) for message in inbox.waiting)]

        if not unread() and (tasks := [self._running[id][0] for id in ids if id in self._running]):
            await asyncio.wait(tasks, timeout=self.max_wait, return_when=asyncio.FIRST_COMPLETED)
        running = [id for id in ids if id in self._running]
        ended = [id for id in (ids if len(ids) == 1 else unread()) if id not in running]
        inbox.withdraw(*map(self._notices.get, ended))
        lines = [*map(self._ended, ended), *[self.note("running", ids=running)] * bool(running)]
        return "\n\n".join(lines) or self.note("idle")

    def _listing(self) -> str:
        return "\n".join(self.note("line", child=child) for child in self.children.values()) or self.note("none")

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        for id in [id for id, child in self.children.items() if not child.owner]:
            self._end(id, "lost")
        try:
            await proceed(turn)
        except BaseException as error:
            is_retried = isinstance(error, Failure) and not self._ctx.need(Agent).waits  # by the user, perhaps
            if self._running and not is_retried:
                await self._stop(*self._running)
            raise

    async def _command(self, line: str) -> str:
        action, number, text = [*line.split(maxsplit=2), "", "", ""][:3]
        child = next((child for child in self.children.values() if str(child.id) == number), None)
        try:
            if child and action == "send":
                return await self._send(None, child, text)
        except ToolError as error:
            raise ConfigError(str(error)) from error
        if child and action == "stop":
            await self._stop(child.id)
        elif line not in ("", "list"):
            raise ConfigError("/subagents takes nothing, stop ID or send ID TEXT, with a number that it lists")
        return self._listing()
