"""A program on a PTY of the far side. One channel carries the PTY, and another two FIFOs: its input and its output."""

from __future__ import annotations

import asyncio
import contextlib
import shlex
import signal
from collections.abc import Callable
from typing import NamedTuple

from dshconf.world.local.pty_spawn import SIZE
from dshconf.world.remote.channel import GREET_BOTH, Lost, detach
from dshconf.world.remote.link import Link, RemoteProcess

_RAW = "stty raw -echo min 0 time 0"
_LAST_OUTPUT = 5  # seconds that it may take to arrive after the program has ended


class _Member(NamedTuple):
    pid: int
    parent: int
    group: int
    foreground: int


class RemoteTerminal:
    """A program on a PTY of the far side."""

    def __init__(self, feed: RemoteProcess, pty: RemoteProcess, file: str, on_output: Callable[[bytes], None]) -> None:
        self._feed, self._pty, self._file, self._on_output = feed, pty, file, on_output
        self._changed = False  # a command may have taken the PTY out of raw mode
        self._restoring: asyncio.Future[None] | None = None
        self._queued = b""
        self._idle_size = 0  # the processes that it held when it was first looked at, before any command
        self.exited = detach(self._relay())

    @classmethod
    async def start(cls, link: Link, script: str, on_output: Callable[[bytes], None]) -> RemoteTerminal:
        tag = link.new_tag()
        path = f"{link.facts.folder}/{tag}"
        file = shlex.quote(path)
        prepare = f"{_RAW}; stty rows {SIZE[0]} cols {SIZE[1]}; tty >{file}.tty; exec <{file}.in"
        # The guard holds the output open, as its end also ends the input.
        program = f"exec >{file}.out\n" + link.guarded(tag, f"{prepare}; rm {file} {file}.in {file}.out; {script}")
        fifos = f"mkfifo {file}.in {file}.out && chmod 666 {file}.out && printf %s {shlex.quote(program)} >{file}"
        feeding = f"{fifos} || exit; {GREET_BOTH}; cat <&0 >{file}.in & exec cat {file}.out"
        own_tag = link.new_tag()  # or it would be ended with the program, before it has sent the last output
        feed = await link.run(own_tag, link.guarded(own_tag, feeding))
        try:
            return cls(feed, await link.run(tag, "", path), file, on_output)
        except BaseException:
            await feed.close()
            raise

    async def _relay(self) -> int:
        piped = detach(self._relay_pipe())
        try:
            while data := await self._pty.stdout.read(1 << 20):
                self._changed = self._changed or b"\r\n" in data
                self._on_output(data)
            status = await self._pty.wait()
            await asyncio.wait([piped], timeout=_LAST_OUTPUT)
            return status
        finally:
            piped.cancel()
            await self._feed.close()

    async def _relay_pipe(self) -> None:
        while data := await self._feed.stdout.read(1 << 20):
            self._on_output(data)

    def write(self, data: bytes) -> None:
        # Restoring costs a process and a round trip, so it is done only on a sign of change.
        if self._changed and not self._restoring:
            self._restoring = detach(self._restore())
        self._changed = b"stty" in data
        self._queued += data
        if not self._restoring:
            self._flush()

    async def _restore(self) -> None:
        try:
            await self._pty.keeper.ask(f'{_RAW} <"$(<{self._file}.tty)"')
        finally:
            self._restoring = None
            self._flush()

    def _flush(self) -> None:
        data, self._queued = self._queued, b""
        if not self._feed.stdin.is_closing():
            self._feed.stdin.write(data)

    async def _members(self) -> list[_Member]:
        """None after a loss, which `exited` reports."""
        with contextlib.suppress(Lost):
            rows = map(bytes.split, (await self._pty.keeper.ask(f"describe {self._pty.tag}"))[1].splitlines())
            return [_Member(*(int(row[column]) for column in (0, 2, 3, 6))) for row in rows if len(row) > 6]
        return []

    async def foreground(self) -> int:
        members = sorted(await self._members())
        self._idle_size = self._idle_size or len(members)
        return next((member.foreground for member in members if member.foreground > 0), 0)

    async def is_busy(self) -> bool:
        """Whether it holds a process besides its program. True where that cannot be told."""
        return not 0 < len(await self._members()) <= self._idle_size

    async def signal(self, group: int, number: int) -> None:
        members = await self._members()
        targets = {member.pid for member in members if member.group == group}
        while number == signal.SIGKILL and (more := {m.pid for m in members if m.parent in targets} - targets):
            targets |= more
        if targets:
            pids = " ".join(map(str, targets)) if number == signal.SIGKILL else f"-{group}"
            with contextlib.suppress(Lost):
                await self._pty.keeper.ask(f"kill -s {signal.Signals(number).name[3:]} -- {pids}")

    async def close(self) -> None:
        await self._pty.close()
        await asyncio.wait([self.exited])
