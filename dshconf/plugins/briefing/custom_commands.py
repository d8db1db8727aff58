"""Slash commands that are Markdown files, or text in the config. Each is a message, and runs nothing."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import attrs

from dshconf.commands import Commands, FindCommands, Message, MessageCommand, split_arguments
from dshconf.kernel import Context
from dshconf.plugins.briefing.front_matter import split_front_matter
from dshconf.plugins.briefing.project import ProjectFileReader, lineage
from dshconf.util.errors import ConfigError
from dshconf.util.home import home
from dshconf.util.text import LONGEST_TEXT, render
from dshconf.world.base import World

_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d{1,2})\]|\$ARGUMENTS\b|\$(\d)(?![\d.,]?\d)")
_DEEPEST = 3  # subfolders
_MOST_ENTRIES = 500  # that are looked at in one folder of commands, with its subfolders


def with_arguments(body: str, line: str) -> str:
    """Fill in `$ARGUMENTS` and the single words. A body that takes none gets the line at its end."""
    words, used = split_arguments(line), False
    first = 0 if any(found[2] == "0" for found in _PLACEHOLDER.finditer(body)) else 1  # both ways are in use

    def value(found: re.Match[str]) -> str:
        nonlocal used
        index = int(found[1]) if found[1] else int(found[2]) - first if found[2] else None
        if index is not None and index >= len(words):
            return "" if found[1] else found[0]  # it may be a shell's or a price
        used = True
        return line if index is None else words[index]

    if body.count("$") * len(line) > LONGEST_TEXT:
        raise ConfigError(f"the message could be over {LONGEST_TEXT:,} characters")
    text = _PLACEHOLDER.sub(value, body)
    return text if used or not line else f"{text}\n\n{line}"


@attrs.define(kw_only=True, eq=False, repr=False)
class CustomCommands:
    """The row that offers them. Files are read only when a command is looked for, and the first of a name wins."""

    user: bool = True
    user_folders: list[str]  # on this machine; a relative one starts at $DSHCONF_HOME
    folders: list[str]  # in the project
    parents: bool = True  # also look above the workspace, up to the root of the repository
    texts: dict[str, str | None]  # by name, what a file would hold
    notes: dict[str, str]
    _reader: ProjectFileReader = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        ctx.need(Commands)
        self._reader = ProjectFileReader(ctx.need(World), ctx)
        ctx.wrap(FindCommands, self._find)

    async def _find(self, find: FindCommands, proceed: Callable[[FindCommands], Awaitable[None]]) -> None:
        found = [self._command(name, text) async for name, text in self._texts() if text]
        self._reader.ctx.need(Commands).publish(found, self._reader.ctx)
        await proceed(find)

    def _command(self, name: str, text: str) -> MessageCommand:
        fields, body = split_front_matter(text)

        async def expand(line: str) -> Message:
            if not (filled := with_arguments(body, line).strip()):
                raise ConfigError(f"/{command.name} has no text")
            return Message(render(self.notes["message"], text=filled, has_shell="!`" in body or "```!" in body))

        command = MessageCommand(name.replace("/", ":"), fields.get("argument-hint", ""), fields["description"], expand)
        return command

    async def _texts(self) -> AsyncIterator[tuple[str, str | None]]:
        for own in self.user_folders if self.user else ():
            top = Path(home(), os.path.expanduser(own))
            paths = (path for depth in range(_DEEPEST + 1) for path in top.glob("*/" * depth + "*.[mM][dD]"))
            for path in sorted(paths)[:_MOST_ENTRIES]:
                yield str(path.relative_to(top))[:-3], self._reader.own(path)
        above = await lineage(self._reader.world)
        for base in reversed(above if self.parents else above[-1:]):
            for folder in (posixpath.join(base, folder) for folder in self.folders):
                for name in await self._files(folder):
                    yield name[:-3], await self._reader.project(posixpath.join(folder, name), above[0])
        for pair in self.texts.items():
            yield pair

    async def _files(self, folder: str) -> list[str]:
        names = [""]
        for name in names:
            if not name.lower().endswith(".md") and name.count("/") < _DEEPEST:
                with contextlib.suppress(OSError):
                    entries = sorted(await self._reader.world.entries(posixpath.join(folder, name)))
                    names += [posixpath.join(name, entry) for entry in entries if not entry.startswith(".")]
                    del names[_MOST_ENTRIES + 1 :]
        return [name for name in names if name.lower().endswith(".md")]
