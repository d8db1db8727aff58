"""The row that judges, after each call, what git would now do for the user."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import attrs

from dshconf.agent import Turn
from dshconf.config import Config
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox
from dshconf.permissions.approval import Approval, approved
from dshconf.plugins.git import denied, worlds
from dshconf.plugins.git.journal import Journal, keep_removed
from dshconf.plugins.git.watch import Change, State, Watch
from dshconf.plugins.notices import warn
from dshconf.session.events import ApprovalDecided, UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import Output, ToolCall
from dshconf.util.errors import Failure
from dshconf.util.settings import typed
from dshconf.util.text import render, sendable
from dshconf.world.base import World
from dshconf.world.local.world import LocalWorld
from dshconf.world.repository import top_folder
from dshconf.world.sandbox.layout import inside

_ID = "git"  # of its approvals, which come when the call is over
_MOST_QUESTIONS = 3  # for one check


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class GitGuard:
    """Takes out hooks, config and redirections that would make git run a program, and puts back what is approved."""

    harmless: list[str]  # patterns of the config keys that need no approval
    after_kill: bool = True  # save the state, so that the check is finished if the harness is killed
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _journal: Journal = attrs.field(init=False)
    _watch: Watch | None = attrs.field(init=False, default=None)
    _top: str = attrs.field(init=False, default="")
    _worlds: dict[World, None] = attrs.field(init=False, factory=dict)  # in which calls have run
    _hidden: dict[World, list[str]] = attrs.field(init=False, factory=dict)  # in the repository; marked in this turn
    _calls: int = attrs.field(init=False, default=0)  # under way
    _idle: list[int] | None = attrs.field(init=False, default=None)  # the worlds' activity at the last check
    _saved: int | None = attrs.field(init=False, default=None)  # the version in the journal, while the agent works
    _lock: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock)

    def mount(self, ctx: Context) -> None:
        world, row = ctx.need(World), ctx.need(Config)["world"]
        ctx.need(Log), ctx.need(Inbox)
        if world.policy.mode == "workspace-write":
            self._ctx = ctx
            self._journal = Journal(f"{row.get('host') or row.get('container') or ''}:{world.workspace}")
            ctx.wrap(Turn, self._turn, order=Stage.RECORD + 1)
            ctx.wrap(ToolCall, self._call, order=Stage.HOOK - 1)  # the user's hooks run the agent's code too
            ctx.wrap(ToolCall, self._cleared_call, order=Stage.GUARD + 1)
            ctx.effect(self._close)

    async def _call(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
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

    async def _cleared_call(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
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

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        for path, state in self._journal.left_over():
            watch = Watch(await worlds.covering(self._ctx.need(World), state.roots), state)
            self._tell(await self._judge(watch, search=True))
            await denied.unmark(watch.world, state.marked)
            path.unlink(missing_ok=True)
        try:
            if self._watch:
                await self._begin(search=True)
                self._tell(await self._judge(self._watch, search=not self._watch.complete))
            await proceed(turn)
            if self._watch:
                self._tell(await self._judge(self._watch, search=True))
        except BaseException:
            await asyncio.shield(self._settle(judged=False))
            raise
        await self._settle(judged=True)

    async def _begin(self, search: bool = False) -> None:
        """Learn the state that the agent starts from."""
        idle, self._idle = self._idle, None
        if not (watch := self._watch):
            base = self._ctx.need(World)
            self._top, self._worlds = await top_folder(base), {base: None}
            watch = Watch(base, State(await worlds.roots_of(base, self._top), self.harmless))
            await watch.accept(search=True)
            self._watch = watch
        elif idle is not None and idle == await worlds.activity(
            self._worlds, remote=True
        ):  # then any change is the user's
            await watch.accept(search=watch.complete and (search or self._saved is None))
        self._save(watch)

    async def _cover(self, watch: Watch, call: ToolCall) -> None:
        """Watch all that the call can write, and have git pass over what it cannot read."""
        world = call.world
        if self._top in world.policy.writable and self._top not in watch.state.roots:
            self._tell(await self._judge(watch, search=True))
            watch.state.roots = [self._top, *(root for root in watch.state.roots if not inside(root, self._top))]
            wider = await worlds.covering(self._ctx.need(World), watch.state.roots)
            self._watch = watch = Watch(wider, watch.state, version=watch.version + 1)
            await watch.accept(search=True)
        self._worlds.setdefault(world)
        if is_new := world not in self._hidden:
            self._hidden[world] = await worlds.hidden_in(world, self._top)
        for path in self._hidden[world] if is_new or _mentions_git(call) else ():
            watch.version += 1
            await denied.mark(watch.world, path, watch.state.marked)
        self._save(watch)

    def _save(self, watch: Watch) -> None:
        saved, self._saved = self._saved, watch.version
        if self.after_kill and saved != watch.version:
            self._journal.save(watch.state)
            if isinstance(watch.world, LocalWorld) and not self._is_subagent():
                self._journal.outlive(watch.world.workspace)

    def _is_subagent(self) -> bool:
        parent = self._ctx.need(Log).parent
        return parent is not None and parent.relation == "subagent"

    async def _judge(self, watch: Watch | None, search: bool, ask: bool = True) -> str:
        """Returns what to tell the model."""
        assert watch
        notes = []
        try:
            for round in range(_MOST_QUESTIONS + 1):  # more may change while the user decides
                self._idle, idle = None, None if self._calls else await worlds.activity(self._worlds)
                if not (changes := await watch.check(search, self._journal.risks)):
                    self._idle = idle
                    break
                notes.append(await self._decide(watch, changes, ask and round < _MOST_QUESTIONS))
            if watch is self._watch:
                self._save(watch)
        except OSError as error:  # as when a remote world is out of reach; the next check starts from the same state
            watch.complete = False
            if search:
                warn(self._ctx, f"git's hooks and settings cannot be checked now, and will be later: {error}")
        return "\n".join(filter(None, notes))

    async def _decide(self, watch: Watch, changes: list[Change], ask: bool) -> str:
        paths, kept = [sendable(change.path) for change in changes], keep_removed(changes)
        self._journal.note("undone", (risk for change in changes if change.made for risk in change.made.risks))
        diff = sendable("\n".join(change.diff() for change in changes))
        action = "\n".join(sendable(f"keep {change.summary(watch.state.accepted)}") for change in changes)
        request = Approval(_ID, action, render(self.notes["reason"]), diff)
        decision = ApprovalDecided(_ID, request.action, False, "nobody")
        decision = await approved(self._ctx, request) if ask else self._ctx.need(Log).append(decision)
        if not decision.allowed:
            if decision.by == "nobody":
                warn(self._ctx, f"undid changes that would make git run a program: {', '.join(paths)}; see {kept}")
            return render(self.notes["undone"], paths=paths, asked=decision.by != "nobody")
        if (risks := await watch.put_back(changes)) is None:
            return render(self.notes["again"], paths=paths)
        self._journal.note("approved", risks)
        return ""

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

    async def _close(self) -> None:
        try:
            if (watch := self._watch) and self._saved is not None:
                if not (self._is_subagent() or self._ctx.need(Config)["world"].get("keep_background")):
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
