"""One interactive bash on a PTY: its output, its screen and its state."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
from collections.abc import Callable, Mapping

import attrs

from dshconf.tools.screen import rendered
from dshconf.tools.shell import ShellState
from dshconf.tools.terminal.screen import Screen
from dshconf.world.base import Process, World

_BACKLOG = 1 << 16  # bytes that wait to be drawn, or to be searched; of a faster flood, only the newest are kept
_SLICE = 4096  # bytes that are drawn before other tasks get a turn
_POLL = 0.02  # seconds
_PROMPT, _CONTINUATION = b"\x1b]7770;1\a", b"\x1b]7770;2\a"  # codes that draw nothing
_STARTUP = r"""
set +H; unset HISTFILE
PS1='\[\e]7770;1\a\]$ ' PS2='\[\e]7770;2\a\]> '
__dshconf_state() {
  local status=$? __name
  for __name in $(compgen -v); do printf '%s=%s\0' "$__name" "${!__name-}"; done 2>/dev/null >|FILE
  return $status
}
PROMPT_COMMAND=__dshconf_state
"""


@attrs.define(eq=False)
class TerminalSession:
    """A terminal that is open, or whose shell has ended."""

    world: World
    process: Process
    state_file: str  # holds the shell's variables as of its last prompt
    screen: Screen = attrs.field(init=False)
    status: int | None = None  # of the shell, once it has ended
    prompt: bytes = b""  # the one that the shell has shown since the last line was entered
    command: asyncio.Future[None] | None = None  # done when the shell is back at its prompt
    has_skipped: bool = False  # some output was never drawn
    _backlog: bytes = b""
    _recent: bytes = b""  # the output since `mark`
    _before: frozenset[str] = frozenset()  # the screen's lines at `mark`
    _heard: float = 0.0  # when the last output came
    _reader: asyncio.Task[None] = attrs.field(init=False)
    _drawer: asyncio.Task[None] | None = None

    @classmethod
    async def open(
        cls, world: World, columns: int, rows: int, env: Mapping[str, str], start: ShellState | None
    ) -> TerminalSession:
        file = f"{world.temp}/.dshconf-terminal-{os.urandom(6).hex()}"
        exports = shlex.join(["export", *(f"{name}={value}" for name, value in env.items())]) if env else ""
        lines = [f"stty sane rows {rows} cols {columns}", start.script() if start else "", exports]
        await world.write(f"{file}.rc", os.fsencode("\n".join(lines) + _STARTUP.replace("FILE", shlex.quote(file))))
        session = cls(world, await world.pty(["bash", "--noprofile", "--rcfile", f"{file}.rc", "-i"]), file)
        session.screen = Screen(columns, rows, session.type)
        session._reader = asyncio.create_task(session._read())
        return session

    @property
    def is_at_prompt(self) -> bool:
        return self.prompt == _PROMPT

    @property
    def wants_more(self) -> bool:
        """Whether the shell waits for the rest of a command."""
        return self.prompt == _CONTINUATION

    def type(self, text: str) -> None:
        if not self.process.stdin.is_closing():
            self.process.stdin.write(text.encode())

    def mark(self) -> None:
        """From here on, output counts as new."""
        self._recent, self._before = b"", frozenset(self.screen.visible())

    def clear_if_read(self) -> None:
        """Start a new command on an empty screen, so that the model does not read the last one's output again."""
        if self.is_at_prompt and not self._recent and self.screen.cursor_line() == "$" and self.screen.cursor.x == 2:
            self.screen.feed(b"\x1b[H\x1b[2J$ ")

    def news(self) -> list[str]:
        """The output since `mark`, as it was printed and as it was drawn."""
        printed = self._recent.decode(errors="replace")
        return [rendered(printed), "\n".join(line for line in self.screen.visible() if line not in self._before)]

    async def until(self, is_done: Callable[[], bool], seconds: float) -> bool:
        """Wait for a condition, or for the shell's end. Returns whether the condition came true."""
        now = asyncio.get_running_loop().time
        deadline = now() + seconds
        while True:
            started, is_over = now(), self._reader.done()
            if is_done():
                return True
            if is_over or started >= deadline:
                return False
            await asyncio.sleep(min(max(_POLL, 3 * (now() - started)), deadline - started))

    async def settle(self, quiet: float, seconds: float, echo: float = 0) -> bool:
        """Wait for a prompt or for a pause in the output, which may take `echo` seconds to begin."""
        now = asyncio.get_running_loop().time
        begun, prompt = now(), self.prompt

        def is_settled() -> bool:
            if self._backlog:
                return False
            if self._heard < begun:
                return now() - begun >= max(quiet, echo)
            return now() - self._heard >= (_POLL if self.prompt and not prompt else quiet)

        return await self.until(is_settled, seconds)

    async def state(self) -> ShellState | None:
        try:
            entries = os.fsdecode(await self.world.read(self.state_file, 1 << 24)).split("\0")
        except OSError:
            return None
        variables = dict(entry.split("=", 1) for entry in entries if "=" in entry)
        return ShellState(variables.get("PWD", self.world.workspace), variables)

    def on_end(self, callback: Callable[[], None]) -> None:
        self._reader.add_done_callback(lambda _: callback())

    def draw_all(self) -> None:
        backlog, self._backlog = self._backlog, b""
        self.screen.feed(backlog)

    async def close(self) -> None:
        await asyncio.shield(self.process.close())
        tasks = [task for task in (self._reader, self._drawer) if task]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self._end_command()

    async def _read(self) -> None:
        async def drain(stream: asyncio.StreamReader) -> None:
            while data := await stream.read(1 << 20):
                self._hear(data)

        status = -1
        with contextlib.suppress(OSError):  # a remote world is out of reach
            *_, status = await asyncio.gather(
                drain(self.process.stdout), drain(self.process.stderr), self.process.wait()
            )
        self.draw_all()
        self.status = status
        self._end_command()

    def _hear(self, data: bytes) -> None:
        seen = self._recent[-len(_PROMPT) + 1 :] + data
        if (prompt := max(_PROMPT, _CONTINUATION, key=seen.rfind)) in seen:
            self.prompt = prompt
            if self.is_at_prompt:
                self._end_command()
        self._heard, self._recent = asyncio.get_running_loop().time(), (self._recent + data)[-_BACKLOG:]
        self._backlog += data
        if len(self._backlog) > _BACKLOG:
            newest, self.has_skipped = self._backlog[-_BACKLOG:], True
            self._backlog = b"\r\x1b[K" + newest[newest.find(b"\n") + 1 :]  # half a line could hold half a secret
        if not self._drawer or self._drawer.done():
            self._drawer = asyncio.create_task(self._draw())

    async def _draw(self) -> None:
        while self._backlog:
            piece, self._backlog = self._backlog[:_SLICE], self._backlog[_SLICE:]
            self.screen.feed(piece)
            await asyncio.sleep(_POLL if self._backlog else 0)

    def _end_command(self) -> None:
        if self.command and not self.command.done():
            self.command.set_result(None)
