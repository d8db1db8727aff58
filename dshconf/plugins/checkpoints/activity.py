"""When the agent could change files, and which ones. The worker compares this with the times of the changes."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.plugins.checkpoints.events import Checkpoint
from dshconf.plugins.checkpoints.shell import only_reads, simple_commands
from dshconf.plugins.subagents.spawned import Spawned
from dshconf.session.events import (
    ApprovalAsked,
    ApprovalDecided,
    AssistantMessage,
    Event,
    StepStart,
    ToolResult,
    select,
)
from dshconf.toolbox import Detour, Output, ToolCall
from dshconf.toolbox.calls import LeftRunning
from dshconf.tools.bash import Bash
from dshconf.tools.jobs import JobChanged
from dshconf.world.base import Finished, World
from dshconf.world.side_program import SideProgram

_FOREVER = 1e11
_MOST_NAMES = 200
_LAST_MOMENT = 0.25  # seconds before a job exits, in which a change is taken for its result
_READERS = re.compile(r"|:|\[|sleep|echo|printf|cat|ls|pwd|true|false|grep|rg|head|tail|wc|cd|test|date|wait|diff|seq")
_WRITERS = re.compile(r"touch|mkdir|rm|rmdir|mv|cp|ln|tee|chmod|truncate")  # they change only what they name
_KNOWN = re.compile(f"{_READERS.pattern}|{_WRITERS.pattern}|cut|nl|sed|stat")  # with those of `only_reads`
_CHECKS = re.compile(  # a program and its operands that test or build, and so seldom write a source file
    r"(npx |(uv|poetry|pdm|hatch|bundle) (run|exec) |timeout \S+ )?(python[\d.]* |(ba)?sh )?"
    r"(g?make|cmake|ninja|tox|nox|mypy|pyright|tsc|jest|mocha|rspec|mvnw?|gradlew?|pytest|unittest|vitest|ctest|phpunit"
    r"|(\S*[/_-])?tests?([._]\S*)?"
    r"|(npm|pnpm|yarn|bun|deno|cargo|go|dotnet|mix|bazel|just|rake)( run)? (test|build|check|lint)\S*)"
    r"( .*)?",
    re.DOTALL,
)
_REWRITES = re.compile(r"fix|format|fmt|write|update|generate|clean|(^| )-u( |$)")

Proceed = Callable[[ToolCall], Awaitable[Output]]


@attrs.define(eq=False, repr=False)
class Activity:
    """A call or a job, from its start to its end."""

    start: float
    end: float = _FOREVER
    command: str = ""
    path: str = ""  # the one file that it edits
    anywhere: bool = False  # it may change files that it does not name, whatever its command
    background: bool = False  # the user goes on working meanwhile
    detached: bool = False  # left behind by a command, so its end is not known

    @property
    def may_write(self) -> bool:
        return bool(self.command or self.path or self.anywhere)

    def reach(self) -> tuple[list[str], list[str], bool, bool, bool]:
        """The paths that it names, the names that it writes to for certain, `anywhere`, `background`, and whether
        it reaches further only by tests and builds."""
        names, outputs, anywhere = [self.path] * bool(self.path), [], self.anywhere
        checks = False
        for one in simple_commands(self.command) if self.command else ():
            reads, writes = _READERS.fullmatch(one.program), _WRITERS.fullmatch(one.program)
            outputs += [*one.appends, *one.overwrites, *(one.operands if writes else ())]
            if _CHECKS.fullmatch(" ".join([one.program, *one.operands])) and not _REWRITES.search(" ".join(one.words)):
                checks = True
            else:
                names += [] if reads else one.operands
                anywhere |= not (reads or writes) or "--" in one.words
        anywhere |= "$(" in self.command or "`" in self.command
        anywhere |= any(re.search(r"[${~\\]|(^|/)\.\.?/?$", name) for name in outputs) or len(outputs) > _MOST_NAMES
        outputs = outputs[:_MOST_NAMES]
        return (
            [*outputs, *names[:_MOST_NAMES]],
            [] if self.detached else [*map(os.path.basename, outputs)],
            anywhere or checks,
            self.background,
            checks and not anywhere,
        )


def only_looks(call: ToolCall) -> bool:
    """Whether a call does no more than look at files, and so can run while they are being recorded."""
    tool, arguments = call.tool, call.arguments
    if tool.is_named("bash"):
        return isinstance(command := arguments.get("command"), str) and only_reads(command)
    return tool.is_read_only(arguments) and tool.call_display(arguments).kind in ("read", "search")


def _has_traps(call: ToolCall) -> bool:
    return isinstance(call.tool, Bash) and call.tool.has_traps(call.world)


def _of(arguments: dict[str, Any], start: float) -> Activity:
    """A call, told by the arguments of the built-in tools. Any other may change anything."""
    command, path = arguments.get("command"), arguments.get("path")
    if isinstance(command, str) and isinstance(path, str):
        return Activity(start, path=path)
    if isinstance(command, str):
        return Activity(start, command=command)
    return Activity(start, anywhere="question" not in arguments and "plan" not in arguments)


def unrecorded(events: Sequence[Event], last: Checkpoint) -> Iterator[Activity]:
    """The calls that ran after a log's last checkpoint, as when the process was killed."""
    first = last.step + (last.at != "between")  # a step's checkpoint may be logged after the next step's reply
    events = events[next((start.seq for start in select(events, StepStart) if start.step >= first), len(events)) :]
    ends = {result.call: result.time for result in select(events, ToolResult)}
    waiting = Counter(asked.call for asked in select(events, ApprovalAsked) if asked.before_start)
    waiting -= Counter(decided.call for decided in select(events, ApprovalDecided) if decided.allowed)
    for reply in select(events, AssistantMessage):
        for call in reply.calls:
            if call.id in waiting and call.id not in ends:  # neither it nor the calls after it have begun
                return
            try:
                activity = _of(msgspec.json.decode(call.meant.arguments, type=dict[str, Any]), reply.time)
            except (msgspec.DecodeError, RecursionError):
                continue
            if (end := ends.get(call.id, _FOREVER)) > last.time:
                yield attrs.evolve(activity, end=end, background=call.id not in ends)


