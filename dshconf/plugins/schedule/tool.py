"""The `schedule` tool and /schedule."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal

import attrs
import msgspec

from dshconf.agent import Agent, Turn
from dshconf.commands import Command, Commands
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox
from dshconf.session.events import Event, EventDisplay, TurnEnd, UserMessage, select
from dshconf.session.log import Log
from dshconf.toolbox import Tool, ToolError
from dshconf.util.errors import ConfigError
from dshconf.util.text import first_line, sendable
from dshconf.util.threads import cancel_and_wait

_SOURCE = "schedule"
_LONGEST_SLEEP = 30  # seconds; the loop's clock stops while the machine sleeps
_FURTHEST = 366  # days
_LONGEST = 4000  # characters in a message


class Schedule(Event, tag="schedule/state"):
    """One wake-up from here on."""

    id: int
    session: str
    text: str
    due: float  # seconds since the epoch
    every: float = 0  # seconds; 0 if it fires once
    by: Literal["agent", "user"] = "agent"
    set_at: float = 0
    state: Literal["waiting", "fired", "cancelled"] = "waiting"

    def event_display(self) -> EventDisplay:
        return EventDisplay("schedule", f"{self.id} {self.state}: {first_line(self.text, 120)}", quiet=True)


@attrs.define(kw_only=True, eq=False, repr=False)
class Schedules(Tool):
    """The tool that sets wake-ups. Each counts as fired once its message is in the log, so a crash loses none."""

    read_only = True

    max_waiting: int = attrs.field(validator=attrs.validators.gt(0))
    min_interval: float = attrs.field(validator=attrs.validators.gt(0))  # seconds
    max_wait: float = attrs.field(validator=attrs.validators.ge(0))  # seconds that a one-shot run stays for one
    waiting: dict[int, Schedule] = attrs.field(init=False, factory=dict)
    stays: bool = attrs.field(init=False, default=True)  # a goal that is met ends this turn's stay
    _ctx: Context = attrs.field(init=False)
    _timers: dict[int, asyncio.Task[None]] = attrs.field(init=False, factory=dict)
    _last_id: int = attrs.field(init=False, default=0)
    _said: asyncio.Event = attrs.field(init=False, factory=asyncio.Event)

    async def mount(self, ctx: Context) -> None:  # type: ignore[override]
        log, commands, _ = ctx.need(Log), ctx.need(Commands), ctx.need(Inbox)
        super().mount(ctx)
        self._ctx = ctx
        ctx.provide(Schedules, self)
        usage, about = "[in 10m|at 14:30|every 1h TEXT|cancel ID]", "list, set or cancel wake-ups"
        commands.add(Command("schedule", usage, about, self._command, while_busy=True), ctx)
        ctx.on(UserMessage, lambda _: self._said.set())
        ctx.wrap(Turn, self._turn, order=Stage.LIMIT + 1)
        ctx.effect(lambda: self._stop(*self._timers))
        logged = {schedule.id: schedule for schedule in select(log.events[log.foreign :], Schedule)}
        self._last_id = max(logged, default=0)
        for schedule in logged.values():
            is_parents = log.is_subagent and schedule.session != log.id
            if schedule.state == "waiting" and not (is_parents or ctx.need(Agent).dry):
                await self._start(schedule)

    async def __call__(
        self,
        action: Literal["add", "list", "cancel"],
        when: str | None = None,
        message: str | None = None,
        id: int | None = None,
    ) -> str:
        if action == "add":
            return await self._add(when or "", message or "", "agent")
        return await self._cancel(id) if action == "cancel" else self._listing()

    @property
    def awaited(self) -> list[int]:
        """The wake-ups that the agent is taken to be waiting for."""
        return [id for id, schedule in self.waiting.items() if self._is_awaited(schedule)]

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        """A one-shot run stays for its wake-ups here, outside the goal's rounds, so that each answer is judged."""
        self.stays, inbox = True, self._ctx.need(Inbox)
        await proceed(turn)
        while self.stays and self.awaited and self._ctx.need(Agent).waits:
            if not inbox.urgent:
                done = inbox.expect("the next wake-up")
                try:
                    await inbox.wait()
                finally:
                    done()
            await proceed(Turn(UserMessage(""), is_wake_up=True))

    async def _command(self, line: str) -> str:
        try:
            match line.split():
                case [] | ["list"]:
                    return self._listing()
                case ["cancel", *ids]:
                    return await self._cancel(next((id for id in self.waiting if [str(id)] == ids), None))
            return await self._add(line, None, "user")
        except ToolError as error:
            raise ConfigError(str(error)) from error

    async def _add(self, when: str, message: str | None, by: Literal["agent", "user"]) -> str:
        """With no `message`, it is what follows the time."""
        from dshconf.plugins.schedule import times

        now, log = time.time(), self._ctx.need(Log)
        try:
            due, every, rest = times.parse(when, now)
        except (ValueError, OverflowError) as error:
            raise ToolError(self.note("bad_time"), cause="bad_arguments") from error
        text = sendable(rest if message is None else message).strip()
        problems = {
            "bad_time": bool(rest) and message is not None,
            "bad_message": not 0 < len(text) <= _LONGEST,
            "out_of_range": not now < due < now + _FURTHEST * 86400,
            "too_often": 0 < every < self.min_interval,
            "too_many": len(self.waiting) >= self.max_waiting,
        }
        if problem := next((name for name, holds in problems.items() if holds), None):
            limits = {"longest": _LONGEST, "days": _FURTHEST, "most": self.max_waiting, "now": times.local(now)}
            raise ToolError(self.note(problem, shortest=times.span(self.min_interval), **limits))
        self._last_id += 1
        await self._start(schedule := log.append(Schedule(self._last_id, log.id, text, due, every, by, now)))
        is_too_late = self._ctx.need(Agent).waits and not self._is_awaited(schedule)
        return self.note("added", line=self._line(schedule), by=by, too_late=is_too_late)

    async def _cancel(self, id: int | None) -> str:
        if id is None or not (schedule := self.waiting.get(id)):
            raise ToolError(self.note("unknown", ids=list(self.waiting)), cause="not_found")
        self._record(schedule, state="cancelled")
        await self._stop(id)
        return self.note("cancelled", id=id)

    def _listing(self) -> str:
        return "\n".join(map(self._line, self.waiting.values())) or self.note("none")

    def _line(self, schedule: Schedule) -> str:
        from dshconf.plugins.schedule import times

        every = schedule.every and times.span(schedule.every)
        return self.note("line", schedule=schedule, due=times.local(schedule.due), every=every)

    def _record(self, schedule: Schedule, **changes: object) -> None:
        self.waiting[schedule.id] = self._ctx.need(Log).append(msgspec.structs.replace(schedule, **changes))
        if self.waiting[schedule.id].state != "waiting":
            del self.waiting[schedule.id]

    def _is_awaited(self, schedule: Schedule) -> bool:
        return schedule.by == "agent" and schedule.due <= schedule.set_at + self.max_wait

    async def _start(self, schedule: Schedule) -> None:
        self.waiting[schedule.id] = schedule
        self._timers[schedule.id] = timer = asyncio.create_task(self._keep(schedule.id))
        timer.add_done_callback(lambda _: self._timers.pop(schedule.id))
        await asyncio.sleep(0)  # it announces itself, and fires if it is overdue

    async def _stop(self, *ids: int) -> None:
        timers = [self._timers[id] for id in ids]
        await cancel_and_wait(*timers)

    async def _keep(self, id: int) -> None:
        while schedule := self.waiting.get(id):
            name = f"wake-up {id} ({first_line(schedule.text, 60)})"
            done = self._ctx.need(Inbox).expect(name, awaited=False)
            try:
                while (left := schedule.due - time.time()) > 0:
                    await asyncio.sleep(min(left, _LONGEST_SLEEP))
                patience = self.min_interval
                while not await self._deliver(schedule, patience):
                    patience *= 2  # something may be failing each turn before its first step
            finally:
                done()
            if every := schedule.every:  # the next time that is still to come, however many were missed
                self._record(schedule, due=schedule.due + ((time.time() - schedule.due) // every + 1) * every)
            else:
                self._record(schedule, state="fired")

    async def _deliver(self, schedule: Schedule, patience: float) -> bool:
        """Whether the model got it. False if, after `patience` seconds, a turn has ended and left it unread."""
        from dshconf.plugins.schedule import times

        now, inbox = time.time(), self._ctx.need(Inbox)
        late = times.span(now - schedule.due) if now - schedule.due > 2 * _LONGEST_SLEEP else ""
        text = self.note("fired", schedule=schedule, now=times.local(now), late=late, tool=self.name)
        inbox.post(message := UserMessage(text, _SOURCE, announce=True), urgent=True)
        try:
            while message.seq < 0:
                self._said.clear()
                try:
                    async with asyncio.timeout(patience):
                        await self._said.wait()
                except TimeoutError:
                    if any(message is unread for unread in inbox.waiting) and self._may_wake_again():
                        return False
            return True
        finally:
            inbox.withdraw(message)

    def _may_wake_again(self) -> bool:
        """Not at a limit that only the user's next message lifts."""
        if self._ctx.need(Inbox).urgent or self._ctx.need(Agent).busy:
            return False
        end = next(select(reversed(self._ctx.need(Log).events), TurnEnd), None)
        return not (end and end.status == "limit" and end.cause in ("steps", "cost"))
