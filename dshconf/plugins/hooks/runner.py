"""Runs the user's hooks at the agent's actions, and obeys what they answer."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs
import msgspec

from dshconf.agent import Agent, Turn
from dshconf.kernel import Context, Stage
from dshconf.loop import Inbox, LimitReached, Step
from dshconf.permissions.approval import Approval, approved
from dshconf.permissions.effective import planning
from dshconf.plugins.hooks.convention import EVENTS, Answer, Group, Hook, read_settings
from dshconf.plugins.notices import warn
from dshconf.plugins.rules.worlds import unconfined
from dshconf.session.events import ApprovalDecided, AssistantMessage, Event, EventDisplay, UserMessage
from dshconf.session.log import Log
from dshconf.toolbox import Detour, Output, ToolCall, ToolError
from dshconf.util.errors import Failure, nearest
from dshconf.util.secrets import head
from dshconf.util.text import first_line, render, sendable
from dshconf.world.base import World, run

_SOURCE = "hook"


class HookRan(Event, tag="hook/result"):
    event: str
    command: str
    blocked: bool = False
    message: str = ""  # for the user: why it failed, or its `systemMessage`

    def event_display(self) -> EventDisplay:
        if not (self.blocked or self.message):
            return EventDisplay(hidden=True)
        outcome, tone = ("blocked", "bad") if self.blocked else ("reported", "warn")
        title = ": ".join(filter(None, [self.event, f"{first_line(self.command, 100)} {outcome}", self.message]))
        return EventDisplay("hook", title, tone=tone, quiet=not self.blocked)  # a message also comes as a warning


class Alias(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tool: str
    name: str
    when: dict[str, str] = {}  # arguments that the call must have


@attrs.define(kw_only=True, eq=False)
class Hooks:
    hooks: dict[str, list[Group]] = attrs.field(factory=dict)  # by event
    file: str | None = None  # a settings file with more
    sandbox: bool = False
    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    max_output: int = attrs.field(validator=attrs.validators.gt(0))  # characters that one hook may tell the model
    max_stops: int  # how often Stop hooks may send the model back to work in one turn
    aliases: list[Alias]  # what Claude Code calls our tools
    fields: dict[str, str]  # and their arguments
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _stops: int = attrs.field(init=False, default=0)
    _halt: str | None = attrs.field(init=False, default=None)  # why a hook wants the turn to end

    @hooks.validator
    def _known_events(self, _: object, hooks: dict[str, list[Group]]) -> None:
        for event in hooks:
            if event not in EVENTS:
                raise ValueError(f"there is no hook event {event}; {nearest(event, EVENTS)}")

    def mount(self, ctx: Context) -> None:
        ctx.need(Log), ctx.need(World)
        self._ctx = ctx
        saved = read_settings(self.file) if self.file else {}
        self.hooks = {event: [*self.hooks.get(event, ()), *saved.get(event, ())] for event in EVENTS}
        if not ctx.need(Agent).dry:
            ctx.wrap(Turn, self._turn, order=Stage.HOOK)
            ctx.wrap(Step, self._step, order=Stage.FINAL)  # nothing may wait between the screening and the step
            ctx.wrap(ToolCall, self._tool, order=Stage.HOOK)
            ctx.wrap(Detour, self._detour, order=Stage.HOOK)

    async def _turn(self, turn: Turn, proceed: Callable[[Turn], Awaitable[None]]) -> None:
        self._stops, self._halt = 0, None
        if (why := await self._screen(turn.message)) is not None:
            raise Failure(f"a UserPromptSubmit hook blocked the prompt: {why}")
        await proceed(turn)

    async def _screen(self, message: UserMessage) -> str | None:
        """Why the prompt may not be sent, or None."""
        if message.source != "user" or not message.text or self._is_child:
            return None
        answers = await self._fire("UserPromptSubmit", {"prompt": message.text})
        if stopped := [answer.why for answer in answers if answer.blocks or not answer.go_on]:
            self._halt = None
            return self._joined(stopped)
        for note in self._context(answers):
            self._ctx.need(Inbox).post(UserMessage(note, _SOURCE))
        return None

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        inbox = self._ctx.need(Inbox)
        for message in inbox.waiting:  # what the user typed meanwhile; the list may grow
            if (why := await self._screen(message)) is not None:
                inbox.waiting.remove(message)
                raise Failure(f"a UserPromptSubmit hook blocked the message: {why}")
        reply = await proceed(step)
        if not (reply.calls or inbox.urgent or self._is_child) and reply.finish == "stop":
            facts = {"stop_hook_active": self._stops > 0, "last_assistant_message": reply.text}
            reasons = [answer.why for answer in await self._fire("Stop", facts) if answer.blocks]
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
        output = await proceed(call)
        response = {"output": output.text, "stdout": output.text, "stderr": "", "success": True, **output.meta}
        after = [] if output.is_error else await self._fire_for("PostToolUse", call, tool_response=response)
        notes = self._context(before + after) + [self._note("feedback", [a.why]) for a in after if a.blocks]
        return attrs.evolve(output, text="\n".join(filter(None, [output.text, *notes]))) if notes else output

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
                call = await self._updated(call, answer.specific.updated_input)
        if reasons := [answer.why for answer in before if answer.specific.permission_decision == "ask"]:
            decision = await approved(self._ctx, Approval(call.id, call.describe(), self._note("ask", reasons)))
            if not decision.allowed:
                raise ToolError(self._note("nobody" if decision.by == "nobody" else "refused", reasons))
        return call, before

    async def _updated(self, call: ToolCall, given: dict[str, Any]) -> ToolCall:
        """A hook may answer in either spelling, and may echo the other one unchanged."""
        shown, own = await self._input(call), {alias: name for name, alias in self.fields.items()}
        changed = {
            own[key] if own.get(key) in call.arguments else key: value
            for key, value in given.items()
            if value != shown.get(key)
        }
        arguments = {name: changed.get(name, value) for name, value in call.arguments.items()}
        try:
            return attrs.evolve(call, arguments=call.tool.parse(msgspec.json.encode(arguments, enc_hook=str).decode()))
        except msgspec.DecodeError as error:
            raise ToolError(self._note("bad_input", [str(error)])) from error

    async def _input(self, call: ToolCall) -> dict[str, Any]:
        given = {name: value for name, value in call.arguments.items() if value is not None}
        more = {self.fields[name]: value for name, value in given.items() if name in self.fields}
        if "file_path" in more:
            more["file_path"] = await call.world.resolve(str(more["file_path"]))
        return more | given

    async def _fire_for(self, event: str, call: ToolCall, **more: object) -> list[Answer]:
        if not self.hooks[event]:
            return []
        names = [
            alias.name
            for alias in self.aliases
            if call.tool.is_named(alias.tool) and all(call.arguments.get(k) == v for k, v in alias.when.items())
        ] + [call.tool.name]
        facts = {"tool_name": names[0], "tool_input": await self._input(call), "tool_use_id": call.id}
        return await self._fire(event, facts | more, names)

    async def _fire(self, event: str, facts: dict[str, Any], names: Sequence[str] = ()) -> list[Answer]:
        """Run an event's hooks in order, each once."""
        log, world = self._ctx.need(Log), self._ctx.need(World)
        groups = [group for group in self.hooks[event] if not names or any(map(group.matches, names))]
        mode = "bypassPermissions" if world.policy.mode == "full-access" else "default"
        common = {
            "session_id": log.id,
            "transcript_path": str(log.path or ""),
            "cwd": world.workspace,
            "permission_mode": "plan" if planning(self._ctx) else mode,
            "hook_event_name": event,
        }
        hooks = dict.fromkeys(hook for group in groups for hook in group.hooks)
        return [await self._run(event, hook, msgspec.json.encode(common | facts, enc_hook=str)) for hook in hooks]

    async def _run(self, event: str, hook: Hook, stdin: bytes) -> Answer:
        world, seconds = self._ctx.need(World), hook.timeout or self.timeout
        world = world if self.sandbox else unconfined(world)
        env = dict.fromkeys(("CLAUDE_PROJECT_DIR", "DSHCONF_WORKSPACE"), world.workspace)
        try:
            async with asyncio.timeout(seconds):
                done = await run(world, ["bash", "-c", hook.command], stdin + b"\n", env=env)
            stdout, stderr = (data.decode("utf-8-sig", "replace").strip() for data in (done.stdout, done.stderr))
            answer = Answer.of(event, done.status, stdout, stderr)
        except (ValueError, OSError) as error:
            problem = f"no answer in {seconds:g} s" if isinstance(error, TimeoutError) else error
            answer = Answer(system_message=f"{hook.command} failed, and blocks nothing ({problem})")
        secrets = self._ctx.need(Log).secrets
        await secrets.update(f"{answer.system_message} {answer.why} {answer.specific.additional_context}")
        message = secrets.mask(self._joined([answer.system_message]))
        self._ctx.need(Log).append(HookRan(event, hook.command, answer.blocks, message))
        if message:
            warn(self._ctx, f"{event} hook: {message}")
        if not answer.go_on:
            self._halt = self._joined([answer.stop_reason])
        return answer

    @property
    def _is_child(self) -> bool:
        """A subagent's prompts and stops are not the user's."""
        parent = self._ctx.need(Log).parent
        return parent is not None and parent.relation == "subagent"

    def _context(self, answers: list[Answer]) -> list[str]:
        return [self._note("context", [text]) for a in answers if (text := a.specific.additional_context)]

    def _joined(self, texts: list[str]) -> str:
        return sendable("\n".join(head(text, self.max_output) for text in texts if text))

    def _note(self, name: str, texts: list[str]) -> str:
        return render(self.notes[name], text=self._joined(texts))
