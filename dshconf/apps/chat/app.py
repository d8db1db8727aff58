"""The chat: a conversation on a terminal."""

from __future__ import annotations

import asyncio
import contextlib
import shlex
import signal
import time
from typing import Any

from dshconf.agent import Agent, Result
from dshconf.apps.base import Launch
from dshconf.apps.chat.approver import ChatApprover
from dshconf.apps.chat.notify import notification
from dshconf.apps.chat.screen import KEYS, Screen
from dshconf.apps.chat.status import Status
from dshconf.apps.chat.view import View
from dshconf.apps.conversation.driver import Conversation
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.apps.terminal import origin
from dshconf.commands import Command, Commands
from dshconf.kernel import Context
from dshconf.models.silence import Silence
from dshconf.session.log import Log
from dshconf.session.store import name_of
from dshconf.util.errors import Failure
from dshconf.util.version import __version__
from dshconf.world.base import World

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_SPINS = 8  # a second


class Chat(FrontEnd):
    """The terminal's side of a conversation. It is also the screen's listener."""

    asks_for_keys = True

    def __init__(
        self, launch: Launch, result_lines: int, diff_lines: int, recalled_steps: int, notify_after: float | None
    ) -> None:
        self._notify_after = notify_after
        self._config, self._recalled_steps = launch.config, recalled_steps
        self._conversation, self._screen, self._status = Conversation(launch.composer, self), Screen(self), Status()
        self._view = View(self._screen.painter, self._screen.write, result_lines, diff_lines)
        self._approver = ChatApprover(
            self._conversation, self._screen.dialogs, self._view, self._notify, self.submit, self._screen.give_back
        )
        self._lines: asyncio.Queue[str] = asyncio.Queue()  # submitted, and not dealt with yet
        self._command = ""  # the one that the line in hand turned out to be
        self._busy = asyncio.Event()
        self._busy_since, self._silence = 0.0, Silence(0)
        self._exit_status: asyncio.Future[int] = asyncio.Future()
        self._log: Log | None = None  # of the newest agent

    async def run(self) -> int:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self.leave, 130)  # ctrl-c is only a key
        jobs = (self._converse(), self._spin(), self._screen.run())  # in the order that they end
        tasks: list[asyncio.Future[Any]] = [*map(asyncio.create_task, jobs)]
        try:
            await asyncio.wait([self._exit_status, *tasks], return_when=asyncio.FIRST_COMPLETED)
            self.leave(130)
            for task in tasks:
                task.cancel()
                await asyncio.wait([task])
            for task in tasks:
                if not task.cancelled():
                    task.result()
        finally:
            if self._log and self._log.path:
                self._view.say(f"To go on: dshconf resume={shlex.quote(name_of(self._log.path))}", "dim")
            self._screen.flush()
        return self._exit_status.result()

    def leave(self, status: int = 0) -> None:
        if not self._exit_status.done():
            self._exit_status.set_result(status)

    def submit(self, text: str) -> None:
        self._lines.put_nowait(text)

    def cancel(self) -> bool:
        if self._screen.dialogs.is_secret:
            self._screen.dialogs.answer("")
        else:
            self._conversation.cancel()
        return self._conversation.busy

    def unfold(self) -> None:
        if self._log:
            self._view.unfold(self._log.events)

    def status(self) -> str:
        return self._status.line()

    def live(self) -> list[str]:
        if not self._conversation.is_open:
            return []
        painter, in_turn, rows = self._screen.painter, self._conversation.in_turn, []
        if self._conversation.busy:
            seconds = time.monotonic() - self._busy_since
            doing = painter.cut(" ".join(self._view.doing.split()) or "Working", 28)
            spinner = painter.span(f"{_SPINNER[int(seconds * _SPINS) % len(_SPINNER)]} {doing}", "cyan")
            rows = [*self._view.live(), "", spinner + painter.span(f" ({seconds:.0f} s, esc cancels)", "dim")]
            rows += [painter.span(painter.cut(f"  {self._silence}"), "yellow")] * bool(self._silence.seconds)
        for queued in self._conversation.queue.items.values():
            line = f"  {'next step' if queued.steer and in_turn else 'queued'}: {queued.text[:400]}"
            rows.append(painter.span(painter.cut(line.replace("\n", " ")), "blue"))
        return [*rows, ""] if rows else []

    def mount(self, ctx: Context) -> None:
        for part in (self._view, self._approver, self._status, self._screen.completions):
            part.mount(ctx)
        ctx.on(Silence, lambda silence: setattr(self, "_silence", silence))
        if "exit" not in (commands := ctx.need(Commands)).built_in:
            commands.add(Command("exit", "", "leave the chat", self._exit, while_busy=True), ctx)

    def opened(self, agent: Agent) -> None:
        before, self._log = self._log, agent.log
        if not before:
            painter, past = self._screen.painter, f"{origin(agent)}. " if agent.log.inherited else ""
            self._screen.write(painter.text(f"dshconf {__version__} in {agent.ctx.need(World).workspace}", "bold"))
            self._screen.write(painter.text(f"{past}/help lists the commands and the keys.", "dim"))
        if not (before and before.id == agent.log.id):
            self._view.recall(agent.log.events, self._recalled_steps)

    async def check(self, agent: Agent) -> None:
        if not await self._approver.has_key():
            raise Failure("")  # the dialog has said why

    async def retries(self, agent: Agent, result: Result) -> bool:
        return result.cause == "auth" and await self._approver.replaces_key()

    def command_began(self, line: str) -> None:
        self._command = line
        self._view.echo(line)

    def changed(self) -> None:
        if not self._conversation.busy:
            if self._busy.is_set() and time.monotonic() - self._busy_since >= (self._notify_after or 0):
                self._notify("dshconf is waiting for you")
            self._busy.clear()
        elif not self._busy.is_set():
            self._busy.set()
            self._busy_since = time.monotonic()
        self._screen.write([])

    def stopped(self, error: BaseException | None) -> None:
        """Messages that the turn did not read return to the input."""
        if self._exit_status.done():
            return
        if isinstance(error, Failure):
            self._view.say(str(error), "red")
        elif error:
            self._exit_status.set_exception(error)
        queue = self._conversation.queue
        if all(queued.steer and not queued.images for queued in queue.items.values()):
            self._screen.give_back("\n".join(queue.remove(item).text for item in list(queue.items)))

    def _notify(self, text: str) -> None:
        if self._notify_after is not None and not self._exit_status.done():
            self._screen.signal(notification(text))

    async def _exit(self, _: str) -> str:
        self.leave()
        return ""

    async def _spin(self) -> None:
        while await self._busy.wait():
            await asyncio.sleep(1 / _SPINS)
            self._screen.write([])

    async def _converse(self) -> None:
        await self._conversation.open(self._config)
        try:
            await self._take_up()
            while True:
                await self._take(await self._lines.get())
        finally:
            await self._conversation.close()

    async def _take_up(self) -> None:
        """Ask for what the session lacks: its key, and the answers that it was left waiting for."""
        with contextlib.suppress(Failure):  # the first message reports it
            if await self._approver.has_key() and self._conversation.unanswered:
                await self._conversation.submit("")

    async def _take(self, line: str) -> None:
        self._command = ""
        try:
            reply = await self._conversation.submit(line)
        except (Failure, OSError) as error:
            if not self._conversation.is_open:
                raise
            if self._command:
                return self._view.answer(str(error), "red")
            if str(error):
                self._view.say(str(error), "red")
            return self._screen.give_back(line)
        if reply and reply.cancelled:
            self._view.say("Cancelled.", "yellow")
        elif reply and reply.text:
            self._view.answer(reply.text + f"\n\n{KEYS}" * (self._command == "/help"))
        return await self._take_up() if reply and reply.switched else None
