"""Runs the user's hooks at the agent's actions, and obeys what they answer."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs
import msgspec

from dshconf.agent import Agent, Turn
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, LimitReached, Step
from dshconf.permissions.approval import Approval, Asker, Decide, UnstartedCalls, approved
from dshconf.plugins.hooks.convention import EVENTS, TOOL_EVENTS, Answer, Group, Hook, read_settings
from dshconf.plugins.hooks.dispatch import Dispatcher
from dshconf.plugins.hooks.handlers import Handlers
from dshconf.plugins.hooks.lifecycle import Lifecycle
from dshconf.plugins.hooks.names import Alias, CallNames
from dshconf.plugins.notices import warn
from dshconf.plugins.subagents.spawned import Spawned
from dshconf.session.events import ApprovalDecided, AssistantMessage, UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import Detour, Output, Toolbox, ToolCall, ToolError
from dshconf.util.errors import Failure, nearest
from dshconf.util.secrets import head
from dshconf.util.settings import typed
from dshconf.util.text import render, sendable
from dshconf.world.base import World, unconfined
from dshconf.world.repository import starting_folders, top_folder
from dshconf.world.sandbox.layout import folders_above, repository_top

_SOURCE = "hook"


async def _project(world: World, folders: list[str]) -> str:
    """The nearest of these folders that has settings, or else the workspace."""
    for folder in folders if folders[1:] else ():
        for name in (".claude", ".dshconf"):
            with contextlib.suppress(OSError):
                if await world.stat(f"{folder}/{name}"):
                    return folder
    return world.workspace


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class Hooks:
    """The row that fires the user's hooks around prompts, tool calls and stops."""

    hooks: dict[str, list[Group]] = attrs.field(factory=dict)  # by event
    file: str | None = None  # a settings file with more
    origin: str | None = None  # the folder of which a fork's workspace is a copy
    sandbox: bool = True  # for a hook that does not say
    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    max_output: int = attrs.field(validator=attrs.validators.gt(0))  # characters that one hook may tell the model
    max_stops: int  # how often Stop hooks may send the model back to work in one turn
    aliases: list[Alias]  # what Claude Code calls our tools
    fields: dict[str, str]  # and their arguments
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _dispatcher: Dispatcher = attrs.field(init=False)
    _lacking: list[str] = attrs.field(init=False, factory=list)  # events of the file that never fire here
    _names: CallNames = attrs.field(init=False)
    _lifecycle: Lifecycle = attrs.field(init=False)
    _running: dict[str, tuple[ToolCall, list[Answer]]] = attrs.field(init=False, factory=dict)  # with hooks' denials
    _batch: list[dict[str, Any]] = attrs.field(init=False, factory=list)  # the finished calls of this step
    _matchers_checked: bool = attrs.field(init=False, default=False)
    _stops: int = attrs.field(init=False, default=0)
    _halt: str | None = attrs.field(init=False, default=None)  # why a hook wants the turn to end

    @hooks.validator
    def _known_events(self, _: object, hooks: dict[str, list[Group]]) -> None:
        for event in hooks:
            if event not in EVENTS:
                raise ValueError(f"there is no hook event {event}; {nearest(event, EVENTS)}")

    async def mount(self, ctx: Context) -> None:
        ctx.need(Log)
        world = ctx.need(World)
        folders = await starting_folders(world, await top_folder(world))
        self._ctx, self._names = ctx, CallNames(self.aliases, self.fields)
        saved, self._lacking = read_settings(self.file) if self.file else ({}, [])
        projects = [await _project(world, folders)]
        if self.origin:
            there = [self.origin, *folders_above(self.origin, repository_top(self.origin))]
            projects.append(await _project(unconfined(world), there))
            folders += there
        handlers = Handlers(ctx, self.sandbox, self.notes, projects)
        self._dispatcher = Dispatcher(
            ctx, handlers, self.timeout, self.max_output, self._tell_later, folders, self.origin
        )
        ctx.effect(self._dispatcher.close)
        self.hooks = {event: [*self.hooks.get(event, ()), *saved.get(event, ())] for event in EVENTS}
        self._lifecycle = Lifecycle(ctx, self._dispatcher, self.hooks, self._tell)
        if not ctx.need(Agent).dry:
            self._lifecycle.listen()
            ctx.wrap(Decide, self._decide, order=Stage.HOOK)
            ctx.wrap(Turn, self._turn, order=Stage.HOOK)
            ctx.wrap(Step, self._step, order=Stage.FINAL)  # nothing may wait between the screening and the step
            ctx.wrap(ToolCall, self._tool, order=Stage.HOOK)
            ctx.wrap(Detour, self._detour, order=Stage.HOOK)
            ctx.provide(Hooks, self)
            ctx.on(Spawned, self._hand_down)

    def _hand_down(self, spawned: Spawned) -> None:
        """The child has read the file anew, and the agent may have changed it meanwhile."""
        if (child := spawned.child.get(Hooks)) and self.file and child.file == self.file:
            child.hooks.update(self.hooks)

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        self._stops, self._halt = 0, None
        if (why := await self._screen(turn.message)) is not None:
            raise Failure(f"a UserPromptSubmit hook blocked the prompt: {why}")
        await proceed(turn)

    def _check_matchers(self) -> None:
        """A guard with a mistyped matcher would otherwise look as if it were in force."""
        self._matchers_checked = True
        if self._lacking:
            warn(self._ctx, f"{self.file}: these events do not exist here: {', '.join(self._lacking)}")
        names = [*self._ctx.need(Toolbox).tools, *(alias.name for alias in self.aliases)]
        for event in TOOL_EVENTS:
            for group in self.hooks[event]:
                if "mcp" not in group.matcher and not any(map(group.matches, names)):  # a server may be down
                    hint = nearest(group.matcher, names)
                    warn(
                        self._ctx, f"the {event} matcher {group.matcher!r} fits no tool, so its hooks never run; {hint}"
                    )

    async def _screen(self, message: UserMessage) -> str | None:
        """Why the prompt may not be sent, or None."""
        if message.source != "user" or not message.text or self._is_child:
            return None
        answers = await self._fire("UserPromptSubmit", {"prompt": message.text})
        if stopped := [answer.why for answer in answers if answer.blocks or not answer.go_on]:
            self._halt = None
            return self._joined(stopped)
        self._tell(answers)
        return None

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        inbox = self._ctx.need(Inbox)
        if not (self._matchers_checked or self._is_child):  # not sooner: MCP servers list their tools for a step
            self._check_matchers()
        for message in inbox.waiting:  # what the user typed meanwhile; the list may grow
            if (why := await self._screen(message)) is not None:
                inbox.waiting.remove(message)
                raise Failure(f"a UserPromptSubmit hook blocked the message: {why}")
        self._batch = []
        reply = await proceed(step)
        if self._batch:
            self._tell(answers := await self._fire("PostToolBatch", {"tool_calls": self._batch}))
            if reasons := [answer.why for answer in answers if answer.blocks]:
                self._halt = self._joined(reasons)
        if not (reply.calls or inbox.urgent) and reply.finish == "stop":
            facts = {"stop_hook_active": self._stops > 0, "last_assistant_message": reply.text}
            answers = await self._fire("SubagentStop" if self._is_child else "Stop", facts)
            reasons = [answer.why for answer in answers if answer.blocks]
            if self._halt is not None or not reasons:
                return reply
            if (stops := self._stops + 1) > self.max_stops:
                raise LimitReached("hook", f"a Stop hook still blocks after plugins.hooks.max_stops={self.max_stops}")
            self._stops = stops
            inbox.post(UserMessage(self._note("stop", reasons), _SOURCE), urgent=True)
        if self._halt is not None:
            raise LimitReached("hook", f"a hook ended the turn: {self._halt}")
        return reply

    async def _tool(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        call, before = await self._cleared(call)
        if call.tool.is_named("ask_user") and self._ctx.get(Asker) is not None:
            self._lifecycle.notify("elicitation_dialog", str(call.arguments.get("question")))
        self._running[call.id] = call, (denials := list[Answer]())
        try:
            output = await proceed(call)
        except ToolError as error:
            if denials:
                raise ToolError(self._note("denied", [answer.why for answer in denials])) from error
            raise
        finally:
            self._running.pop(call.id, None)
        if self.hooks["PostToolBatch"] and not call.parent:
            self._batch.append((await self._names.about(call))[0] | {"tool_response": output.text})
        response = {"output": output.text, "stdout": output.text, "stderr": "", "success": True, **output.meta}
        if not output.is_error:
            after = await self._fire_for("PostToolUse", call, tool_response=response)
        else:
            was_denied = output.meta.get("cause") == "denied"
            after = denials if was_denied else await self._fire_for("PostToolUseFailure", call, error=output.text)
        notes = self._context(before + after) + [self._note("feedback", [a.why]) for a in after if a.blocks]
        return attrs.evolve(output, text="\n".join(filter(None, [output.text, *notes]))) if notes else output

    async def _decide(self, action: Decide, proceed: Callable[[Decide], Awaitable[ApprovalDecided]]) -> ApprovalDecided:
        request = action.request
        call, denials = self._running.get(request.call, (None, []))
        has_begun = request.call not in (self._ctx.get(UnstartedCalls) or ())
        if not call or (has_begun and call.tool.is_named("subagent")):  # the child asks, and not about this call
            return await proceed(action)
        answers = await self._fire_for("PermissionRequest", call)
        decisions = [answer.specific.decision for answer in answers if answer.specific.decision]
        denials += (refusing := [answer for answer in answers if answer.blocks or not answer.go_on])
        if reasons := [one.message for one in decisions if one.behavior == "deny" and one.interrupt]:
            self._halt = self._joined(reasons)
        if refusing or any(one.updated_input is None for one in decisions):  # other arguments are not what would run
            return self._ctx.need(Log).append(ApprovalDecided(request.call, request.action, not refusing, "hook"))
        return await proceed(action)

    async def _detour(self, detour: Detour, proceed: Callable[[Detour], Awaitable[None]]) -> None:
        await self._cleared(detour.call, may_update=False)
        await proceed(detour)

    async def _cleared(self, call: ToolCall, may_update: bool = True) -> tuple[ToolCall, list[Answer]]:
        """The call as it may run, and what the PreToolUse hooks said. Raises `ToolError` if it may not."""
        if self._halt is not None:
            raise ToolError(self._note("denied", [self._halt]))
        before = await self._fire_for("PreToolUse", call)
        if reasons := [answer.why for answer in before if answer.blocks or not answer.go_on]:
            self._ctx.need(Log).append(ApprovalDecided(call.id, call.describe(), False, "hook"))
            raise ToolError(self._note("denied", reasons))
        for answer in before:
            if may_update and answer.specific.updated_input is not None:
                try:
                    call = await self._names.updated(call, answer.specific.updated_input)
                except msgspec.DecodeError as error:
                    raise ToolError(self._note("bad_input", [str(error)])) from error
        if reasons := [answer.why for answer in before if answer.specific.permission_decision in ("ask", "defer")]:
            decision = await approved(self._ctx, Approval(call.id, call.describe(), self._note("ask", reasons)))
            if not decision.allowed:
                raise ToolError(self._note("nobody" if decision.by == "nobody" else "refused", reasons))
        return call, before

    async def _fire_for(self, event: str, call: ToolCall, **more: object) -> list[Answer]:
        if not self.hooks[event]:
            return []
        facts, names = await self._names.about(call)
        return await self._fire(event, facts | more, names)

    async def _fire(self, event: str, facts: dict[str, Any], names: Sequence[str] = ()) -> list[Answer]:
        answers = await self._dispatcher.fire(event, self.hooks[event], facts, names)
        if halts := [answer.stop_reason for answer in answers if not answer.go_on]:
            self._halt = self._joined(halts)
        return answers

    def _tell(self, answers: list[Answer]) -> None:
        for note in self._context(answers):
            self._ctx.need(Inbox).post(UserMessage(note, _SOURCE))

    def _tell_later(self, hook: Hook, answer: Answer) -> None:
        """What a hook in the background says reaches the model at its next step."""
        wakes = hook.async_rewake and answer.blocks
        for note in self._context([answer]) + [self._note("feedback", [answer.why])] * wakes:
            self._ctx.need(Inbox).post(UserMessage(note, _SOURCE), urgent=wakes)

    @property
    def _is_child(self) -> bool:
        """A subagent's prompts and stops are not the user's."""
        return self._ctx.need(Log).is_subagent

    def _context(self, answers: list[Answer]) -> list[str]:
        return [self._note("context", [text]) for a in answers if (text := a.specific.additional_context)]

    def _joined(self, texts: list[str]) -> str:
        return sendable("\n".join(head(text, self.max_output) for text in texts if text))

    def _note(self, name: str, texts: list[str]) -> str:
        return render(self.notes[name], text=self._joined(texts))
