"""The `run_code` tool."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.loop import Step
from dshconf.plugins.briefing.briefing import Briefing
from dshconf.plugins.code_mode import catalog
from dshconf.plugins.code_mode.results import Results
from dshconf.plugins.code_mode.script import LONGEST_REQUEST, Script, ScriptLimits, Stopped
from dshconf.session.events import AssistantMessage
from dshconf.session.log import Log
from dshconf.toolbox import CallDisplay, Output, PartialOutput, Tool, Toolbox, ToolCall, ToolError, ToolProgress
from dshconf.toolbox.denials import CallDenials
from dshconf.tools.clip import Clip
from dshconf.tools.command_output import CommandOutput, new_clip
from dshconf.tools.screen import without_codes
from dshconf.util.live_output import LiveOutput
from dshconf.util.settings import typed
from dshconf.util.text import render
from dshconf.world.base import OtherMachine, Process, World

_RUNTIME_NOTES = ("no_programs", "no_network", "no_writing", "guarded", "too_large")
_LAUNCH = """import sys
runtime, too_old = sys.argv.pop(), sys.argv.pop()
exec(runtime) if sys.version_info >= (3, 8) else sys.exit(too_old)"""
_DESCRIBED, _NAMED = 5, 100  # the matches of a search that are given in full, and by name


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class RunCode(Tool):
    """The tool that runs a Python script, in which the other tools are functions."""

    read_only = True  # the script itself changes nothing, and each call that it makes is judged on its own

    python: str
    limits: ScriptLimits
    max_output: int = attrs.field(validator=attrs.validators.gt(1))  # characters
    on_demand: list[str]  # tools that only scripts get, once their schemas take more than `max_offered` bytes
    max_offered: int
    _ctx: Context = attrs.field(init=False)
    _toolbox: Toolbox = attrs.field(init=False)
    _results: Results = attrs.field(init=False)
    _briefing: Briefing = attrs.field(init=False)
    _mounted: list[Tool] | None = attrs.field(init=False, default=None)  # at the last step

    def mount(self, ctx: Context) -> None:
        self._ctx, self._toolbox = ctx, ctx.need(Toolbox)
        super().mount(ctx)
        self._results = Results(ctx, render(self.notes.get("cut", "")))  # a stored config may lack it
        self._briefing = Briefing(self._unoffered, self._introduction)
        self._briefing.mount(ctx, rank=4)
        ctx.wrap(Step, self._step, order=Stage.PREPARE + 1)  # once the MCP servers have listed their tools

    def may_overlap(self, arguments: dict[str, Any]) -> bool:
        return False

    def call_display(self, arguments: dict[str, Any]) -> CallDisplay:
        return CallDisplay("execute", code={"code": "python"})

    @property
    def _functions(self) -> dict[str, Tool]:
        tools = self._toolbox.tools
        return catalog.by_identifier({name: tool for name, tool in tools.items() if not isinstance(tool, RunCode)})

    async def __call__(self, call: ToolCall, code: str) -> Output:
        functions, denials, printed = self._functions, self._ctx.get(CallDenials), new_clip(self._ctx, self.max_output)
        is_guarded = await denials.uncleared(call) if denials else None
        secrets = self._ctx.need(Log).secrets
        live = LiveOutput(secrets, lambda text: self._ctx.emit(ToolProgress(call.id, text)), without_codes)

        def on_output(data: bytes) -> None:
            printed.add(data)
            live.add(data)

        world = _unable_to_change(call.world)
        setup = {
            "code": code,
            "functions": {identifier: tool.name for identifier, tool in functions.items()},
            "temp": world.temp,
            "guarded": is_guarded is not None,
            "parallel": self._toolbox.parallel,
            "longest": LONGEST_REQUEST,
            "notes": {name: self.note(name, temp=world.temp, limit=LONGEST_REQUEST) for name in _RUNTIME_NOTES},
        }
        script = Script(
            process=await self._start(world),
            limits=self.limits,
            tools={tool.name: tool for tool in functions.values()},
            call=functools.partial(self._results.call, call),
            describe=self._describe,
            is_guarded=is_guarded,
            on_output=on_output,
        )
        try:
            with contextlib.closing(live):
                async with contextlib.AsyncExitStack() as stack:
                    stack.push_async_callback(script.process.close)
                    status = await script.run(setup)
        except Stopped as stop:
            ending = self.note("stopped", why=stop.why, limits=self.limits, calls=script.calls)
            cause = "timeout" if stop.why in ("compute", "seconds") else "failed"
            return Output(await self._shown(printed, ending), True, script.images, {"cause": cause})
        except BaseException:
            self._ctx.emit(PartialOutput(call.id, await self._shown(printed)))
            raise
        ending = self.note("failed", status=status, calls=script.calls) if status else ""
        return Output(await self._shown(printed, ending), bool(status), script.images, {"exit_code": status})

    async def _start(self, world: World) -> Process:
        runtime = (resources.files(__package__) / "runtime.py").read_text()
        options = ["-I", "-B", "-u", "-X", "utf8", "-c", _LAUNCH, self.note("old_python", python=self.python), runtime]
        for python in (self.python, *([] if isinstance(world, OtherMachine) else [sys.executable])):
            with contextlib.suppress(FileNotFoundError):
                return await world.spawn([python, *options])
        raise ToolError(self.note("no_python", python=self.python), cause="not_found")

    async def _shown(self, printed: Clip, ending: str = "") -> str:
        if printed.size:
            await self._ctx.need(Log).secrets.update()
        return await CommandOutput(self._ctx, printed, lambda size: self.note("clipped", bytes=size)).text(ending)

    def _describe(self, query: str) -> str:
        names = catalog.search(functions := self._functions, query)
        described = [self._entry(name, functions[name]) for name in names[:_DESCRIBED]]
        others = names[_DESCRIBED:]
        return self.note("found", described=described, names=others[:_NAMED], more=len(others[_NAMED:])).strip()

    def _entry(self, name: str, tool: Tool) -> str:
        return self.note("function", function=catalog.Function.of(name, tool)).strip()

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        toolbox = self._toolbox
        if (mounted := list(toolbox.tools.values())) != self._mounted:
            self._mounted, self._briefing.stale = mounted, True
            specs = [spec for spec in toolbox.specs if toolbox.tools[spec.name].is_named(*self.on_demand)]
            if specs and self.name in toolbox.offered and len(msgspec.json.encode(specs)) > self.max_offered:
                toolbox.withhold(self.on_demand, self._ctx)
        return await proceed(step)

    async def _unoffered(self) -> dict[str, str] | None:
        """What the model is told of the functions whose schemas it does not have, by topic."""
        offered = self._toolbox.offered
        if self._mounted is None or self.name not in offered:
            return None
        hidden = {name: tool for name, tool in self._functions.items() if tool.name not in offered}
        later = [name for name, tool in hidden.items() if tool.is_named(*self.on_demand)]
        topics = {name: self._entry(name, hidden[name]) for name in sorted(hidden.keys() - later)}
        if later:
            groups = Counter("__".join(name.split("__")[:2]) + "__*" * ("__" in name) for name in later)
            names = later if len(", ".join(later)) <= self.max_offered // 2 else []
            topics[" ".join(self.on_demand)] = self.note("on_demand", names=names, groups=groups)
        return topics

    def _introduction(self, changed: dict[str, str], gone: list[str]) -> str:
        return self.note("functions", tool=self.name, entries=list(changed.values()), gone=gone)


def _unable_to_change(world: World) -> World:
    """Where there is no sandbox, the runtime's audit hook is all that holds a script to the tools."""
    policy = world.policy
    return world if policy.mode == "full-access" else world.under(attrs.evolve(policy, mode="read-only"))
