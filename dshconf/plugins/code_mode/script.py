"""One run of a script: its requests are answered until it ends or reaches a limit."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, Literal

import attrs
import msgspec

from dshconf.plugins.code_mode.catalog import parameters_of
from dshconf.plugins.code_mode.results import Answer
from dshconf.plugins.subagents.tool import Subagent
from dshconf.session.events import Image
from dshconf.toolbox import Tool
from dshconf.world.base import Process

LONGEST_REQUEST = 16_000_000  # bytes of JSON


@attrs.frozen(kw_only=True)
class ScriptLimits:
    """What one script may use."""

    compute: float = attrs.field(validator=attrs.validators.gt(0))  # seconds in which it waits for no call
    seconds: float = attrs.field(validator=attrs.validators.gt(0))  # in all
    calls: int = attrs.field(validator=attrs.validators.ge(0))
    subagents: int = attrs.field(validator=attrs.validators.ge(0))
    images: int = attrs.field(validator=attrs.validators.ge(0))  # that it prints


class Stopped(Exception):
    """The script must end. `why` is a field of `ScriptLimits`, or `garbled`."""

    def __init__(self, why: str) -> None:
        self.why = why


class _Request(msgspec.Struct):
    number: int
    kind: Literal["call", "describe", "guarded", "show"]
    name: str
    args: list[Any]
    arguments: dict[str, Any]


@attrs.define(kw_only=True, eq=False)
class Script:
    """The harness's end of the pipes to `runtime.py`."""

    process: Process
    limits: ScriptLimits
    tools: Mapping[str, Tool]  # that it may call, by name
    call: Callable[[str, dict[str, Any]], Awaitable[Answer]]
    describe: Callable[[str], str]
    is_guarded: Callable[[str], bool] | None  # whether a rule keeps a file from it
    on_output: Callable[[bytes], None]
    calls: int = attrs.field(init=False, default=0)
    images: list[Image] = attrs.field(init=False, factory=list)
    _subagents: int = attrs.field(init=False, default=0)
    _unshown: dict[str, list[Image]] = attrs.field(init=False, factory=dict)  # by call
    _open: int = attrs.field(init=False, default=0)  # calls under way
    _computed: float = attrs.field(init=False, default=0.0)  # seconds, up to the last call
    _idle_since: float = attrs.field(init=False, default=0.0)

    async def run(self, setup: Mapping[str, Any]) -> int:
        """The script's exit status. Raises `Stopped`. Calls that are still under way are cancelled."""
        self._send(setup)
        try:
            async with asyncio.TaskGroup() as group:
                self._idle_since = asyncio.get_running_loop().time()
                clock, output = group.create_task(self._watch_clock()), group.create_task(self._drain())
                answers: set[asyncio.Task[None]] = set()
                while request := await next_request(self.process.stdout):
                    answers.add(task := group.create_task(self._answer(request)))
                    task.add_done_callback(answers.discard)
                status = await self.process.wait()
                await output
                for task in (clock, *answers):
                    task.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return status

    async def _drain(self) -> None:
        while data := await self.process.stderr.read(1 << 20):
            self.on_output(data)

    async def _watch_clock(self) -> None:
        now, limits = asyncio.get_running_loop().time, self.limits
        deadline = now() + limits.seconds
        while (in_all := deadline - now()) > 0:
            if (own := limits.compute - self._computed - (0 if self._open else now() - self._idle_since)) <= 0:
                raise Stopped("compute")
            await asyncio.sleep(min(in_all, max(own, 0.05)))
        raise Stopped("seconds")

    def _send(self, message: object) -> None:
        if not self.process.stdin.is_closing():
            self.process.stdin.write(msgspec.json.encode(message, enc_hook=str) + b"\n")

    async def _answer(self, request: _Request) -> None:
        answer: object = None
        if request.kind == "call":
            answer = await self._call(request)
        elif request.kind == "describe":
            answer = self.describe(request.name)
        elif request.kind == "guarded":
            answer = bool(self.is_guarded and self.is_guarded(request.name))
        elif len(images := [*self.images, *self._unshown.pop(request.name, ())]) > self.limits.images:
            raise Stopped("images")
        else:
            self.images = images
        self._send([request.number, answer])

    async def _call(self, request: _Request) -> dict[str, Any]:
        if not (tool := self.tools.get(request.name)):
            raise Stopped("garbled")
        if self.calls >= self.limits.calls:
            raise Stopped("calls")
        self._subagents += isinstance(tool, Subagent)
        if self._subagents > self.limits.subagents:
            raise Stopped("subagents")
        self.calls += 1
        with self._waiting():
            result = await self.call(tool.name, _named(tool, request))
        if result.images:
            self._unshown[result.call] = result.images
        facts = {"is_error": result.is_error, "has_images": bool(result.images)}
        return {"call": result.call, "text": result.text, "notes": result.notes, "meta": result.meta, **facts}

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        now = asyncio.get_running_loop().time
        self._computed += 0 if self._open else now() - self._idle_since
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1
            self._idle_since = now()


def _named(tool: Tool, request: _Request) -> dict[str, Any]:
    """A positional argument that has no free parameter gets a name that the tool will refuse."""
    if not request.args:
        return request.arguments
    names = [name for name in [*parameters_of(tool)][: len(request.args)] if name not in request.arguments]
    names += [f"#{position + 1}" for position in range(len(names), len(request.args))]
    return dict(zip(names, request.args, strict=True)) | request.arguments


async def next_request(stream: asyncio.StreamReader) -> _Request | None:
    try:
        if not (size := await stream.readline()):
            return None
        if int(size) > LONGEST_REQUEST:
            raise Stopped("garbled")
        return msgspec.json.decode(await stream.readexactly(int(size)), type=_Request)
    except asyncio.IncompleteReadError:
        return None
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise Stopped("garbled") from None
