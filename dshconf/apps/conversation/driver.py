"""The conversation: what the user types, in order, and the turns that follow from it."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

import attrs

from dshconf.agent import Agent, Result
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.apps.conversation.parsing import command_in
from dshconf.apps.conversation.pending import Request
from dshconf.apps.conversation.queue import MessageQueue
from dshconf.apps.conversation.recovery import recovery_of
from dshconf.apps.conversation.switching import AgentHolder
from dshconf.commands import Commands, Switch
from dshconf.config import Composer, Config
from dshconf.loop import Inbox, Woken
from dshconf.plugins.session_commands import SessionCommands
from dshconf.session.events import Image, TurnEnd
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import LONGEST_TEXT

T = TypeVar("T")

_CANCELLED = object()


@attrs.frozen
class Reply:
    """What came of a command."""

    text: str = ""
    cancelled: bool = False
    switched: bool = False  # the settings or the session changed
    elsewhere: tuple[str, ...] = ()  # the overrides of another session, for a front end that does not follow switches


class Conversation:
    """One user's session with one agent after another. A front end opens it, gives it input, and closes it."""

    queue: MessageQueue

    def __init__(self, composer: Composer, front_end: FrontEnd) -> None:
        self._composer, self._front_end = composer, front_end
        self._holder = AgentHolder(composer, front_end, self._prepare)
        self._order = asyncio.Lock()  # input is dealt with first come, first served
        self._turns: asyncio.Task[Result | None] | None = None
        self._command: asyncio.Task[object] | None = None
        self._newest_turns: asyncio.Task[Result | None] | None = None
        self._input: set[asyncio.Task[Any]] = set()  # not dealt with yet
        self._is_closing = False

    @property
    def agent(self) -> Agent:
        return self._holder.agent

    @property
    def is_open(self) -> bool:
        """False for a moment while one agent takes another's place."""
        return self._holder.is_open

    @property
    def in_turn(self) -> bool:
        return self._turns is not None

    @property
    def busy(self) -> bool:
        """Whether a turn or a command is under way."""
        return self.in_turn or bool(self._input)

    @property
    def unanswered(self) -> list[Request]:
        """The requests that an earlier process, or an earlier agent, left waiting for the user."""
        open_calls = {} if self.in_turn else self.agent.log.history.open_calls
        return [request for request in self.queue.pending.requests.values() if request.call in open_calls]

    async def open(self, config: Config, check_key: bool = False) -> None:
        await self._holder.open(config, check=check_key)
        self._wake()

    async def close(self) -> None:
        """A turn that only waits for the user is left open in the log, so that any front end can take it up."""
        self._is_closing = True
        if self.is_open and self.in_turn:
            open_calls = self.agent.log.history.open_calls
            self.agent.is_suspended = any(one.call in open_calls for one in self.queue.pending.requests.values())
        while tasks := [task for task in (self._turns, *self._input) if task]:
            self.cancel()
            await asyncio.wait(tasks, timeout=0.1)  # input that was under way may start something new
        await self._holder.close()

    async def submit(self, text: str, images: Sequence[Image] = (), steer: bool = True) -> Reply | None:
        """Run a command and return its reply, or else start a turn. Raises `Failure` to refuse the input.

        During a turn a message goes to its next step, or without `steer` to a turn of its own. With no message, the
        session goes on from where it stopped.
        """
        return await self._in_order(self._take(text, images, steer))

    async def change(self, config: Config) -> str:
        """Go on under other settings. Returns a warning of what that ended, if anything."""
        return await self._in_order(self._change(config))

    async def answer(self, request: int, value: str) -> None:
        """Answer one of the `unanswered`. After the last, the turn goes on."""
        await self._in_order(self._answer(request, value))

    async def unqueue(self, item: int, send: bool = False) -> None:
        """Withdraw a queued message, or send it ahead of the others."""
        await self._in_order(self._unqueue(item, send))

    def cancel(self) -> bool:
        """End the turn or the command. Returns whether there was one."""
        tasks = [task for task in (self._turns, self._command) if task]
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        return bool(tasks)

    async def finished(self) -> Result | None:
        """Wait for the newest run of turns. Gives the last one's result, or None if it was cancelled."""
        if not (task := self._newest_turns):
            return None
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    async def _prepare(self, agent: Agent) -> None:
        agent.waits, self.queue = False, MessageQueue()
        await agent.ctx.mount({"conversation.queue": self.queue})
        if "help" not in agent.ctx.need(Commands).by_name:
            await agent.ctx.mount({"conversation.commands": SessionCommands()})
        agent.ctx.on(Woken, lambda _: asyncio.get_running_loop().call_soon(self._wake))

    async def _in_order(self, work: Coroutine[Any, Any, T]) -> T:
        """It runs to its end even if the caller is cancelled, so no agent is left half changed."""

        async def run() -> T:
            async with self._order:
                if self._is_closing or not self.is_open:
                    work.close()
                    raise Failure("the session has been closed")
                return await work

        self._input.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._dealt_with)
        self._front_end.changed()
        return await asyncio.shield(task)

    def _dealt_with(self, task: asyncio.Task[Any]) -> None:
        self._input.discard(task)
        self._front_end.changed()
        self._wake()

    async def _take(self, text: str, images: Sequence[Image], steer: bool) -> Reply | None:
        if not images and (command := await command_in(self.agent.ctx, text)):
            return await self._run_command(command)
        if len(text) > LONGEST_TEXT:
            raise ConfigError(f"the message is over {LONGEST_TEXT:,} characters")
        if not self.in_turn:
            await self._check()
        if not (text or images):
            self._go_on()
        elif self.in_turn:
            self.queue.add(text, images, steer)
        elif self.queue.items:
            self.queue.add(text, images, steer=True)
            self._start(self._run_turns())
        else:
            self._start(self._run_turns(text, images))
        return None

    async def _check(self) -> None:
        if await self._cancellable(self._front_end.check(self.agent)) is _CANCELLED:  # it may ask the user
            raise Failure("cancelled")

    async def _cancellable(self, work: Coroutine[Any, Any, object]) -> object:
        self._command = task = asyncio.create_task(work)
        await asyncio.wait([task])
        self._command = None
        return _CANCELLED if task.cancelled() else task.result()

    def _go_on(self) -> None:
        if self.in_turn:
            return
        if self.unanswered:
            self._start(self._take_up(self.unanswered))
        elif self.agent.log.history.unanswered or self.agent.ctx.need(Inbox).waiting:
            self._start(self._run_turns(""))
        elif self.queue.items:
            self._start(self._run_turns())
        else:
            raise ConfigError("the message is empty")

    async def _unqueue(self, item: int, send: bool) -> None:
        if send and not self.in_turn:
            await self._check()
        queued = self.queue.remove(item)
        if not send:
            return
        self.queue.is_held = False
        if self.in_turn:
            self.queue.add(queued.text, queued.images, steer=True)
        else:
            self._start(self._run_turns(queued.text, queued.images))

    async def _run_command(self, line: str) -> Reply:
        self._front_end.command_began(line)
        outcome = await self._cancellable(self.agent.ctx.need(Commands).run(line, self.in_turn))
        if not isinstance(outcome, Switch):
            return Reply(cancelled=True) if outcome is _CANCELLED else Reply(str(outcome or ""))
        config = self._composer.compose(outcome.args)
        if not (self._front_end.follows_switches or self._holder.is_same_session(config)):
            return Reply(outcome.message, elsewhere=outcome.args)
        return Reply("\n".join(filter(None, [outcome.message, await self._change(config)])), switched=True)

    async def _change(self, config: Config) -> str:
        if self.in_turn:
            raise ConfigError("the settings cannot change in the middle of a turn; cancel it or wait")
        return await self._holder.switch(config)

    async def _answer(self, id: int, value: str) -> None:
        if not (request := next((request for request in self.unanswered if request.id == id), None)):
            raise ConfigError("that has already been answered")
        (await recovery_of(self.agent)).record(request, value)
        if not self.unanswered:
            self._start(self._take_up([]))

    async def _take_up(self, requests: list[Request]) -> Result | None:
        """Put these to the user again, finish the step that they belong to, and go on."""
        agent, recovery = self.agent, await recovery_of(self.agent)
        try:
            await recovery.ask_again(requests)
            await recovery.settle()
        except asyncio.CancelledError:
            if not agent.is_suspended:
                agent.end_turn(TurnEnd("interrupted"))
            raise
        return await self._run_turns("")

    def _wake(self) -> None:
        if self.is_open and not (self.busy or self._is_closing or self.unanswered):
            inbox = self.agent.ctx.need(Inbox)
            if inbox.urgent and inbox.waiting:
                self._start(self._run_turns(""), by_user=False)

    def _start(self, turns: Coroutine[Any, Any, Result | None], by_user: bool = True) -> None:
        self.queue.is_held &= not by_user
        self._turns = self._newest_turns = asyncio.create_task(turns)
        self._turns.add_done_callback(self._stopped)
        self._front_end.changed()

    async def _run_turns(self, text: str | None = None, images: Sequence[Image] = ()) -> Result | None:
        """A turn for the message, if there is one, and then turns until nothing waits."""
        agent, inbox, result = self.agent, self.agent.ctx.need(Inbox), None
        while True:
            if text is None:
                if queued := self.queue.next():
                    text, images = queued.text, queued.images
                elif not (inbox.urgent and inbox.waiting):
                    return result
            result, text, images = await agent.run(text or "", images), None, ()
            while result.status == "failed" and await self._front_end.retries(agent, result):
                result = await agent.run("")
            if result.status != "completed":
                return result

    def _stopped(self, task: asyncio.Task[Result | None]) -> None:
        self._turns, error = None, None if task.cancelled() else task.exception()
        result = None if task.cancelled() or error else task.result()
        if not (result and result.status == "completed"):
            self.queue.hold()
            self.agent.ctx.need(Inbox).urgent = False  # what waits goes with the next turn, and starts none
        self._front_end.stopped(error)
        self._front_end.changed()
        self._wake()
