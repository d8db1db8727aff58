"""The tool: it picks a server, and turns lines and names into positions and answers into text."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Iterator
from typing import Any, Literal

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.toolbox import Tool, ToolError
from dshconf.tools.clip import clipped
from dshconf.tools.lsp import protocol
from dshconf.tools.lsp.connection import Ended, Rejected
from dshconf.tools.lsp.protocol import Encoding, Position, Symbol
from dshconf.tools.lsp.server import Server, Settings, source
from dshconf.util.settings import typed
from dshconf.world.base import World

Operation = Literal["definition", "references", "hover", "symbols", "diagnostics"]
_POSITIVE = attrs.validators.gt(0)


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class Lsp(Tool):
    """The tool that asks a language server about a file."""

    read_only = True

    servers: dict[str, Settings | None]  # for a file, the first that takes its extension and is installed
    skip: list[str] = attrs.Factory(list)  # folders that are not searched for changes
    timeout: float = attrs.field(default=60, validator=_POSITIVE)
    diagnostics_wait: float = attrs.field(default=20, validator=_POSITIVE)
    max_results: int = attrs.field(default=200, validator=_POSITIVE)
    max_output: int = attrs.field(default=16000, validator=_POSITIVE)
    _running: dict[str, Server] = attrs.field(init=False, factory=dict)
    _turn: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock)

    def mount(self, ctx: Context) -> None:
        ctx.need(World)
        super().mount(ctx)
        ctx.effect(lambda: asyncio.gather(*map(self._stop, [*self._running])))

    async def __call__(
        self, world: World, operation: Operation, path: str, line: int = 0, symbol: str = "", column: int = 0
    ) -> str:
        path = await world.resolve(path)
        async with self._turn:
            text = await source(world, path)
            try:
                async with asyncio.timeout(self.timeout):
                    server = await self._server(world, path)
                    await server.catch_up(path, text)
                    if operation == "symbols":
                        found = msgspec.convert(await server.ask("documentSymbol", path) or [], list[Symbol])
                        rows = [*self._outline(found)]
                    elif operation == "diagnostics":
                        rows = await self._diagnostics(server, path)
                    else:
                        position = self._position(text, line, symbol, column, server.settings.encoding)
                        rows = await self._at(server, operation, path, position)
            except TimeoutError:
                raise ToolError(self.note("timeout", seconds=f"{self.timeout:g}")) from None
            except Ended as error:
                raise ToolError(self.note("ended", problem=str(error))) from None
            except (Rejected, msgspec.ValidationError) as error:
                raise ToolError(self.note("rejected", problem=str(error).partition("\n")[0])) from None
        if (more := len(rows) - self.max_results) > 0:
            rows[self.max_results :] = [self.note("more", count=more)]
        text = clipped("\n".join(rows), self.max_output, lambda size: self.note("clipped", bytes=size))
        return text or self.note("nothing", operation=operation)

    async def _server(self, world: World, path: str) -> Server:
        fitting = {name: settings for name, settings in self.servers.items() if settings and settings.language(path)}
        for name in fitting.keys() & self._running.keys():
            if self._running[name].world is world and self._running[name].connection.alive:
                return self._running[name]
            await self._stop(name)  # it has died, or the permissions have changed
        for name, settings in fitting.items():
            try:
                process = await world.spawn(settings.command)
            except FileNotFoundError:
                continue
            self._running[name] = server = Server(settings, world, process, self.skip)
            try:
                await server.start()
            except BaseException:
                await self._stop(name)
                raise
            return server
        programs = [settings.command[0] for settings in fitting.values()]
        raise ToolError(self.note("missing" if programs else "no_server", path=_shown(world, path), programs=programs))

    async def _stop(self, name: str) -> None:
        await self._running.pop(name).connection.close()

    def _position(self, text: str, line: int, symbol: str, column: int, encoding: Encoding) -> Position:
        lines = text.removesuffix("\n").split("\n")
        if not (0 < line <= len(lines) and (symbol or column > 0)):
            raise ToolError(self.note("no_position", lines=len(lines)))
        row, start = lines[line - 1], column - 1
        if symbol:
            last = re.search(r"\w+\W*$", symbol)  # of `a.b`, it is `b` that is meant
            found = re.finditer(rf"(?<!\w){re.escape(symbol)}(?!\w)", row)
            starts = [match.start() + (last.start() if last else 0) for match in found]
            start = min(starts, key=lambda start: abs(start - (column - 1)), default=len(row))
        if start >= len(row):
            raise ToolError(self.note("not_there", line=line, text=row[:400]))
        return Position(line - 1, protocol.units(row[:start], encoding))

    async def _at(self, server: Server, operation: Operation, path: str, position: Position) -> list[str]:
        more: dict[str, Any] = {"context": {"includeDeclaration": True}} if operation == "references" else {}
        result = await (server.ask if operation == "hover" else server.ask_index)(
            operation, path, position=position, **more
        )
        if operation == "hover":
            return [msgspec.convert(result or {}, protocol.Hover).text]
        rows: list[str] = []
        files: dict[str, list[str]] = {}
        for location in protocol.locations(result):
            file, start = protocol.path_of(location.uri), location.range.start
            if file not in files and len(rows) < self.max_results:
                files[file] = []
                with contextlib.suppress(OSError):
                    files[file] = (await source(server.world, file)).split("\n")
            row = "".join(files.get(file, [])[start.line : start.line + 1])
            column = protocol.characters(row, start.character, server.settings.encoding) if row else start.character
            rows.append(f"{_shown(server.world, file)}:{start.line + 1}:{column + 1}: {row.strip()[:200]}")
        return rows

    def _outline(self, symbols: list[Symbol], inside: str = "") -> Iterator[str]:
        for symbol in sorted(symbols, key=lambda symbol: symbol.line):
            name = ".".join(filter(None, [inside or symbol.container_name, symbol.name]))
            yield self.note("symbol", line=symbol.line + 1, kind=symbol.kind, symbol=name)
            yield from self._outline(symbol.children or [], name)

    async def _diagnostics(self, server: Server, path: str) -> list[str]:
        if (found := await server.diagnostics(path, self.diagnostics_wait)) is None:
            raise ToolError(self.note("silent", seconds=f"{self.diagnostics_wait:g}"))
        rows = sorted((item.severity or 1, item.range.start.line + 1, item.message) for item in found)
        return [self.note("diagnostic", severity=severity, line=line, message=text) for severity, line, text in rows]


def _shown(world: World, path: str) -> str:
    return path.removeprefix(world.workspace.rstrip("/") + "/")
