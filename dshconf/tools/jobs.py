"""The `job` tool: commands that run while the agent goes on."""

from __future__ import annotations

import asyncio
import os
import shlex
from typing import Any, Literal

import attrs
import msgspec

from dshconf.commands import Command, Commands
from dshconf.kernel import Context
from dshconf.loop import Inbox
from dshconf.session.events import UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import CallDisplay, Output, Tool, ToolCall, ToolError
from dshconf.tools.bash import Bash
from dshconf.tools.clip import Clip
from dshconf.tools.shell import ShellState
from dshconf.util.errors import ConfigError
from dshconf.util.text import first_line, sendable
from dshconf.world.base import Terminal, World

# The variables arrive on standard input, so that `ps` does not show them and they cannot act on the sandbox's launcher.
# The command is a child of this shell, since a world takes a terminal with one process for idle.
_START = ["bash", "-c", 'IFS= read -r -d "" __dshconf_start; exec 3>&2 2>/dev/null; (eval "$__dshconf_start"); exit']
_BEGUN = b"\x1e"  # what that child prints first


@attrs.define(eq=False, repr=False)
class Job:
    """A background command, with the output that the model has not read yet."""

    id: int
    command: str
    unread: Clip
    state: Literal["running", "exited", "killed", "lost"] = "running"
    status: int | None = None
    process: Terminal = attrs.field(init=False)
    watcher: asyncio.Task[None] = attrs.field(init=False)  # done once the job has ended
    notice: UserMessage | None = None


class JobChanged(msgspec.Struct, frozen=True):
    """A job started or ended. It is emitted to listeners, and not logged."""

    job: Job


