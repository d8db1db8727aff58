"""The chat: one screen, and one agent after another as commands switch between them."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import re
import shlex
import signal
import time
from typing import Any

from dshconf import __version__
from dshconf.agent import Agent
from dshconf.apps.base import Launch
from dshconf.apps.chat.approver import ChatApprover
from dshconf.apps.chat.screen import KEYS, Screen
from dshconf.apps.chat.status import Status
from dshconf.apps.chat.view import View
from dshconf.apps.cli.progress import origin
from dshconf.commands import Command, Commands, Switch
from dshconf.config import Config
from dshconf.loop import Inbox
from dshconf.plugins.session_commands import SessionCommands
from dshconf.session.store import name_of
from dshconf.tools.jobs import JobChanged
from dshconf.util.errors import Failure
from dshconf.world.base import World

_COMMAND = re.compile(r"/([\w-]+)(?:\s+(.*))?", re.DOTALL)
_ALIASES = {"quit": "exit", "clear": "new"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_SPINS = 8  # a second
_WAKE = ""  # in place of a line: answer what plugins have posted


class Chat:
    def __init__(self, launch: Launch, result_lines: int, diff_lines: int, recalled_steps: int) -> None:
        self._launch, self._recalled_steps = launch, recalled_steps
        self._screen, self._status = Screen(self), Status()
        self._view = View(self._screen.painter, self._screen.write, result_lines, diff_lines)
        self._lines: collections.deque[str] = collections.deque()  # submitted, and not dealt with yet
        self._news = asyncio.Event()  # a line has come, or the work has ended
        self._agent: Agent | None = None  # while one is open
        self._work: asyncio.Task[Switch | None] | None = None  # on a line
        self._work_began = 0.0
        self._exit_status: asyncio.Future[int] = asyncio.Future()
        self._log_name = ""  # of the newest agent

    async def run(self) -> int:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self.leave, 130)  # ctrl-c is only a key
        screen = asyncio.create_task(self._screen.run())
        tasks: list[asyncio.Future[Any]] = [asyncio.create_task(self._sessions()), screen]  # in the order that they end
        try:
            await asyncio.wait([self._exit_status, *tasks], return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
                await asyncio.wait([task])
            for task in tasks:
                if not task.cancelled():
                    task.result()
        finally:
            if self._log_name:
                self._view.say(f"To go on: dshconf resume={shlex.quote(self._log_name)}", "dim")
            self._screen.flush()
        return self._exit_status.result() if self._exit_status.done() else 130

    def leave(self, status: int = 0) -> None:
        if not self._exit_status.done():
            self._exit_status.set_result(status)

    def submit(self, text: str) -> None:
        self._lines.append(text)
        self._news.set()

    def cancel(self) -> bool:
        if self._screen.dialogs.is_secret:
            self._screen.dialogs.answer("")
        elif self._agent and self._agent.busy:
            self._agent.cancel()
        elif self._work and not self._work.cancelling():
            self._work.cancel()
        return self._work is not None

    def unfold(self) -> None:
        if self._agent:
            self._view.unfold(self._agent.log.events)

    def status(self) -> str:
        return self._status.line()

    def live(self) -> list[str]:
        if not (self._work and self._agent):
            return []
        painter, seconds = self._screen.painter, time.monotonic() - self._work_began
        doing = painter.cut(" ".join(self._view.doing.split()) or "Working", 28)
        spinner = painter.span(f"{_SPINNER[int(seconds * _SPINS) % len(_SPINNER)]} {doing}", "cyan")
        waiting = (message.text for message in self._agent.ctx.need(Inbox).waiting if message.source == "user")
        return [
            *self._view.live(),
            "",
            spinner + painter.span(f" ({seconds:.0f} s, esc cancels)", "dim"),
            *(painter.span(painter.cut(f"  next step: {text[:400]}".replace("\n", " ")), "blue") for text in waiting),
            "",
        ]

    async def _sessions(self) -> None:
        config, composer, switch, shown = self._launch.config, self._launch.composer, Switch(()), ""
        before: Config | None = None  # leads back, if a switch fails
        while True:
            async with contextlib.AsyncExitStack() as stack:
                try:
                    config = composer.compose(switch.args) if before else config
                    agent = await stack.enter_async_context(Agent(config, composer))
                except Failure as error:
                    if not before:
                        raise
                    self._view.answer(str(error), "red")
                    config, before, switch = before, None, Switch((), "Back in the same session.")
                    continue
                approver = await self._join(agent)
                if not shown:
                    self._greet(agent)
                if switch.message:
                    self._view.answer(switch.message)
                if agent.log.id != shown:
                    self._view.recall(agent.log.events, self._recalled_steps)
                shown, switch = agent.log.id, await self._converse(agent, approver)
            before = config.changed({"resume": self._log_name, "fork": None}) if self._log_name else config

    async def _join(self, agent: Agent) -> ChatApprover:
        """Mount the chat's rows after the config's, so that they only add what is missing."""
        approver, commands = ChatApprover(agent, self._screen.dialogs, self._view), agent.ctx.need(Commands)
        rows = {
            "view": self._view,
            "approver": approver,
            "status": self._status,
            "completions": self._screen.completions,
        }
        await agent.ctx.mount({f"chat.{name}": row for name, row in rows.items()})  # type: ignore[misc]
        if "help" not in commands.by_name:
            await agent.ctx.mount({"chat.commands": SessionCommands()})
        if "exit" not in commands.by_name:
            commands.add(Command("exit", "", "leave the chat", self._exit, while_busy=True), agent.ctx)
        agent.ctx.on(JobChanged, lambda changed: self.submit(_WAKE) if changed.job.state == "exited" else None)
        return approver

    def _greet(self, agent: Agent) -> None:
        painter, past = self._screen.painter, f"{origin(agent)}. " if agent.log.inherited else ""
        self._screen.write(painter.text(f"dshconf {__version__} in {agent.ctx.need(World).workspace}", "bold"))
        self._screen.write(painter.text(f"{past}/help lists the commands and the keys.", "dim"))

    async def _exit(self, _: str) -> str:
        self.leave()
        return ""

    async def _converse(self, agent: Agent, approver: ChatApprover) -> Switch:
        self._agent = agent
        try:
            with contextlib.suppress(Failure):  # the first message reports it
                await approver.has_key()
            while True:
                while not self._lines:
                    await self._wait_for_news(None)
                line = self._lines.popleft()
                self._work, self._work_began = asyncio.create_task(self._take(agent, approver, line)), time.monotonic()
                self._work.add_done_callback(lambda _: self._news.set())
                while not self._work.done():
                    await self._wait_for_news(1 / _SPINS)
                    await self._take_during_turn(agent)
                    self._screen.write([])
                work, self._work = self._work, None
                self._screen.write([])
                if work.cancelled():
                    self._view.say("Cancelled.", "yellow")
                elif switch := work.result():
                    return switch
        finally:
            if self._work:
                self._work.cancel()
                await asyncio.wait([self._work])
            self._agent, self._work = None, None
            self._log_name = name_of(agent.log.path) if agent.log.path else ""

    async def _wait_for_news(self, seconds: float | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        self._news.clear()

    async def _take_during_turn(self, agent: Agent) -> None:
        """What is typed during a command waits."""
        while agent.busy and self._lines:
            command = await _command_in(agent, self._lines[0])
            if agent.busy and (line := self._lines.popleft()):
                if command:
                    await self._command(agent, command, busy=True)
                else:
                    agent.steer(line)

    async def _take(self, agent: Agent, approver: ChatApprover, line: str) -> Switch | None:
        if command := await _command_in(agent, line):
            return await self._command(agent, command)
        inbox = agent.ctx.need(Inbox)
        try:
            while line or (inbox.urgent and inbox.waiting):
                if not await approver.has_key():
                    self._screen.give_back(line)
                    break
                result, line = await agent.run(line), ""
                while result.cause == "auth" and await approver.replaces_key():
                    result = await agent.run("")
                if result.status != "completed":
                    break
        except Failure as error:
            self._view.say(str(error), "red")
            self._screen.give_back(line)
        self._screen.give_back("\n".join(message.text for message in inbox.waiting if message.source == "user"))
        inbox.waiting, inbox.urgent = [message for message in inbox.waiting if message.source != "user"], False
        return None

    async def _command(self, agent: Agent, line: str, busy: bool = False) -> Switch | None:
        self._view.echo(line)
        try:
            answer = await agent.ctx.need(Commands).run(line, busy)
        except (Failure, OSError) as error:
            self._view.answer(str(error), "red")
            return None
        if isinstance(answer, Switch):
            return answer
        if answer:
            self._view.answer(answer + f"\n\n{KEYS}" * (line == "/help"))
        return None


async def _command_in(agent: Agent, line: str) -> str:
    """The command that a line gives. It may be cut short, if only one starts so. A path gives none."""
    if not (found := _COMMAND.fullmatch(line)):
        return ""
    name, known = found[1], agent.ctx.need(Commands).by_name
    if name not in known and (name := _ALIASES.get(name, name)) not in known:
        with contextlib.suppress(OSError):
            if await agent.ctx.need(World).stat(f"/{name}"):
                return ""
        fitting = [whole for whole in known if whole.startswith(name)]
        name = fitting[0] if len(fitting) == 1 else name
    return f"/{name} {found[2] or ''}".strip()
