"""Skills: the model sees a catalogue, and loads a body when it needs one. With no skill there is no tool either."""

from __future__ import annotations

import contextlib
import functools
import os
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import attrs

from dshconf.commands import Command, Commands, FindCommands, Message, MessageCommand
from dshconf.kernel import Context
from dshconf.loop import Inbox
from dshconf.models.base import Model
from dshconf.plugins.briefing.briefing import Briefing
from dshconf.plugins.briefing.custom_commands import with_arguments
from dshconf.plugins.briefing.project import ProjectFileReader, lineage
from dshconf.plugins.briefing.skill import FILE, Skill
from dshconf.plugins.context.cutting import fair_share, shortened
from dshconf.plugins.context.gauge import length
from dshconf.session.events import UserMessage
from dshconf.toolbox import Tool, Toolbox, ToolError
from dshconf.util.errors import ConfigError, Failure, nearest
from dshconf.util.home import home
from dshconf.util.text import sendable
from dshconf.world.base import World

_POSITIVE = attrs.validators.gt(0)


@attrs.define(kw_only=True, eq=False, repr=False)
class Skills(Tool):
    """The row that finds skills, the tool that loads one, and a command for each."""

    read_only = True
    call_kind = "read"

    folders: list[str]  # in the project; the first skill of a name wins
    parents: bool = True  # also look above the workspace, up to the root of the repository
    user: bool = True
    user_folders: list[str]  # on this machine; a relative one starts at $DSHCONF_HOME
    catalogue_bytes: int = attrs.field(validator=_POSITIVE)  # and at most a tenth of the window
    max_bytes: int = attrs.field(validator=_POSITIVE)  # of a body
    copy_bytes: int = attrs.field(validator=_POSITIVE)  # of the files beside one of the user's skills
    _ctx: Context = attrs.field(init=False)
    _reader: ProjectFileReader = attrs.field(init=False)
    _skills: dict[str, Skill] = attrs.field(init=False, factory=dict)

    def mount(self, ctx: Context) -> None:
        ctx.need(Toolbox), ctx.need(Model)
        self._ctx, self._reader = ctx, ProjectFileReader(ctx.need(World), ctx)
        Briefing(self._gather, self._announcement).mount(ctx, rank=1)
        about = "list the skills, or send one with your next message"
        ctx.need(Commands).add(Command("skill", "[NAME]", about, self._command), ctx)
        ctx.wrap(FindCommands, self._find)

    async def __call__(self, world: World, name: str) -> str:
        if name not in self._catalogue:
            raise ToolError(self.note("unknown", name=name, names=list(self._catalogue)))
        return await self._loaded(self._skills[name], world)

    @property
    def _catalogue(self) -> dict[str, str]:
        return {name: skill.description for name, skill in sorted(self._skills.items()) if skill.is_listed}

    async def _loaded(self, skill: Skill, world: World, arguments: str | None = None) -> str:
        folder, left_out = await skill.copy_into(world, self.copy_bytes) if skill.is_own else (skill.folder, [])
        body = shortened(skill.body, self.max_bytes, self.notes["gap"]).replace("${CLAUDE_SKILL_DIR}", folder)
        body = body if arguments is None else with_arguments(body, arguments)
        return self.note("loaded", name=skill.name, body=body, folder=folder, left_out=left_out)

    async def _scan(self) -> None:
        skills: dict[str, Skill] = {}
        async for text, folder, is_own in self._files():
            try:
                if text:
                    skill = Skill.parse(text, folder, is_own)
                    skills.setdefault(skill.name, skill)
            except ValueError as error:
                self._reader.skip(f"{folder}/{FILE}: {error}")
        self._skills = skills
        commands = [
            MessageCommand(name, skill.usage, skill.description, functools.partial(self._message, skill))
            for name, skill in self._skills.items()
            if skill.is_command
        ]
        self._ctx.need(Commands).publish(commands, self._ctx)

    async def _find(self, find: FindCommands, proceed: Callable[[FindCommands], Awaitable[None]]) -> None:
        await self._scan()
        await proceed(find)

    async def _gather(self) -> dict[str, str]:
        await self._scan()
        toolbox = self._ctx.need(Toolbox)
        if not (catalogue := self._catalogue):
            toolbox.remove(self)
        elif toolbox.tools.get(self.name) is not self:
            toolbox.add(self, self._ctx)
        return catalogue

    async def _files(self) -> AsyncIterator[tuple[str, str, bool]]:
        world = self._reader.world
        above = await lineage(world)
        for base in reversed(above if self.parents else above[-1:]):
            for shelf in (posixpath.join(base, folder) for folder in self.folders):
                with contextlib.suppress(OSError):
                    for folder in (posixpath.join(shelf, name) for name in sorted(await world.entries(shelf))):
                        yield await self._reader.project(f"{folder}/{FILE}", above[0]), folder, False
        for own in self.user_folders if self.user else ():
            with contextlib.suppress(OSError):
                for path in sorted(Path(home(), os.path.expanduser(own)).iterdir()):
                    yield self._reader.own(path / FILE), str(path), True

    def _announcement(self, changed: dict[str, str], gone: list[str]) -> str:
        budget = min(self.catalogue_bytes, self._ctx.need(Model).context_window * 4 // 10)
        share = fair_share(map(length, changed.values()), budget - sum(map(length, changed)))
        skills = {name: shortened(text, share, self.notes["gap"]) for name, text in changed.items()}
        return self.note("catalogue", tool=self.name, skills=skills, gone=gone)

    async def _command(self, name: str) -> str:
        await self._scan()
        if not name:
            lines = [f"{skill.name}: {skill.description}" for _, skill in sorted(self._skills.items())]
            return "\n".join(lines) or f"There is no skill. Add one as {home()}/skills/NAME/{FILE}."
        if name not in self._skills:
            raise ConfigError(f"there is no skill {name!r}; {nearest(name, self._skills)}")
        message = await self._message(self._skills[name], None)
        self._ctx.need(Inbox).post(UserMessage(sendable(message.text), "skills"))
        return f"The skill {name} goes with your next message."

    async def _message(self, skill: Skill, arguments: str | None) -> Message:
        try:
            return Message(await self._loaded(skill, self._reader.world, arguments))
        except OSError as error:
            raise Failure(f"cannot load the skill {skill.name}: {error}") from error
