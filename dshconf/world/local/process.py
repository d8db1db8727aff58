"""A local program on pipes."""

from __future__ import annotations

import asyncio
import contextlib
import sys

import attrs

from dshconf.util.text import LONGEST_MESSAGE
from dshconf.world.local import watchdog
from dshconf.world.script import script as script

_RELAY = """import os, pty, signal, sys
for number in signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
    signal.signal(number, signal.SIG_DFL)
status = os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:]))
sys.exit(status if status >= 0 else 128 - status)"""
ON_A_PTY = [sys.executable, "-I", "-S", "-c", _RELAY]  # runs the words after it on a PTY, which it joins to its pipes


@attrs.frozen
class Command:
    """A program to start on this machine, with all that it starts in."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    lifeline: int  # the reading end of a pipe that closes when the world or the harness ends
    detached: bool = False  # what it starts in the background may outlive both

    @property
    def inherited(self) -> list[int]:
        """Only a watchdog gets the lifeline."""
        return [self.lifeline] if self.argv[:4] == script(watchdog) else []


async def end_tree(pid: int, ended: asyncio.Future[int]) -> None:
    """Kill a process's descendants first: a sandbox or a watchdog then reaps them, and exits when they are gone."""
    for patient in (True, True, True, False):
        if ended.done():
            return
        watchdog.kill(watchdog.descendants(pid) + ([] if patient else [pid]))
        await asyncio.wait([ended], timeout=0.1 if patient else 5)


class LocalProcess:
    """A running program of this machine, on pipes."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr
        self._process, self.pid = process, process.pid
        self.ended = asyncio.ensure_future(process.wait())

    @classmethod
    async def start(cls, command: Command) -> LocalProcess:
        pipe = asyncio.subprocess.PIPE
        starting = asyncio.ensure_future(
            asyncio.create_subprocess_exec(
                *command.argv,
                cwd=command.cwd,
                env=command.env,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                pass_fds=command.inherited,
                start_new_session=True,
                limit=LONGEST_MESSAGE,
            )
        )
        try:
            return cls(await asyncio.shield(starting))
        except asyncio.CancelledError:  # asyncio would kill only a half-started sandbox, and orphan its command
            with contextlib.suppress(OSError):
                await cls(await starting).close()
            raise

    async def wait(self) -> int:
        status = await asyncio.shield(self.ended)
        return status if status >= 0 else 128 - status

    async def close(self) -> None:
        self.stdin.close()
        for fd in (1, 2):  # unread output would keep `wait` from returning
            with contextlib.suppress(OSError):
                self._process._transport.get_pipe_transport(fd).close()  # type: ignore[attr-defined]
        await end_tree(self._process.pid, self.ended)
