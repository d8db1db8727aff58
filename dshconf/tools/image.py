"""The `read_image` tool."""

from __future__ import annotations

import asyncio
import errno
from typing import ClassVar

import attrs

from dshconf.kernel import Context
from dshconf.models.base import Model
from dshconf.models.images import fitted
from dshconf.toolbox import Output, Tool, ToolError
from dshconf.world.base import World


@attrs.define(kw_only=True, eq=False, repr=False)
class ReadImage(Tool):
    """The tool that shows the model a picture, scaled to fit."""

    read_only: ClassVar[bool] = True
    call_kind: ClassVar[str] = "read"

    max_file: int  # bytes
    max_side: int = attrs.field(validator=attrs.validators.gt(0))  # pixels
    max_png: int  # bytes; a larger picture is sent as JPEG
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        super().mount(ctx)
        self._ctx = ctx

    async def __call__(self, world: World, path: str) -> Output:
        if not getattr(self._ctx.need(Model), "sees_images", True):
            raise ToolError(self.note("text_only"))
        try:
            data = await world.read(path, self.max_file)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            raise ToolError(self.note("too_large", path=path, limit=self.max_file)) from error
        try:
            image, size, sent = await asyncio.to_thread(fitted, data, self.max_side, self.max_png)
        except ValueError as error:
            raise ToolError(self.note("not_image", path=path)) from error
        return Output(self.note("shown", path=path, size=size, sent=sent), images=[image])
