"""Where a terminal's program is forked. After each fork, a large process must fault all its memory in again."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from dshconf.world.local import pty_spawn
from dshconf.world.local.process import Command, script


class Child(NamedTuple):
    """A program on a PTY."""

    pid: int
    pty: int
    wait: Callable[[], int]  # blocks until it has an exit status


class _Spawner:
    """A small process that forks in our place. It ends when we do."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def spawn(self, command: Command, fds: list[int]) -> Child:
        if not self._running or self._running[0].poll() is not None:
            self.close()
            self._running = self._start()
        ours, theirs = socket.socketpair()
        with ours, contextlib.ExitStack() as unless_started:
            with theirs:
                reading, writing = os.pipe()
                status = unless_started.enter_context(open(reading, "rb", 0))
                with open(writing, "wb", 0):
                    socket.send_fds(self._running[1], [b"."], [theirs.fileno(), writing, *fds])
            ours.sendall(json.dumps([command.argv, command.cwd, command.env]).encode())
            ours.shutdown(socket.SHUT_WR)
            answer, ptys, *_ = socket.recv_fds(ours, pty_spawn.LONGEST_ANSWER, 1)
            if not ptys:
                raise OSError(f"the terminal did not start: {answer.decode(errors='replace') or 'its spawner ended'}")
            unless_started.pop_all()
        os.set_inheritable(ptys[0], False)

        def wait() -> int:
            with status:
                return (status.read(1) or [128 + signal.SIGKILL])[0]

        return Child(int(answer), ptys[0], wait)

    @staticmethod
    def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
        import ptyprocess

        argv = [*script(pty_spawn), os.path.dirname(ptyprocess.__path__[0])]
        ours, theirs = socket.socketpair()
        with theirs:
            return subprocess.Popen(argv, stdin=theirs.fileno(), cwd="/", start_new_session=True), ours

    def close(self) -> None:
        if running := self._running:
            self._running = None
            with running[1] as requests, contextlib.suppress(OSError):
                requests.shutdown(socket.SHUT_WR)
            running[0].wait()


_SPAWNER: ContextVar[_Spawner] = ContextVar("spawner")


@contextlib.contextmanager
def many_terminals() -> Iterator[None]:
    """For one event loop's work that starts many terminals, and closes them before it ends."""
    with contextlib.closing(_Spawner()) as spawner:
        token = _SPAWNER.set(spawner)
        try:
            yield
        finally:
            _SPAWNER.reset(token)


def spawn(command: Command, stdin: int, stdout: int) -> Child:
    fds = [stdin, stdout, *command.inherited]
    if spawner := _SPAWNER.get(None):
        return spawner.spawn(command, fds)
    pid, pty = pty_spawn.spawn(command.argv, command.cwd, command.env, fds)
    return Child(pid, pty, lambda: pty_spawn.exit_status(os.waitpid(pid, 0)[1]))
