"""Answers to requests that outlived their process.

A denied call never runs. An allowed one runs only where it must do what it would have done when it was shown.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import msgspec

from dshconf.agent import Agent
from dshconf.apps.conversation.old_shell import OldShell
from dshconf.apps.conversation.pending import QuestionAnswered, Request
from dshconf.kernel import Context
from dshconf.loop import Inbox
from dshconf.permissions.approval import Approval, Approver, Asker, Grants, verdict_of
from dshconf.permissions.effective import PlanChanged
from dshconf.session.events import (
    ApprovalAsked,
    ApprovalDecided,
    AssistantMessage,
    Call,
    ConfigChange,
    Event,
    ToolResult,
    UserMessage,
    select,
)
from dshconf.session.history import History
from dshconf.session.log import Log
from dshconf.toolbox import Tool, Toolbox
from dshconf.tools.bash import Bash
from dshconf.util.text import render, sendable


@attrs.define(kw_only=True, eq=False)
class Recovery:
    """The row that logs such answers, and then gives each call of the unfinished step its result."""

    stateless: list[str]  # tools that rely on no earlier call, and do nothing before they ask
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _unstarted: set[str] = attrs.field(init=False, factory=set)
    _allowed: dict[str, tuple[Approval, ApprovalDecided, str]] = attrs.field(init=False, factory=dict)  # by call

    def mount(self, ctx: Context) -> None:
        ctx.need(Log), ctx.need(Toolbox)
        self._ctx = ctx
        ctx.provide(Recovery, self)

    def record(self, request: Request, answer: str) -> None:
        log, asked = self._ctx.need(Log), request.asked
        self._unstarted |= self._ctx.need(Toolbox).unstarted_calls()  # once it is answered, the log cannot tell
        if isinstance(asked, Approval):
            decision = log.append(ApprovalDecided(asked.call, asked.action, verdict_of(answer) != "no", "approver"))
            self._allowed |= {asked.call: (asked, decision, answer)} if decision.allowed else {}
        else:
            log.append(QuestionAnswered(asked.call, asked.text, sendable(answer)))

    def ask_for_the_rest(self) -> None:
        """Have the next turn continue a reply that `is_cut_off`."""
        self._ctx.need(Inbox).post(UserMessage(self.notes["cut_off"], "continue"))

    async def ask_again(self, requests: Sequence[Request]) -> None:
        approver, asker = self._ctx.get(Approver), self._ctx.get(Asker)
        for request in requests:
            if isinstance(request.asked, Approval):
                if approver:
                    self.record(request, await approver.approve(request.asked))
            elif asker:
                self.record(request, await asker.ask(request.asked) or "")

    async def settle(self) -> None:
        """Call it when every request has its answer."""
        log = self._ctx.need(Log)
        step = [*itertools.takewhile(lambda event: not isinstance(event, AssistantMessage), reversed(log.events))]
        changed, shell = any(select(step, ConfigChange)) or any(select(step, PlanChanged)), OldShell(self._ctx)
        for call in self._finished_calls():
            self._add_effects(call, shell)
        first = None if changed else next(iter(log.history.open_calls.values()), None)
        asked = next((one for one in select(step, ApprovalAsked) if first and one.call == first.id), None)
        async with shell.folder_restored(asked, self._command(first) if first else ""):
            await self._settle_calls(step, changed, shell)

    async def _settle_calls(self, step: Sequence[Event], changed: bool, shell: OldShell) -> None:
        log, toolbox, grants = self._ctx.need(Log), self._ctx.need(Toolbox), self._ctx.need(Grants)
        unstarted, self._unstarted, allowed, self._allowed = self._unstarted, set(), self._allowed, {}
        for call in list(log.history.open_calls.values()):
            tool = toolbox.tools.get(call.meant.name)
            is_stateless = tool is not None and tool.is_named(*self.stateless)
            has_begun = call.id not in unstarted and not (is_stateless and call.id in allowed)
            answer = _last_answer(step, call)
            if isinstance(answer, QuestionAnswered):
                text = render(self.notes["answered"], question=answer.text, answer=answer.answer.strip())
                log.append(ToolResult(call.id, text))
            elif answer and has_begun and (not answer.allowed or call.id in allowed) and not is_stateless:
                cause = "interrupted" if answer.allowed else "denied"
                self._refuse(call, "ended", cause, action=answer.action, allowed=answer.allowed)
            elif answer and not answer.allowed:
                self._refuse(call, "denied", "denied", action=answer.action)
            elif has_begun:
                toolbox.refuse([call], "interrupted")
            elif changed or (not is_stateless and shell.is_needed_by(self._command(call))):
                self._refuse(call, "not_run", "reopened", allowed=bool(answer), changed=changed)
                shell.is_lost = True  # the calls after it may build on it
            else:
                if call.id in allowed:
                    asked, decision, verdict = allowed[call.id]
                    grants.once[asked] = decision  # a request that now reads otherwise is put to the user again
                    grants.remember(asked, verdict)
                try:
                    await toolbox.run([call])
                finally:
                    grants.once.clear()
                continue
            if has_begun:
                self._add_effects(call, shell)

    def _refuse(self, call: Call, note: str, cause: str, **values: Any) -> None:
        self._ctx.need(Log).append(ToolResult(call.id, render(self.notes[note], **values), True, meta={"cause": cause}))

    def _finished_calls(self) -> Iterator[Call]:
        calls: dict[str, Call] = {}
        for event in self._ctx.need(Log).events:
            if isinstance(event, AssistantMessage):
                calls = {call.id: call for call in event.calls}
            elif isinstance(event, ToolResult) and event.meta.get("cause") not in ("not_started", "reopened"):
                yield from filter(None, [calls.get(event.call)])

    def _add_effects(self, call: Call, shell: OldShell) -> None:
        """Note what a call may have left that ended with its agent."""
        tool, arguments = self._parsed(call)
        if not tool:
            shell.is_lost = True
        elif arguments is None or tool.is_read_only(arguments):
            pass
        elif isinstance(tool, Bash):
            shell.ran(self._command(call))
        elif tool.is_named(*self.stateless):
            shell.was_used = True  # it may have made a temporary file
        else:
            shell.is_lost = True

    def _command(self, call: Call) -> str:
        """The shell code that a call runs, as its tool describes it."""
        tool, arguments = self._parsed(call)
        if not (tool and arguments):
            return ""
        languages = tool.call_display(arguments).code
        return "\n".join(str(arguments.get(name) or "") for name in languages if languages[name] == "bash")

    def _parsed(self, call: Call) -> tuple[Tool | None, dict[str, Any] | None]:
        tool = self._ctx.need(Toolbox).tools.get(call.meant.name)
        try:
            return tool, tool.parse(call.meant.arguments) if tool else None
        except (msgspec.DecodeError, RecursionError):
            return tool, None  # it never ran


def is_cut_off(history: History) -> bool:
    """Whether the conversation ends in a reply that a stop or the output limit ended early."""
    return any(isinstance(last, AssistantMessage) and last.finish != "stop" for last in history.messages[-1:])


async def recovery_of(agent: Agent) -> Recovery:
    """The agent's row, which is mounted from its bundle if the config has none."""
    if not agent.ctx.get(Recovery):
        source = agent.composer.compose(["--no-home-patch", "bundle=[recovery]"])
        await agent.ctx.mount({"conversation.recovery": agent.composer.build(source, "plugins.recovery")})
    return agent.ctx.need(Recovery)


def _last_answer(newest_first: Sequence[Event], call: Call) -> ApprovalDecided | QuestionAnswered | None:
    answers: list[ApprovalDecided | QuestionAnswered] = [
        *select(newest_first, ApprovalDecided),
        *select(newest_first, QuestionAnswered),
    ]
    own = [answer for answer in answers if answer.call == call.id]
    return max(own, key=lambda answer: answer.seq, default=None)
