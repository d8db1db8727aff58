"""A server's prompt as a slash command."""

from __future__ import annotations

import re

import mcp_types as types

from dshconf.commands import Message, MessageCommand, split_arguments
from dshconf.plugins.mcp.connection import Connection, ServerError
from dshconf.plugins.mcp.content import ContentReader
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import printable, render


def command_for(prompt: types.Prompt, connection: Connection, reader: ContentReader) -> MessageCommand:
    wanted = prompt.arguments or []
    usage = " ".join(one.name.upper() if one.required else f"[{one.name.upper()}]" for one in wanted)

    async def expand(line: str) -> Message:
        given = _arguments(line, [one.name for one in wanted])
        if missing := [one.name.upper() for one in wanted if one.required and one.name not in given]:
            raise ConfigError(printable(f"/{command.name} lacks {missing[0]}; it takes {usage}"))
        try:
            result = await connection.request(lambda client, _: client.get_prompt(prompt.name, given), command.name)
        except ServerError as error:
            raise Failure(printable(f"the MCP server {connection.name} gave no prompt: {error}")) from error
        blocks: list[types.ContentBlock] = []
        is_dialogue = any(message.role != "user" for message in result.messages)
        for message in result.messages:
            blocks += [types.TextContent(text=render(reader.notes["role"], role=message.role))] * is_dialogue
            blocks.append(message.content)
        made = reader.read(blocks + [types.TextContent(text=line)] * bool(line and not wanted))
        if not made.text.strip():
            raise Failure(f"the MCP server {connection.name} gave an empty prompt")
        return made

    name, about = f"mcp__{connection.name}__{prompt.name}", prompt.description or prompt.title or ""
    command = MessageCommand(name, usage, about, expand)
    return command


def _arguments(line: str, names: list[str]) -> dict[str, str]:
    """`NAME=VALUE` words, and the other words in order. The last argument takes all that are left."""
    named, rest = {}, []
    for word in split_arguments(line):
        if (found := re.fullmatch(r"([^=]+)=(.*)", word, re.DOTALL)) and found[1] in names:
            named[found[1]] = found[2]
        else:
            rest.append(word)
    if len(names) == 1 and not named and len(rest) > 1:
        return {names[0]: line}
    free = [name for name in names if name not in named]
    if names and rest and not free:
        raise ConfigError(printable(f"no argument is left for {rest[0]!r}; quote a value that has spaces"))
    if len(rest) > len(free) > 0:
        rest[len(free) - 1 :] = [" ".join(rest[len(free) - 1 :])]
    return named | dict(zip(free, rest, strict=False))
