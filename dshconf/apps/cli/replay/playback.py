"""The loop, run on a recording.

It gets a context of its own, so no plugin's wrapper or listener runs. What plugins, the user, the model and the tools
put into the conversation comes from the recording. The prompt, the tools and the encoding are made anew.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, TypeVar

import attrs
from msgspec.json import encode

from dshconf.agent import Agent
from dshconf.kernel import Context
from dshconf.loop import Inbox, LimitReached, Loop, Step
from dshconf.models.base import Model, ModelCall
from dshconf.session.config import Config
from dshconf.session.events import (
    AssistantMessage,
    Call,
    ConfigChange,
    Event,
    Header,
    Pruned,
    StepStart,
    Summary,
    ToolSpec,
    TurnEnd,
    TurnStart,
    UserMessage,
    Withheld,
)
from dshconf.session.history import History, Request
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.toolbox.prompt import Prompt
from dshconf.util.errors import Failure
from dshconf.world.base import World

E = TypeVar("E", bound=Event)


class Differs(Exception):
    """A replayed request is not the recorded one."""

    def __init__(self, step: int, recorded: bytes, replayed: bytes) -> None:
        self.step, self.recorded, self.replayed = step, recorded, replayed


class _TurnOver(Exception):
    """The recorded turn went no further."""


@attrs.define(kw_only=True, eq=False)
class _HeaderLog(Log):
    """Takes only the header from the loop. The messages that it would log are in the recording already."""

    def append(self, event: E) -> E:
        if isinstance(event, Header):
            self.history.add(event)
        return event


@attrs.define(kw_only=True, eq=False)
class _RecordedToolbox(Toolbox):
    async def run(self, calls: Sequence[Call]) -> None:
        """The results are in the recording."""

    def refuse(self, calls: Sequence[Call], note: str) -> None:
        """So are refusals."""


@attrs.define(eq=False)
class Playback:
    """The recorded events, fed to a loop whose requests are compared with the recorded ones."""

    left: deque[Event]
    compactors: Collection[str] = ()  # the ids of the plugins that prune and summarise
    requests: int = 0  # found identical so far
    _recorded: History = attrs.Factory(History)
    _log: _HeaderLog = attrs.Factory(_HeaderLog)
    _removed: Collection[str] = ()  # the plugins that an override removed
    _has_omissions: bool = False  # an event was left out, so the two histories differ

    def play_until(self, *stops: type[Event]) -> Event | None:
        """Play up to the next event of these kinds, and give it without playing it."""
        while self.left and not isinstance(self.left[0], stops):
            self._play()
        return self.left[0] if self.left else None

    def _play(self) -> None:
        self._recorded.add(event := self.left.popleft())
        if any(source in self._removed for source in self._sources(event)):
            self._has_omissions = True
        elif not isinstance(event, Header):
            self._log.history.add(event)

    def _sources(self, event: Event) -> Collection[str]:
        if isinstance(event, Withheld):
            return ["rejections"]
        if isinstance(event, Pruned | Summary):
            return self.compactors
        return [event.source] if isinstance(event, UserMessage) else ()

    async def run(self, before: Agent, after: Agent) -> None:
        """Replay the steps up to the next change of config. `after` is the dry agent `before`, with the overrides."""
        old, new = before.ctx.need(Model), after.ctx.need(Model)
        is_same_model = before.config["model"] == after.config["model"]
        self._removed = before.config["plugins"].keys() - after.config["plugins"].keys()
        toolbox, ctx = _RecordedToolbox(notes={}), Context()
        self.play_until(StepStart)

        async def step(step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
            if not isinstance(self.play_until(StepStart, TurnEnd, TurnStart, ConfigChange), StepStart):
                raise _TurnOver
            self._play()
            toolbox.specs = self._tools(before, after)
            return await proceed(step)

        async def answer(call: ModelCall, _: object) -> AssistantMessage:
            if call.request:
                raise Failure("this loop makes side requests, whose replies are not recorded")
            reply = self.play_until(AssistantMessage, StepStart, TurnEnd, TurnStart, ConfigChange)
            ours, theirs = (encode([h.header.system, h.header.tools]) for h in (self._log.history, self._recorded))
            if (
                self._has_omissions or not is_same_model or ours != theirs
            ):  # or else the bodies are made of the same parts
                self._compare(old.encode, new.encode)
            self.requests += 1
            if not isinstance(reply, AssistantMessage):
                raise _TurnOver
            self._play()
            return reply

        ctx.wrap(Step, step)
        ctx.wrap(ModelCall, answer)
        services: dict[Any, object] = {key: after.ctx.need(key) for key in (Agent, Config, Model, Prompt, World)}
        for key, service in (services | {Log: self._log, Toolbox: toolbox, Inbox: Inbox()}).items():
            ctx.provide(key, service)
        async with ctx:
            await ctx.mount({"plugins.loop": after.composer.build(after.config, "plugins.loop")})
            while isinstance(
                self.play_until(StepStart, ConfigChange), StepStart
            ):  # steering or a plugin may extend a turn
                done = self.requests
                with contextlib.suppress(_TurnOver, LimitReached):
                    await ctx.need(Loop).turn()
                if self.requests == done:
                    raise Failure(f"the loop made no request for step {self._recorded.steps + 1}")

    def _compare(self, old: Callable[[Request], bytes], new: Callable[[Request], bytes]) -> None:
        recorded, replayed = old(self._recorded.request()), new(self._log.history.request())
        if recorded != replayed:
            raise Differs(self._recorded.steps, recorded, replayed)

    def _tools(self, before: Agent, after: Agent) -> list[ToolSpec]:
        """The tools of the config, and the recorded ones that only a live plugin offers, such as an MCP server's."""
        was, now = before.ctx.need(Toolbox), after.ctx.need(Toolbox)
        recorded = {spec.name: spec for spec in self._recorded.header.tools}
        live = [spec for name, spec in recorded.items() if name not in was.tools and name not in now.tools]
        offered = [spec for spec in now.specs if spec.name in recorded or spec.name not in was.offered]
        return sorted(offered + live, key=lambda spec: spec.name)
