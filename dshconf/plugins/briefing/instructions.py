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
from dshconf.plugins.briefing.imports import Imports, OwnImports
from dshconf.plugins.briefing.project import ProjectFileReader, lineage
from dshconf.plugins.context.cutting import fair_share
from dshconf.plugins.context.gauge import length
from dshconf.toolbox import Output, ToolCall
from dshconf.util.home import home
from dshconf.util.text import render
from dshconf.world.base import Kind, World

_OWN = "$DSHCONF_HOME"
_WORD = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|([^\s;&|<>()'"=:]+)""")
_SCANNED = 2000  # characters of a command in which paths are looked for


@attrs.define(kw_only=True, eq=False, repr=False)
class Instructions:
    """The row that tells the model what the instruction files say."""

    names: list[str]
    user: bool = True  # those in $DSHCONF_HOME
    parents: bool = True  # those above the workspace, up to the root of the repository
    nested: bool = True  # those below it
    max_bytes: int = attrs.field(validator=attrs.validators.gt(0))  # of one message, and at most a fifth of the window
    notes: dict[str, str]
    texts: dict[str, str] = attrs.Factory(dict)  # by name, what is told in place of the workspace's own file
    _world: World = attrs.field(init=False)
    _model: Model = attrs.field(init=False)
    _reader: ProjectFileReader = attrs.field(init=False)
    _briefing: Briefing = attrs.field(init=False)
    _below: set[str] = attrs.field(init=False, factory=set)  # touched folders that hold instructions
    _covers: dict[str, str] = attrs.field(init=False, factory=dict)  # a file's folder, unless it lies there
    _listed: dict[str, dict[str, Kind]] = attrs.field(init=False, factory=dict)  # since the files were last read

    def mount(self, ctx: Context) -> None:
        self._world, self._model = ctx.need(World), ctx.need(Model)
        self._reader, self._briefing = ProjectFileReader(self._world, ctx), Briefing(self._gather, self._message)
        self._briefing.mount(ctx, rank=0)
        if self.nested:
            told = (self._folder_of(topic) for topic in self._briefing.topics if not topic.startswith(("../", _OWN)))
            self._below = {posixpath.join(self._world.workspace, folder) for folder in told if folder}
            ctx.wrap(ToolCall, self._call, order=Stage.BRIEF)

    def _folder_of(self, topic: str) -> str:
        """The folder in which a file was found by one of the `names`; empty for an import."""
        return min(
            (topic.removesuffix(name)[:-1] for name in self.names if f"/{topic}".endswith(f"/{name}")), default=""
        )

    async def _gather(self) -> dict[str, str]:
        self._listed, self._covers, workspace = {}, {}, self._world.workspace
        above = await lineage(self._world)
        found = await self._own(above[0]) if self.user else []
        for folder in [*(above if self.parents else above[-1:]), *sorted(self._below)]:
            for path in await self._candidates(folder):
                found.append((folder, path, await self._reader.project(path, above[0])))
        for name, text in self.texts.items():
            found = _replaced(found, workspace, posixpath.join(workspace, name), text)
        imports = Imports(self._reader, above[0] if self.parents else workspace, {path for _, path, _ in found})
        first: dict[tuple[str, str], str] = {}  # CLAUDE.md is often a copy of AGENTS.md, or a link to it
        for folder, path, text in found:
            if folder == _OWN:
                first.setdefault((folder, text), path)
                continue
            for file, content in ({path: text} | await imports.of(path, text)).items():
                if (topic := posixpath.relpath(file, workspace)) not in self._covers:
                    first.setdefault((folder, content), topic)
                    self._covers[topic] = (
                        "" if posixpath.dirname(file) == folder else posixpath.relpath(folder, workspace)
                    )
        return {topic: text for (_, text), topic in first.items() if text}

    async def _own(self, root: str) -> list[tuple[str, str, str]]:
        files = {str(home() / name): self._reader.own(home() / name) for name in self.names}
        imports = OwnImports(self._reader, root, set(files))
        for path, text in list(files.items()):
            files |= await imports.of(path, text)
        return [(_OWN, f"{_OWN}/{posixpath.relpath(path, home())}", text) for path, text in files.items()]

    async def _candidates(self, folder: str) -> list[str]:
        entries = await self._entries(folder)
        return [posixpath.join(folder, name) for name in self.names if name.partition("/")[0] in entries]

    def _message(self, changed: dict[str, str], gone: list[str]) -> str:
        budget = min(self.max_bytes, self._model.context_window * 4 // 5)
        share = int(min(fair_share(map(length, changed.values()), budget), budget))
        files = [
            {"path": path, "text": text.encode()[:share].decode(errors="ignore"), "cut": length(text) > share}
            | {"covers": self._covers.get(path, "")}
            for path, text in changed.items()
        ]
        return render(self.notes["message"], files=files, gone=gone)

    async def _entries(self, folder: str) -> dict[str, Kind]:
        if folder not in self._listed:
            entries = {}
            with contextlib.suppress(OSError):
                entries = await self._world.entries(folder)
            wanted = {name.partition("/")[0] for name in self.names}
            self._listed[folder] = {name: kind for name, kind in entries.items() if kind == "folder" or name in wanted}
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
            if folder not in self._below and await self._candidates(folder):
                self._below.add(folder)
                self._briefing.stale = True


def _replaced(found: list[tuple[str, str, str]], folder: str, path: str, text: str) -> list[tuple[str, str, str]]:
    """The files with a new text for this one, and without its old copies in the same folder."""
    old = next((old for _, other, old in found if other == path), "")
    place = next((n for n, (at, _, _) in enumerate(found) if f"{at}/".startswith(f"{folder}/")), len(found))
    rest = [(at, other, kept) for at, other, kept in found[place:] if other != path and (at, kept) != (folder, old)]
    return [*found[:place], (folder, path, text), *rest]
