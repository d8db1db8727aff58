"""One persistent bash in a world's terminal."""

from __future__ import annotations

import asyncio
import errno
import os
import shlex
import signal
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, Protocol, runtime_checkable

import msgspec

from dshconf.tools.clip import Clip
from dshconf.tools.shell_scripts import (
    BASH,
    END,
    END_NEW_JOBS,
    REDEFINES,
    RESTORE_PROMPT,
    RUN,
    SAVE_STATE,
    SETUP,
    quoted,
)
from dshconf.world.base import Terminal, World

_LARGEST_STATE, _STATE_SECONDS = 1 << 24, 30
_GRACE = 0.5  # seconds that a command gets to obey each signal
# The marker must take the way of the output, or it could overtake it. After `set -r` it cannot, so the shell is ended.
_MARK_ON_PTY = rb" 29>/dev/tty || \builtin kill -9 $$"


class Outcome(msgspec.Struct, frozen=True):
    """How a command ended, and its output."""

    output: Clip
    ending: Literal["finished", "timeout", "exited", "stuck"]  # after the last two, the shell's state is gone
    status: int | None = None
    restarted: bool = False  # the state was lost before this command, and no outcome has said so


class ShellState(msgspec.Struct, frozen=True):
    """What a shell hands to the programs that it starts."""

    folder: str
    env: dict[str, str]

    def script(self) -> str:
        """The lines that give a new bash this state and no other."""
        exports = shlex.join(["export", *(f"{name}={value}" for name, value in self.env.items())])
        return f"{{ unset $(compgen -e); {exports}; }} >/dev/null 2>&1; cd -- {shlex.quote(self.folder)} || exit"


@runtime_checkable
class InheritsShell(Protocol):
    """A tool whose commands start from the state of the agent's shell, so that rules must read them in that light."""

    async def inherited(self, world: World) -> ShellState | None: ...


