"""Slash commands, contributed by plugins and shared by every front end."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import attrs

from dshconf.kernel import Context
from dshconf.util.errors import ConfigError, nearest


@attrs.frozen
class Switch:
    """Asks the front end to close the agent and open the one that these overrides compose."""

    args: tuple[str, ...]
    message: str = ""


@attrs.frozen
class Command:
    name: str
    usage: str  # what may follow the name
    help: str
    run: Callable[[str], Awaitable[str | Switch]]  # gets the rest of the line; raises `Failure` to refuse
    while_busy: bool = False  # safe in the middle of a turn


@attrs.define
class Commands:
    """The slash commands that the mounted rows offer."""

    by_name: dict[str, Command] = attrs.field(init=False, factory=dict)

    def mount(self, ctx: Context) -> None:
        ctx.provide(Commands, self)

    def add(self, command: Command, owner: Context) -> None:
        """Offer a command for as long as the row `owner` is mounted."""
        if command.name in self.by_name:
            raise ConfigError(f"{owner.row}: another plugin already has the command /{command.name}")
        self.by_name[command.name] = command
        owner.effect(lambda: self.by_name.__delitem__(command.name))

    async def run(self, line: str, busy: bool = False) -> str | Switch:
        name, _, rest = line.strip().removeprefix("/").partition(" ")
        if name not in self.by_name:
            raise ConfigError(f"unknown command /{name}; {nearest(name, self.by_name, '/')}")
        if busy and not self.by_name[name].while_busy:
            raise ConfigError(f"/{name} has to wait until the turn ends")
        return await self.by_name[name].run(rest.strip())
