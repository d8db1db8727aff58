"""A running language server, kept in step with the files whatever changed them."""

from __future__ import annotations

import asyncio
import errno
import itertools
import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any

import attrs
import msgspec

from dshconf.tools.document import Document
from dshconf.tools.lsp import protocol
from dshconf.tools.lsp.connection import Connection
from dshconf.tools.lsp.protocol import Diagnostic, Encoding, path_of, uri_of
from dshconf.util.text import sendable
from dshconf.world.base import Process, World, run

_LARGEST = 10_000_000
_MOST_OPEN = 32
_LISTING = 10  # the longest wait for `Settings.ready`
_QUIET = 0.3  # a server may publish its diagnostics in several rounds
_TSSERVER = "typescript.tsserverRequest"


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The config of one language server."""

    command: list[str]
    languages: dict[str, str]  # the protocol's language id, by file extension
    watch: list[str] = []  # names of more files whose changes it must hear of
    encoding: Encoding = "utf-16"  # what it counts columns in
    ready: str = ""  # words that it logs each time it has listed the files; until then its answers would be partial
    indexes: bool = False  # it answers while it still indexes, and reports that work as progress
    change: dict[str, Any] = {}  # more fields of `didChange`
    options: dict[str, Any] = {}
    settings: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if not self.command:
            raise ValueError("command is empty")

    def language(self, path: str) -> str | None:
        return self.languages.get(posixpath.splitext(path)[1][1:])


async def source(world: World, path: str) -> str:
    """A file's text, with the lines that the editor shows."""
    if not (document := Document.of(await world.read(path, _LARGEST))):
        raise OSError(errno.EILSEQ, os.strerror(errno.EILSEQ), path)
    return sendable(document.text).replace("\r\n", "\n").replace("\r", " ")


@attrs.define
class _Open:
    text: str
    version: int
    diagnostics: list[Diagnostic] | None = None  # None when they may be out of date


