"""Tools, and the registry that checks and runs the model's calls."""

from __future__ import annotations

import asyncio
import bisect
import functools
import inspect
import itertools
import re
import typing
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, ClassVar

import attrs
import msgspec

from dshconf.kernel import Action, Context
from dshconf.session.events import Call, Image, ToolResult, ToolSpec
from dshconf.session.log import Log
from dshconf.toolbox.signature import Signature
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import render, sendable
from dshconf.util.threads import in_daemon_thread
from dshconf.world.base import World


class ToolError(Exception):
    """A failure that the model should read and act on. Any other exception but `OSError` ends the turn."""


@attrs.frozen
class Output:
    text: str
    is_error: bool = False
    images: list[Image] = attrs.Factory(list)
    meta: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen
class ToolCall(Action[Output]):
    """A call with checked arguments. A wrapper may pass on a copy with another `world`."""

    id: str
    tool: Tool
    arguments: dict[str, Any]
    world: World

    def describe(self) -> str:
        """The call in full, for a person to judge."""
        given = {name: value for name, value in self.arguments.items() if value is not None}
        return f"{self.tool.name} {msgspec.json.encode(given, enc_hook=str).decode()}"


@attrs.frozen
class Detour(Action[None]):
    """A running call is about to act on other arguments, as after a redirect. A guard raises `ToolError` to stop it."""

    call: ToolCall


@attrs.frozen
class ToolStarted:
    """Emitted, and not logged, just before a tool runs."""

    call: Call


@attrs.frozen
class ToolProgress:
    """The newest output of a running tool. It is emitted to listeners, and not logged."""

    call: str
    text: str


@attrs.define(kw_only=True, eq=False)
class Tool:
    """Subclass it and write `__call__`, sync or async. Its type hints become the schema that the model sees.

    A parameter annotated `World` or `ToolCall` is filled in by the harness instead.
    """

    read_only: ClassVar[bool] = False

    name: str = ""  # default: the row's id
    description: str = ""  # default: the class's docstring
    parameters: dict[str, str] = attrs.Factory(dict)  # a description for each
    notes: dict[str, str] = attrs.Factory(dict)  # templates for all else that it tells the model
    _row: str = attrs.field(init=False, default="")  # the id of the row that offers it

    def mount(self, ctx: Context) -> None:
        for name, empty in (("name", ""), ("description", ""), ("parameters", {}), ("notes", {})):
            if not hasattr(self, name):  # a subclass with a constructor of its own
                setattr(self, name, empty)
        self.name = self.name or ctx.row.rpartition(".")[2]
        ctx.need(Toolbox).add(self, ctx)

    def note(self, name: str, /, **values: object) -> str:
        return render(self.notes[name], **values)

    def is_named(self, *patterns: str) -> bool:
        """Whether a pattern matches its name or the id of its row."""
        return any(
            fnmatchcase(name.lower(), pattern.lower()) for name in (self.name, self._row) for pattern in patterns
        )

    def is_read_only(self, arguments: dict[str, Any]) -> bool:
        """Whether this call changes nothing, so that it may run beside others."""
        return self.read_only

    def lasting(self, call: Call, result: ToolResult) -> str | None:
        """What a summary must keep of this successful call, in place of any earlier one's. None changes nothing."""
        return None

    @property
    def _signature(self) -> Signature:
        try:
            return Signature.of(typing.cast(Any, self).__call__.__func__, (World, ToolCall))
        except (AttributeError, NameError, TypeError, RecursionError) as error:
            raise ConfigError(f"the tool {self.name} needs a __call__ whose hints fit JSON: {error}") from error

    def spec(self) -> ToolSpec:
        schema = self._signature.schema
        properties = {name: dict(value) for name, value in schema["properties"].items()}
        for name, text in self.parameters.items():
            if name not in properties:
                raise ConfigError(f"the tool {self.name} has no parameter {name}; {nearest(name, properties)}")
            properties[name]["description"] = text
        description = self.description or inspect.cleandoc(type(self).__doc__ or "")
        return ToolSpec(self.name, description, schema | {"properties": properties})

    def parse(self, arguments: str) -> dict[str, Any]:
        """Raises `msgspec.DecodeError`."""
        return self._signature.parse(arguments)

    async def invoke(self, call: ToolCall) -> str | Output:
        method = typing.cast(Any, self).__call__
        given = {name: call.world if kind is World else call for name, kind in self._signature.given.items()}
        run = functools.partial(method, **call.arguments, **given)
        result = await (run() if self._signature.is_async else in_daemon_thread(run))
        if isinstance(result, dict | list):
            return msgspec.json.encode(result, enc_hook=str).decode()
        return result if isinstance(result, Output) else "" if result is None else str(result)


