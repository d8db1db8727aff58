"""A session that this server has open. It runs whether or not a page is watching."""

from __future__ import annotations

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from typing import cast

from dshconf.agent import Agent
from dshconf.apps.conversation.driver import Conversation
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.apps.conversation.pending import QuestionAnswered, QuestionAsked, Request
from dshconf.kernel import Context
from dshconf.loop import Inbox
from dshconf.models.base import Delta
from dshconf.models.silence import Silence
from dshconf.permissions.approval import Approval, Approver, Asker, Question, Verdict, verdict_of
from dshconf.plugins.notices import Notice
from dshconf.plugins.schedule.tool import Schedules
from dshconf.session.config import Composer
from dshconf.session.events import AssistantMessage, AttemptFailed, Event, ToolResult, TurnEnd
from dshconf.toolbox import ToolProgress, ToolStarted
from dshconf.tools.jobs import Job, JobChanged, Jobs
from dshconf.util.errors import Failure
from dshconf.util.text import sendable

_TAIL = 8000  # characters of a running tool's output
_NOTICES = 20


class LiveSession(FrontEnd):
    """The web UI's side of a conversation: what pages show beyond the log, and the approver that they answer."""

    follows_switches = False  # other tabs may show this session

    def __init__(self, composer: Composer, on_change: Callable[[LiveSession], None]) -> None:
        self.conversation, self._on_change = Conversation(composer, self), on_change
        self.id = ""
        self.requests: dict[Request, asyncio.Future[str]] = {}  # those that a running call or command waits for
        self.text = self.reasoning = ""  # of the reply that is streaming
        self.output: dict[str, str] = {}  # of each running call
        self.silence = Silence(0)
        self.problem = ""  # why the agent stopped, where the log cannot say
        self.notices: list[str] = []  # the warnings that the user has not dismissed
        self.used = time.monotonic()

    @property
    def agent(self) -> Agent:
        return self.conversation.agent

    @property
    def jobs(self) -> list[Job]:
        return list(tool.jobs.values()) if (tool := self.agent.ctx.get(Jobs)) else []

    @property
    def is_in_use(self) -> bool:
        return self.conversation.busy or bool((inbox := self.agent.ctx.get(Inbox)) and inbox.background)

    @property
    def has_wake_ups(self) -> bool:
        return bool((tool := self.agent.ctx.get(Schedules)) and tool.waiting)

    def mount(self, ctx: Context) -> None:
        for service in (Approver, Asker):
            if ctx.get(service) is None:  # the config may have its own
                ctx.provide(service, self)
        for kind in (Event, Delta, Silence, ToolStarted, ToolProgress, JobChanged, Notice):
            ctx.on(kind, self._hear)

    def opened(self, agent: Agent) -> None:
        agent.log.begin()
        if not agent.log.path:
            raise Failure("the web UI reads sessions from their files, and plugins.log stores none")
        self.id = agent.log.id

    def changed(self) -> None:
        self.used = time.monotonic()
        self.problem *= not self.conversation.in_turn
        self._on_change(self)

    def stopped(self, error: BaseException | None) -> None:
        if error and not isinstance(error, Failure):
            logging.getLogger(__name__).error("dshconf: a turn failed", exc_info=error)
        self.problem = str(error or "")

    async def answer(self, id: int, value: str) -> None:
        """Returns once the answer is in the log."""
        for request, future in self.requests.items():
            if request.id == id and not future.done():
                future.set_result(value if request.is_question else verdict_of(value))
                return await asyncio.sleep(0)
        return await self.conversation.answer(id, value)

    async def approve(self, request: Approval) -> Verdict:
        return cast(Verdict, await self._wait(request))

    async def ask(self, question: Question) -> str | None:
        log = self.agent.log
        asked = log.append(QuestionAsked(question.call, question.text, list(question.options)))
        answer = await self._wait(question)
        return log.append(QuestionAnswered(asked.call, asked.text, sendable(answer))).answer or None

    async def _wait(self, asked: Approval | Question) -> str:
        logged = self.conversation.queue.pending.requests.get(len(self.agent.log.events) - 1)
        is_logged = logged and logged.call == asked.call and logged not in self.requests
        request = logged if logged and is_logged else Request(-1 - secrets.randbits(48), asked)
        future = self.requests[request] = asyncio.Future[str]()
        self.changed()
        try:
            return await future
        finally:
            del self.requests[request]
            self.changed()

    def _hear(self, event: object) -> None:
        match event:
            case Delta():
                self.text, self.reasoning = self.text + event.text, self.reasoning + event.reasoning
            case Notice() if event.text not in self.notices:  # not taken, since no page may be open
                self.notices[:] = [*self.notices, event.text][-_NOTICES:]
            case Silence():
                self.silence = event
            case AssistantMessage() | AttemptFailed() | TurnEnd():
                self.text = self.reasoning = ""
            case ToolStarted():
                self.output[event.call.id] = ""
            case ToolProgress():
                self.output[event.call] = (self.output.get(event.call, "") + event.text)[-_TAIL:]
            case ToolResult():
                self.output.pop(event.call, None)
        self.changed()
