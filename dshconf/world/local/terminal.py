"""A local program on a PTY."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import termios
import threading
import tty
from collections.abc import Callable
from typing import BinaryIO

from dshconf.world.local import watchdog
from dshconf.world.local.output import OutputReader
from dshconf.world.local.process import Command, end_tree, script

SIZE = (40, 160)
_INTERRUPTS = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z_0-9]*")


class LocalTerminal:
    """A program on a PTY of this machine."""

    def __init__(
        self, command: Command, on_output: Callable[[bytes], None], stdin: int, writer: asyncio.WriteTransport
    ) -> None:
        self._loop, self._command, self._input = asyncio.get_running_loop(), command, writer
        self._shell = b""  # its pid
        self._child_lists: list[int] = []  # of its parent and of itself; opening them costs far more than reading
        self.exited: asyncio.Future[int] = self._loop.create_future()
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            self._fd, device = os.openpty()
            ours.callback(os.close, self._fd)
            theirs.callback(os.close, device)
            self._pipe, stdout = os.pipe()
            ours.callback(os.close, self._pipe)
            theirs.callback(os.close, stdout)
            with contextlib.suppress(OSError):
                os.fchmod(stdout, 0o666)  # a command may open /dev/stdout as another user
            self._process = _start_on(device, command, stdin, stdout)
            self._descriptors = ours.pop_all()
        self._output = OutputReader(self._fd, self._pipe, on_output)
        threading.Thread(target=self._wait, daemon=True).start()
        self._raw = termios.tcgetattr(self._fd)
        self._handovers = [_leave_a_reader(fd) for fd in (self._fd, self._pipe) if command.detached]

    @classmethod
    async def start(cls, command: Command, on_output: Callable[[bytes], None]) -> LocalTerminal:
        reading, writing = os.pipe()
        with open(reading, "rb", 0), contextlib.ExitStack() as unless_started:
            writer, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, os.fdopen(writing, "wb"))
            unless_started.callback(writer.close)
            terminal = cls(command, on_output, reading, writer)
            unless_started.pop_all()
        return terminal

    def write(self, data: bytes) -> None:
        if not self._input.is_closing():
            with contextlib.suppress(termios.error):
                termios.tcsetattr(self._fd, termios.TCSANOW, self._raw)  # undo an earlier command's `stty`
            self._input.write(data)
            self._output.expect_little()

    async def foreground(self) -> int:
        return os.tcgetpgrp(self._fd)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def busy(self) -> bool:
        """Whether it holds a process besides its program. True where that cannot be told."""
        try:
            if not self._child_lists:
                line = [self.pid, *watchdog.descendants(self.pid)]
                guards = 1 if self._command.inherited else 2  # our watchdog, or bubblewrap and its first process
                guards += "supervised" in self._command.argv  # Landlock's supervisor of sockets
                if len(line) != guards + 1 or line[-1] != os.tcgetpgrp(self._fd):
                    return True
                self._shell = b"%d" % line[-1]
                for pid in line[-2:]:
                    self._child_lists.append(os.open(f"/proc/{pid}/task/{pid}/children", os.O_RDONLY))
            of_parent, own = self._child_lists
            return bool(os.pread(own, 64, 0)) or os.pread(of_parent, 64, 0).split() != [self._shell]
        except (OSError, ValueError):
            return True

    async def signal(self, group: int, number: int) -> None:
        ours = watchdog.descendants(self.pid) if not self.exited.done() else []
        if number == signal.SIGKILL:
            members = [pid for pid in ours if _group_of(pid) == group]
            watchdog.kill([pid for member in members for pid in (member, *watchdog.descendants(member))])
        elif any(_group_of(pid) == group for pid in (self.pid, *ours)):
            with contextlib.suppress(OSError):
                os.killpg(group, number)

    async def close(self) -> None:
        if not self._input.is_closing():
            self._input.abort()
        if self._command.detached:  # a shell leaves at the end of its input, and its background jobs stay
            await asyncio.wait([self.exited], timeout=1)
        await end_tree(self.pid, self.exited)
        self._output.close()
        self._descriptors.close()
        while self._child_lists:
            os.close(self._child_lists.pop())
        for handover in self._handovers:
            handover.close()

    def _wait(self) -> None:
        status = self._process.wait()
        with contextlib.suppress(RuntimeError):  # the event loop has closed
            self._loop.call_soon_threadsafe(self._finish, status if status >= 0 else 128 - status)

    def _finish(self, status: int) -> None:
        self._output.read()
        self.exited.set_result(status)


def _start_on(device: int, command: Command, stdin: int, stdout: int) -> subprocess.Popen[bytes]:
    """Start a session with that terminal, which `sh` gains by opening it.

    To run Python in the child instead, we would have to copy our memory map, which costs more than the program's start.
    """
    _make_raw(device)
    termios.tcsetwinsize(device, SIZE)
    unusual = [f"{name}={value}" for name, value in command.env.items() if not _SHELL_NAME.fullmatch(name)]
    argv = ["/usr/bin/env", "--", *unusual, *command.argv] if unusual else command.argv  # `sh` drops those
    ignored = [number for number in _INTERRUPTS if signal.getsignal(number) is signal.SIG_IGN]  # as under `nohup`

    def heed_signals() -> None:
        for number in ignored:
            signal.signal(number, signal.SIG_DFL)

    return subprocess.Popen(
        ["/bin/sh", "-c", 'exec "$@" 2<>"$0"', os.ttyname(device), *argv], cwd=command.cwd, env=command.env,
        stdin=stdin, stdout=stdout, stderr=device, pass_fds=command.inherited, start_new_session=True,
        preexec_fn=heed_signals if ignored else None,
    )  # fmt: skip


def _leave_a_reader(fd: int) -> BinaryIO:
    """Start a process that takes over reading once the returned pipe is closed."""
    (reading, writing), nowhere = os.pipe(), subprocess.DEVNULL
    with open(reading, "rb", 0):
        subprocess.run(
            [*script(watchdog), str(reading)],
            stdin=fd,
            stdout=nowhere,
            stderr=nowhere,
            pass_fds=[reading],
            cwd="/",
            env={},
            start_new_session=True,
            check=True,
        )
    return open(writing, "wb", 0)


def _make_raw(fd: int) -> None:
    """No translation of output, and a read of /dev/tty ends at once, as nobody is there to type."""
    tty.setraw(fd)
    mode = termios.tcgetattr(fd)
    mode[tty.CC][termios.VMIN] = 0
    termios.tcsetattr(fd, termios.TCSANOW, mode)


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None
