"""The `terminal` tool."""

from __future__ import annotations

import asyncio
import math
from typing import Any, Literal

import attrs
import regex

from dshconf.kernel import Context
from dshconf.loop import Inbox
from dshconf.session.log import Log
from dshconf.toolbox import Detour, Output, Tool, ToolCall, ToolError
from dshconf.toolbox.calls import LeftRunning
from dshconf.tools.bash import Bash
from dshconf.tools.clip import Clip
from dshconf.tools.shell import ShellState
from dshconf.tools.terminal.keyboard import Keyboard
from dshconf.tools.terminal.keys import pressed
from dshconf.tools.terminal.session import TerminalSession
from dshconf.util.errors import MALFORMED
from dshconf.util.text import first_line
from dshconf.world.base import World

_STARTING, _SEARCHING, _KEYSTROKE = 30, 1, 0.05  # seconds
_LONGEST_NAME, _LONGEST_INPUT, _MOST_KEYS = 64, 20_000, 200
_LONGEST_PATTERN, _MOST_REPEATS = 1000, 10_000


def _repeats(pattern: str) -> int:
    """A bound on the copies of one part that compiling makes: the count of a group multiplies those inside it."""
    of_groups = math.prod(int(count) or 1 for count in regex.findall(r"\)\s*\{(\d+)", pattern))
    return of_groups * max([1, *map(int, regex.findall(r"(?<!\)\s*)\{(\d+)", pattern))])


