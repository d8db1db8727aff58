"""Output that is too long for the model goes to a file in the world's temp folder."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable

import attrs

from dshconf.kernel import Context, Stage
from dshconf.toolbox import Output, ToolCall
from dshconf.tools.clip import clipped
from dshconf.util.secrets import settled
from dshconf.util.text import render, sendable
from dshconf.world.base import World


@attrs.define(kw_only=True, eq=False, repr=False)
class Spill:
    """The row that saves long output to a file, and gives the model its two ends and the path."""

    max_output: int = attrs.field(validator=attrs.validators.gt(1))  # characters
    max_file: int = attrs.field(validator=attrs.validators.gt(0))  # bytes
    max_total: int  # bytes in all the files of a session
    exempt: list[str] = attrs.Factory(list)  # tools that keep to a limit of their own
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _used: int = attrs.field(init=False, default=0)

    def mount(self, ctx: Context) -> None:
        ctx.need(World)
        self._ctx = ctx
        ctx.provide(Spill, self)
        ctx.wrap(ToolCall, self._shorten, order=Stage.OUTPUT)

    async def save(self, data: bytes, size: int = 0) -> str:
        """Returns the note that says where it is. `size` is the whole length, if `data` is only the start."""
        world, size, data = self._ctx.need(World), size or len(data), data[: self.max_file]
        if size > len(data):
            data = settled(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        if self._used + len(data) > self.max_total:
            return render(self.notes["unsaved"])
        self._used += len(data)
        path = f"{world.temp}/output-{hashlib.sha256(data).hexdigest()[:12]}.txt"  # equal calls give equal results
        try:
            await world.write(path, data, replaces=await world.stat(path))
        except OSError:
            return render(self.notes["unsaved"])
        return render(self.notes["saved"], path=path, kept=len(data), size=size)

    def gap(self, size: int) -> str:
        return render(self.notes["gap"], bytes=size)

    async def _shorten(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        output = await proceed(call)
        if len(output.text) <= self.max_output or call.parent or call.tool.is_named(*self.exempt):
            return output
        ends = clipped(output.text, self.max_output, self.gap)
        return attrs.evolve(output, text=f"{ends}\n{await self.save(sendable(output.text).encode())}")
