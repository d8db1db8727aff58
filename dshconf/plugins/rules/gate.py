"""Checks each tool call against the rules before it runs, and asks where a rule or the sandbox's edge demands it."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable

import attrs

from dshconf.kernel import Context, Stage
from dshconf.permissions.approval import Approval, Approver, approved
from dshconf.plugins.rules import worlds
from dshconf.plugins.rules.programs import Programs
from dshconf.plugins.rules.reading import Arguments, Reading
from dshconf.plugins.rules.rule import Rule, lies_in, split_pattern
from dshconf.plugins.rules.shell import UNKNOWN, Part
from dshconf.session.events import ApprovalDecided
from dshconf.session.log import Log
from dshconf.toolbox import Detour, Output, ToolCall, ToolError
from dshconf.toolbox.denials import Denials
from dshconf.util.settings import typed
from dshconf.util.text import render
from dshconf.world.base import World

_TAIL = 2000  # characters of a result in which a refusal by the sandbox is looked for


@attrs.frozen
class _ToolRules:
    arguments: Arguments
    allow: list[Rule]
    ask: list[Rule]
    deny: list[Rule]
    shipped: list[Rule]
    _by_program: dict[str, _ToolRules] = attrs.field(init=False, factory=dict)

    def about(self, part: Part) -> _ToolRules:
        """Without the rules for other programs."""
        if (program := "".join(part.words[:1])) not in self._by_program:
            lists = (
                [rule for rule in rules if not rule.command or rule.names_program(program)]
                for rules in (self.allow, self.ask, self.deny, self.shipped)
            )
            self._by_program[program] = _ToolRules(self.arguments, *lists)
        return self._by_program[program]


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class Rules:
    allow: list[Rule] = attrs.Factory(list)
    ask: list[Rule] = attrs.Factory(list)
    deny: list[Rule] = attrs.Factory(list)
    shipped: dict[str, Rule | None]  # ask rules that hold wherever there is a sandbox
    arguments: dict[str, Arguments]  # by tool; the last pattern that matches counts
    programs: Programs
    marker: str = attrs.field(validator=attrs.validators.min_len(1))  # opens a command that asks to leave the sandbox
    blocked: list[str]  # output that suggests the sandbox was in the way
    offline: list[str]  # the same, while the network is off
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _tools: dict[tuple[str, str], _ToolRules] = attrs.field(init=False, factory=dict)
    _denied: dict[str, bool] | None = attrs.field(init=False, default=None)
    _narrowed: dict[World, World] = attrs.field(init=False, factory=dict)

    def mount(self, ctx: Context) -> None:
        ctx.need(Log)
        self._ctx = ctx
        ctx.wrap(ToolCall, self._guard, order=Stage.GUARD)
        ctx.wrap(Detour, self._detour, order=Stage.GUARD)
        ctx.provide(Denials, self)

    async def unreadable(self) -> Callable[[str], bool] | None:
        return await self._covered_by([rule for rule in self.deny if rule.only_path and not rule.write])

    async def uncleared(self, call: ToolCall) -> Callable[[str], bool] | None:
        rules = self._rules_for(call)
        reading = Reading(call, rules.arguments, self.programs)
        guards = [
            rule for rule in (*rules.deny, *rules.ask) if rule.path and not (rule.write or rule.command or rule.url)
        ]
        return await self._covered_by([rule for rule in guards if not await reading.matches(rule, reading.parts[-1])])

    async def _covered_by(self, rules: list[Rule]) -> Callable[[str], bool] | None:
        patterns = [split_pattern(rule.path) for rule in rules]
        places = [(await self._ctx.need(World).resolve(start), wild) for start, wild in patterns]
        return (lambda path: any(lies_in(path, *place) for place in places)) if places else None

    def _rules_for(self, call: ToolCall) -> _ToolRules:
        tool = call.tool
        kind = next((kind for name, kind in reversed(self.arguments.items()) if tool.is_named(name)), Arguments())
        like = kind.like if call.arguments.get(kind.command) else ""
        if (tool.name, like) not in self._tools:
            lists = (
                [r for r in rules if r and (tool.is_named(r.tool or "*") or r.tool.lower() == like)]
                for rules in (self.allow, self.ask, self.deny, self.shipped.values())
            )
            self._tools[tool.name, like] = _ToolRules(kind, *lists)
        return self._tools[tool.name, like]

    def _note(self, name: str, **values: object) -> str:
        return render(self.notes[name], marker=self.marker, **values)

    async def _guard(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        rules, mode = self._rules_for(call), call.world.policy.mode
        if mode == "full-access":
            if not (rules.ask or rules.deny):
                return await proceed(call)
            rules = attrs.evolve(rules, shipped=[])
        elif self.deny:
            call = attrs.evolve(call, world=await self._without_denied(call.world))
        try:
            reading = Reading(call, rules.arguments, self.programs)
            if reading.command and any(self._is_unsettled(part, rules.about(part)) for part in reading.parts):
                await reading.settle()
        except RecursionError:
            raise ToolError(self._note("too_deep")) from None
        try:
            cleared = await self._clear(reading, rules)
        except ToolError as error:
            raise ToolError("\n".join(filter(None, [str(error), reading.held]))) from None
        output = await proceed(cleared)
        lines = [reading.held, output.text, self._afterword(reading, cleared, output)]
        return attrs.evolve(output, text="\n".join(filter(None, lines))) if lines[0] or lines[2] else output

    async def _detour(self, detour: Detour, proceed: Callable[[Detour], Awaitable[None]]) -> None:
        async def cleared(call: ToolCall) -> Output:
            await proceed(detour)
            return Output("")

        await self._guard(detour.call, cleared)

    async def _without_denied(self, world: World) -> World:
        if self._denied is None:
            self._denied = await worlds.denied_paths(world, self.deny)
        if world not in self._narrowed:
            self._narrowed[world] = await worlds.narrowed(world, self._denied)
        return self._narrowed[world]

    def _is_unsettled(self, part: Part, rules: _ToolRules) -> bool:
        """Whether the verdict could turn on the shell's folder or variables, which cost a round trip to learn."""
        if any(UNKNOWN in word or ".." in word for word in (*part.words[:1], *part.writes)):
            return True
        vague = any(UNKNOWN in word for word in part.words)
        for rule in (*rules.deny, *rules.ask, *rules.allow, *rules.shipped):
            if not rule.command:
                if rule.path:
                    return True
            elif vague or ((rule.path or rule.covers) and rule.matches_command(part.words, self.programs, False)):
                return True
        return False

    async def _clear(self, reading: Reading, all_rules: _ToolRules) -> ToolCall:
        """The call as it may run. Raises `ToolError` if it may not."""
        call, log = reading.call, self._ctx.need(Log)
        reasons: list[str] = []
        allowed_by = None
        for part in reading.parts:
            rules = all_rules.about(part)
            for rule in rules.deny:
                if await reading.matches(rule, part):
                    log.append(ApprovalDecided(call.id, _action(reading), False, f"deny rule ({rule})"))
                    raise ToolError(self._note("denied", rule=str(rule), reason=rule.reason))
            allows = [rule for rule in rules.allow if await reading.matches(rule, part, strict=True)]
            allowed_by = allows[0] if allows else allowed_by
            lifted, narrowly = bool(allows), any(rule.narrow for rule in allows)
            asks = [rule for rule in rules.ask if rule.narrow or not narrowly] + ([] if lifted else rules.shipped)
            for rule in asks:
                if await reading.matches(rule, part) and not (rule.local and await _changes_nothing(reading)):
                    reasons.append(rule.reason or self._note("ask", rule=str(rule)))
        cleared, action = call, ""
        if wider := await self._wider(reading):
            world, reason, action = wider
            reasons.append(reason)
            cleared = reading.running(action, world) if reading.command else attrs.evolve(call, world=world)
        if reasons:
            reason = " ".join(dict.fromkeys(reasons))
            decision = await approved(self._ctx, Approval(call.id, action or _action(reading), reason))
            if not decision.allowed:
                raise ToolError(self._note("nobody" if decision.by == "nobody" else "refused", reason=reason))
        elif allowed_by:
            log.append(ApprovalDecided(call.id, _action(reading), True, f"allow rule ({allowed_by})"))
        return cleared

    async def _wider(self, reading: Reading) -> tuple[World, str, str] | None:
        """The wider world that the call needs, why, and the action to approve."""
        call, world, leaves = reading.call, reading.call.world, reading.command.lstrip().startswith(self.marker)
        acts_outside = not (reading.arguments.confined or call.tool.is_read_only(call.arguments))
        if (leaves or acts_outside) and world.policy.mode == "read-only":
            self._ctx.need(Log).append(ApprovalDecided(call.id, _action(reading), False, "read-only mode"))
            raise ToolError(self._note("read_only"))
        if world.policy.mode != "workspace-write" or not reading.arguments.confined:
            return None
        if not (leaves or await reading.refused_writes()):
            return None
        await reading.settle()
        paths = await reading.refused_writes()
        if not reading.command:
            wider = await worlds.widened(world, paths)
            return (wider, self._note("write"), f"write {', '.join(paths)}") if wider else None
        if not leaves:
            if not paths:
                return None
            folders = sorted({await worlds.existing_folder(world, path) for path in paths})
            if wider := await worlds.widened(world, folders):
                return wider, self._note("write_in", folders=folders), reading.carried_to(wider)
        wider = worlds.unconfined(world)
        return wider, self._note("leave"), reading.carried_to(wider)

    def _afterword(self, reading: Reading, cleared: ToolCall, output: Output) -> str:
        world = reading.call.world
        if cleared.world is not world:
            return self._note("apart") if reading.arguments.shell else ""
        if reading.command and world.policy.mode == "workspace-write" and self._ctx.get(Approver) is not None:
            signs = self.blocked + ([] if world.policy.network else self.offline)
            if signs and re.search("|".join(map(re.escape, signs)), output.text[-_TAIL:], re.IGNORECASE):
                return self._note("hint")
        return ""


async def _changes_nothing(reading: Reading) -> bool:
    """Whether the sandbox leaves the call no file of the user's to write. Some sandboxes share the host's /tmp."""
    world = reading.call.world
    if world.policy.mode != "read-only" or not reading.arguments.confined:
        return False
    return world.temp == "/tmp" or not await world.may_write("/tmp")


def _action(reading: Reading) -> str:
    return reading.command or reading.call.describe()
