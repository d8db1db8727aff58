"""Our end of a conversation with an ACP agent. It offers no files and no terminal: the agent has its sandbox."""

from __future__ import annotations

import asyncio
import shlex
from typing import Any, cast

import acp
import attrs
import msgspec
from acp import schema

from dshconf.permissions.approval import Approval
from dshconf.plugins.subagents.base import Report
from dshconf.plugins.subagents.external.program import ProgramRun
from dshconf.plugins.subagents.external.screening import passes
from dshconf.plugins.subagents.external.whole_agent import WholeTurn
from dshconf.session.events import Status, Usage
from dshconf.util.errors import Failure
from dshconf.util.version import __version__

_STATUS: dict[str, Status] = {
    "end_turn": "completed",
    "cancelled": "interrupted",
    "max_tokens": "limit",
    "max_turn_requests": "limit",
}


@attrs.define(eq=False)
class Client:
    """The editor's side of the protocol: it takes the other agent's updates and permission requests."""

    job: ProgramRun
    reason: str  # given to the approver with each request
    _pieces: list[str] = attrs.Factory(list)  # of the message that is streaming
    _message: str | None = None
    _calls: dict[str, dict[str, Any]] = attrs.Factory(dict)  # the fields of each, as updated so far
    _usage: Usage = attrs.Factory(Usage)
    _cost: float = 0.0

    async def converse(self, task: str, mode: str | None, meta: dict[str, Any], starting: asyncio.Timeout) -> Report:
        process, workspace = self.job.process, self.job.assignment.call.world.workspace
        agent = acp.connect_to_agent(cast(acp.Client, self), process.stdin, self.job.lines)
        try:
            us = schema.Implementation(name="dshconf", version=__version__)
            hello = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_info=us)
            if hello.protocol_version != acp.PROTOCOL_VERSION:
                raise Failure(str(acp.RequestError.unsupported_protocol_version(hello.protocol_version, [])))
            session = (await agent.new_session(cwd=workspace, mcp_servers=[], **meta)).session_id
            if mode:
                await agent.set_session_mode(session_id=session, mode_id=mode)
            starting.reschedule(None)
            stop = (await agent.prompt(session_id=session, prompt=[schema.TextContentBlock(text=task)])).stop_reason
            status, problem = _STATUS.get(stop, "failed"), "" if stop == "end_turn" else str(stop)
        except acp.RequestError as error:
            status, problem = "failed", f"{error} {error.data or ''}".strip()
        finally:
            await agent.close()
            self._end_message()
        return Report(self.job.said, status, problem)

    async def session_update(self, update: object, **_: Any) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if update.message_id != self._message:
                    self._end_message()
                self._message = update.message_id
                self._pieces.append(text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._end_message()
                is_new, call = update.tool_call_id not in self._calls, self._updated(update)
                if is_new:
                    self.job.record("call", call.get("title", ""), call.get("kind", "other"))
                if update.status in ("completed", "failed"):
                    self.job.record("result", "\n".join([f"{update.status}: {call.get('title', '')}", *_texts(call)]))
            case schema.UsageUpdate():
                self._spend(update)

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """It is never told `always`: it could take that for more than the action that was shown."""
        call, assignment = self._updated(tool_call), self.job.assignment
        given = [msgspec.json.encode(call["raw_input"]).decode()] if call.get("raw_input") else []
        action = "\n".join(filter(None, [call.get("title", ""), *given, *_texts(call)]))
        request = Approval(assignment.call.id, action or tool_call.tool_call_id, self.reason)
        # A whole agent's request may be granted with nobody asked, so our rules judge its command first.
        command = _command(call) if isinstance(assignment, WholeTurn) else ""
        is_cleared = not command or await passes(assignment, "bash", command=command)
        kind = "allow_once" if is_cleared and await assignment.approve(request) != "no" else "reject_once"
        picks = (schema.AllowedOutcome(option_id=option.option_id) for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(outcome=next(picks, None) or schema.DeniedOutcome())

    def _updated(self, update: schema.ToolCall | schema.ToolCallUpdate) -> dict[str, Any]:
        call = self._calls.setdefault(update.tool_call_id, {})
        call.update((name, value) for name, value in update if value is not None)
        return call

    def _end_message(self) -> None:
        text, self._pieces = "".join(self._pieces).strip(), []
        if text:
            self.job.record("message", text)

    def _spend(self, update: schema.UsageUpdate) -> None:
        """Its figures are running totals."""
        usage, cost = self._usage, update.cost.amount if update.cost and update.cost.currency == "USD" else None
        if total := update.cumulative_usage:
            counts = total.input_tokens, total.output_tokens, total.cached_read_tokens, total.cached_write_tokens
            usage = Usage(*(count or 0 for count in (*counts, total.thought_tokens)))
        pairs = zip(*map(msgspec.structs.astuple, (usage, self._usage)), strict=True)
        more = Usage(*(max(now - before, 0) for now, before in pairs))
        price = None if cost is None else max(cost - self._cost, 0.0)
        self._usage, self._cost = self._usage + more, self._cost + (price or 0.0)
        if price or more != Usage():
            self.job.spend(more, price)


def _command(call: dict[str, Any]) -> str:
    """The protocol has no field for it. Agents put it in their input, or else in the title."""
    given = call["raw_input"].get("command") if isinstance(call.get("raw_input"), dict) else None
    if isinstance(given, list):
        return shlex.join(map(str, given))
    return str(given or (call.get("title", "") if call.get("kind") == "execute" else ""))


def _texts(call: dict[str, Any]) -> list[str]:
    """What a call shows: its texts, and each change with its file."""
    texts = []
    for part in call.get("content", ()):
        if isinstance(part, schema.FileEditToolCallContent):
            sides = ("-", part.old_text or ""), ("+", part.new_text)
            texts += [part.path, *(sign + line for sign, text in sides for line in text.splitlines())]
        elif isinstance(part, schema.ContentToolCallContent) and isinstance(part.content, schema.TextContentBlock):
            texts.append(part.content.text)
    return texts
