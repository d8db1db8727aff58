"""Slash commands, contributed by plugins and shared by every front end."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence

import attrs
import msgspec

from dshconf.kernel import Action, Context
from dshconf.session.config import Config
from dshconf.session.events import Image
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import first_line, printable, sendable

COMMAND_LINE = re.compile(r"/([\w:-]+)(?:\s+(.*))?", re.DOTALL)
_LONGEST_HELP = 100  # characters


@attrs.frozen
class Switch:
    """Asks the front end to close the agent and open the one of this config."""

    config: Config
    message: str = ""


@attrs.frozen
class Command:
    """A command that acts, and answers the user."""

    name: str
    usage: str  # what may follow the name
    help: str
    run: Callable[[str], Awaitable[str | Switch]]  # gets the rest of the line; raises `Failure` to refuse
    while_busy: bool = False  # safe in the middle of a turn


class Message(msgspec.Struct, frozen=True):
    """What the user says to the model."""

    text: str
    images: Sequence[Image] = ()


def split_arguments(line: str) -> list[str]:
    """The words of a line. Quotes keep a word together; an apostrophe and a backslash are ordinary text."""
    words = re.findall(r"""([\w-]+=)?(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""", line)
    return ["".join(parts) for parts in words]


def _typable(name: str) -> str:
    return re.sub(r"[^\w:-]+", "-", name)


def _one_line(text: str) -> str:
    return printable(sendable(first_line(text, _LONGEST_HELP)))


@attrs.frozen
class MessageCommand:
    """A command that stands for a message, such as a command file, a skill or an MCP server's prompt."""

    name: str = attrs.field(converter=_typable)
    usage: str = attrs.field(converter=_one_line)
    help: str = attrs.field(converter=_one_line)
    expand: Callable[[str], Awaitable[Message]]  # gets the rest of the line; raises `Failure` to refuse


@attrs.frozen
class FindCommands(Action[None]):
    """A row whose commands come and go wraps it, and publishes those that it has now."""

    name: str = ""  # the one that is wanted, if any


class CommandsChanged(msgspec.Struct, frozen=True):
    """Emitted when the list of commands has changed."""


@attrs.define(eq=False, repr=False)
class Commands:
    """The slash commands that the mounted rows offer."""

    built_in: dict[str, Command] = attrs.field(init=False, factory=dict)  # nothing that is published replaces these
    _published: dict[str, list[MessageCommand]] = attrs.field(init=False, factory=dict)  # by row
    _ctx: Context = attrs.field(init=False, factory=Context)

    def mount(self, ctx: Context) -> None:
        self._ctx = ctx
        ctx.provide(Commands, self)

    @property
    def by_name(self) -> dict[str, Command | MessageCommand]:
        """Of published commands with one name, that of the row whose id sorts first counts."""
        published = [command for row in sorted(self._published) for command in self._published[row]]
        return {**{command.name: command for command in reversed(published)}, **self.built_in}

    def add(self, command: Command, owner: Context) -> None:
        """Offer a command for as long as the row `owner` is mounted."""
        if command.name in self.built_in:
            raise ConfigError(f"{owner.row}: another plugin already has the command /{command.name}")
        self.built_in[command.name] = command
        owner.effect(lambda: self.built_in.__delitem__(command.name))

    def publish(self, commands: Iterable[MessageCommand], owner: Context) -> None:
        """Offer these in place of those that the row `owner` published before."""
        if owner.row not in self._published:
            owner.effect(lambda: self._published.pop(owner.row))
        before, self._published[owner.row] = self._published.get(owner.row, []), list(commands)
        old, new = ([(one.name, one.usage, one.help) for one in some] for some in (before, self._published[owner.row]))
        if old != new:
            self._ctx.emit(CommandsChanged())

    async def refresh(self, name: str = "") -> None:
        async def done(_: FindCommands) -> None:
            pass

        await self._ctx.perform(FindCommands(name), done)

    async def expand(self, line: str) -> Message | None:
        """The message that a line stands for, if it gives such a command."""
        if not (found := COMMAND_LINE.fullmatch(line)) or found[1] in self.built_in:
            return None
        await self.refresh(found[1])
        command = self.by_name.get(found[1])
        return await command.expand((found[2] or "").strip()) if isinstance(command, MessageCommand) else None

    async def run(self, line: str, busy: bool = False) -> str | Switch:
        name, _, rest = line.strip().removeprefix("/").partition(" ")
        if not (command := self.built_in.get(name)):
            raise ConfigError(f"unknown command /{name}; {nearest(name, self.by_name, '/')}")
        if busy and not command.while_busy:
            raise ConfigError(f"/{name} has to wait until the turn ends")
        return await command.run(rest.strip())
