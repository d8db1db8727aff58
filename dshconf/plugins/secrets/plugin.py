"""Tells the log which values to mask, and keeps the masks out of files."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

import attrs
import msgspec

from dshconf.agent import Agent, Turn
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, Step
from dshconf.models.base import ModelCall
from dshconf.plugins.secrets.files import LocalFiles, RemoteFiles, finder
from dshconf.plugins.secrets.sources import SOURCES, held_in
from dshconf.plugins.subagents.spawned import Spawned
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage, ToolResult, UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import Output, PartialOutput, ToolCall, ToolError
from dshconf.util import secret_detection
from dshconf.util.secrets import MASK, Secrets
from dshconf.util.text import render
from dshconf.world.base import Finished, World
from dshconf.world.side_program import SideProgram

_LARGEST_EDITED = 100_000_000  # bytes


@attrs.define(kw_only=True, eq=False, repr=False)
class SecretMasking:
    """Finds secrets in the environment, in `.env` files and in output, whenever text that may hold one is logged."""

    files: list[str]  # patterns of file names
    templates: list[str]  # those of them that hold placeholders
    skip: list[str]  # names of folders that are not searched
    folders: list[str] = attrs.Factory(list)  # searched besides the project
    sources: list[str] = attrs.Factory(lambda: [*SOURCES])  # patterns of paths whose values are only fixtures
    editors: list[str]  # tools that edit the file at `path`
    exempt: list[str]  # tools that may be given a mask, besides read-only ones
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _secrets: Secrets = attrs.field(init=False)
    _finder: LocalFiles | RemoteFiles = attrs.field(init=False)
    _workspace: str = attrs.field(init=False)
    _lock: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock)
    _variables: dict[str, str] = attrs.field(init=False, factory=dict, repr=False)  # those that were looked at
    _written: dict[str, str] = attrs.field(init=False, factory=dict, repr=False)  # the last reply's arguments, by call
    _fixtures: set[str] = attrs.field(init=False, factory=set, repr=False)  # values that only look like secrets

    async def mount(self, ctx: Context) -> None:
        self._ctx, self._secrets, world, config = ctx, ctx.need(Log).secrets, ctx.need(World), ctx.need(Config)
        if ctx.need(Agent).dry:
            return
        self._workspace = world.workspace
        self._finder = await finder(world, self.files, self.skip, self.folders)
        self._take_variables(os.environ)
        self._take_variables({name: str(value) for name, value in config["world"].get("env", {}).items()})
        self._secrets.discover = self._discover  # it outlasts the session, since a verifier runs afterwards
        ctx.wrap(Turn, self._turn, order=Stage.SYNC)
        ctx.wrap(Step, self._step, order=Stage.GUARD)
        ctx.wrap(ModelCall, self._reply, order=Stage.SYNC)
        ctx.wrap(ToolCall, self._call, order=Stage.OUTPUT + 1)  # guards judge the real call; spill knows the secrets
        ctx.wrap(SideProgram, self._side_program, order=Stage.OUTPUT)
        ctx.on(PartialOutput, lambda partial: self._take(self._new_in(partial.text)))
        ctx.on(Spawned, self._spawned)
        await self._secrets.update(config.tree.get("task") or "")  # the first event holds it

    async def _discover(self) -> None:
        async with self._lock:
            try:
                variables, files = await self._finder.changed()
            except OSError:  # a remote world is out of reach, and so sends no output either
                return
            self._take_variables(variables)
            for path, data in files:
                is_template = any(fnmatchcase(os.path.basename(path), pattern) for pattern in self.templates)
                self._take(secret_detection.in_saved_file(data, is_template))

    def _take_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if self._variables.get(name) != value:
                self._variables[name] = value
                self._take(secret_detection.in_variable(name, value))

    def _take(self, secrets: Iterable[secret_detection.Found]) -> None:
        for secret in secrets:
            if secret.before or secret.value not in self._workspace:  # the model could not name a file otherwise
                self._secrets.add(*secret)

    def _new_in(self, output: str) -> list[secret_detection.Found]:
        @functools.cache
        def was_secret(name: str) -> bool:
            return (mask := f"[secret:{name}]") in self._secrets.values or self._was_shown(mask)

        found = dict.fromkeys(secret_detection.in_output(output, was_secret))
        written = "\n".join(self._written.values()) if found else ""
        self._fixtures.update(secret.value for secret in found if secret.value in written)
        texts = {secret: secret.before + secret.value + secret.after for secret in found}
        return [s for s, text in texts.items() if s.value not in self._fixtures and self._secrets.mask(text) == text]

    async def _learn(self, output: str) -> None:
        """Output may show a secret that is in no `.env` file now: one that was moved, stashed, replaced or deleted."""
        if new := self._new_in(output):
            values, patterns = [secret.value for secret in new], [*self.sources, *self.templates]
            try:
                self._fixtures.update(await held_in(self._ctx.need(World), values, patterns, self.skip))
            finally:
                self._take(secret for secret in new if secret.value not in self._fixtures)

    async def _hear(self, messages: Sequence[UserMessage]) -> None:
        """A value that only the user's message holds is meant for the model."""
        await self._secrets.update("\n".join(message.text for message in messages))
        await self._learn("\n".join(message.text for message in messages if message.source != "user"))

    def _spawned(self, spawned: Spawned) -> None:
        """A subagent's report may hold the mask of a secret that only it has met."""
        spawned.child.need(Log).secrets.shown = self._secrets.shown

    async def _side_program(
        self, program: SideProgram, proceed: Callable[[SideProgram], Awaitable[Finished]]
    ) -> Finished:
        finished = await proceed(program)
        output = b"\n".join([finished.stdout, finished.stderr]).decode(errors="replace")
        if self._new_in(output):
            await self._secrets.update()  # a file gives a secret its proper name
            await self._learn(output)
        return finished

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        await self._hear([turn.message])
        await proceed(turn)

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        if waiting := self._ctx.need(Inbox).waiting:
            await self._hear(waiting)
        return await proceed(step)

    async def _reply(
        self, call: ModelCall, proceed: Callable[[ModelCall], Awaitable[AssistantMessage]]
    ) -> AssistantMessage:
        reply = await proceed(call)
        if reply.calls:
            self._written = {made.id: made.meant.arguments for made in reply.calls}
        return reply

    async def _call(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        if MASK.search(repr(call.arguments)):
            call = await self._unmasked(call)
        if not call.tool.updates_secrets and call.tool.is_read_only(call.arguments):
            await self._secrets.update()  # it may cut a line, and must go round a secret that is new
        output = await proceed(call)
        text = f"{output.text}\n{output.meta.get('diff', '')}"
        await self._secrets.update(text.replace(call.world.workspace, ""))
        await self._learn(text)
        return output

    async def _unmasked(self, call: ToolCall) -> ToolCall:
        """A mask stands for its value only in a file that holds the value already, so a secret never spreads."""
        with contextlib.suppress(KeyError, msgspec.DecodeError):  # the log masked a value that the model itself wrote
            call = attrs.evolve(call, arguments=call.tool.parse(self._written[call.id]))
        masks = [mask for mask in dict.fromkeys(MASK.findall(repr(call.arguments))) if self._was_shown(mask)]
        if not masks or call.tool.is_read_only(call.arguments) or call.tool.is_named(*self.exempt):
            return call
        if not call.tool.is_named(*self.editors):
            raise ToolError(render(self.notes["command"], mask=masks[0]))
        await self._secrets.update()
        content, arguments = b"", call.arguments
        with contextlib.suppress(OSError):
            content = await call.world.read(await call.world.resolve(str(arguments.get("path"))), _LARGEST_EDITED)
        for mask in masks:
            held = [value for value in self._secrets.values.get(mask, ()) if value.encode(errors="replace") in content]
            if len(held) == 1:
                arguments = {k: v.replace(mask, held[0]) if isinstance(v, str) else v for k, v in arguments.items()}
            elif held or mask.encode() not in content:
                raise ToolError(render(self.notes["edit"], mask=mask))
        return attrs.evolve(call, arguments=arguments)

    def _was_shown(self, mask: str) -> bool:
        """Other text of that shape is only text. A subagent's first message may hold its parent's masks."""
        log = self._ctx.need(Log)
        earlier = log.events if log.parent else log.events[: log.inherited]
        said = (event.text for event in earlier if isinstance(event, ToolResult | UserMessage))
        return mask in self._secrets.shown or any(mask in text for text in said)
