"""The seam: what a provider of subagents is given, and what it gives back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import attrs

from dshconf.kernel import Context
from dshconf.permissions.approval import Approval, Asker, Question, Verdict, approved
from dshconf.plugins.answer import StructuredAnswer
from dshconf.session.events import Spend, Status, Usage
from dshconf.session.log import Log
from dshconf.toolbox import ToolCall, ToolProgress

if TYPE_CHECKING:  # its library is slow to import
    from dshconf.util.json_schema import AnswerSchema


@attrs.frozen
class Assignment:
    """One task, and the child's ways back to its parent. It is also the child's `Approver` and `Asker`."""

    task: str
    call: ToolCall  # the child acts through its `world`, and no other
    parent: Context  # the view of the tool's row
    depth: int  # how many more levels of subagents the child may start
    guards: list[str]  # the parent's plugins that bind the child too
    without: list[str]  # those that serve only the parent
    schema: AnswerSchema | None = None  # that the report must fit

    def with_schema(self, prompt: str) -> str:
        """The prompt for a child that has no other way to learn the schema."""
        return f"{prompt}\n{self.parent.need(StructuredAnswer).instruction(self.schema)}" if self.schema else prompt

    def spend(self, usage: Usage, cost: float | None) -> None:
        """Call it as soon as tokens are used, so that the parent's limits hold."""
        self.parent.need(Log).append(Spend("subagent", usage, cost))

    def progress(self, text: str) -> None:
        self.parent.emit(ToolProgress(self.call.id, self.parent.need(Log).secrets.mask(text)))

    async def approve(self, request: Approval) -> Verdict:
        decision = await approved(self.parent, attrs.evolve(request, call=self.call.id))
        return "once" if decision.allowed else "no"  # the parent remembers an `always`

    async def ask(self, question: Question) -> str | None:
        asker = self.parent.get(Asker)
        return await asker.ask(attrs.evolve(question, call=self.call.id)) if asker else None


@attrs.frozen
class Spawned:
    """Emitted to every ancestor before a child in this process begins, so that a row can extend itself to it."""

    child: Context


@attrs.frozen
class Report:
    """A subagent's answer, and how its work ended."""

    text: str
    status: Status = "completed"
    error: str = ""
    session: str = ""  # the id of the child's log, if it has one


class Provider(Protocol):
    """The seam to one kind of subagent."""

    @property
    def description(self) -> str:
        """When the model should pick it."""

    async def run(self, assignment: Assignment) -> Report:
        """Cancelling it ends the child. Raises `Failure` if the child cannot start."""
