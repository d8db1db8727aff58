"""Keeps a turn going, round after round, until its goal is met, blocked or out of budget."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal

import attrs
import msgspec

from dshconf.agent import Agent, Turn
from dshconf.commands import Command, Commands
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, LimitReached
from dshconf.permissions.effective import planning
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage, Event, EventDisplay, Summary, UserMessage, select
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError
from dshconf.util.text import first_line, render, sendable
from dshconf.world.base import World

if TYPE_CHECKING:
    from dshconf.plugins.schedule.tool import Schedules

_SOURCE = "goal"
_CONTROLS = {"pause": "paused", "resume": "active", "clear": "cleared"}
_LONGEST = 20_000  # characters in a goal that is given as one, with its command


class Goal(Event, tag="goal/state"):
    """The session's goal from here on."""

    text: str
    verify: str = ""
    state: Literal["active", "paused", "met", "blocked", "unmet", "cleared"] = "active"
    rounds: int = 0  # that have ended
    detail: str = ""  # how the last of them did
    setting: str = ""  # the row's `verify` at the time

    @property
    def is_open(self) -> bool:
        """Whether the user's next message goes on with it."""
        return self.state in ("active", "blocked", "unmet")

    @property
    def is_unfinished(self) -> bool:
        return self.is_open or self.state == "paused"

    def event_display(self) -> EventDisplay:
        about, is_met = f" after round {self.rounds}" * bool(self.rounds), self.state == "met"
        title = f"{self.state}{about}: {first_line(self.detail or self.text, 160)}"
        return EventDisplay("goal", title, tone="good" if is_met else "plain", quiet=not is_met)


