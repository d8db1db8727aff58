"""AGENTS.md and its like: the user's, the project's, and those of each folder that the agent touches."""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections.abc import Awaitable, Callable

import attrs

from dshconf.kernel import Context, Stage
from dshconf.models.base import Model
from dshconf.plugins.briefing.briefing import Briefing
from dshconf.plugins.briefing.project import Reader, lineage
from dshconf.plugins.context.cutting import fair_share
from dshconf.plugins.context.gauge import length
from dshconf.toolbox import Output, ToolCall
from dshconf.util.home import home
from dshconf.util.text import render
from dshconf.world.base import Kind, World

_OWN = "$DSHCONF_HOME"
_WORD = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|([^\s;&|<>()'"=:]+)""")
_SCANNED = 2000  # characters of a command in which paths are looked for


@attrs.define(kw_only=True, eq=False)
class Instructions:
    names: list[str]
    user: bool = True  # those in $DSHCONF_HOME
    parents: bool = True  # those above the workspace, up to the root of the repository
    nested: bool = True  # those below it
    max_bytes: int = attrs.field(validator=attrs.validators.gt(0))  # of one message, and at most a fifth of the window
    notes: dict[str, str]
    _world: World = attrs.field(init=False)
    _model: Model = attrs.field(init=False)
    _reader: Reader = attrs.field(init=False)
    _briefing: Briefing = attrs.field(init=False)
    _below: set[str] = attrs.field(init=False, factory=set)  # touched folders that hold instructions
    _listed: dict[str, dict[str, Kind]] = attrs.field(init=False, factory=dict)  # since the files were last read

    def mount(self, ctx: Context) -> None:
        self._world, self._model = ctx.need(World), ctx.need(Model)
        self._reader, self._briefing = Reader(self._world, ctx), Briefing(self._gather, self._word)
        self._briefing.mount(ctx, rank=0)
        if self.nested:
            told = (posixpath.dirname(topic) for topic in self._briefing.topics if not topic.startswith(("../", _OWN)))
            self._below = {posixpath.join(self._world.workspace, folder) for folder in told if folder}
            ctx.wrap(ToolCall, self._call, order=Stage.BRIEF)

    async def _gather(self) -> dict[str, str]:
        self._listed, workspace = {}, self._world.workspace
        above = await lineage(self._world)
        found = {f"{_OWN}/{name}": self._reader.own(home() / name) for name in self.names if self.user}
        for folder in [*(above if self.parents else above[-1:]), *sorted(self._below)]:
            entries = await self._entries(folder)
            for path in (posixpath.join(folder, name) for name in self.names if name in entries):
                found[posixpath.relpath(path, workspace)] = await self._reader.project(path, above[0])
        first: dict[tuple[str, str], str] = {}  # CLAUDE.md is often a copy of AGENTS.md, or a link to it
        for path, text in found.items():
            first.setdefault((posixpath.dirname(path), text), path)
        return {path: text for (_, text), path in first.items() if text}

    def _word(self, changed: dict[str, str], gone: list[str]) -> str:
        budget = min(self.max_bytes, self._model.context_window * 4 // 5)
        share = int(min(fair_share(map(length, changed.values()), budget), budget))
        files = [
            {"path": path, "text": text.encode()[:share].decode(errors="ignore"), "cut": length(text) > share}
            for path, text in changed.items()
        ]
        return render(self.notes["message"], files=files, gone=gone)

    async def _entries(self, folder: str) -> dict[str, Kind]:
        if folder not in self._listed:
            entries = {}
            with contextlib.suppress(OSError):
                entries = await self._world.entries(folder)
            self._listed[folder] = {name: k for name, k in entries.items() if k == "folder" or name in self.names}
        return self._listed[folder]

    async def _call(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        output = await proceed(call)
        if isinstance(path := call.arguments.get("path"), str):
            await self._touch(path)
        elif isinstance(command := call.arguments.get("command"), str):
            for word in {"".join(groups) for groups in _WORD.findall(command[:_SCANNED])}:
                await self._touch(word)
        return output

    async def _touch(self, path: str) -> None:
        folder = self._world.workspace
        path = posixpath.normpath(posixpath.join(folder, path)).removeprefix(folder.rstrip("/") + "/")
        for name in path.split("/"):
            if (await self._entries(folder)).get(name) != "folder":
                return
            folder = posixpath.join(folder, name)
            if folder not in self._below and not (await self._entries(folder)).keys().isdisjoint(self.names):
                self._below.add(folder)
                self._briefing.stale = True
