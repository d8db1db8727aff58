"""An agent that this server has open. It runs whether or not a page is watching."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import cast

import attrs

from dshconf.agent import Agent
from dshconf.apps.web.backlog import Ask, QuestionAsked, Queued, Unqueued
from dshconf.apps.web.session_view import SessionView
from dshconf.commands import Commands, Switch
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, Step
from dshconf.models.base import Delta, Model
from dshconf.permissions.approval import Approval, Approver, Asker, Question, Verdict
from dshconf.session.events import AssistantMessage, AttemptFailed, Event, Image, ToolResult, TurnEnd, UserMessage
from dshconf.toolbox import Toolbox, ToolProgress, ToolStarted
from dshconf.tools.jobs import Job, JobChanged, Jobs
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import sendable

_TAIL = 8000  # characters of a running tool's output


@attrs.define(eq=False)
class Runner:
    """Also the row through which the agent reaches the page."""

    wake: Callable[[], None]
    agent: Agent = attrs.field(init=False)
    view: SessionView | None = None
    asks: dict[Ask, asyncio.Future[str]] = attrs.Factory(dict)
    text: str = ""  # of the reply that is streaming
    reasoning: str = ""
    output: dict[str, str] = attrs.Factory(dict)  # of each running call
    used: float = attrs.Factory(time.monotonic)
    _given: dict[str, str] = attrs.Factory(dict)  # by text: the answer to what was asked before a restart
    _command: str = ""  # one that is under way, and that no turn may overlap
    _task: asyncio.Task[None] | None = None

    def mount(self, ctx: Context) -> None:
        for service in (Approver, Asker):
            if ctx.get(service) is None:  # the config may have its own
                ctx.provide(service, self)
        for kind in (Event, Delta, ToolStarted, ToolProgress, JobChanged):
            ctx.on(kind, self._hear)
        ctx.wrap(Step, self._steer, order=Stage.SYNC)

    @property
    def busy(self) -> bool:
        return self._task is not None

    @property
    def jobs(self) -> list[Job]:
        return list(tool.jobs.values()) if (tool := self.agent.ctx.get(Jobs)) else []

    def send(self, text: str, images: Sequence[Image] = (), steer: bool = False) -> None:
        """Start a turn, or else queue the message. With no message, go on from where the session stopped."""
        log = self.agent.log
        if self._command:
            raise ConfigError(f"that has to wait until {self._command} ends")
        if not self.busy:
            self.agent.ctx.need(Model).check()
            self._start(self._turns(text, images))
        elif text or images:
            log.append(Queued(log.id, sendable(text), list(images), steer))

    def unqueue(self, item: int, send: bool = False) -> Queued:
        if not (queued := self._queue().get(item)):
            raise ConfigError("that message is no longer in the queue")
        if send:
            self.send(queued.text, queued.images, steer=True)
        self.agent.log.append(Unqueued(item))
        return queued

    def stop(self) -> None:
        if self.agent.busy:
            self.agent.cancel()
        elif self._task:
            self._task.cancel()

    async def command(self, line: str) -> str | Switch:
        commands = self.agent.ctx.need(Commands)
        if self.busy or self._command:
            return await commands.run(line, busy=True)
        self._command = line.split()[0]
        try:
            return await commands.run(line)
        finally:
            self._command = ""
            self._changed()

    def answer(self, ask: Ask, value: str) -> None:
        if future := self.asks.pop(ask, None):
            future.set_result(value)
            self._changed()
        elif not self.busy:
            self.agent.ctx.need(Model).check()
            self._given = {ask.text: value}
            self._start(self._take_up(ask))

    async def approve(self, request: Approval) -> Verdict:
        return cast(Verdict, await self._wait(Ask(request.call, request.action, request.reason, diff=request.diff)))

    async def ask(self, question: Question) -> str | None:
        self.agent.log.append(QuestionAsked(question.call, question.text, list(question.options)))
        return await self._wait(Ask(question.call, question.text, options=question.options, is_question=True)) or None

    async def close(self) -> None:
        """A turn that only waits for the user loses its log first. So it gets no ending, and can be taken up again."""
        if any(ask.call in self.agent.log.history.open_calls for ask in self.asks):
            await self.agent.ctx.close()
        for future in self.asks.values():
            future.cancel()
        if task := self._task:
            self.stop()
            await asyncio.wait([task])

    async def _wait(self, ask: Ask) -> str:
        if ask.text in self._given:
            return self._given.pop(ask.text)
        future = self.asks[ask] = asyncio.Future[str]()
        self._changed()
        try:
            return await future
        finally:
            self.asks.pop(ask, None)
            self._changed()

    async def _take_up(self, ask: Ask) -> None:
        """Run the call that was waiting when its process ended. One that had begun is left for the model to repeat."""
        if not ask.midway:
            await self.agent.ctx.need(Toolbox).run([self.agent.log.history.open_calls[ask.call]])
            self._given.clear()
        await self._turns("", ())

    async def _turns(self, text: str, images: Sequence[Image]) -> None:
        while (await self.agent.run(text, images)).status == "completed" and (queue := self._queue()):
            queued = self.unqueue(min(queue, key=lambda item: not queue[item].steer))
            text, images = queued.text, queued.images

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._task = asyncio.create_task(work)
        self._task.add_done_callback(self._finished)
        self._say("")

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._given.clear()
        self._task, error = None, None if task.cancelled() else task.exception()
        if error and not isinstance(error, Failure):
            logging.getLogger(__name__).error("dshconf: a turn failed", exc_info=error)
        self._say(str(error or ""))

    def _say(self, problem: str) -> None:
        if self.view:
            self.view.problem = problem
        self._changed()

    def _queue(self) -> dict[int, Queued]:
        assert self.view
        self.view.refresh()
        return self.view.backlog.queue

    async def _steer(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        for item in [item for item, queued in self._queue().items() if queued.steer]:
            queued = self.unqueue(item)
            self.agent.ctx.need(Inbox).post(UserMessage(queued.text, images=queued.images))
        return await proceed(step)

    def _hear(self, event: object) -> None:
        match event:
            case Delta():
                self.text, self.reasoning = self.text + event.text, self.reasoning + event.reasoning
            case AssistantMessage() | AttemptFailed() | TurnEnd():
                self.text = self.reasoning = ""
            case ToolStarted():
                self.output[event.call.id] = ""
            case ToolProgress():
                self.output[event.call] = (self.output.get(event.call, "") + event.text)[-_TAIL:]
            case ToolResult():
                self.output.pop(event.call, None)
        self._changed()

    def _changed(self) -> None:
        self.used = time.monotonic()
        if self.view:
            self.view.version += 1
        self.wake()
