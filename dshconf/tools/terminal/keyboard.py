"""Types into a terminal, and has each line judged before it is entered."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable

import attrs

from dshconf.tools.terminal.session import TerminalSession

_ENTER = re.compile(r"([\r\n\x04\x0f])")  # Ctrl-D hands over a line too, and Ctrl-O runs one in bash
_KEY = re.compile(r"\x1b\[\[?[0-9]*[A-Z~]|[\x00-\x1f\x7f]")
_ERASED = re.compile(r"[^\x08\x7f][\x08\x7f]")
_SHELL_ESCAPE = re.compile(r"\A\s*:?!")  # of editors, pagers and debuggers
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?\s*['"\\]?([A-Za-z_]\w*)""")
_PAUSE, _ECHO, _PATIENCE = 0.04, 0.5, 2.0  # seconds: of quiet, for an echo to begin, and in all


@attrs.define(eq=False)
class Keyboard:
    """The keys of one terminal. It remembers a line that several calls type."""

    session: TerminalSession
    _line: str = ""  # typed since the last Enter, editing keys included
    _prompt: str = ""  # what stood on the cursor's line before that
    _begun: str = ""  # the earlier lines of an unfinished command

    async def send(self, text: str, judge: Callable[[str], Awaitable[None]]) -> None:
        """If `judge` raises, its line is not entered, and nothing after it is typed."""
        *lines, rest = _ENTER.split(text)
        for number, (line, enter) in enumerate(zip(lines[::2], lines[1::2], strict=True)):
            if number:
                await self._settle()
            await self._enter(line, enter, judge)
        if rest:
            self._type(rest)

    async def _enter(self, line: str, enter: str, judge: Callable[[str], Awaitable[None]]) -> None:
        session = self.session
        if is_edited := bool(_KEY.search(self._line + line)):  # as by Up or Tab, so only the screen tells the line
            self._type(line)
            await self._settle(line)
        typed = _without_keys(self._line if is_edited else self._line + line)
        shown = [_after(self._prompt, session.screen.cursor_line())] if is_edited else []
        if not (session.wants_more or self._begun.endswith("\\\n")):
            self._begun = ""
        commands = [self._begun + _SHELL_ESCAPE.sub("", one).strip() for one in (*shown, typed)]
        for command in filter(str.strip, dict.fromkeys(commands)):
            await judge(_closed(command) if self._begun else command)
        if line and not is_edited:
            self._type(line)
            await self._settle()  # so that its echo is not taken for an answer
        self._line, self._begun = "", f"{commands[0]}\n"
        session.mark()
        session.prompt = b""
        session.type(enter)

    def _type(self, text: str) -> None:
        if not self._line:
            self._prompt = "$" if self.session.is_at_prompt else self.session.screen.cursor_line()
        if "\x03" in text:
            self._line = self._begun = ""
        self._line += text.rpartition("\x03")[2]
        self.session.type(text)

    async def _settle(self, expects_output: object = True) -> None:
        await self.session.settle(_PAUSE, _PATIENCE, _ECHO if expects_output else 0)


def _without_keys(line: str) -> str:
    line = line.rpartition("\x15")[2]  # Ctrl-U
    while (shorter := _ERASED.sub("", line)) != line:
        line = shorter
    return _KEY.sub(lambda key: " " if key[0] == "\t" else "", re.split(r"\x1b(?!\[)", line)[-1])


def _closed(command: str) -> str:
    """With the ends of its open here-documents, whose text would otherwise be read as commands."""
    lines = command.split("\n")
    return "\n".join([command, *(end for end in _HERE_DOCUMENT.findall(command) if end not in map(str.strip, lines))])


def _after(prompt: str, line: str) -> str:
    """Bash's search of its history shows a prompt of its own."""
    found = re.match(r"\(.*i-search\)`.*?': ", line)
    return line.removeprefix(found[0] if found else prompt)
