"""Decides when to check the repositories, and whether a change is the user's or may be the agent's."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import attrs

from dshconf.kernel import Context
from dshconf.loop import Inbox, Step
from dshconf.plugins.git import denied, user_config, worlds
from dshconf.plugins.git.idle import IdleWatch
from dshconf.plugins.git.journal import Journal
from dshconf.plugins.git.questions import Questions
from dshconf.plugins.git.tracked import TrackedHooks
from dshconf.plugins.git.watch import RepositoryWatch, State
from dshconf.plugins.notices import warn
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage, UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import Output, ToolCall
from dshconf.util.errors import Failure
from dshconf.world.base import Finished, World
from dshconf.world.local.world import LocalWorld
from dshconf.world.repository import top_folder
from dshconf.world.sandbox.layout import inside
from dshconf.world.side_program import SideProgram

_MOST_QUESTIONS = 3  # for one check
_PATIENCE = 0.5  # seconds of a model's answer, after which a search costs the agent little or no time


class Checker:
    """The git guard's work for one agent."""

    def __init__(self, ctx: Context, name: str, harmless: list[str], after_kill: bool, notes: dict[str, str]) -> None:
        self._ctx, self._harmless, self._after_kill = ctx, harmless, after_kill
        self._journal = Journal(name)
        self._questions = Questions(ctx, self._journal, notes)
        self._tracked = TrackedHooks(self._journal)
        self._watch: RepositoryWatch | None = None
        self._idle_watch: IdleWatch | None = None  # between turns, while a process of the agent's is left
        self._top = ""
        self._reported = ""  # why the last check failed
        self._worlds: dict[World, None] = {}  # in which calls have run
        self._hidden: dict[World, list[str]] = {}  # in the repository; marked in this turn
        self._unmarking = b""  # the last one before those marks
        self._calls = 0  # under way
        self._idle: list[int] | None = None  # the worlds' activity at the last check
        self._saved: int | None = None  # the version in the journal, while the agent works
        self._lock = asyncio.Lock()

    async def call(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        if call.tool.is_read_only(call.arguments):
            output = await proceed(call)
            if not self._watch or self._idle is not None:  # or else a background job may have written
                return output
        else:
            async with self._lock:
                await self._begin()
            self._calls += 1
            try:
                output = await proceed(call)
            finally:
                self._calls -= 1
        async with self._lock:
            note = await self._judge(self._watch, search=_mentions_git(call))
        return attrs.evolve(output, text="\n".join(filter(None, [output.text, note]))) if note else output

    async def cleared_call(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        """Only here is the call's world known."""
        if not self._watch or call.tool.is_read_only(call.arguments):
            return await proceed(call)
        if call.world.policy.mode == "workspace-write":
            async with self._lock:
                await self._cover(self._watch, call)
        elif call.world.policy.mode == "full-access" and await worlds.activity(self._worlds) is not None:
            output = await proceed(call)
            self._journal.note("approved", await self._watch.accept(search=True))  # the user let it do anything
            return output
        return await proceed(call)

    async def side_program(
        self, program: SideProgram, proceed: Callable[[SideProgram], Awaitable[Finished]]
    ) -> Finished:
        async with self._lock:
            await self._begin()
            self._worlds.setdefault(program.world)
        self._calls += 1
        try:
            finished = await proceed(program)
        finally:
            self._calls -= 1
        if program.is_awaited:  # or else there may be no turn to ask in; the next check finds what it did
            async with self._lock:
                self._tell(await self._judge(self._watch, search=False))
        return finished

    async def step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        """A search that was too slow to follow the last call is made while the model answers."""
        if not self._watch or self._watch.complete:
            return await proceed(step)
        searches: list[asyncio.Task[None]] = []
        timer = asyncio.get_running_loop().call_later(
            _PATIENCE, lambda: searches.append(asyncio.create_task(self._search()))
        )
        try:
            reply = await proceed(step)
            timer.cancel()
            for search in searches:
                await search
            return reply
        finally:
            timer.cancel()
            for search in searches:
                search.cancel()

    async def _search(self) -> None:
        async with self._lock:
            self._tell(await self._judge(self._watch, search=True))

    async def begin_turn(self) -> None:
        for path, state in self._journal.left_over():
            watch = RepositoryWatch(await worlds.covering(self._ctx.need(World), state.roots), state)
            self._tell(await self._judge(watch, search=True))
            await denied.unmark(watch.world, state.marked)
            path.unlink(missing_ok=True)
        if self._watch or self._journal.held():
            async with self._lock:
                watch = await self._begin(search=True)
                self._tell(await self._judge(watch, search=not watch.complete))
                if not self._ctx.need(Log).is_subagent:
                    self._tell(await self._questions.catch_up(watch))

    async def end_turn(self) -> None:
        if self._watch:
            await self._search()
        await self._settle(judged=True)
        if (watch := self._watch) and self._saved is not None and isinstance(watch.world, LocalWorld):
            self._idle_watch = self._idle_watch or IdleWatch(watch, self._worlds, self._lock, lambda: self._save(watch))

    async def _stop_idle_watch(self) -> None:
        idle_watch, self._idle_watch = self._idle_watch, None
        if idle_watch:
            await idle_watch.stop()

    async def abort_turn(self) -> None:
        await asyncio.shield(self._settle(judged=False))

    async def _begin(self, search: bool = False) -> RepositoryWatch:
        """Learn the state that the agent starts from."""
        await self._stop_idle_watch()
        idle, self._idle = self._idle, None
        if not (watch := self._watch):
            base = self._ctx.need(World)
            self._top, self._worlds = await top_folder(base), {base: None}
            roots, hooks_paths = await worlds.roots_of(base, self._top), await user_config.hooks_paths(base)
            watch = RepositoryWatch(base, State(roots, self._harmless, hooks_paths=hooks_paths))
            await watch.accept(search=True)
            await self._tracked.learn(watch)
            self._watch = watch
        elif idle is not None and idle == await worlds.activity(self._worlds, remote=True):  # any change is the user's
            await watch.accept(search=watch.complete and (search or self._saved is None))
            await self._tracked.learn(watch, anew=search)
        self._save(watch)
        return watch

    async def _cover(self, watch: RepositoryWatch, call: ToolCall) -> None:
        """Watch all that the call can write, and have git pass over what it cannot read."""
        world = call.world
        if self._top in world.policy.writable and self._top not in watch.state.roots:
            self._tell(await self._judge(watch, search=True))
            watch.state.roots = [self._top, *(root for root in watch.state.roots if not inside(root, self._top))]
            wider = await worlds.covering(self._ctx.need(World), watch.state.roots)
            self._watch = watch = RepositoryWatch(wider, watch.state, version=watch.version + 1)
            await watch.accept(search=True)
        self._worlds.setdefault(world)
        if any(self._hidden.values()) and self._unmarking != denied.last_unmarking():
            self._hidden = {}
        if is_new := world not in self._hidden:
            self._unmarking = self._unmarking if any(self._hidden.values()) else denied.last_unmarking()
            self._hidden[world] = await worlds.hidden_in(world, self._top)
        for path in self._hidden[world] if is_new or _mentions_git(call) else ():
            watch.version += 1
            await denied.mark(watch.world, path, watch.state.marked)
        self._save(watch)

    def _save(self, watch: RepositoryWatch) -> None:
        saved, self._saved = self._saved, watch.version
        if self._after_kill and saved != watch.version:
            self._journal.save(watch.state)
            if isinstance(watch.world, LocalWorld) and not self._ctx.need(Log).is_subagent:
                self._journal.outlive(watch.world.workspace)

    async def _judge(self, watch: RepositoryWatch | None, search: bool, ask: bool = True) -> str:
        """Returns what to tell the model."""
        assert watch
        notes = []
        try:
            for round in range(_MOST_QUESTIONS + 1):  # more may change while the user decides
                self._idle, idle = None, None if self._calls else await worlds.activity(self._worlds)
                if not (changes := await watch.check(search, self._journal.risks, self._tracked.vouch)):
                    self._idle = idle
                    break
                notes.append(await self._questions.decide(watch, changes, ask and round < _MOST_QUESTIONS))
            if watch is self._watch:
                if search:
                    await self._tracked.note_commits(watch)
                self._save(watch)
            self._reported = ""
        except OSError as error:  # as when a remote world is out of reach; the next check starts from the same state
            watch.complete = False
            if search and str(error) != self._reported:
                self._reported = str(error)
                warn(self._ctx, f"git's hooks and settings cannot be checked now, and will be later: {error}")
        return "\n".join(filter(None, notes))

    def _tell(self, note: str) -> None:
        if note:
            self._ctx.need(Inbox).post(UserMessage(note, "git"))

    async def _settle(self, judged: bool) -> None:
        """End a stretch of work. While something still runs, the saved state stays."""
        if (watch := self._watch) and self._saved is not None:
            self._hidden = {}
            with contextlib.suppress(OSError):
                await denied.unmark(watch.world, watch.state.marked)
            idle = await worlds.activity(self._worlds, remote=True)
            if not judged or (idle is not None and idle != self._idle):
                self._tell(await self._judge(watch, search=True, ask=False))
            self._idle = idle if watch.complete and idle == await worlds.activity(self._worlds, remote=True) else None
            if self._idle is not None and not watch.state.marked:
                self._saved = None
                self._journal.clear()

    async def close(self) -> None:
        try:
            async with self._lock:
                await self._stop_idle_watch()
            if (watch := self._watch) and self._saved is not None:
                if not (self._ctx.need(Log).is_subagent or self._ctx.need(Config)["world"].get("keep_background")):
                    await asyncio.gather(*(world.stop() for world in self._worlds if isinstance(world, LocalWorld)))
                await self._settle(judged=False)
                if watch.complete and not watch.state.marked:
                    self._journal.clear()
        except Failure as error:
            warn(self._ctx, str(error))
        finally:
            self._journal.close()


def _mentions_git(call: ToolCall) -> bool:
    return any(isinstance(value, str) and "git" in value for value in call.arguments.values())