class Shell:
    """One lasting bash, which runs a command at a time."""

    def __init__(self, world: World, clip: int | Callable[[], Clip], tty: Callable[[str], bool] | None = None) -> None:
        """`clip` makes the keeper of each output, or is its limit. `tty` picks the commands that print to the PTY."""
        self._world, self._tty = world, tty
        self._new_clip: Callable[[], Clip] = (lambda: Clip(clip)) if isinstance(clip, int) else clip
        self._terminal: Terminal | None = None
        self._group = 0
        self._marker = b""
        self._held = b""  # output that may be the beginning of a marker
        self._output, self._later = self._new_clip(), self._new_clip()
        self._status: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._waiter: asyncio.Future[None] | None = None
        self._on_output: Callable[[bytes], None] | None = None
        self._turn = asyncio.Lock()
        self._stopping: asyncio.Task[bool] | None = None  # goes on if its caller is cancelled
        self._used = self._restarted = False  # both count since the last outcome that told of a loss
        self.has_traps = False  # or a PROMPT_COMMAND, so that any command may run more than it names

    async def close(self) -> None:
        if terminal := self._terminal:
            self._exited(terminal)
            self._terminal = None
            await terminal.close()

    async def run(
        self,
        command: str,
        timeout: float,
        on_output: Callable[[bytes], None] | None = None,
        on_cancel: Callable[[Clip], Awaitable[None]] | None = None,
    ) -> Outcome:
        """Cancelling ends the command, and gives `on_cancel` its output."""
        async with self._turn:
            terminal = await self._idle() or await self._start()
            outcome = await self._run(terminal, command, timeout, on_output, on_cancel)
            restarted, self._restarted = self._restarted, False
            self._used = outcome.ending in ("finished", "timeout")
            return msgspec.structs.replace(outcome, restarted=True) if restarted else outcome

    async def state(self) -> ShellState | None:
        """None if no shell is running. What background jobs have printed stays for the next command."""
        async with self._turn:
            file, stamp = f"{self._world.temp}/.dshconf-{self._marker[1:].decode()}", os.urandom(6).hex()
            if await self._ask(SAVE_STATE % (stamp.encode(), os.fsencode(shlex.quote(file)))) is None:
                return None
            echoed, *found = os.fsdecode(await self._world.read(file, _LARGEST_STATE)).split("\0")
            if echoed != stamp:
                raise OSError(errno.EIO, "the shell could not save its folder and variables", file)
            return ShellState(found[0], dict(zip(found[1::2], found[2::2], strict=False)))

    async def redefines(self, names: Iterable[str]) -> bool:
        """Whether one of these names would run something that a command has put in the usual program's place."""
        words = shlex.join(names), shlex.quote(self._world.workspace), shlex.quote(self._world.temp)
        async with self._turn:
            return bool(await self._ask(REDEFINES % tuple(map(os.fsencode, words))))

    async def _ask(self, script: bytes) -> int | None:
        """The status of a script of ours, or None if no shell is running."""
        if not ((terminal := await self._idle()) and self._group):
            return None
        self._send(terminal, script)
        self._later = self._output
        self._stopping = asyncio.create_task(self._answered())
        return self._status.result() if await asyncio.shield(self._stopping) else None

    async def _answered(self, seconds: float = _STATE_SECONDS) -> bool:
        """Wait for a script of ours. A shell that does not finish it is ended."""
        await self._wait(seconds)
        if self._is_ready():
            return True
        await self.close()
        return False

    async def _wait(self, seconds: float) -> None:
        """For the status. `asyncio.wait` would take one more round of the event loop."""
        if not self._status.done():
            loop = self._status.get_loop()
            self._waiter, timer = loop.create_future(), loop.call_later(seconds, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def _idle(self) -> Terminal | None:
        if self._stopping:
            await asyncio.wait([self._stopping])
            self._stopping = None
        if self._terminal and self._terminal.exited.done():
            await self.close()
        return self._terminal

    async def _start(self) -> Terminal:
        self._marker, self._held, self._group = b"\x1e" + os.urandom(8).hex().encode(), b"", 0
        self._restarted = self._used
        self._terminal = terminal = await self._world.terminal(BASH, self._receive)
        terminal.exited.add_done_callback(lambda _: self._exited(terminal))
        self._send(terminal, SETUP, _MARK_ON_PTY)  # after its first prompt
        return terminal

    async def _run(
        self,
        terminal: Terminal,
        command: str,
        timeout: float,
        on_output: Callable[[bytes], None] | None,
        on_cancel: Callable[[Clip], Awaitable[None]] | None,
    ) -> Outcome:
        if not self._group:
            if await asyncio.shield(self._status) is None:
                return await self._ended(terminal)
            self._group, self._later = await terminal.foreground(), self._new_clip()
        self._on_output, self._used = on_output, True
        target, marking = (b"/dev/tty", _MARK_ON_PTY) if self._tty and self._tty(command) else (b"/dev/fd/29", b"")
        self._send(terminal, RESTORE_PROMPT * self.has_traps + RUN % (quoted(command), target), marking)
        output = self._output
        try:
            await self._wait(timeout)
        except asyncio.CancelledError:
            await self._stop(terminal)
            if on_cancel:
                await on_cancel(output)
            raise
        finally:
            self._on_output = None
        if not self._status.done():
            return Outcome(output, "timeout" if await self._stop(terminal) else "stuck")
        if (status := self._status.result()) is None:
            return await self._ended(terminal)
        return Outcome(self._output, "finished", status)

    async def _ended(self, terminal: Terminal) -> Outcome:
        await self.close()
        return Outcome(self._output, "exited", await asyncio.shield(terminal.exited))

    def _stop(self, terminal: Terminal) -> asyncio.Future[bool]:
        self._stopping = asyncio.create_task(self._interrupt(terminal))
        return asyncio.shield(self._stopping)

    async def _interrupt(self, terminal: Terminal) -> bool:
        """End the running command and the jobs that it started. Returns whether the shell survived."""
        groups = []
        for number in (signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
            if self._status.done():
                break
            group = await terminal.foreground()
            await terminal.signal(self._group, signal.SIGINT)  # or bash would go on with the rest of the command
            if group != self._group:
                groups.append(group)
                await terminal.signal(group, number)
            await self._wait(_GRACE)
        for group in groups:  # a program that obeyed may have left its children behind
            await terminal.signal(group, signal.SIGKILL)
        if self._is_ready():
            self._send(terminal, END_NEW_JOBS)
            return await self._answered(_GRACE * 4)
        await self.close()
        return False

    def _is_ready(self) -> bool:
        return self._terminal is not None and self._status.done() and not self._terminal.exited.done()

    def _send(self, terminal: Terminal, script: bytes, redirection: bytes = b"") -> None:
        """Output that background jobs printed since the last command opens the output of this one."""
        self._output, self._later = self._later, self._new_clip()
        self._status = asyncio.get_running_loop().create_future()
        terminal.write(script + END % (self._marker[1:], redirection))

    def _receive(self, data: bytes) -> None:
        data, self._held = self._held + data, b""
        if self._status.done():
            return self._later.add(data)
        full = len(self._marker) + 3
        start = data.find(self._marker) if b"\x1e" in data else -1
        if start < 0 or len(data) < start + full:
            start = data.rfind(b"\x1e", -full + 1)
            if start >= 0 and self._marker.startswith(data[start : start + len(self._marker)]):
                data, self._held = data[:start], data[start:]
        else:
            traps, status = divmod(int(data[start + len(self._marker) : start + full]), 256)
            self.has_traps = bool(traps)
            self._status.set_result(status)
            self._wake()
            self._later.add(data[start + full :])
            data = data[:start]
        self._output.add(data)
        if data and self._on_output:
            self._on_output(data)
        return None

    def _exited(self, terminal: Terminal) -> None:
        if terminal is self._terminal and not self._status.done():
            self._output.add(self._held)
            self._status.set_result(None)
            self._wake()
