"""Refuses an edit to a file that has changed since the agent last saw it."""

from __future__ import annotations

import difflib
import hashlib
import posixpath
from collections.abc import Awaitable, Callable

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.session.events import StepStart, ToolResult, select
from dshconf.session.log import Log
from dshconf.toolbox import Output, ToolCall
from dshconf.tools.editor import SeenFiles
from dshconf.util.text import render, sendable
from dshconf.world.base import World

_COPIES = 50  # of the files seen last, to show what changed
_MOST_LINES, _MOST_CHANGED = 20_000, 200  # beyond these a diff could take seconds


class _Version(msgspec.Struct, frozen=True):
    digest: str
    data: bytes | None = None


@attrs.define(kw_only=True, eq=False, repr=False)
class StaleEdits:
    """What the agent has seen is the `seen` of each result's `meta`, so it outlives a resume."""

    tools: list[str]  # those whose read-only calls show the file at `path`, and whose other calls edit it
    max_file: int  # bytes; a larger file is compared by its stamp
    max_diff: int  # characters
    notes: dict[str, str]
    _seen: dict[str, str] = attrs.field(init=False, factory=dict)
    _copies: dict[str, bytes] = attrs.field(init=False, factory=dict)  # by digest
    _told: dict[str, str] = attrs.field(init=False, factory=dict)  # by a refusal that the model has yet to read

    def mount(self, ctx: Context) -> None:
        for result in select(ctx.need(Log).events, ToolResult):
            self._seen |= result.meta.get("seen", {})
        ctx.provide(SeenFiles, self)
        ctx.on(StepStart, self._next_step)
        ctx.wrap(ToolCall, self._guard, order=Stage.CHECK)

    def has_seen(self, path: str) -> bool:
        return path in self._seen

    def _next_step(self, _: StepStart) -> None:
        self._seen |= self._told
        self._told = {}

    async def _guard(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        path, command = call.arguments.get("path"), call.arguments.get("command")
        if isinstance(path, str) and call.tool.is_named(*self.tools):
            return await self._view_or_edit(call, await call.world.resolve(path), proceed)
        if isinstance(command, str):
            return await self._command(call, command, proceed)
        return await proceed(call)

    async def _view_or_edit(
        self, call: ToolCall, path: str, proceed: Callable[[ToolCall], Awaitable[Output]]
    ) -> Output:
        is_view = call.tool.is_read_only(call.arguments)
        now = await self._version(call.world, path) if is_view or path in self._seen else None
        if not is_view and now and now.digest != self._seen[path]:
            return self._refusal(path, now)
        output = await proceed(call)
        if output.is_error:
            return output
        return self._saw(output, {path: now if is_view else await self._version(call.world, path)})

    async def _command(self, call: ToolCall, command: str, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        """What a command does to a file that it names is the agent's own doing, so the agent knows of it."""
        if not (named := [path for path in self._seen if posixpath.basename(path) in command]):
            return await proceed(call)
        known = [
            path for path in named if (now := await self._version(call.world, path)) and now.digest == self._seen[path]
        ]
        output = await proceed(call)
        return self._saw(output, {path: await self._version(call.world, path) for path in known})

    async def _version(self, world: World, path: str) -> _Version | None:
        try:
            info = await world.stat(path)
            if info is None or info.kind != "file":
                return None
            if info.size > self.max_file:
                return _Version(info.stamp)
            data = await world.read(path, self.max_file)
        except OSError:
            return None
        return _Version(hashlib.sha256(data).hexdigest()[:16], data)

    def _saw(self, output: Output, versions: dict[str, _Version | None]) -> Output:
        seen = {path: self._keep(version) for path, version in versions.items() if version}
        self._seen |= seen
        self._told = {path: digest for path, digest in self._told.items() if path not in seen}
        return _marked(output, seen) if seen else output

    def _keep(self, version: _Version) -> str:
        if version.data is not None:
            self._copies.pop(version.digest, None)
            self._copies[version.digest] = version.data
            if len(self._copies) > _COPIES:
                del self._copies[next(iter(self._copies))]
        return version.digest

    def _refusal(self, path: str, now: _Version) -> Output:
        """One that shows the whole change counts as a view."""
        change = _diff(self._copies.get(self._seen[path]), now.data)
        if not change or len(change) > self.max_diff:
            return Output(render(self.notes["changed"], path=path), is_error=True, meta={"cause": "stale_edit"})
        self._told[path] = self._keep(now)
        output = Output(
            render(self.notes["shown"], path=path, diff=change), is_error=True, meta={"cause": "stale_edit"}
        )
        return _marked(output, {path: now.digest})


def _marked(output: Output, seen: dict[str, str]) -> Output:
    return attrs.evolve(output, meta=output.meta | {"seen": {sendable(path): seen[path] for path in seen}})


def _diff(before: bytes | None, after: bytes | None) -> str:
    if before is None or after is None or b"\0" in after:
        return ""
    old, new = (data.decode(errors="replace").replace("\r\n", "\n").split("\n") for data in (before, after))
    if max(len(old), len(new)) > _MOST_LINES or len(set(old) ^ set(new)) > _MOST_CHANGED:
        return ""
    return "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=2))[2:])
