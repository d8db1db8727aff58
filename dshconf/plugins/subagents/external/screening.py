"""Puts what another agent is about to do before our rules, hooks and approver, as if it were a call of ours."""

from __future__ import annotations

from dshconf.plugins.subagents.base import Assignment
from dshconf.toolbox import Output, Tool, ToolCall, ToolError


class StandIn(Tool):
    """A rule may ask a shell for its folder. This one does not answer, so the rule assumes the worst."""

    async def __call__(self, command: str = "", path: str = "") -> str:
        return ""


class _Passed(Exception):
    """Unwinds the wrappers before they react to a result that there is not."""

    def __init__(self, call: ToolCall) -> None:
        self.call = call


async def _stop(call: ToolCall) -> Output:
    raise _Passed(call)


async def passes(assignment: Assignment, tool: str, **arguments: str) -> bool:
    """Whether a tool of that name could be called just so."""
    call = ToolCall(assignment.call.id, StandIn(name=tool), arguments, assignment.call.world)
    try:
        await assignment.parent.perform(call, _stop)
    except ToolError:
        return False
    except _Passed as passed:
        return passed.call.arguments == arguments  # the agent would not run a rewritten call
    return False  # a wrapper answered in its place
