"""The facts that differ from one session or turn to the next."""

from __future__ import annotations

import contextlib
import datetime
import posixpath
import re

import attrs

from dshconf.kernel import Context
from dshconf.plugins.briefing.briefing import Briefing
from dshconf.plugins.briefing.project import lineage
from dshconf.toolbox.prompt import Prompt
from dshconf.util.text import render
from dshconf.world.base import World

_HEAD = re.compile(r"ref: refs/heads/(\S{1,200})|[0-9a-f]{40,64}")
_LARGEST = 4096  # bytes of a file that names a branch or a folder


@attrs.define(kw_only=True, eq=False, repr=False)
class Environment:
    """The row that tells the model about its workspace, and of later changes."""

    section: str  # the prompt section whose switch it obeys
    notes: dict[str, str]
    _world: World = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._world = ctx.need(World)
        if ctx.need(Prompt).sections.get(self.section):
            Briefing(self._facts, self._message).mount(ctx, rank=2)

    async def _facts(self) -> dict[str, str]:
        facts = {"date": render(self.notes["date"], today=datetime.date.today())}
        with contextlib.suppress(OSError):
            if head := _HEAD.fullmatch(await self._head()):
                facts["git"] = render(self.notes["git"], branch=head[1])
        return {name: text for name, text in facts.items() if text}

    async def _head(self) -> str:
        """Read, and not asked of git, which would cost a process and obey the repository's config."""
        root = (await lineage(self._world))[0]
        folder = posixpath.join(root, ".git")
        if (info := await self._world.stat(folder)) and info.kind == "file":  # a worktree or a submodule
            folder = posixpath.join(root, (await self._line(folder)).removeprefix("gitdir: "))
        return await self._line(posixpath.join(folder, "HEAD"))

    async def _line(self, path: str) -> str:
        return (await self._world.read(path, _LARGEST)).decode(errors="replace").strip()

    def _message(self, changed: dict[str, str], _: list[str]) -> str:
        return render(self.notes["message"], facts=list(changed.values())) if changed else ""
