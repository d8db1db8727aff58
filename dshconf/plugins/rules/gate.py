"""Checks each tool call against the rules before it runs, and asks where a rule or the sandbox's edge demands it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Awaitable, Callable

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.permissions.approval import Approval, Approver, approved
from dshconf.permissions.effective import ReadDenials
from dshconf.plugins.rules import worlds
from dshconf.plugins.rules.beyond import diff_of, need_of
from dshconf.plugins.rules.programs import Programs
from dshconf.plugins.rules.reading import Arguments, ParsedCall
from dshconf.plugins.rules.repository import Repository, RepositoryWrite
from dshconf.plugins.rules.rule import Rule, lies_in, parts_of, split_pattern
from dshconf.plugins.rules.tool_rules import ToolRules
from dshconf.session.events import ApprovalDecided, TurnStart
from dshconf.session.log import Log
from dshconf.toolbox import Detour, Output, ToolCall, ToolError
from dshconf.toolbox.denials import CallDenials
from dshconf.util.errors import ConfigError
from dshconf.util.settings import typed
from dshconf.util.text import render
from dshconf.world.base import World
from dshconf.world.repository import git_folder, starting_folders
from dshconf.world.sandbox.layout import from_above

_TAIL = 2000  # characters of a result in which a refusal by the sandbox is looked for


@attrs.define(kw_only=True, eq=False, repr=False, field_transformer=typed)
class Rules:
    """The row that allows, denies or asks about each call."""

    allow: list[Rule] = attrs.Factory(list)
    ask: list[Rule] = attrs.Factory(list)
    deny: list[Rule] = attrs.Factory(list)
    shipped: dict[str, Rule | None]  # ask rules that hold wherever there is a sandbox
    arguments: dict[str, Arguments]  # by tool; the last pattern that matches counts
    programs: Programs
    repository: dict[str, RepositoryWrite | None] = attrs.Factory(dict)  # commands that may write outside a subfolder
    marker: str = attrs.field(validator=attrs.validators.min_len(1))  # opens a command that asks to leave the sandbox
    blocked: list[str]  # output that suggests the sandbox was in the way
    offline: list[str]  # the same, while the network is off
    notes: dict[str, str]
    _ctx: Context = attrs.field(init=False)
    _tools: dict[tuple[str, str], ToolRules] = attrs.field(init=False, factory=dict)
    _enclosing: Repository = attrs.field(init=False)
    _narrowed: dict[World, World] = attrs.field(init=False, factory=dict)  # in this turn
    _shells: dict[tuple[str, World], World] = attrs.field(init=False, factory=dict)  # where each tool's shell last ran

    async def mount(self, ctx: Context) -> None:
        ctx.need(Log)
        self._ctx, self._enclosing = ctx, await Repository.of(ctx)
        world = ctx.need(World)
        await self._extend_to_repository(world, self._enclosing.top)
        if world.policy.mode != "full-access":
            await self.without_denied(world)  # refuses now what the sandbox cannot hide
        ctx.on(TurnStart, lambda _: self._narrowed.clear())
        ctx.wrap(ToolCall, self._guard, order=Stage.GUARD)
        ctx.wrap(Detour, self._detour, order=Stage.GUARD)
        ctx.provide(CallDenials, self)
        ctx.provide(ReadDenials, self)

    async def _extend_to_repository(self, world: World, top: str) -> None:
        """What guards a repository does so from its subfolders and in its worktrees too."""
        levels, relative = len(parts_of(world.workspace)) - len(parts_of(top)), posixpath.relpath
        for rules in (self.ask, self.deny):
            rules += [wider for rule in rules for wider in rule.from_above(levels) if wider not in rules]
        hidden = [] if world.policy.mode == "full-access" else [*world.policy.hidden]
        hidden += [relative(path, world.workspace) for path in from_above(hidden, world.workspace, top)]
        closed = [rule for rule in self.deny if not rule.write]
        closed += [Rule(path=f"./{path}") for path in hidden if not path.startswith(("/", "~"))]
        holders = [relative(folder, world.workspace) for folder in await starting_folders(world, top)]
        self.deny += [copy for rule in closed for copy in rule.in_worktrees(holders, relative(world.workspace, top))]
        if (git := await git_folder(world, top)) != f"{world.workspace}/.git":
            for name, rule in [*self.shipped.items()]:
                if rule and rule.covers == ".git":
                    self.shipped[f"{name} {git}"] = msgspec.structs.replace(rule, covers=git)

    async def unreadable(self) -> Callable[[str], bool] | None:
        return await self._covered_by([rule for rule in self.deny if rule.only_path and not rule.write])

    async def uncleared(self, call: ToolCall) -> Callable[[str], bool] | None:
        rules = self._rules_for(call)
        reading = ParsedCall(call, rules.arguments, self.programs)
        guards = [
            rule for rule in (*rules.deny, *rules.ask) if rule.path and not (rule.write or rule.command or rule.url)
        ]
        return await self._covered_by([rule for rule in guards if not await reading.matches(rule, reading.parts[-1])])

    async def _covered_by(self, rules: list[Rule]) -> Callable[[str], bool] | None:
        patterns = [split_pattern(rule.path) for rule in rules]
        places = [(await self._ctx.need(World).resolve(start), wild) for start, wild in patterns]
        return (lambda path: any(lies_in(path, *place) for place in places)) if places else None

    def _rules_for(self, call: ToolCall) -> ToolRules:
        tool = call.tool
        kind = next((kind for name, kind in reversed(self.arguments.items()) if tool.is_named(name)), Arguments())
        like = kind.like if call.arguments.get(kind.command) else ""
        if (tool.name, like) not in self._tools:
            lists = (
                [r for r in rules if r and (tool.is_named(r.tool or "*") or r.tool.lower() == like)]
                for rules in (self.allow, self.ask, self.deny, self.shipped.values())
            )
            self._tools[tool.name, like] = ToolRules(kind, *lists)
        return self._tools[tool.name, like]

    def _note(self, name: str, **values: object) -> str:
        return render(self.notes[name], marker=self.marker, **values)

    async def _guard(self, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Output]]) -> Output:
        rules, given = self._rules_for(call), call.world
        if given.policy.mode == "full-access":
            if not (rules.ask or rules.deny):
                return await proceed(call)
            rules = attrs.evolve(rules, shipped=[])
        try:
            reading = await self._read(call, rules)
        except RecursionError:
            raise ToolError(self._note("too_deep")) from None
        try:
            reasons = await self._judge(reading, rules)
            if await self._open_repository(reading, given):
                held, reading = reading.held, await self._read(call, rules)
                reading.held = held + reading.held
            cleared = await self._clear(reading, reasons)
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

    async def _read(self, call: ToolCall, rules: ToolRules) -> ParsedCall:
        """The call in the world that it runs in unless it is granted more."""
        given, world = call.world, await self.usual_world(call.world)
        reading = ParsedCall(
            call if world is given else attrs.evolve(call, world=world), rules.arguments, self.programs
        )
        if rules.arguments.shell:
            old, self._shells[call.tool.name, given] = self._shells.get((call.tool.name, given), world), world
            if old is not world:
                await reading.move_shell(old)
                reading.held = "\n".join(filter(None, [reading.held, self._note("moved")]))
        if reading.command and any(rules.about(part).is_unsettled(part, self.programs) for part in reading.parts):
            await reading.settle()
        return reading

    async def usual_world(self, given: World) -> World:
        if given.policy.mode == "full-access":
            return given
        return await self.without_denied(self._enclosing.opened(given) if self._enclosing.is_open else given)

    async def without_denied(self, world: World) -> World:
        if self.deny and world not in self._narrowed:
            self._narrowed[world] = await worlds.without_denied(world, self.deny)
        return self._narrowed.get(world, world)

    async def _judge(self, reading: ParsedCall, all_rules: ToolRules) -> list[str]:
        """The rules' reasons to ask. Raises `ToolError` if one denies the call."""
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
        if allowed_by and not reasons:
            log.append(ApprovalDecided(call.id, _action(reading), True, f"allow rule ({allowed_by})"))
        return reasons

    async def _open_repository(self, reading: ParsedCall, given: World) -> bool:
        """Ask for the rest of the repository if the call needs it. Returns whether it was opened."""
        repository, reaches = self._enclosing, [*filter(None, self.repository.values())]
        if repository.is_open or not reading.arguments.may_widen or self._leaves(reading):
            return False
        if not await repository.is_needed_by(reading, reaches):
            return False
        try:
            opened = await self.without_denied(repository.opened(given))
        except ConfigError as error:
            raise ToolError(self._note("no_repository", top=repository.top, problem=str(error))) from None
        reason = self._note("repository", action=_action(reading)[:_TAIL])
        await self._ask(Approval(reading.call.id, repository.action, reason, await diff_of(reading, opened)))
        repository.remember_if_always()
        return True

    def _leaves(self, reading: ParsedCall) -> bool:
        return reading.command.lstrip().startswith(self.marker)

    async def _clear(self, reading: ParsedCall, reasons: list[str]) -> ToolCall:
        """The call as it may run, in a wider world if it needs one. Raises `ToolError` if it may not."""
        call, mode, action = reading.call, reading.call.world.policy.mode, ""
        acts_outside = not (reading.arguments.confined or call.tool.is_read_only(call.arguments))
        if mode == "read-only" and (self._leaves(reading) or acts_outside):
            self._ctx.need(Log).append(ApprovalDecided(call.id, _action(reading), False, "read-only mode"))
            raise ToolError(self._note("read_only"))
        may_widen = mode != "full-access" and reading.arguments.may_widen
        if may_widen and (need := await need_of(reading, self._leaves(reading))):
            reasons = [*reasons, *(self._note(name, folders=paths) for name, paths in need.notes.items())]
            world, action = need.world if "leave" in need.notes else await self.without_denied(need.world), need.action
            call = reading.running(action, world) if reading.command else attrs.evolve(call, world=world)
        if reasons:
            reason, diff = " ".join(dict.fromkeys(reasons)), await diff_of(reading, call.world)
            folder = "" if action else await reading.folder()  # a wider world's action begins with its `cd`
            await self._ask(Approval(call.id, action or _action(reading), reason, diff, folder))
        return call

    async def _ask(self, request: Approval) -> None:
        decision = await approved(self._ctx, request)
        if not decision.allowed:
            raise ToolError(self._note("nobody" if decision.by == "nobody" else "refused", reason=request.reason))

    def _afterword(self, reading: ParsedCall, cleared: ToolCall, output: Output) -> str:
        world = reading.call.world
        if cleared.world is not world:
            return self._note("apart") if reading.arguments.shell else ""
        if reading.command and world.policy.mode == "workspace-write" and self._ctx.get(Approver) is not None:
            signs = self.blocked + ([] if world.policy.network else self.offline)
            if signs and re.search("|".join(map(re.escape, signs)), output.text[-_TAIL:], re.IGNORECASE):
                return self._note("hint")
        return ""


async def _changes_nothing(reading: ParsedCall) -> bool:
    """Whether the sandbox leaves the call no file of the user's to write. Some sandboxes share the host's /tmp."""
    world = reading.call.world
    if world.policy.mode != "read-only" or not reading.arguments.confined:
        return False
    return world.temp == "/tmp" or not await world.may_write("/tmp")


def _action(reading: ParsedCall) -> str:
    return reading.command or reading.call.describe()
