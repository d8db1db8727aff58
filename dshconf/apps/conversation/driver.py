"""The conversation: what the user types, in order, and the turns that follow from it."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

import attrs

from dshconf.agent import Agent, Result
from dshconf.apps.conversation.commands import mount_commands
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.apps.conversation.parsing import command_in
from dshconf.apps.conversation.pending import Request
from dshconf.apps.conversation.queue import MessageQueue
from dshconf.apps.conversation.recovery import is_cut_off, recovery_of
from dshconf.apps.conversation.switching import AgentHolder
from dshconf.apps.conversation.turns import TurnRunner
from dshconf.apps.conversation.user_shell import user_shell_of
from dshconf.commands import Commands, Message, Switch
from dshconf.compose import unused
from dshconf.compose.project import Project
from dshconf.loop import Inbox, Woken
from dshconf.models.base import Model
from dshconf.plugins.notices import warn
from dshconf.session.config import Composer, Config
from dshconf.session.events import Image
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
    elsewhere: Config | None = None  # another session, for a front end that does not follow switches


class Conversation:
    """One user's session with one agent after another. A front end opens it, gives it input, and closes it."""

    queue: MessageQueue
    _turns: TurnRunner

    def __init__(self, composer: Composer, front_end: FrontEnd) -> None:
        self._front_end = front_end
        self._holder = AgentHolder(composer, front_end, self._prepare)
        self._order = asyncio.Lock()  # input is dealt with first come, first served
        self._command: asyncio.Task[object] | None = None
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
    def _running(self) -> asyncio.Task[Result | None] | None:
        return self._turns.running if self.is_open else None

    @property
    def in_turn(self) -> bool:
        return self._running is not None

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
        if check_key and config["fork"]:
            await self._holder.rehearse(config, check_key)
        await self._holder.open(config, check=check_key)
        await self.agent.ctx.need(Commands).refresh()
        self._changed()

    def mention_project(self) -> None:
        """Warn of project settings that wait for the user's review. The chat has asked about them already."""
        config = self.agent.config
        if config.takes_project and (notice := Project.around(config["workspace"]).notice()):
            warn(self.agent.ctx, f"{notice} /trust shows them.")

    async def close(self) -> None:
        """A turn that only waits for the user is left open in the log, so that any front end can take it up."""
        self._is_closing = True
        if self.is_open and self.in_turn:
            open_calls = self.agent.log.history.open_calls
            self.agent.is_suspended = any(one.call in open_calls for one in self.queue.pending.requests.values())
        while tasks := [task for task in (self._running, *self._input) if task]:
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
        tasks = [task for task in (self._running, self._command) if task]
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        return bool(tasks)

    async def finished(self) -> Result | None:
        """Wait for the newest run of turns. Gives the last one's result, or None if it was cancelled."""
        return await self._turns.finished()

    async def _prepare(self, agent: Agent) -> None:
        agent.waits, self.queue = False, MessageQueue()
        self._turns = TurnRunner(agent, self.queue, self._front_end, self._changed)
        await agent.ctx.mount({"conversation.queue": self.queue})
        await mount_commands(agent)
        agent.ctx.on(Woken, lambda _: asyncio.get_running_loop().call_soon(self._changed))

    async def _in_order(self, work: Coroutine[Any, Any, T]) -> T:
        """It runs to its end even if the caller is cancelled, so no agent is left half changed."""

        async def run() -> T:
            async with self._order:
                if self._is_closing or not self.is_open:
                    work.close()
                    raise Failure("the session has been closed")
                await self._turns.wind_down()
                return await work

        self._input.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._dealt_with)
        self._front_end.changed()
        return await asyncio.shield(task)

    def _dealt_with(self, task: asyncio.Task[Any]) -> None:
        self._input.discard(task)
        self._changed()

    async def _take(self, text: str, images: Sequence[Image], steer: bool) -> Reply | None:
        meant = await self._cancellable(self._read(text)) if text.startswith(("/", "!")) else None
        if meant is _CANCELLED:
            return Reply(cancelled=True)
        if isinstance(meant, Message):
            text, images = meant.text, [*images, *meant.images]
        elif meant and not images:
            return await self._run_command(str(meant))
        if len(text) > LONGEST_TEXT:
            raise ConfigError(f"the message is over {LONGEST_TEXT:,} characters")
        await self._turns.wind_down()
        if not self.in_turn:
            await self._check()
        if images and not getattr(model := self.agent.ctx.need(Model), "sees_images", True):
            warn(self.agent.ctx, f"{model.name} cannot read images, so it is told that one was left out (model.images)")
        if not (text or images):
            await self._go_on()
        elif self.in_turn:
            self.queue.add(text, images, steer)
        elif self.queue.items:
            self.queue.add(text, images, steer=True)
            self._turns.start()
        else:
            self._turns.start(text, images)
        return None

    async def _read(self, line: str) -> Message | str:
        """The message that a line stands for, or else the command that it gives, if any. It may wait for a server."""
        command = await command_in(self.agent.ctx, line)
        return await self.agent.ctx.need(Commands).expand(command) or command

    async def _check(self) -> None:
        if await self._cancellable(self._front_end.check(self.agent)) is _CANCELLED:  # it may ask the user
            raise Failure("cancelled")

    async def _cancellable(self, work: Coroutine[Any, Any, object]) -> object:
        self._command = task = asyncio.create_task(work)
        await asyncio.wait([task])
        self._command = None
        return _CANCELLED if task.cancelled() else task.result()

    async def _go_on(self) -> None:
        if self.in_turn:
            return
        if self.unanswered:
            self._turns.take_up(self.unanswered)
        elif self.agent.log.history.unanswered or self.agent.ctx.need(Inbox).waiting:
            self._turns.start("")
        elif self.queue.items:
            self._turns.start()
        elif is_cut_off(self.agent.log.history):
            (await recovery_of(self.agent)).ask_for_the_rest()
            self._turns.start("")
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
            self._turns.start(queued.text, queued.images)

    async def _run_command(self, line: str) -> Reply:
        self._front_end.command_began(line)
        outcome = await self._cancellable(self._outcome(line))
        if not isinstance(outcome, Switch):
            return Reply(cancelled=True) if outcome is _CANCELLED else Reply(str(outcome or ""))
        config = outcome.config
        if not (self._front_end.follows_switches or self._holder.is_same_session(config)):
            return Reply(outcome.message, elsewhere=config)
        return Reply("\n".join(filter(None, [outcome.message, await self._change(config)])), switched=True)

    async def _outcome(self, line: str) -> str | Switch:
        if not line.startswith("!"):
            return await self.agent.ctx.need(Commands).run(line, self.in_turn)
        if self.in_turn:
            raise ConfigError("a !command has to wait until the turn ends")
        return await (await user_shell_of(self.agent)).run(line[1:].strip())

    async def _change(self, config: Config) -> str:
        if self.in_turn:
            raise ConfigError("the settings cannot change in the middle of a turn; cancel it or wait")
        warnings = unused.warnings(config.unused)
        ended = await self._holder.switch(config)
        await self.agent.ctx.need(Commands).refresh()
        return "\n".join(filter(None, [ended, *warnings]))

    async def _answer(self, id: int, value: str) -> None:
        if not (request := next((request for request in self.unanswered if request.id == id), None)):
            raise ConfigError("that has already been answered")
        (await recovery_of(self.agent)).record(request, value)
        if not self.unanswered:
            self._turns.take_up([])

    def _changed(self) -> None:
        if self.is_open and not (self.busy or self._is_closing or self.unanswered):
            self._turns.wake()
        self._front_end.changed()
