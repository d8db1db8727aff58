"""The `ask_user` tool."""

from __future__ import annotations

import attrs

from dshconf.kernel import Context
from dshconf.permissions.approval import Asker, Question
from dshconf.toolbox import Tool, ToolCall, ToolError


@attrs.define(kw_only=True, eq=False, repr=False)
class AskUser(Tool):
    """The tool that puts one question to the user."""

    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        super().mount(ctx)
        self._ctx = ctx

    async def __call__(self, call: ToolCall, question: str, options: list[str] | None = None) -> str:
        if not question.strip():
            raise ToolError(self.note("empty"))
        if (asker := self._ctx.get(Asker)) is None:
            return self.note("nobody")
        answer = await asker.ask(Question(call.id, question, tuple(options or ())))
        return self.note("answered", answer=answer) if answer and answer.strip() else self.note("declined")
