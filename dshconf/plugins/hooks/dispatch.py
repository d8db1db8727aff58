"""Runs the hooks that an event calls for, logs each run, and decides what a failure means."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.permissions.effective import planning
from dshconf.plugins.hooks.conditions import holds
from dshconf.plugins.hooks.convention import GUARDS, Answer, Group, Hook
from dshconf.plugins.hooks.handlers import CannotStart, Handlers
from dshconf.plugins.notices import warn
from dshconf.session.events import Event, EventDisplay
from dshconf.session.log import Log
from dshconf.util.secrets import head
from dshconf.util.text import first_line, sendable
from dshconf.util.threads import cancel_and_wait
from dshconf.world.base import World

LAST_SECONDS = 5  # that hooks in the background get to finish when the session closes


class HookRan(Event, tag="hook/result"):
    """One run of a hook."""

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


@attrs.define(eq=False)
class Dispatcher:
    """Gives the answers of the hooks that are waited for. Those of the others go to `later`."""

    ctx: Context
    handlers: Handlers
    timeout: float
    max_output: int
    later: Callable[[Hook, Answer], None]
    folders: list[str]  # in which a condition's relative path starts
    origin: str | None  # a path in the workspace stands for the same one there too
    _background: set[asyncio.Task[object]] = attrs.Factory(set)

    async def fire(self, event: str, groups: list[Group], facts: dict[str, Any], names: Sequence[str]) -> list[Answer]:
        """Run the hooks whose matcher fits one of `names`, in order, each once."""
        if not groups:
            return []
        log, world = self.ctx.need(Log), self.ctx.need(World)
        hooks: list[Hook] = []
        folders = ["."] if event == "PermissionRequest" else self.folders  # it may allow, so it is not widened
        for hook in (hook for group in groups if not names or any(map(group.matches, names)) for hook in group.hooks):
            given, condition = facts.get("tool_input"), hook.condition
            fits = not condition or (
                given is not None and await holds(condition, names, given, world, folders, self.origin)
            )
            if fits and hook not in hooks:
                hooks.append(hook)
        mode = "bypassPermissions" if world.policy.mode == "full-access" else "default"
        facts = facts | {
            "session_id": log.id,
            "transcript_path": str(log.path or ""),
            "cwd": world.workspace,
            "permission_mode": "plan" if planning(self.ctx) else mode,
            "hook_event_name": event,
        }
        answers = []
        for hook in hooks:
            if event == "Notification":
                hook = msgspec.structs.replace(hook, in_background=True)
            if hook.in_background or hook.async_rewake:
                self.in_background(self._run_later(event, hook, facts))
            else:
                answers.append(await self._run(event, hook, facts))
        return answers

    def in_background(self, work: Coroutine[Any, Any, object]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    async def close(self) -> None:
        if tasks := list(self._background):
            try:
                await asyncio.wait(tasks, timeout=LAST_SECONDS)
            finally:
                await cancel_and_wait(*tasks)

    async def _run_later(self, event: str, hook: Hook, facts: dict[str, Any]) -> None:
        self.later(hook, await self._run(event, hook, facts, is_awaited=False))

    async def _run(self, event: str, hook: Hook, facts: dict[str, Any], is_awaited: bool = True) -> Answer:
        log, seconds = self.ctx.need(Log), hook.timeout or self.timeout
        try:
            async with asyncio.timeout(seconds):
                answer = await self.handlers.answer(event, hook, facts)
        except (ValueError, OSError) as error:
            problem = f"no answer in {seconds:g} s" if isinstance(error, TimeoutError) else error
            is_guard = event in GUARDS and isinstance(error, CannotStart)
            is_strict = hook.on_failure == "block" if hook.on_failure else is_guard
            if is_strict and is_awaited and not event.endswith("Stop"):
                reason = f"{hook.label} failed, and so blocks ({problem})"
                answer = Answer(decision="block", reason=reason, system_message=reason)
            else:
                answer = Answer(system_message=f"{hook.label} failed, and blocks nothing ({problem})")
        await log.secrets.update(f"{answer.system_message} {answer.why} {answer.specific.additional_context}")
        message = sendable(head(answer.system_message, self.max_output))
        if (ran := log.append(HookRan(event, hook.label, answer.blocks and is_awaited, message))).message:
            warn(self.ctx, f"{event} hook: {ran.message}")
        return answer
