"""The `job` tool: commands that run while the agent goes on."""

from __future__ import annotations

import asyncio
from typing import Any, Literal

import attrs

from dshconf.commands import Command, Commands
from dshconf.kernel import Context
from dshconf.loop import Inbox
from dshconf.session.events import UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import CallDisplay, Output, Tool, ToolCall, ToolError
from dshconf.tools.clip import Clip
from dshconf.tools.spill import Recording
from dshconf.util.errors import ConfigError
from dshconf.util.secrets import settled
from dshconf.util.text import first_line, sendable
from dshconf.world.base import Process, World

_MERGING_STREAMS = ["bash", "-c", 'exec bash -c -- "$0" 2>&1']


@attrs.define(eq=False)
class Job:
    """A background command, with the output that the model has not read yet."""

    id: int
    command: str
    process: Process
    unread: Clip
    recording: Recording  # of what is unread
    state: Literal["running", "exited", "killed"] = "running"
    status: int | None = None
    watcher: asyncio.Task[None] = attrs.field(init=False)  # done once the job has ended
    notice: UserMessage | None = None


@attrs.frozen
class JobChanged:
    """A job started or ended. It is emitted to listeners, and not logged."""

    job: Job


@attrs.define(kw_only=True, eq=False)
class Jobs(Tool):
    """Also a service: a front end lists `ctx.get(Jobs).jobs`."""

    wait: float = attrs.field(validator=attrs.validators.gt(0))  # seconds, where the model names none
    max_wait: float = attrs.field(validator=attrs.validators.gt(0))
    max_running: int = attrs.field(validator=attrs.validators.gt(0))
    max_ended: int = attrs.field(validator=attrs.validators.gt(0))  # older ones are forgotten
    max_output: int = attrs.field(validator=attrs.validators.gt(1))  # characters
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

    async def kill(self, job: Job) -> None:
        """End it with all that it started, and wait until they are gone."""
        if job.state == "running":
            job.state = "killed"
            await asyncio.shield(job.process.close())
        await asyncio.wait([job.watcher])

    async def _start(self, world: World, command: str) -> Job:
        if not command.strip() or "\0" in command:
            raise ToolError(self.note("bad_command"))
        ended = [job.id for job in self.jobs.values() if job.watcher.done()]
        if len(self.jobs) - len(ended) >= self.max_running:
            raise ToolError(self.note("too_many", limit=self.max_running))
        for old in ended[: -self.max_ended]:
            del self.jobs[old]
        process = await world.spawn([*_MERGING_STREAMS, command])
        process.stdin.close()
        self._started += 1
        job = self.jobs[self._started] = Job(self._started, command, process, *self._buffers())
        job.watcher = asyncio.create_task(self._watch(job))
        done = self._ctx.need(Inbox).expect(f"job {job.id} ({first_line(command, 60)})", awaited=False)
        job.watcher.add_done_callback(lambda _: done())
        self._ctx.emit(JobChanged(job))
        return job

    def _buffers(self) -> tuple[Clip, Recording]:
        return Clip(self.max_output), Recording(self._ctx, self.max_output)

    async def _watch(self, job: Job) -> None:
        async def drain(stream: asyncio.StreamReader) -> None:
            while data := await stream.read(1 << 20):
                job.unread.add(data)
                job.recording.add(data)

        try:
            *_, job.status = await asyncio.gather(
                drain(job.process.stdout), drain(job.process.stderr), job.process.wait()
            )
        except OSError as error:  # a remote world is out of reach
            job.unread.add(str(error).encode(errors="replace"))
        await job.process.close()
        if job.state == "running":
            job.state = "exited"
        job.notice = UserMessage(sendable(self.note("ended", job=job, tool=self.name)), "jobs", announce=True)
        self._ctx.need(Inbox).post(job.notice, urgent=job.state == "exited")  # a kill wakes nobody
        self._ctx.emit(JobChanged(job))

    async def _read(self, job: Job) -> Output:
        await self._ctx.need(Log).secrets.update()
        inbox = self._ctx.need(Inbox)
        inbox.waiting = [message for message in inbox.waiting if message is not job.notice]  # this result says it
        unread, recording, state = job.unread, job.recording, self.note("state", job=job)
        meta = {"exit_code": job.status} if job.state == "exited" else {}
        job.unread, job.recording = self._buffers()
        text = unread.text(lambda size: self.note("clipped", bytes=size))
        if job.state == "running" and (ready := settled(text)) != text:  # the next read shows that secret whole
            job.unread.add(text[len(ready) :].encode())
            text = ready
        text = text.removesuffix("\n")
        return Output("\n".join(filter(None, [text, await recording.save(), state])), meta=meta)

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