class Server:
    """A running language server, kept in step with the files."""

    def __init__(self, settings: Settings, world: World, process: Process, skip: Sequence[str]) -> None:
        self.settings, self.world, self._skip = settings, world, skip
        self.connection = Connection(process, self._handle)
        self._open: dict[str, _Open] = {}  # by path, the least recently asked about first
        self._sums: dict[str, bytes] = {}
        self._versions = itertools.count(1)
        self._news: asyncio.Future[None] = asyncio.Future()
        self._listed: asyncio.Future[None] = asyncio.Future()
        self._can: dict[str, Any] = {}
        self._work: dict[object, asyncio.Future[None]] = {}  # by its progress token
        self._began = 0

    async def start(self) -> None:
        root, self._sums = uri_of(self.world.workspace), await self._scan()
        greeting = {
            "processId": None,  # it may run on another machine
            "rootUri": root,
            "workspaceFolders": [{"uri": root, "name": "workspace"}],
            "capabilities": protocol.CAPABILITIES | {"window": {"workDoneProgress": self.settings.indexes}},
            "initializationOptions": self.settings.options,
        }
        answer = msgspec.convert(await self.connection.request("initialize", greeting), dict[str, Any])
        self._can = answer.get("capabilities") or {}
        self.connection.notify("initialized", {})
        self.connection.notify("workspace/didChangeConfiguration", {"settings": self.settings.settings})

    async def catch_up(self, path: str, text: str) -> None:
        """Tell it what has changed since the last question, and open the file of the next."""
        before, self._sums = self._sums, await self._scan()
        changes = dict.fromkeys(before.keys() - self._sums.keys(), protocol.DELETED)
        for name, _ in self._sums.items() - before.items():
            changes[name] = protocol.CHANGED if name in before else protocol.CREATED
        if changes:
            if protocol.CREATED in changes.values():
                self._listed = asyncio.Future()
            listed = [{"uri": uri_of(name), "type": kind} for name, kind in changes.items()]
            self.connection.notify("workspace/didChangeWatchedFiles", {"changes": listed})
            self._doubt()
        for other in [name for name in self._open if name != path and (name in changes or name not in self._sums)]:
            try:
                self._update(other, await source(self.world, other))
            except OSError:
                self._close(other)
        self._update(path, text)
        self._open[path] = self._open.pop(path)
        if len(self._open) > _MOST_OPEN:
            self._close(next(iter(self._open)))
        if self.settings.ready and not await self.connection.wait(self._listed, _LISTING):
            _settle(self._listed)

    async def ask(self, method: str, path: str, **more: object) -> Any:
        return await self.connection.request(f"textDocument/{method}", {"textDocument": {"uri": uri_of(path)}, **more})

    async def ask_index(self, method: str, path: str, **more: object) -> Any:
        """For an answer that depends on other files. It is asked for again if indexing overlapped it."""
        while True:
            while self._work:
                await self.connection.wait(next(iter(self._work.values())))
            began, answer = self._began, await self.ask(method, path, **more)
            if began == self._began:
                return answer

    async def diagnostics(self, path: str, seconds: float) -> list[Diagnostic] | None:
        """None if the server says nothing about the present text in that time."""
        if self._can.get("diagnosticProvider"):
            return msgspec.convert(await self.ask_index("diagnostic", path), protocol.Report).items
        if _TSSERVER in (self._can.get("executeCommandProvider") or {}).get("commands", ()):
            # It publishes an empty list once the syntax is checked, and the type errors any time later.
            return [item for kind in ("syntactic", "semantic") for item in await self._from_tsserver(kind, path)]
        file, clock = self._open[path], asyncio.get_running_loop().time
        if file.diagnostics is None:
            self._send(path)  # a new version, so that an answer about older files can be told apart
        end = clock() + seconds
        while (left := end - clock()) > 0:
            self._news = asyncio.Future()
            if not await self.connection.wait(self._news, left if file.diagnostics is None else _QUIET):
                break
        return file.diagnostics

    async def _from_tsserver(self, kind: str, path: str) -> list[Diagnostic]:
        command = {"command": _TSSERVER, "arguments": [f"{kind}DiagnosticsSync", {"file": uri_of(path)}]}
        answer = await self.connection.request("workspace/executeCommand", command)
        return msgspec.convert(answer, protocol.TsserverReport).items

    async def _scan(self) -> dict[str, bytes]:
        """Checksums, since a tool may keep a file's size and time."""

        def named(patterns: Sequence[str]) -> list[str]:
            return ["(", *[word for pattern in patterns for word in ("-o", "-name", pattern)][1:], ")"]

        wanted = named([*(f"*.{extension}" for extension in self.settings.languages), *self.settings.watch])
        skipped = ["-type", "d", "!", "-name", ".", *named(self._skip), "-prune", "-o"] if self._skip else []
        found = await run(self.world, ["find", ".", *skipped, "-type", "f", *wanted, "-exec", "cksum", "{}", "+"])
        rows = re.findall(rb"(?m)^(\d+ \d+) \./(.*)$", found.stdout)
        return {posixpath.join(self.world.workspace, os.fsdecode(name)): checksum for checksum, name in rows}

    def _update(self, path: str, text: str) -> None:
        if path not in self._open:
            self._open[path] = file = _Open(text, next(self._versions))
            item = {"uri": uri_of(path), "languageId": self.settings.language(path), "version": file.version}
            self.connection.notify("textDocument/didOpen", {"textDocument": item | {"text": text}})
        elif text != self._open[path].text:
            self._open[path].text = text
            self._send(path)
            self.connection.notify("textDocument/didSave", {"textDocument": {"uri": uri_of(path)}})
            self._doubt()

    def _send(self, path: str) -> None:
        file = self._open[path]
        file.version = next(self._versions)
        change = {"textDocument": {"uri": uri_of(path), "version": file.version}} | self.settings.change
        self.connection.notify("textDocument/didChange", change | {"contentChanges": [{"text": file.text}]})

    def _close(self, path: str) -> None:
        del self._open[path]
        self.connection.notify("textDocument/didClose", {"textDocument": {"uri": uri_of(path)}})

    def _doubt(self) -> None:
        for file in self._open.values():
            file.diagnostics = None

    def _handle(self, method: str, params: Any) -> object:
        if method == "workspace/configuration":
            return [self._section(item.get("section")) for item in params["items"]]
        if method == "textDocument/publishDiagnostics":
            published = msgspec.convert(params, protocol.Published)
            if (file := self._open.get(path_of(published.uri))) and published.version in (None, file.version):
                file.diagnostics = published.diagnostics
                _settle(self._news)
        if method == "window/logMessage" and self.settings.ready in params["message"]:
            _settle(self._listed)
        if method in ("window/workDoneProgress/create", "$/progress") and self.settings.indexes:
            token, has_ended = params["token"], params.get("value", {}).get("kind") == "end"
            if has_ended and token in self._work:
                _settle(self._work.pop(token))
            elif not has_ended and token not in self._work:
                self._work[token], self._began = asyncio.Future(), self._began + 1
        return None

    def _section(self, name: str | None) -> object:
        node: Any = self.settings.settings
        for key in name.split(".") if name else ():
            node = node.get(key) if isinstance(node, dict) else None
        return node


def _settle(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
