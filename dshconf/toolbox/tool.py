"""The base class of tools, and a call of one."""

from __future__ import annotations

import functools
import inspect
import typing
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, ClassVar, Protocol

import attrs
import msgspec

from dshconf.kernel import Action, Context
from dshconf.session.events import Call, CallDisplay, ToolResult, ToolSpec
from dshconf.toolbox.calls import Output
from dshconf.toolbox.signature import Signature
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import render
from dshconf.util.threads import in_daemon_thread
from dshconf.world.base import World


@attrs.frozen
class ToolCall(Action[Output]):
    """A call with checked arguments. A wrapper may pass on a copy with another `world`."""

    id: str
    tool: Tool
    arguments: dict[str, Any]
    world: World
    parent: str = ""  # the id of the call that made it; empty for the model's own

    def describe(self) -> str:
        """The call in full, for a person to judge."""
        given = {name: value for name, value in self.arguments.items() if value is not None}
        return f"{self.tool.name} {msgspec.json.encode(given, enc_hook=str).decode()}"


@attrs.frozen
class Detour(Action[None]):
    """A running call is about to act on other arguments, as after a redirect. A guard raises `ToolError` to stop it."""

    call: ToolCall


@functools.lru_cache(4096)  # plugins ask several times about each call
def _matches(names: tuple[str, ...], patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names for pattern in patterns)


class ToolRegistry(Protocol):
    """The side of the `Toolbox` that a tool mounts on."""

    def add(self, tool: Tool, owner: Context) -> None: ...


@attrs.define(kw_only=True, eq=False, repr=False)
class Tool:
    """Subclass it and write `__call__`, sync or async. Its type hints become the schema that the model sees.

    A parameter annotated `World` or `ToolCall` is filled in by the harness instead.
    """

    read_only: ClassVar[bool] = False
    call_kind: ClassVar[str] = "other"  # see `CallDisplay.kind`
    updates_secrets: ClassVar[bool] = False  # before it cuts a line, so that no look for new ones need precede a read
    opt_in: ClassVar[tuple[str, ...]] = ()  # parameters that exist only in a row whose `parameters` describes them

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
        ctx.need(ToolRegistry).add(self, ctx)

    def note(self, name: str, /, **values: object) -> str:
        return render(self.notes[name], **values)

    def is_named(self, *patterns: str) -> bool:
        """Whether a pattern matches its name or the id of its row."""
        return _matches((self.name, self._row), patterns)

    def is_read_only(self, arguments: dict[str, Any]) -> bool:
        """Whether this call changes nothing."""
        return self.read_only

    def may_overlap(self, arguments: dict[str, Any]) -> bool:
        """Whether this call may run beside others that may."""
        return self.is_read_only(arguments)

    def call_display(self, arguments: dict[str, Any]) -> CallDisplay:
        """How front ends and transcripts show this call."""
        path = arguments.get("path") if self.call_kind != "search" else None
        return CallDisplay(self.call_kind, path=str(path) if isinstance(path, str | PurePath) else "")

    def lasting(self, call: Call, result: ToolResult) -> str | None:
        """What a summary must keep of this successful call, in place of any earlier one's. None changes nothing."""
        return None

    @property
    def _signature(self) -> Signature:
        omitted = tuple(name for name in self.opt_in if not self.parameters.get(name))
        try:
            return Signature.of(typing.cast(Any, self).__call__.__func__, (World, ToolCall), omitted)
        except (AttributeError, NameError, TypeError, RecursionError) as error:
            raise ConfigError(f"the tool {self.name} needs a __call__ whose hints fit JSON: {error}") from error

    def spec(self) -> ToolSpec:
        schema = self._signature.schema
        properties = {name: dict(value) for name, value in schema["properties"].items()}
        for name, text in self.parameters.items():
            if name in self.opt_in and not text:
                continue
            if name not in properties:
                raise ConfigError(f"the tool {self.name} has no parameter {name}; {nearest(name, properties)}")
            properties[name]["description"] = text
        is_built_in = type(self).__module__.startswith("dshconf.")  # whose text for the model is all in conf/
        description = self.description or ("" if is_built_in else inspect.cleandoc(type(self).__doc__ or ""))
        return ToolSpec(self.name, description, schema | {"properties": properties})

    def parse(self, arguments: str) -> dict[str, Any]:
        """Raises `msgspec.DecodeError`."""
        return self._signature.parse(arguments)

    async def invoke(self, call: ToolCall) -> str | Output:
        method, signature = typing.cast(Any, self).__call__, self._signature
        given = {name: call.world if kind is World else call for name, kind in signature.given.items()}
        run = functools.partial(method, **call.arguments, **given)
        result = await (run() if signature.is_async else in_daemon_thread(run))
        if isinstance(result, dict | list):
            return msgspec.json.encode(result, enc_hook=str).decode()
        return result if isinstance(result, Output) else "" if result is None else str(result)
