"""Which typed lines are commands."""

from __future__ import annotations

import contextlib
import difflib

from dshconf.commands import COMMAND_LINE, Commands
from dshconf.kernel import Context
from dshconf.world.base import World

_ALIASES = {"quit": "exit", "clear": "new"}
_TYPO = 0.75  # how like a command's name a word must be to count as a slip


async def command_in(ctx: Context, line: str) -> str:
    """The command that a line gives, spelled in full. It is empty for a message, such as `/login returns 500`."""
    if line.startswith("!") and not line.startswith(("![", "!!")):  # a Markdown image, or emphasis
        return line.strip()
    if not (found := COMMAND_LINE.fullmatch(line)):
        return ""
    name, rest, commands = found[1], found[2] or "", ctx.need(Commands)
    if name not in commands.built_in and (name := _ALIASES.get(name, name)) not in commands.built_in:
        await commands.refresh(name)
    if name not in (known := commands.by_name):
        with contextlib.suppress(OSError):
            if await ctx.need(World).stat(f"/{name}"):
                return ""
        fitting = [whole for whole in commands.built_in if whole.startswith(name)]
        if len(fitting) == 1:
            name = fitting[0]
        elif rest and not (fitting or difflib.get_close_matches(name, known, 1, _TYPO)):
            return ""
    return f"/{name} {rest}".strip()
