"""The tool that starts a subagent."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.plugins.subagents.base import Assignment, Mailbox, Provider, Report
from dshconf.plugins.subagents.control import Child, SubagentControl
from dshconf.plugins.subagents.local import InProcess
from dshconf.session.config import Composer, Config
from dshconf.session.events import ToolSpec
from dshconf.toolbox import CallDisplay, Output, Tool, ToolCall, ToolError
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.settings import typed
from dshconf.util.text import first_line
from dshconf.world.base import world_of

if TYPE_CHECKING:
    from dshconf.util.json_schema import AnswerSchema


@attrs.define(kw_only=True, eq=False, repr=False, field_transformer=typed)
class Subagent(Tool):
    """The tool that hands a task to one of the configured agents."""

    opt_in = ("schema", "background", "worktree")
    read_only = True  # so that several run at once; each call that a child makes is judged on its own

    agents: dict[str, Provider] = attrs.field(validator=attrs.validators.min_len(1))  # the first is the default
    depth: int = attrs.field(validator=attrs.validators.ge(0))  # levels of subagents; 0 offers no tool
    guards: list[str]  # the parent's plugins that a child has, whatever it composes
    without: list[str]  # those that it never has
    control: SubagentControl | None = None  # the tool for children in the background
    _ctx: Context = attrs.field(init=False)
    _git: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock)  # worktrees come and go one at a time

    def mount(self, ctx: Context) -> None:
        self._ctx = ctx
        if self.depth:
            super().mount(ctx)
            if self.control and self.parameters.get("background"):
                listeners = [name for name, agent in self.agents.items() if isinstance(agent, InProcess)]
                self.control.attach(ctx, self._run, listeners)

    def spec(self) -> ToolSpec:
        spec = super().spec()
        about = self.note("agents", agents={name: agent.description for name, agent in self.agents.items()})
        spec.parameters["properties"]["agent"] = {"type": "string", "enum": list(self.agents), "description": about}
        if "schema" in spec.parameters["properties"]:  # some providers refuse an object that has no properties
            spec.parameters["properties"]["schema"] = {"type": "string", "description": self.parameters["schema"]}
        return spec

    def call_display(self, arguments: dict[str, Any]) -> CallDisplay:
        ways = [way for way in ("background", "worktree") if arguments.get(way)]
        return CallDisplay(title=f"{first_line(arguments['task'], 80)} ({', '.join(ways)})" if ways else "")

    async def __call__(
        self,
        call: ToolCall,
        task: str,
        agent: str | None = None,
        schema: dict[str, Any] | str | None = None,
        background: bool = False,
        worktree: bool = False,
    ) -> Output:
        if not task.strip():
            raise ToolError(self.note("empty"))
        if (agent := agent or next(iter(self.agents))) not in self.agents:
            raise ToolError(self.note("unknown", name=agent, agents=list(self.agents)))
        if worktree and call.world.policy.mode == "read-only":
            raise ToolError(self.note("read_only"), cause="denied")
        text = schema if isinstance(schema, str) else msgspec.json.encode(schema).decode() if schema else ""
        if background and self.control:
            self.control.check_room()
        child = Child(agent, task, text, await self._new_worktree(call) if worktree else "")
        if background and self.control:
            return Output(await self.control.start(call, child))
        return await self._run(call, child, None)

    async def _new_worktree(self, call: ToolCall) -> str:
        from dshconf.world.worktree import Worktree, unused_name

        taken = [child.worktree for child in self.control.children.values()] if self.control else []
        try:
            async with self._git:
                name = await unused_name("subagent", call.world, taken)
                return (await Worktree.add(name, call.world, self._ctx.need(Config))).name
        except ConfigError as error:
            raise ToolError(self.note("unstarted", error=str(error))) from error

    async def _run(self, call: ToolCall, child: Child, mailbox: Mailbox | None) -> Output:
        call = attrs.evolve(call, tool=self)  # a restart is a call of the control tool
        try:
            wanted = _answer_schema(child.schema) if child.schema else None
            assignment = Assignment(
                child.task, call, self._ctx, self.depth - 1, self.guards, self.without, wanted,
                mailbox=mailbox, continues=child.session,
            )  # fmt: skip
            provider, place = self.agents[child.agent], ""
            if child.worktree:
                report, place = await self._in_worktree(provider, assignment, child.worktree)
            else:
                report = await provider.run(assignment)
        except Failure as error:
            raise ToolError(self.note("unstarted", error=str(error))) from error
        meta: dict[str, Any] = {"session": report.session} if report.session else {}
        if wanted and report.status == "completed":
            report = attrs.evolve(report, text=wanted.bare(report.text))
            if problem := wanted.problem(report.text):
                report = attrs.evolve(report, status="failed", error=self.note("misfit", problem=problem))
            else:
                meta["value"] = msgspec.json.decode(report.text)
        failed = report.status != "completed"
        text = self.note("unfinished", report=report) if failed else report.text
        return Output("\n".join(filter(None, [text, place])), failed, meta=meta)

    async def _in_worktree(self, provider: Provider, assignment: Assignment, name: str) -> tuple[Report, str]:
        """The report, and a note on where its work is."""
        from dshconf.world.worktree import Worktree

        call, config = assignment.call, self._ctx.need(Config).anew()
        config = config.changed({"permissions": config["permissions"] | attrs.asdict(call.world.policy)})
        async with self._git:  # it is gone if an earlier turn of this child left nothing in it
            worktree = await Worktree.add(name, call.world, config)
        task = self.note("in_worktree", task=assignment.task, branch=name)
        try:
            async with world_of(worktree.config, self._ctx.need(Composer)) as world:
                call = attrs.evolve(call, world=world)
                report = await provider.run(attrs.evolve(assignment, task=task, call=call, config=worktree.config))
        finally:
            async with self._git:
                holds, unmerged = await worktree.tidy()
        return report, self.note("worktree", holds=holds, branch=", ".join(unmerged) or name, folder=worktree.folder)


def _answer_schema(text: str) -> AnswerSchema:
    from dshconf.util.json_schema import AnswerSchema

    return AnswerSchema(text)
