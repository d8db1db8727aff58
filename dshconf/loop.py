"""The agent loop. Retries, limits, permissions and compaction are plugins that wrap its actions."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Protocol

import attrs
import msgspec

from dshconf.kernel import Action, Context
from dshconf.models.base import Delta, Model, ModelCall
from dshconf.models.images import fit
from dshconf.session.events import AssistantMessage, Header, StepStart, UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.toolbox.prompt import Prompt
from dshconf.util.text import sendable


class Loop(Protocol):
    """The service that runs a turn. Provide your own to replace the agent loop."""

    async def turn(self) -> None:
        """Work on the conversation in the log until the user has an answer."""


@attrs.frozen
class Step(Action[AssistantMessage]):
    """One reply and its tool calls. Before and after it, every call has its result."""

    number: int


class LimitReached(Exception):
    """Ends the turn with the status `limit`."""

    def __init__(self, limit: str, message: str) -> None:
        super().__init__(message)
        self.limit = limit


class Woken(msgspec.Struct, frozen=True):
    """The event of an urgent message. A conversation that is idle starts a turn for it."""


class BackgroundWork(msgspec.Struct, frozen=True, eq=False):
    """Something that a row does outside the steps, and that ends with the agent."""

    name: str  # for the user
    awaited: bool  # a one-shot run, a trial or a subagent does not end before it does


@attrs.define(eq=False, repr=False, on_setattr=attrs.setters.NO_OP)
class Inbox:
    """Messages that wait for the next step, since none may come between a call and its result."""

    max_image_side: int = attrs.field(default=2000, validator=attrs.validators.gt(0))  # pixels
    max_image_bytes: int = 1_000_000  # a larger image is encoded anew
    waiting: list[UserMessage] = attrs.field(init=False, factory=list)
    urgent: bool = attrs.field(init=False, default=False)  # one of them needs an answer before the turn may end
    background: list[BackgroundWork] = attrs.field(init=False, factory=list)
    _changed: asyncio.Event = attrs.field(init=False, factory=asyncio.Event)
    _ctx: Context = attrs.field(init=False, factory=Context)

    def mount(self, ctx: Context) -> None:
        self._ctx = ctx
        ctx.provide(Inbox, self)

    def post(self, message: UserMessage, urgent: bool = False) -> None:
        self.waiting.append(self.fitted(message))
        self.urgent |= urgent
        if urgent:
            self._changed.set()
            self._ctx.emit(Woken())

    def withdraw(self, *messages: UserMessage | None, source: str = "") -> None:
        """Take back these very messages, or all from that source, if they still wait."""
        ids = set(map(id, messages))
        self.waiting = [each for each in self.waiting if id(each) not in ids and not (source and each.source == source)]

    def fitted(self, message: UserMessage) -> UserMessage:
        """The message with its images scaled to what providers take. Every front end's messages pass here."""
        message.images = [fit(image, self.max_image_side, self.max_image_bytes) for image in message.images]
        return message

    def expect(self, name: str, awaited: bool = True) -> Callable[[], None]:
        """Announce background work that may post a message. Call what this returns, once, when the work has ended."""
        self.background.append(work := BackgroundWork(name, awaited))

        def done() -> None:
            self.background.remove(work)
            self._changed.set()

        return done

    async def wait(self) -> bool:
        """Wait for as long as awaited work goes on. Returns whether an urgent message came meanwhile."""
        while any(work.awaited for work in self.background):
            self._changed.clear()
            await self._changed.wait()
            if self.urgent:
                return True
        return False

    def take(self) -> list[UserMessage]:
        messages, self.waiting, self.urgent = self.waiting, [], False
        return messages


@attrs.define(eq=False, repr=False)
class DefaultLoop:
    """The built-in loop: ask the model and run its calls, until a reply has none."""

    ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        for service in (Log, Inbox, Prompt, Toolbox):
            ctx.need(service)
        self.ctx = ctx
        ctx.provide(Loop, self)

    async def turn(self) -> None:
        while True:
            reply = await self.step()
            if reply.calls or self.ctx.need(Inbox).urgent:
                continue
            if reply.finish == "length":
                raise LimitReached("output", "the reply reached the model's output limit (model.max_tokens)")
            return

    async def step(self) -> AssistantMessage:
        return await self.ctx.perform(Step(self.ctx.need(Log).history.steps + 1), self._step)

    async def _step(self, step: Step) -> AssistantMessage:
        log, toolbox = self.ctx.need(Log), self.ctx.need(Toolbox)
        for message in self.ctx.need(Inbox).take():
            log.append(message)
        system, header = log.secrets.mask(self.ctx.need(Prompt).text()), log.history.header
        if (system, toolbox.specs) != (header.system, header.tools):
            log.append(Header(system, toolbox.specs))
        log.append(StepStart(step.number))
        reply = log.append(await ask(self.ctx))
        if reply.finish == "length":
            toolbox.refuse(reply.calls, "cut_off")
        elif reply.calls:
            await toolbox.run(reply.calls)
        return reply


async def ask(ctx: Context, call: ModelCall = ModelCall()) -> AssistantMessage:  # noqa: B008
    """Put the conversation, or a side request, to the model. The caller logs the reply."""
    log = ctx.need(Log)

    async def attempt(call: ModelCall) -> AssistantMessage:
        if call.request:
            return await ctx.need(Model).complete(call.request, lambda _: None)
        streamed: list[str] = []

        def on_delta(delta: Delta) -> None:
            streamed.append(delta.text)
            ctx.emit(delta)

        try:
            return await ctx.need(Model).complete(log.history.request(), on_delta)
        except asyncio.CancelledError:
            if text := sendable("".join(streamed)).strip():  # the user has read it, so the model should know
                log.append(AssistantMessage(text, finish="interrupted"))
            raise

    return await ctx.perform(call, attempt)
