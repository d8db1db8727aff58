"""Approvals and questions, put to the person at the editor."""

from __future__ import annotations

import asyncio

import attrs
from acp import RequestError, schema

from dshconf.apps.acp.updates import UpdateSender
from dshconf.kernel import Context
from dshconf.permissions.approval import Approval, Approver, Asker, Question, Verdict
from dshconf.session.events import Call

_OPTIONS: dict[Verdict, tuple[str, schema.PermissionOptionKind]] = {
    "once": ("Allow", "allow_once"),
    "always": ("Allow for this session", "allow_always"),
    "project": ("Always allow in this project", "allow_always"),
    "no": ("Deny", "reject_once"),
}


@attrs.define(eq=False)
class EditorApprover:
    """The approver and asker of an editor's session. It stands back where the config has its own."""

    updates: UpdateSender
    has_forms: bool  # the editor can ask a free question
    _turn: asyncio.Lock = attrs.Factory(asyncio.Lock)  # a card holds one request at a time

    def mount(self, ctx: Context) -> None:
        for service in (Approver, Asker) if self.has_forms else (Approver,):
            if ctx.get(service) is None:
                ctx.provide(service, self)

    async def approve(self, request: Approval) -> Verdict:
        updates = self.updates
        if not (display := updates.calls.get(request.call)):  # that of a limit, or of a subagent in the background
            display = updates.display(Call(request.call, "approval", "{}"))
            updates.send(schema.ToolCallStart(status="pending", **display.opening()))
        offered = {id: _OPTIONS[id] for id in request.verdicts}
        options = [schema.PermissionOption(option_id=id, name=name, kind=kind) for id, (name, kind) in offered.items()]
        call = schema.ToolCallUpdate(**display.asking(request.action, request.explanation, request.diff))
        async with self._turn:
            updates.hold(request.call)
            await updates.flush()
            try:
                answer = await updates.client.request_permission(
                    session_id=updates.session, tool_call=call, options=options
                )
            except (RequestError, ConnectionError, ValueError):
                return "no"
        picked = getattr(answer.outcome, "option_id", None)
        verdict: Verdict = picked if picked in _OPTIONS else "no"
        if verdict != "no":
            updates.mark(display, "in_progress" if request.call in updates.calls else "completed")
        elif request.call not in updates.calls:
            updates.mark(display, "failed")
        return verdict

    async def ask(self, question: Question) -> str | None:
        hint = f"For example: {' / '.join(question.options)}" if question.options else None
        field = schema.ElicitationStringPropertySchema(title="Answer", description=hint)
        form = schema.ElicitationSchema(type="object", properties={"answer": field}, required=["answer"])
        mode = schema.ElicitationFormSessionMode(session_id=self.updates.session, requested_schema=form)
        await self.updates.flush()
        try:
            answer = await self.updates.client.create_elicitation(message=question.text, mode=mode)
        except (RequestError, ConnectionError, ValueError):
            return None
        is_given = isinstance(answer, schema.AcceptElicitationResponse) and answer.content
        return str(answer.content.get("answer", "")) if is_given else None  # type: ignore[union-attr]