_CURRENT: ContextVar[list[Activity]] = ContextVar("activities")  # of the call that this task runs


@attrs.define(eq=False, repr=False)
class Activities:
    """Follows the calls and jobs of an agent and of its subagents."""

    before_call: Callable[[Context, ToolCall], Awaitable[None]]  # runs once a call is approved
    before_hook: Callable[[], Awaitable[None]]  # runs before a program that a call sets off
    job_ended: Callable[[], object]
    recent: list[Activity] = attrs.Factory(list)
    _usual: set[tuple[World, str]] = attrs.Factory(set)  # programs that a shell has not redefined, as far as is known

    def follow(self, ctx: Context) -> None:
        jobs: dict[int, Activity] = {}

        async def start(call: ToolCall, proceed: Proceed) -> Output:
            is_redefined = _has_traps(call) or await self._is_redefined(call)
            if not (looks := only_looks(call) and not is_redefined):
                self._usual.clear()
                await self.before_call(ctx, call)
            elif not self.recent:  # with no job beside it, its time tells nothing
                return await proceed(call)
            if not (looks or call.tool.is_read_only(call.arguments)):
                activity = _of(call.arguments, time.time())
                activity.anywhere |= is_redefined
            else:  # it still counts, as the time in which the agent waits for a job or for another program's agent
                activity = Activity(time.time(), anywhere=call.tool.is_named("subagent"))
            self.recent.append(activity)
            _CURRENT.get([]).append(activity)
            output = await proceed(call)
            activity.anywhere |= _has_traps(call)  # one that it set has run already
            return output

        def on_job(changed: JobChanged) -> None:
            job, now = changed.job, time.time()
            if job.state == "running":
                started = min((one.start for one in _CURRENT.get([])), default=now)
                self.recent.append(jobs.setdefault(job.id, Activity(started, command=job.command, background=True)))
            elif activity := jobs.pop(job.id, None):
                activity.end = now
                if job.state == "exited":
                    self.recent.append(Activity(max(activity.start, now - _LAST_MOMENT), now, job.command))
                self.job_ended()

        async def detour(detour: Detour, proceed: Callable[[Detour], Awaitable[None]]) -> None:
            await self.before_call(ctx, detour.call)
            await proceed(detour)

        ctx.wrap(Detour, detour, order=Stage.FINAL)
        ctx.on(LeftRunning, self._left_running)
        ctx.wrap(ToolCall, self._end, order=Stage.RECORD)
        ctx.wrap(ToolCall, start, order=Stage.FINAL)
        ctx.wrap(SideProgram, self._side_program, order=Stage.FINAL)
        ctx.on(JobChanged, on_job)

    async def _is_redefined(self, call: ToolCall) -> bool:
        """Whether a command names a program whose effects are known, but its shell would run something else."""
        if not (isinstance(call.tool, Bash) and isinstance(command := call.arguments.get("command"), str)):
            return False
        names = {one.program for one in simple_commands(command) if _KNOWN.fullmatch(one.program)} - {""}
        if unsure := [name for name in names if (call.world, name) not in self._usual]:
            if await call.tool.redefines(call.world, unsure):
                return True
            self._usual.update((call.world, name) for name in unsure)
        return False

    def _left_running(self, left: LeftRunning) -> None:
        def ended(_: object) -> None:
            activity.end = now = time.time()
            self.recent.append(Activity(max(activity.start, now - _LAST_MOMENT), now, left.command))

        self.recent.append(activity := Activity(time.time(), command=left.command, background=True))
        left.ended.add_done_callback(ended)

    def spawned(self, spawned: Spawned, workspace: str) -> None:
        """The child's own calls stand in for the one that started it."""
        for activity in _CURRENT.get([]):
            activity.end = min(activity.end, time.time())
        world = spawned.child.need(World)
        if world.workspace == workspace or world.policy.mode == "full-access":
            self.follow(spawned.child)
        else:
            self._follow_in_worktree(spawned.child)

    def _follow_in_worktree(self, ctx: Context) -> None:
        """Of this workspace, its sandbox lets it change only the git folder."""

        async def start(call: ToolCall, proceed: Proceed) -> Output:
            await self.before_call(ctx, call)
            return await proceed(call)

        self.recent.append(activity := Activity(time.time(), path=".git"))
        ctx.effect(lambda: setattr(activity, "end", time.time()))
        ctx.wrap(ToolCall, start, order=Stage.FINAL)

    async def _end(self, call: ToolCall, proceed: Proceed) -> Output:
        own: list[Activity] = []
        token = _CURRENT.set(own)
        try:
            return await proceed(call)
        finally:
            _CURRENT.reset(token)
            for activity in own:
                activity.end = min(activity.end, time.time())
                if "&" in activity.command and any(one.detached for one in simple_commands(activity.command)):
                    self.recent.append(Activity(activity.end, command=activity.command, background=True, detached=True))

    async def _side_program(
        self, program: SideProgram, proceed: Callable[[SideProgram], Awaitable[Finished]]
    ) -> Finished:
        self._usual.clear()  # it may be the user's own command, in the agent's shell
        if _CURRENT.get(None) is not None:
            await self.before_hook()
        self.recent.append(
            activity := Activity(time.time(), command=program.command, background=not program.is_awaited)
        )
        try:
            return await proceed(program)
        finally:
            activity.end = time.time()

    def forget(self, before: float) -> None:
        self.recent = [activity for activity in self.recent if activity.end >= before]
