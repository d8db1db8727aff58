"""A recorded session as the model of a live run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.models.base import Delta, Model, ModelCall, ModelError
from dshconf.models.scripted import Line, ScriptedModel
from dshconf.session import codec, store
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage, Event, Parent, SessionStart, UserMessage, select
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.session.past import session_and_step
from dshconf.util.errors import ConfigError


@attrs.frozen(kw_only=True)
class ReplayModel(ScriptedModel):
    """The `model=replay` row, which gives the replies of a stored session in order."""

    session: str | None = None
    name: str = "replay"
    script: list[Line] = attrs.field(init=False, factory=list)
    _left: list[AssistantMessage] = attrs.field(init=False, factory=list)  # the next one last

    def mount(self, ctx: Context) -> None:
        log, config = ctx.need(Log), ctx.need(Config)
        if log.parent and log.parent.relation == "subagent":
            ctx.on(UserMessage, lambda said: self._find_subagent(log, config) if said.source == "user" else None)
        else:
            self._load(codec.read(self._recording(config, log.parent)), log)
        ctx.wrap(ModelCall, _refuse_side_requests, order=Stage.FINAL)
        ctx.provide(Model, self)

    def _recording(self, config: Config, parent: Parent | None) -> Path:
        forked, _ = session_and_step(config["fork"] or "")
        if not (reference := self.session or forked or (parent and parent.session)):
            raise ConfigError("model=replay needs a recording; add model.session=ID")
        return store.find(reference, config["workspace"])

    def _load(self, recorded: Sequence[Event], log: Log) -> None:
        self._left[:] = reversed(_whole_replies(recorded)[len(_whole_replies(log.events)) :])

    def _find_subagent(self, log: Log, config: Config) -> None:
        """A subagent plays the recorded one that was given the same task at the same step."""
        parent, top = log.parent, log.id
        while log.path and parent and parent.relation == "subagent":
            top, parent = parent.session, store.describe(log.path.with_stem(parent.session)).parent
        if self.session == "last":  # by now that is the session that plays it
            others = (entry for entry in store.entries() if entry.id != top and not entry.is_subagent)
            newest = sorted(others, key=lambda entry: entry.workspace != config["workspace"])
            recording = Path(newest[0].path)
        else:
            recording = self._recording(config, parent)
        for path in store.with_subagents(recording)[1:]:
            if _assignment(recorded := codec.read(path)) == _assignment(log.events):
                self._load(recorded, log)
                return

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> AssistantMessage:
        if not self._left:
            raise ModelError("refused", "the recorded session has no further reply")
        reply = self._left.pop()
        on_delta(Delta(reply.text, reply.reasoning))
        return msgspec.structs.replace(reply, cost=0.0)


def _whole_replies(events: Sequence[Event]) -> list[AssistantMessage]:
    return [reply for reply in select(events, AssistantMessage) if reply.finish != "interrupted"]


def _assignment(events: Sequence[Event]) -> tuple[list[int], list[str]]:
    """The step of its parent at which a subagent started, and its task."""
    steps = [start.parent.step for start in select(events, SessionStart) if start.parent]
    return steps, [said.text for said in select(events, UserMessage) if said.source == "user"][-1:]


async def _refuse_side_requests(
    call: ModelCall, proceed: Callable[[ModelCall], Awaitable[AssistantMessage]]
) -> AssistantMessage:
    if call.request:
        raise ModelError("refused", "a recorded session holds no reply to a side request")
    return await proceed(call)
