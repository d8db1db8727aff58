"""The seam: what a provider of subagents is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import attrs

from dshconf.kernel import Context
from dshconf.permissions.approval import Approval, Asker, Question, Verdict, approved
from dshconf.plugins.answer import StructuredAnswer
from dshconf.plugins.subagents.spawned import Spawned as Spawned  # the docs name it here
from dshconf.session.config import Config
from dshconf.session.events import Spend, Status, Usage
from dshconf.session.log import Log
from dshconf.toolbox import ToolCall, ToolProgress

if TYPE_CHECKING:  # its library is slow to import
    from dshconf.util.json_schema import AnswerSchema


@attrs.define(eq=False, repr=False)
class Mailbox:
    """The parent's messages for a child in the background."""

    on_session: Callable[[str], object]  # gets the id of the child's log, once that is known
    unread: list[str] = attrs.Factory(list)
    deliver: Callable[[str], object] | None = None  # set while the child can take one

    def send(self, text: str) -> None:
        (self.deliver or self.unread.append)(text)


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
    config: Config | None = None  # in place of the parent's, if the call's world is that of a worktree
    mailbox: Mailbox | None = None  # only in the background, where the call has ended
    continues: str = ""  # the log of an earlier child, whose conversation it starts with

    def with_schema(self, prompt: str) -> str:
        """The prompt for a child that has no other way to learn the schema."""
        return f"{prompt}\n{self.parent.need(StructuredAnswer).instruction(self.schema)}" if self.schema else prompt

    def spend(self, usage: Usage, cost: float | None) -> None:
        """Call it as soon as tokens are used, so that the parent's limits hold."""
        self.parent.need(Log).append(Spend("subagent", usage, cost))

    def progress(self, text: str) -> None:
        if not self.mailbox:
            self.parent.emit(ToolProgress(self.call.id, self.parent.need(Log).secrets.mask(text)))

    async def approve(self, request: Approval) -> Verdict:
        reason = "A subagent in the background asks. " * bool(self.mailbox) + request.reason
        decision = await approved(self.parent, attrs.evolve(request, call=self.call.id, reason=reason))
        return "once" if decision.allowed else "no"  # the parent remembers an `always`

    async def ask(self, question: Question) -> str | None:
        asker = self.parent.get(Asker)
        return await asker.ask(attrs.evolve(question, call=self.call.id)) if asker else None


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