@attrs.define(kw_only=True, eq=False)
class Terminals(Tool):
    """The tool that types into named terminals and reads their screens."""

    call_kind = "execute"

    columns: int = attrs.field(validator=attrs.validators.gt(0))
    rows: int = attrs.field(validator=attrs.validators.gt(0))
    env: dict[str, str]
    quiet: float = attrs.field(validator=attrs.validators.gt(0))  # seconds without output that end a wait
    wait: float = attrs.field(validator=attrs.validators.gt(0))  # seconds, where the model names none
    max_wait: float = attrs.field(validator=attrs.validators.gt(0))
    max_open: int = attrs.field(validator=attrs.validators.gt(0))
    max_output: int = attrs.field(validator=attrs.validators.gt(1))  # characters
    _ctx: Context = attrs.field(init=False)
    _open: dict[str, Keyboard] = attrs.field(init=False, factory=dict)
    _judged: TerminalSession | None = attrs.field(init=False, default=None)  # whose line the rules are reading

    def mount(self, ctx: Context) -> None:
        ctx.need(World)
        super().mount(ctx)
        self._ctx = ctx
        ctx.effect(lambda: asyncio.gather(*(keyboard.session.close() for keyboard in self._open.values())))

    def is_read_only(self, arguments: dict[str, Any]) -> bool:
        return arguments["action"] in ("read", "list")

    def may_overlap(self, arguments: dict[str, Any]) -> bool:
        return False

    async def __call__(
        self,
        call: ToolCall,
        action: Literal["open", "send", "read", "close", "list"],
        name: str = "main",
        text: str | None = None,
        enter: bool = True,
        keys: list[str] | None = None,
        wait_for: str | None = None,
        seconds: float | None = None,
    ) -> str | Output:
        if action not in ("open", "send") and (text or keys):
            raise ToolError(self.note("not_typed"), cause="bad_arguments")
        if action == "list":
            return "\n".join(self._state(one) for one in self._open) or self.note("none")
        strokes, pattern = self._strokes(text, enter, keys or []), self._pattern(wait_for)
        if action == "open":
            await self._start(call.world, name)
        if not (keyboard := self._open.get(name)):
            raise ToolError(self.note("unknown", name=name, names=list(self._open)), cause="not_found")
        session = keyboard.session
        if action == "close":
            await self._open.pop(name).session.close()
            return self.note("closed", name=name)
        if strokes:
            await self._send(call, name, strokes)
        limit = min(self.max_wait, self.wait if seconds is None else seconds)
        if pattern:
            is_found = await session.until(lambda: self._shows(session, pattern), limit)
            await session.settle(_KEYSTROKE, self.quiet)
            return await self._shown(name, "" if is_found else self.note("not_found", pattern=wait_for))
        await session.settle(self.quiet if strokes or not session.is_at_prompt else 0, limit)
        return await self._shown(name)

    async def inherited(self, world: World) -> ShellState | None:
        """The folder and the variables in whose light the rules read a line."""
        return await self._judged.state() if self._judged else None

    def _strokes(self, text: str | None, enter: bool, keys: list[str]) -> list[str]:
        if len(text or "") > _LONGEST_INPUT or len(keys) > _MOST_KEYS:
            raise ToolError(self.note("too_long", text=_LONGEST_INPUT, keys=_MOST_KEYS), cause="bad_arguments")
        typed = (text or "").replace("\r\n", "\n").replace("\n", "\r")
        if enter and (text or (text is not None and not keys)) and not typed.endswith("\r"):
            typed += "\r"
        try:
            return [*filter(None, [typed, *map(pressed, keys)])]
        except KeyError as error:
            raise ToolError(self.note("bad_key", key=error.args[0]), cause="bad_arguments") from None

    def _pattern(self, text: str | None) -> regex.Pattern[str] | None:
        try:
            if text and (len(text) > _LONGEST_PATTERN or _repeats(text) > _MOST_REPEATS):
                raise ValueError(f"over {_LONGEST_PATTERN} characters or {_MOST_REPEATS} repeats")
            return regex.compile(text, regex.MULTILINE) if text else None
        except (regex.error, *MALFORMED) as error:
            raise ToolError(self.note("bad_pattern", problem=str(error)), cause="bad_arguments") from None

    def _shows(self, session: TerminalSession, pattern: regex.Pattern[str]) -> bool:
        try:
            return any(pattern.search(text, timeout=_SEARCHING) for text in session.news())
        except TimeoutError as error:
            raise ToolError(self.note("bad_pattern", problem=str(error)), cause="timeout") from None

    async def _start(self, world: World, name: str) -> None:
        if not 0 < len(name) <= _LONGEST_NAME:
            raise ToolError(self.note("bad_name", limit=_LONGEST_NAME), cause="bad_arguments")
        if name in self._open and self._open[name].session.status is None:
            raise ToolError(self.note("taken", name=name))
        if name not in self._open and len(self._open) >= self.max_open:
            raise ToolError(self.note("too_many", limit=self.max_open))
        if not hasattr(world, "pty"):  # a user's own world, written before there were terminals
            raise ToolError(self.note("no_pty"))
        bash = self._ctx.get(Bash)
        start = await bash.state(world) if bash else None
        session = await TerminalSession.open(world, self.columns, self.rows, self.env, start)
        self._open[name] = Keyboard(session)
        done = self._ctx.need(Inbox).expect(f"the terminal {first_line(name, _LONGEST_NAME)}", awaited=False)
        session.on_end(done)
        await session.until(lambda: session.is_at_prompt, _STARTING)
        await session.settle(0, self.quiet)

    async def _send(self, call: ToolCall, name: str, strokes: list[str]) -> None:
        keyboard = self._open[name]
        session, entered = keyboard.session, []

        async def judge(line: str) -> None:
            self._judged = session
            arguments = {"action": "line", "name": name, "command": line}
            try:
                await self._ctx.perform(Detour(attrs.evolve(call, arguments=arguments)), _nothing)
            except ToolError as error:
                raise ToolError(
                    (await self._shown(name, self.note("not_entered", why=str(error)))).text, cause="denied"
                ) from error
            entered.append(line)

        if session.status is not None:
            raise ToolError((await self._shown(name, self.note("ended"))).text)
        if session.world is not call.world:
            raise ToolError(self.note("other_sandbox", name=name), cause="denied")
        session.clear_if_read()
        session.mark()
        try:
            for number, stroke in enumerate(strokes):
                if number:  # Escape and the key after it would read as one code
                    await session.settle(_KEYSTROKE, self.quiet)
                await keyboard.send(stroke, judge)
        finally:
            if entered and not session.prompt and (not session.command or session.command.done()):
                session.command = asyncio.get_running_loop().create_future()
                self._ctx.emit(LeftRunning(entered[-1], session.command))

    async def _shown(self, name: str, remark: str = "") -> Output:
        session, clip = self._open[name].session, Clip(self.max_output)
        await self._ctx.need(Log).secrets.update()
        session.draw_all()
        clip.add(session.screen.take().encode())
        skipped, session.has_skipped = self.note("skipped") if session.has_skipped else "", False
        session.mark()
        lines = [skipped, clip.text(lambda size: self.note("clipped", bytes=size)), self._state(name), remark]
        return Output("\n".join(filter(None, lines)))

    def _state(self, name: str) -> str:
        session = self._open[name].session
        place = {"row": session.screen.cursor.y + 1, "column": session.screen.cursor.x + 1}
        return self.note("state", name=name, status=session.status, at_prompt=session.is_at_prompt, **place)


async def _nothing(_: Detour) -> None:
    """The line is entered once every guard has let it pass."""