@attrs.define(kw_only=True, eq=False, repr=False)
class Goals:
    """The row behind `goal=`, `verify=` and /goal. All rounds belong to one turn, so its limits cover them."""

    verify: str | None  # the command that decides; alone, it makes the first message the goal
    rounds: int = attrs.field(validator=attrs.validators.gt(0))  # before the user has to act again
    fresh: bool  # each later round starts with an empty context
    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    max_output: int = attrs.field(validator=attrs.validators.gt(1))
    met: str  # how a line of the model's answer begins, to say so
    blocked: str
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _goal: Goal | None = attrs.field(init=False, default=None)
    _given: Goal | None = attrs.field(init=False, default=None)  # by the config, and not logged yet
    _rounds_before: int = attrs.field(init=False, default=0)
    _is_waiting: bool = attrs.field(init=False, default=False)  # between turns, for a subagent or a wake-up
    _briefing: Any = attrs.field(init=False, default=None)  # imported and mounted with the first goal

    def mount(self, ctx: Context) -> None:
        log, inbox, commands, config = ctx.need(Log), ctx.need(Inbox), ctx.need(Commands), ctx.need(Config)
        if log.is_subagent:
            return
        self._ctx = ctx
        last = self._goal = next(select(reversed(log.events[log.foreign :]), Goal), None)
        self._rounds_before = last.rounds if last else 0
        if (text := config.tree.get("goal")) == "null" and last and last.is_unfinished:
            self._given = msgspec.structs.replace(last, state="cleared", detail="")
        elif text and text != "null":
            self._given = _checked(text, self.verify or config.tree.get("app", {}).get("verify") or "")
        elif self.verify and not (last and last.setting == self.verify):
            self._given = Goal(last.text if last and last.is_open else "", self.verify)
        if (goal := self._given or last) and goal.text and goal.is_open:  # so that it goes on with no message
            inbox.post(UserMessage(self._note("go_on"), _SOURCE))
        ctx.wrap(Turn, self._turn, order=Stage.LIMIT + 2)
        usage, about = "[TEXT [verify=COMMAND]|pause|resume|clear]", "keep working until a goal is met"
        commands.add(Command("goal", usage, about, self._command, while_busy=True), ctx)

    @property
    def _active(self) -> Goal | None:
        return self._goal if self._goal and self._goal.state == "active" else None

    def _note(self, name: str, **values: object) -> str:
        return sendable(render(self.notes[name], met=self.met, blocked=self.blocked, **values))

    def _set(self, goal: Goal, **changes: object) -> Goal:
        self._goal = msgspec.structs.replace(goal, setting=self.verify or "", **changes)
        self._ctx.need(Log).append(self._goal)
        self._brief()
        return self._goal

    def _brief(self) -> None:
        from dshconf.plugins.briefing.briefing import Briefing

        async def gather() -> dict[str, str]:
            goal = self._goal
            is_over = goal is not None and goal.state == "met"  # which needs no saying
            return {"goal": self._note("brief", goal=goal)} if goal and (goal.is_open or is_over) else {}

        def word(changed: dict[str, str], _: list[str]) -> str:
            return changed["goal"] * bool(self._active) if changed else self._note("dropped")

        if not self._briefing:
            self._briefing = Briefing(gather, word)
            self._briefing.mount(self._ctx, rank=4)
            self._ctx.on(Event, lambda _: self._is_waiting and asyncio.get_running_loop().call_soon(self._wake))
            self._ctx.effect(lambda: setattr(self, "_is_waiting", False))
        self._briefing.stale = True

    def _begin(self, turn: Turn) -> None:
        self._is_waiting, inbox = False, self._ctx.need(Inbox)
        if turn.message.text or inbox.urgent:  # the note from `mount` is not needed then
            inbox.withdraw(*(note for note in inbox.waiting if note.source == _SOURCE and not note.announce))
        if (given := self._given) and (text := given.text or turn.message.text):
            self._given = None
            self._set(given, text=text)
        if (goal := self._goal) and goal.is_open and not turn.is_wake_up:
            self._rounds_before = goal.rounds
            if not self._active:
                self._set(goal, state="active", detail="")
        if self._goal:
            self._brief()

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        self._begin(turn)
        await proceed(turn)
        while (goal := self._active) and not self._ctx.need(Agent).dry:
            if message := await self._judge(goal):
                await proceed(Turn(UserMessage(message, _SOURCE, announce=True)))
            elif self._is_waiting or self._goal is goal or not self._active:
                return
            else:  # the user gave another goal meanwhile
                await proceed(Turn(UserMessage("")))

    async def _judge(self, goal: Goal) -> str:
        """End a round. Returns the message that opens the next one, if there is to be one."""
        from dshconf.plugins.goals.verify import verified

        ctx, (claim, said) = self._ctx, self._claim()
        if planning(ctx):
            raise LimitReached("blocked", "the goal is not met, and plan mode lets nothing change")
        if self._is_work_running():
            self._is_waiting = True
            return ""  # the files may be half changed. Their end wakes the agent, whose answer is the one to judge
        check = None
        if goal.verify:
            check = await verified(ctx, goal.verify, self.timeout, self.max_output, self.notes["clipped"])
            if self._goal is not goal:
                return ""
        rounds, detail = goal.rounds + 1, f"{first_line(goal.verify, 60)} {check.outcome}" if check else ""
        if check.status == 0 if check else claim == self.met:
            self._set(goal, state="met", rounds=rounds, detail=detail)
            if schedules := self._schedules():
                schedules.stays = False
            return ""
        if claim == self.blocked:
            self._set(goal, state="blocked", rounds=rounds, detail=said)
            raise LimitReached("blocked", f"the goal is blocked: {first_line(said, 300) or 'no reason was given'}")
        if ids := self._wake_ups():  # the round goes on then, and the agent learns how the check went
            self._set(goal, detail="; ".join(filter(None, [detail, f"waiting for wake-up {ids[0]}"])))
            self._is_waiting = True
            if check:
                note = self._note("round", goal=goal, check=check, seconds=self.timeout)
                ctx.need(Inbox).post(UserMessage(note, _SOURCE, announce=True))
            return ""
        if rounds - self._rounds_before >= self.rounds:
            self._set(goal, state="unmet", rounds=rounds, detail=detail)
            problem = f"the goal is not met after plugins.goal.rounds={self.rounds}"
            raise LimitReached("rounds", f"{problem}: {detail}" if detail else problem)
        self._set(goal, rounds=rounds, detail=detail)
        if self.fresh:
            self._empty_context()
        return self._note("round", goal=self._goal, check=check, seconds=self.timeout)

    def _is_work_running(self) -> bool:
        return any(work.awaited for work in self._ctx.need(Inbox).background)

    def _schedules(self) -> Schedules | None:
        from dshconf.plugins.schedule.tool import Schedules

        return self._ctx.get(Schedules)

    def _wake_ups(self) -> list[int]:
        return schedules.awaited if (schedules := self._schedules()) else []

    def _wake(self) -> None:
        """Go on if what the goal waits for has ended without waking the agent, as when the user stops it."""
        if self._is_waiting and self._active and not (self._is_work_running() or self._wake_ups()):
            self._is_waiting, inbox = False, self._ctx.need(Inbox)
            if not inbox.urgent:
                inbox.post(UserMessage(self._note("go_on"), _SOURCE, announce=True), urgent=True)

    def _claim(self) -> tuple[str, str]:
        """What the model's answer says of the goal, and the rest of that line."""
        for message in reversed(self._ctx.need(Log).history.messages):
            if isinstance(message, AssistantMessage) and not message.calls:
                if found := claim_in(message.text, self.met, self.blocked):
                    return found
            elif not (isinstance(message, UserMessage) and message.source == "answer"):  # which asks for bare JSON
                break
        return "", ""

    def _empty_context(self) -> None:
        log = self._ctx.need(Log)
        requests = [message.text for message in select(log.events, UserMessage) if message.source == "user"]
        report = next(select(reversed(log.events), AssistantMessage), AssistantMessage()).text
        log.append(Summary(log.history.messages[-1].seq, self._note("fresh", requests=requests, report=report)))

    async def _command(self, line: str) -> str:
        goal, inbox, word = self._goal, self._ctx.need(Inbox), line.lower()
        if word not in ("", "status", *_CONTROLS):
            return await self._start(line)
        if not goal or goal.state == "cleared":
            return "There is no goal. Set one with /goal TEXT, and verify=COMMAND after it for a command to decide."
        if word not in _CONTROLS:
            facts = [f"Goal: {goal.text}", f"It is {goal.state}; rounds so far: {goal.rounds}.", goal.detail]
            return "\n".join(filter(None, [*facts, f"Decided by: {goal.verify or 'the model'}"]))
        inbox.withdraw(source=_SOURCE)
        self._rounds_before = goal.rounds
        goal = self._set(goal, state=_CONTROLS[word], detail="")
        if word == "resume":
            inbox.post(UserMessage(self._note("go_on")), urgent=True)
        return f"The goal is {goal.state}."

    async def _start(self, line: str) -> str:
        from dshconf.plugins.goals.parsing import goal_in

        text, command = await goal_in(line, self._ctx.need(World))
        goal, inbox = _checked(text, self.verify or "" if command is None else command), self._ctx.need(Inbox)
        old = first_line(self._goal.text, 60) if self._goal and self._goal.is_unfinished else ""
        if old and command is None:  # such as `/goal pause it`
            raise ConfigError(f"there is a goal already: {old}\nTo set another, first send /goal clear.")
        self._set(goal)
        self._given, self._rounds_before = None, 0
        inbox.withdraw(source=_SOURCE)
        inbox.post(UserMessage(goal.text), urgent=True)
        said = f"The goal is set. It is decided by: {goal.verify or 'the model'}"
        return said + f"\nIt replaces: {old}" * bool(old)


def claim_in(text: str, met: str, blocked: str) -> tuple[str, str] | None:
    """The last claim to open a line, and the rest of that line. One that is quoted, doubted or denied is none."""
    text = re.sub(r"(?ms)^[ \t]*```.*?^[ \t]*```(?=\s*\S)", "", text)
    opening = rf"(?m)^(?![ \t]*>|[^\w\n]*?\[ \])(?:[^\w\n]|_)*({re.escape(met)}|{re.escape(blocked)})(?![^\W_])(.*)"
    for claim, rest in reversed(re.findall(opening, text)):
        if claim == blocked or not re.match(r"(?i)[\W_]*(\?|(no|not|false)\b(?! (?!yet)\w))|[*_`\"' ]*[^\W_]", rest):
            return claim, rest.lstrip("*_:.-–— ").strip()
    return None


def _checked(text: str, verify: str) -> Goal:
    if not text.strip():
        raise ConfigError("the goal is empty")
    if len(text + verify) > _LONGEST:
        raise ConfigError(f"a goal and its command have at most {_LONGEST:,} characters")
    return Goal(sendable(text.strip()), sendable(verify.strip()))
