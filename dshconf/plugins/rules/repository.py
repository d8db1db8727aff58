"""Working from a subfolder: one approval makes the rest of the repository writable."""

from __future__ import annotations

import contextlib
import json
import posixpath

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.permissions.approval import Grants
from dshconf.plugins.rules.reading import ParsedCall, is_folder
from dshconf.plugins.rules.rule import Rule, lies_in
from dshconf.plugins.rules.shell import UNKNOWN
from dshconf.session import trust
from dshconf.session.config import Config
from dshconf.session.events import ApprovalDecided, select
from dshconf.session.log import Log
from dshconf.util.home import home, private_folder
from dshconf.world.base import World, also_writing, run
from dshconf.world.repository import top_folder

_REMEMBERED = "repositories"  # in the state folder: one JSON string a line


class RepositoryWrite(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A command that may write to the rest of the repository without naming a path there."""

    command: str
    when: str  # a shell test, run in the command's folder with its operands as arguments, $TOP and $WORKSPACE


@attrs.define(eq=False, repr=False)
class Repository:
    """The repository around the workspace, and whether the agent may write to all of it."""

    ctx: Context
    top: str
    is_open: bool = False

    @classmethod
    async def of(cls, ctx: Context) -> Repository:
        world = ctx.need(World)
        self = cls(ctx, await top_folder(world))
        if self.top != world.workspace:
            with contextlib.suppress(FileNotFoundError):
                self.is_open = self._line in (home() / _REMEMBERED).read_text().splitlines()
            events = ctx.need(Log).events
            for decision in select(events[trust.foreign_count(events) :], ApprovalDecided):
                self._hear(decision)
            ctx.on(ApprovalDecided, self._hear)
        return self

    @property
    def action(self) -> str:
        return f"write anywhere in the repository {self.top}"

    @property
    def _line(self) -> str:
        row = self.ctx.need(Config)["world"]
        return json.dumps(":".join(filter(None, [row.get("host") or row.get("container"), self.top])))

    def _hear(self, decision: ApprovalDecided) -> None:
        self.is_open |= decision.allowed and decision.action == self.action

    def remember_if_always(self) -> None:
        if self.action in self.ctx.need(Grants):
            with open(private_folder() / _REMEMBERED, "a") as file:
                file.write(f"{self._line}\n")

    def opened(self, world: World) -> World:
        if world.policy.mode != "workspace-write" or self.top in world.policy.writable:
            return world
        return also_writing(world, self.top)

    async def is_needed_by(self, reading: ParsedCall, reaches: list[RepositoryWrite]) -> bool:
        """Whether the call would write to a part of the repository that it cannot."""
        world = reading.call.world
        if self.top == world.workspace or world.policy.mode != "workspace-write" or await world.may_write(self.top):
            return False
        rules = [(Rule(command=reach.command), reach.when) for reach in reaches]

        def tests(words: list[str]) -> list[str]:
            return [test for rule, test in rules if rule.matches_command(words, reading.programs, False)]

        if await reading.refused_writes() or any(tests(part.words) for part in reading.parts):
            await reading.settle()
        if any(lies_in(path, self.top, ()) for path in await reading.refused_writes()):
            return True
        for part in reading.parts:
            folder = world.workspace if UNKNOWN in part.folder else await world.resolve(part.folder)
            for test in tests(part.words) if lies_in(folder, self.top, ()) else ():
                while not await is_folder(world, folder):  # the call has yet to make it
                    folder = posixpath.dirname(folder)
                operands = [word.replace(UNKNOWN, "?") for word in reading.programs.operands(part.words)]
                env = {"TOP": self.top, "WORKSPACE": world.workspace}
                if not (await run(world, ["bash", "-c", test, "bash", *operands], cwd=folder, env=env)).status:
                    return True
        return False
