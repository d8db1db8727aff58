"""A local program on a PTY."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
import termios
import threading
from collections.abc import Callable
from typing import BinaryIO

from dshconf.world.local import spawner, watchdog
from dshconf.world.local.output import OutputReader
from dshconf.world.local.process import Command, end_tree, script


class LocalTerminal:
    """A program on a PTY of this machine."""

    def __init__(
        self, command: Command, on_output: Callable[[bytes], None], stdin: int, writer: asyncio.WriteTransport
    ) -> None:
        self._loop, self._command, self._input = asyncio.get_running_loop(), command, writer
        self._shell = b""  # its pid
        self._child_lists: list[int] = []  # of its parent and of itself; opening them costs far more than reading
        self.exited: asyncio.Future[int] = self._loop.create_future()
        self._pipe, stdout = os.pipe()
        try:
            with contextlib.suppress(OSError):
                os.fchmod(stdout, 0o666)  # a command may open /dev/stdout as another user
            self.pid, self._fd, wait = spawner.spawn(command, stdin, stdout)
        except BaseException:
            os.close(self._pipe)
            raise
        finally:
            os.close(stdout)
        self._output = OutputReader(self._fd, self._pipe, on_output)
        threading.Thread(target=self._wait, args=[wait], daemon=True).start()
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
        if self._fd >= 0:
            self._output.close()
            os.close(self._pipe)
            os.close(self._fd)
            self._fd = -1
        while self._child_lists:
            os.close(self._child_lists.pop())
        for handover in self._handovers:
            handover.close()

    def _wait(self, wait: Callable[[], int]) -> None:
        status = wait()
        with contextlib.suppress(RuntimeError):  # the event loop has closed
            self._loop.call_soon_threadsafe(self._finish, status)

    def _finish(self, status: int) -> None:
        self._output.read()
        self.exited.set_result(status)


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


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None