@attrs.define(kw_only=True, eq=False)
class Toolbox:
    notes: dict[str, str]
    parallel: int = attrs.field(default=10, validator=attrs.validators.gt(0))  # read-only calls at once
    tools: dict[str, Tool] = attrs.field(init=False, factory=dict)
    specs: list[ToolSpec] = attrs.field(init=False, factory=list)  # by name; a new list after each change
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        ctx.need(Log), ctx.need(World)
        self._ctx = ctx
        ctx.provide(Toolbox, self)

    def add(self, tool: Tool, owner: Context) -> None:
        """Offer a tool for as long as the row `owner` is mounted."""
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            raise ConfigError(f"{owner.row}: the name {tool.name!r} must be at most 64 letters, digits, _ or -")
        if tool.name in self.tools:
            raise ConfigError(f"{owner.row}: another tool is already named {tool.name}")
        self.specs = self.specs[:]
        bisect.insort(self.specs, tool.spec(), key=lambda spec: spec.name)
        self.tools[tool.name], tool._row = tool, owner.row.rpartition(".")[2]
        owner.effect(lambda: self.remove(tool))

    def remove(self, tool: Tool) -> None:
        if self.tools.get(tool.name) is tool:
            del self.tools[tool.name]
            self.specs = [spec for spec in self.specs if spec.name != tool.name]

    async def run(self, calls: Sequence[Call]) -> None:
        """Run the calls of a step and log their results in order. Read-only neighbours run together."""
        log = self._ctx.need(Log)
        log.sync()  # a call is on disk before it runs
        checked = [(call, self._check(call)) for call in calls]
        for together, group in itertools.groupby(checked, lambda pair: len(calls) > 1 and _is_read_only(pair[1])):
            if together:
                await self._run_together(list(group))
            else:
                for call, action in group:
                    log.append(await self._result(call, action))

    def refuse(self, calls: Sequence[Call], note: str) -> None:
        """Answer calls with one of the `notes`, without running them."""
        for call in calls:
            self._ctx.need(Log).append(ToolResult(call.id, render(self.notes[note]), is_error=True))

    async def _run_together(self, group: list[tuple[Call, ToolCall | str]]) -> None:
        slots = asyncio.Semaphore(self.parallel)

        async def one(call: Call, action: ToolCall | str) -> ToolResult:
            async with slots:
                return await self._result(call, action)

        tasks = [asyncio.create_task(one(*pair)) for pair in group]
        try:
            for task in tasks:
                self._ctx.need(Log).append(await task)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _check(self, call: Call) -> ToolCall | str:
        """The action, or what is wrong with the call."""
        if not (tool := self.tools.get(call.name)):
            return render(self.notes["unknown_tool"], name=call.name, tools=sorted(self.tools))
        try:
            return ToolCall(call.id, tool, tool.parse(call.arguments), self._ctx.need(World))
        except (msgspec.DecodeError, RecursionError) as error:
            names = list(tool.spec().parameters.get("properties", ()))
            note = "bad_arguments" if isinstance(error, msgspec.ValidationError) else "bad_json"
            return render(self.notes[note], name=call.name, problem=str(error), parameters=names)

    async def _result(self, call: Call, action: ToolCall | str) -> ToolResult:
        self._ctx.emit(ToolStarted(call))
        try:
            if isinstance(action, str):
                raise ToolError(action)
            output = await self._ctx.perform(action, self._invoke)
        except (ToolError, OSError) as error:  # from a wrapper
            output = self._failure(error)
        text = sendable(output.text) or render(self.notes["no_output"])
        return ToolResult(call.id, text, output.is_error, output.images, output.meta)

    async def _invoke(self, call: ToolCall) -> Output:
        try:
            result = await call.tool.invoke(call)
        except (ToolError, OSError) as error:
            return self._failure(error)
        return result if isinstance(result, Output) else Output(result)

    def _failure(self, error: Exception) -> Output:
        return Output(render(self.notes["error"], message=str(error)), is_error=True)


def _is_read_only(action: ToolCall | str) -> bool:
    return isinstance(action, str) or action.tool.is_read_only(action.arguments)
