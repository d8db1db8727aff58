"""Reads what follows /goal as a goal and its command."""

from __future__ import annotations

import re

from dshconf.commands import split_arguments
from dshconf.util.errors import ConfigError
from dshconf.world.base import World, run


async def goal_in(line: str, world: World) -> tuple[str, str | None]:
    """The text, and the command if the line gives one. What may be meant otherwise is refused."""
    text, *given = re.split(r"(?:^|\s+)verify=", line, maxsplit=1)
    if not given:
        if re.fullmatch(r"[A-Za-z]+", text):
            raise ConfigError("/goal takes pause, resume, clear, or a goal of more than one word")
        return text, None
    command, words = given[0], split_arguments(given[0])
    if len(words) == 1 and words[0] != command:  # it is quoted
        return text, words[0]
    if await _is_prose(command, world):
        raise ConfigError(
            f"{command!r:.60} is not a command here. If it is meant as one, write verify='COMMAND'. "
            "If it is part of the goal, put `verify=...` in backticks."
        )
    return text, command


async def _is_prose(command: str, world: World) -> bool:
    """As in `set verify=False in client.py`. A path may be of a script that is still to be written."""
    if re.match(r"(true|false)[\s,.]+\w", command):
        return True
    name = re.match(r"\w[\w.,()-]*(?!\S)", command)
    return bool(name and (await run(world, ["bash", "-c", 'command -v -- "$0"', name[0]])).status)