@attrs.define(kw_only=True, eq=False, repr=False)
class Jobs(Tool):
    """The tool that runs background commands. It is also a service: a front end lists `ctx.get(Jobs).jobs`."""

    wait: float = attrs.field(validator=attrs.validators.gt(0))  # seconds, where the model names none
    max_wait: float = attrs.field(validator=attrs.validators.gt(0))
    max_running: int = attrs.field(validator=attrs.validators.gt(0))
    max_ended: int = attrs.field(validator=attrs.validators.gt(0))  # older ones are forgotten
    max_output: int = attrs.field(validator=attrs.validators.gt(1))  # characters
    inherit: bool = False  # a job starts in the folder of the agent's shell, with its exported variables
    jobs: dict[int, Job] = attrs.field(init=False, factory=dict)
    _ctx: Context = attrs.field(init=False)
    _started: int = attrs.field(init=False, default=0)

    def mount(self, ctx: Context) -> None:
        ctx.need(World)
        super().mount(ctx)
        self._ctx = ctx
        ctx.provide(Jobs, self)
        ctx.need(Commands).add(Command("jobs", "[kill ID]", "list or end background jobs", self._command, True), ctx)
        ctx.effect(lambda: asyncio.gather(*map(self.kill, self.jobs.values())))

    def is_read_only(self, arguments: dict[str, Any]) -> bool:
        return arguments["action"] in ("read", "wait", "list")

    def call_display(self, arguments: dict[str, Any]) -> CallDisplay:
        return CallDisplay("execute", code={"command": "bash"} if arguments["command"] else {})

    async def __call__(
        self,
        call: ToolCall,
        action: Literal["start", "read", "wait", "kill", "list"],
        command: str | None = None,
        id: int | None = None,
        seconds: float | None = None,
    ) -> str | Output:
        if action == "start":
            return self.note("started", job=await self._start(call.world, command or ""))
        if action == "list":
            return self._listing()
        if id is None or not (job := self.jobs.get(id)):
            raise ToolError(self.note("unknown", ids=list(self.jobs)))
        if action == "kill":
            await self.kill(job)
        elif action == "wait":
            await asyncio.wait([job.watcher], timeout=min(self.max_wait, self.wait if seconds is None else seconds))
        return await self._read(job)

    async def inherited(self, world: World) -> ShellState | None:
        bash = self._ctx.get(Bash)
        return await bash.state(world) if bash and self.inherit else None

    async def kill(self, job: Job) -> None:
        """End it with all that it started, and wait until they are gone."""
        if job.state == "running":
            job.state = "killed"
            await asyncio.shield(job.process.close())
        await asyncio.wait([job.watcher])

    async def _start(self, world: World, command: str) -> Job:
        from dshconf.tools.command_output import new_clip  # not before the first request

        if not command.strip() or "\0" in command:
            raise ToolError(self.note("bad_command"))
        ended = [job.id for job in self.jobs.values() if job.watcher.done()]
        if len(self.jobs) - len(ended) >= self.max_running:
            raise ToolError(self.note("too_many", limit=self.max_running))
        for old in ended[: -self.max_ended]:
            del self.jobs[old]
        state = await self.inherited(world)
        job, begun = Job(0, command, new_clip(self._ctx, self.max_output)), asyncio.Future[None]()

        def receive(data: bytes) -> None:
            if not begun.done() and _BEGUN in data:
                begun.set_result(None)
                data = data.replace(_BEGUN, b"", 1)
            job.unread.add(data)

        job.process = await world.terminal(_START, receive)
        job.process.write(self._script(command, state))
        self._started = job.id = self._started + 1
        self.jobs[job.id], job.watcher = job, asyncio.create_task(self._watch(job))
        done = self._ctx.need(Inbox).expect(f"job {job.id} ({first_line(command, 60)})", awaited=False)
        job.watcher.add_done_callback(lambda _: done())
        self._ctx.emit(JobChanged(job))
        await asyncio.wait([begun, job.watcher], return_when=asyncio.FIRST_COMPLETED)
        return job

    def _script(self, command: str, state: ShellState | None) -> bytes:
        """It prints to the PTY or to the pipe, as `bash` would choose."""
        output = ">&3" if not (bash := self._ctx.get(Bash)) or bash.needs_terminal(command) else ""
        lines = [
            f"exec </dev/null {output} 2>&1 3>&-; printf {_BEGUN.decode()}",
            state.script() if state else "",
            f'exec -a bash "$BASH" -c -- {shlex.quote(command)}\0',
        ]
        return os.fsencode("\n".join(lines))

    async def _watch(self, job: Job) -> None:
        try:
            job.status = await asyncio.shield(job.process.exited)
        except OSError as error:  # a remote world is out of reach
            job.unread.add(str(error).encode(errors="replace"))
        await job.process.close()
        if job.state == "running":
            job.state = "lost" if job.status is None else "exited"
        job.notice = UserMessage(sendable(self.note("ended", job=job, tool=self.name)), "jobs", announce=True)
        self._ctx.need(Inbox).post(job.notice, urgent=job.state != "killed")  # a kill wakes nobody
        self._ctx.emit(JobChanged(job))

    async def _read(self, job: Job) -> Output:
        from dshconf.tools.command_output import CommandOutput, new_clip

        await self._ctx.need(Log).secrets.update()
        self._ctx.need(Inbox).withdraw(job.notice)  # this result says it
        state, meta = self.note("state", job=job), {"exit_code": job.status} if job.state == "exited" else {}
        is_running = job.state == "running"
        output = CommandOutput(self._ctx, job.unread, lambda size: self.note("clipped", bytes=size), is_running)
        job.unread = new_clip(self._ctx, self.max_output)
        job.unread.add(output.held.encode())
        return Output("\n".join(filter(None, [await output.text(), state])), meta=meta)

    def _listing(self) -> str:
        rows = [f"{self.note('state', job=job)} {' '.join(job.command.split())[:200]}" for job in self.jobs.values()]
        return "\n".join(rows) or self.note("none")

    async def _command(self, words: str) -> str:
        if words:
            by_words = {f"kill {job.id}": job for job in self.jobs.values()}
            if not (job := by_words.get(" ".join(words.split()))):
                raise ConfigError("/jobs takes nothing, or kill and the number of a job that it lists")
            await self.kill(job)
        return self._listing()
