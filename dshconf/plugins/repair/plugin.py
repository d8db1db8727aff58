"""The row that mends a call's tool name, argument names, encoded values and file names."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.plugins.repair.lookalikes import complained_of, lookalikes, lookalikes_in, new_file_at
from dshconf.plugins.repair.schema import Schema, StringDecoder
from dshconf.session.events import Call
from dshconf.toolbox import CallRepairer, Output, Tool, ToolCall
from dshconf.util.text import render

Repairs = list[dict[str, str]]

_NOT_FOUND = "No such file"  # a pipeline, or a later command, can hide the failure from the exit status
_CD = re.compile(r"\bcd +([\w./-]+)")
_MOST_NAMES = 5  # of one failed call that are looked up


@attrs.define(kw_only=True, eq=False, repr=False)
class Repair:
    """Runs a call that would be refused although its intent is plain. Each change is listed in the result's `meta`."""

    tool_aliases: dict[str, str | None]
    argument_aliases: dict[str, dict[str, str | None] | None]
    ignored: dict[str, list[str] | None]
    decode_strings: bool
    paths: list[str]
    editors: list[str]
    notes: dict[str, str]
    tool_noise: list[str] = attrs.Factory(list)  # regular expressions for what models put around a tool's name
    usual: dict[str, dict[str, Any] | None] = attrs.Factory(dict)  # by tool: extra arguments that ask for nothing new
    wrappers: list[str] = attrs.Factory(list)  # keys that models put around all the arguments
    raw_controls: bool = False  # accept line ends and tabs that a JSON string does not escape
    _schemas: dict[str, tuple[Tool, Schema]] = attrs.field(init=False, factory=dict)  # by name

    def __attrs_post_init__(self) -> None:
        try:
            re.compile("|".join(self.tool_noise))
        except re.error as error:
            raise ValueError(f"tool_noise must hold regular expressions ({error})") from error

    def mount(self, ctx: Context) -> None:
        ctx.provide(CallRepairer, self)
        if self.paths:  # hooks and rules lie further in, so they judge the real file
            ctx.wrap(ToolCall, self._real_names, order=Stage.PREPARE)

    def repair(self, call: Call, tools: Mapping[str, Tool]) -> tuple[Call, Repairs]:
        if not (tool := tools.get(call.name) or self._meant(call.name, tools)):
            return call, []
        repairs = [] if tool.name == call.name else [_repair("tool_alias", f"{call.name} → {tool.name}")]
        arguments = call.arguments
        with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):  # the toolbox says what is wrong
            given, escaped = self._read(arguments)
            value, changes = self._arguments(tool, given)
            if escaped or changes:
                arguments, repairs = msgspec.json.encode(value).decode(), repairs + escaped + changes
        return Call(call.id, tool.name, arguments), repairs

    def _read(self, arguments: str) -> tuple[Any, Repairs]:
        try:
            return msgspec.json.decode(arguments), []
        except msgspec.DecodeError:
            if not self.raw_controls:
                raise
        escaped = json.dumps(json.loads(arguments, strict=False))  # read again, since `json` also takes NaN
        return msgspec.json.decode(escaped), [_repair("raw_control", "$")]

    def _meant(self, name: str, tools: Mapping[str, Tool]) -> Tool | None:
        for pattern in self.tool_noise:
            name = re.sub(pattern, "", name)
        if alias := self.tool_aliases.get(name):
            found = [tool for tool in tools.values() if tool.is_named(alias)]
        else:
            found = [tool for tool in tools.values() if _spelling(tool.name) == _spelling(name)]
        return found[0] if len(found) == 1 else None

    def _schema(self, tool: Tool) -> Schema:
        if tool.name not in self._schemas or self._schemas[tool.name][0] is not tool:
            self._schemas[tool.name] = tool, tool.spec().parameters
        return self._schemas[tool.name][1]

    def _arguments(self, tool: Tool, given: Any) -> tuple[Any, Repairs]:
        decoder = StringDecoder(self._schema(tool))
        decoded = decoder.arguments if self.decode_strings else lambda value: value
        known, repairs = decoder.root.get("properties", {}), []
        if known and isinstance(given, dict) and len(given) == 1 and (key := next(iter(given))) not in known:
            if key in self.wrappers and isinstance(inner := decoded(given[key]), dict):
                given, repairs = inner, [_repair("unwrapped", key)]
        elif isinstance(given, str):  # all of them, as one string
            given = decoded(given)
        if not isinstance(given, dict):
            return given, []
        repairs += self._fit_names(tool, given, known)
        given = decoded(given)
        return given, repairs + [_repair("decoded_string", place) for place in decoder.decoded]

    def _fit_names(self, tool: Tool, given: dict[str, Any], known: Mapping[str, Any]) -> Repairs:
        """Rename or drop extra arguments, unless that could change what the call does."""
        repairs = []
        for name in [name for name in given if name not in known]:
            tables = (table or {} for pattern, table in self.argument_aliases.items() if tool.is_named(pattern))
            own = next((table[name] for table in tables if table.get(name) in known), None)
            if own and (given[name] is None or given.get(own) in (None, given[name])):
                value = given.pop(name)
                given[own] = given.get(own) if value is None else value
                repairs.append(_repair("argument_alias", f"{name} → {own}"))
            elif self._changes_nothing(tool, name, given[name]):
                del given[name]
                repairs.append(_repair("ignored_argument", name))
        return repairs

    def _changes_nothing(self, tool: Tool, name: str, value: object) -> bool:
        """A null counts only for a tool that is listed, since an MCP tool may take any key, and null to clear it."""
        remarks = [names for pattern, names in self.ignored.items() if names is not None and tool.is_named(pattern)]
        usual = [table for pattern, table in self.usual.items() if table and tool.is_named(pattern)]
        return any((name, value) in table.items() for table in usual) or any(
            value is None or name in names for names in remarks
        )

    async def _folders(self, call: ToolCall) -> list[str]:
        """Where a command may have looked: the shell's folder, one that it went to, and the workspace."""
        from dshconf.tools.bash import Bash  # a row that may not be mounted

        state = None
        with contextlib.suppress(OSError):
            state = await call.tool.state(call.world) if isinstance(call.tool, Bash) else None
        start = state.folder if state else ""
        return [start, *(posixpath.join(start, folder) for folder in _CD.findall(call.arguments["command"])[:3]), ""]

    async def _real_names(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        paths = {key: path for key in self.paths if isinstance(path := call.arguments.get(key), str)}
        used: dict[str, str] = {}
        twins: list[tuple[str, str]] = []
        if paths and call.arguments.get("command") == "create" and call.tool.is_named(*self.editors):
            for key, path in paths.items():
                twins += [(path, twin) for twin in await lookalikes(call.world, path)]
                if (real := await new_file_at(call.world, path)) != path:
                    used[key] = real
        elif paths and (call.tool.is_named(*self.editors) or call.tool.is_read_only(call.arguments)):
            for key, path in paths.items():
                if len(found := await lookalikes(call.world, path)) == 1:
                    used[key] = found[0]
        output = await proceed(attrs.evolve(call, arguments=call.arguments | used) if used else call)
        notes = [render(self.notes["used"], written=paths[key], real=real) for key, real in used.items()]
        if not output.is_error and "twin" in self.notes:  # a stored config may lack it
            notes += [render(self.notes["twin"], written=path, real=twin) for path, twin in twins]
        if not used and (output.is_error or output.meta.get("exit_code") or _NOT_FOUND in output.text):
            names = [*paths.values()] or complained_of(call.arguments.get("command"), output.text)
            folders = await self._folders(call) if names and not paths else [""]
            for name in names[:_MOST_NAMES]:
                found = await lookalikes_in(call.world, folders, name)
                notes += [render(self.notes["exists"], written=name, real=real) for real in found]
        if not notes:
            return output
        repairs = [_repair("lookalike_path", f"{paths[key]!a} → {real!a}") for key, real in used.items()]
        meta = output.meta | {"repairs": repairs} if repairs else output.meta
        return attrs.evolve(output, text="\n".join([output.text, *notes]), meta=meta)


def _spelling(name: str) -> str:
    return name.lower().replace("-", "_")


def _repair(kind: str, detail: str) -> dict[str, str]:
    return {"kind": kind, "detail": detail}
