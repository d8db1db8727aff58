"""Holds the answer of each turn to a JSON Schema: that of `output_schema=FILE`, or one that a subagent was given."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs
import msgspec

from dshconf.agent import Turn
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, Step
from dshconf.models.base import ModelCall
from dshconf.session.config import Config
from dshconf.session.events import AssistantMessage, UserMessage, select
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import read_text, render, sendable, user_path

if TYPE_CHECKING:
    from dshconf.util.json_schema import AnswerSchema

_SOURCE = "answer"


@attrs.define(kw_only=True, eq=False, repr=False)
class StructuredAnswer:
    """The row that tells the model the schema, sends back an answer that does not fit, and at last fails the turn."""

    retries: int = attrs.field(validator=attrs.validators.ge(0))
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _schema: AnswerSchema = attrs.field(init=False)
    _misfits: int = attrs.field(init=False, default=0)

    def mount(self, ctx: Context) -> None:
        ctx.need(Log), ctx.need(Inbox)
        self._ctx, config = ctx, ctx.need(Config)
        ctx.provide(StructuredAnswer, self)
        if path := config.tree.get("output_schema"):
            from dshconf.util.json_schema import AnswerSchema

            try:
                self.require(AnswerSchema(read_text(user_path(path))))
            except ConfigError as error:
                raise ConfigError(f"output_schema={path}: {error}") from error

    def require(self, schema: AnswerSchema) -> None:
        self._schema = schema
        self._ctx.wrap(Turn, self._turn, order=Stage.CHECK)
        self._ctx.wrap(Step, self._step, order=Stage.CHECK)
        self._ctx.wrap(ModelCall, self._unfenced, order=Stage.OUTPUT)

    def instruction(self, schema: AnswerSchema, problem: str = "") -> str:
        return sendable(render(self.notes["misfit" if problem else "wanted"], schema=schema.text, problem=problem))

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        self._misfits, inbox = 0, self._ctx.need(Inbox)
        inbox.withdraw(source=_SOURCE)  # of a turn cut short
        inbox.post(UserMessage(self.instruction(self._schema), _SOURCE))
        await proceed(turn)
        answer = next(select(reversed(self._ctx.need(Log).events), AssistantMessage), AssistantMessage())
        if problem := self._schema.problem(answer.text):
            raise Failure(f"the answer does not fit the schema: {problem}")

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        reply, inbox = await proceed(step), self._ctx.need(Inbox)
        is_answer = not (reply.calls or inbox.urgent) and reply.finish == "stop"
        if is_answer and self._misfits < self.retries and (problem := self._schema.problem(reply.text)):
            self._misfits += 1
            inbox.post(UserMessage(self.instruction(self._schema, problem), _SOURCE, announce=True), urgent=True)
        return reply

    async def _unfenced(
        self, call: ModelCall, proceed: Callable[[ModelCall], Awaitable[AssistantMessage]]
    ) -> AssistantMessage:
        reply = await proceed(call)
        if call.request or reply.calls:
            return reply
        return msgspec.structs.replace(reply, text=self._schema.bare(reply.text))
