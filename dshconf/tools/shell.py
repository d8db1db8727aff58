"""One persistent bash in a world's terminal.

Bash is interactive, so that an interrupt or an error returns it to its prompt with its state intact. Its own output
goes nowhere; only a command, and the marker that follows it, are pointed at the terminal. So no prompt, trace or shell
option can show or hide the marker.
"""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Callable
from typing import Literal

import attrs

from dshconf.tools.clip import Clip
from dshconf.world.base import Terminal, World

_BASH = ["env", "HISTFILE=/dev/null", "bash", "--noprofile", "--norc", "--noediting", "+H", "+o", "history", "-i"]
_SETUP = rb"""exec >/dev/null 2>&1; unset HISTFILE MAILCHECK PROMPT_COMMAND TMOUT; PS1=; shopt -u checkwinsize
less() { command less "$@" | cat; }; more() { command more "$@" | cat; }
"""
# Behind `builtin`, `&&` keeps `set -e` from acting on eval's own status, and leaves it in force inside.
_RUN = rb"""__dshconf_job=${!-0}; \builtin eval -- $'%s' </dev/null >/dev/tty 2>&1 && \builtin :
"""
_END_NEW_JOBS = rb"""for __dshconf_new in $(\builtin jobs -p); do
if ((__dshconf_new > __dshconf_job)); then \builtin kill -9 -- -$__dshconf_new; \builtin wait $__dshconf_new; fi || :
done; \builtin jobs
"""
_GRACE = 0.5  # seconds that a command gets to obey each signal


@attrs.frozen
class Outcome:
    """How a command ended, and its output."""

    output: Clip
    ending: Literal["finished", "timeout", "exited", "stuck"]  # after the last two, the shell's state is gone
    status: int | None = None
    restarted: bool = False  # the state was lost before this command, and no outcome has said so


class Shell:
    """One lasting bash, which runs a command at a time."""

    def __init__(self, world: World, limit: int) -> None:
        self._world, self._limit = world, limit
        self._terminal: Terminal | None = None
        self._group = 0
        self._marker = b""
        self._held = b""  # output that may be the beginning of a marker
        self._output, self._later = Clip(limit), Clip(limit)
        self._status: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._on_output: Callable[[bytes], None] | None = None
        self._turn = asyncio.Lock()
        self._stopping: asyncio.Task[bool] | None = None  # goes on if its caller is cancelled
        self._used = self._restarted = False  # both count since the last outcome that told of a loss

    async def close(self) -> None:
        if terminal := self._terminal:
            self._exited(terminal)
            self._terminal = None
            await terminal.close()

    async def run(self, command: str, timeout: float, on_output: Callable[[bytes], None] | None = None) -> Outcome:
        """Cancelling ends the command."""
        async with self._turn:
            if self._stopping:
                await asyncio.wait([self._stopping])
                self._stopping = None
            if self._terminal and self._terminal.exited.done():
                await self.close()
            terminal = self._terminal or await self._start()
            outcome = await self._run(terminal, command, timeout, on_output)
            restarted, self._restarted = self._restarted, False
            self._used = outcome.ending in ("finished", "timeout")
            return attrs.evolve(outcome, restarted=restarted)

    async def _start(self) -> Terminal:
        self._marker, self._held, self._group = b"\x1e" + os.urandom(8).hex().encode(), b"", 0
        self._restarted = self._used
        self._terminal = terminal = await self._world.terminal(_BASH, self._receive)
        terminal.exited.add_done_callback(lambda _: self._exited(terminal))
        self._send(terminal, _SETUP)
        return terminal

    async def _run(
        self, terminal: Terminal, command: str, timeout: float, on_output: Callable[[bytes], None] | None
    ) -> Outcome:
        if not self._group:
            if await asyncio.shield(self._status) is None:
                return await self._ended(terminal)
            self._group, self._later = await terminal.foreground(), Clip(self._limit)
        self._on_output, self._used = on_output, True
        self._send(terminal, _RUN % _quoted(command))
        try:
            await asyncio.wait([self._status], timeout=timeout)
        except asyncio.CancelledError:
            await self._stop(terminal)
            raise
        finally:
            self._on_output = None
        if not self._status.done():
            output = self._output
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
            await asyncio.wait([self._status], timeout=_GRACE)
        for group in groups:  # a program that obeyed may have left its children behind
            await terminal.signal(group, signal.SIGKILL)
        if self._is_ready():
            self._send(terminal, _END_NEW_JOBS)
            await asyncio.wait([self._status], timeout=_GRACE * 4)
        if self._is_ready():
            return True
        await self.close()
        return False

    def _is_ready(self) -> bool:
        return self._terminal is not None and self._status.done() and not self._terminal.exited.done()

    def _send(self, terminal: Terminal, script: bytes) -> None:
        """Output that background jobs printed since the last command opens the output of this one."""
        self._output, self._later = self._later, Clip(self._limit)
        self._status = asyncio.get_running_loop().create_future()
        terminal.write(script + b"\\builtin printf '\\036%s%%03d' $? >/dev/tty\n" % self._marker[1:])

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
            self._status.set_result(int(data[start + len(self._marker) : start + full]))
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


def _quoted(command: str) -> bytes:
    """An interrupt makes bash drop what it has read of a line. The rest then has one open quote, and cannot run."""
    data = command.encode()
    for special in b"\\'#\n\r":
        data = data.replace(bytes([special]), b"\\%03o" % special)
    return data
