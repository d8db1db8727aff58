"""The tool that starts a subagent and waits for its report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.plugins.subagents.base import Assignment, Provider
from dshconf.session.events import ToolSpec
from dshconf.toolbox import Output, Tool, ToolCall, ToolError
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.settings import typed

if TYPE_CHECKING:
    from dshconf.util.json_schema import AnswerSchema


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class Subagent(Tool):
    """The tool that hands a task to one of the configured agents."""

    opt_in = ("schema",)
    read_only = True  # so that several run at once; each call that a child makes is judged on its own

    agents: dict[str, Provider] = attrs.field(validator=attrs.validators.min_len(1))  # the first is the default
    depth: int = attrs.field(validator=attrs.validators.ge(0))  # levels of subagents; 0 offers no tool
    guards: list[str]  # the parent's plugins that a child has, whatever it composes
    without: list[str]  # those that it never has
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self._ctx = ctx
        if self.depth:
            super().mount(ctx)

    def spec(self) -> ToolSpec:
        spec = super().spec()
        about = self.note("agents", agents={name: agent.description for name, agent in self.agents.items()})
        spec.parameters["properties"]["agent"] = {"type": "string", "enum": list(self.agents), "description": about}
        if "schema" in spec.parameters["properties"]:  # some providers refuse an object that has no properties
            spec.parameters["properties"]["schema"] = {"type": "string", "description": self.parameters["schema"]}
        return spec

    async def __call__(
        self, call: ToolCall, task: str, agent: str | None = None, schema: dict[str, Any] | str | None = None
    ) -> Output:
        if not task.strip():
            raise ToolError(self.note("empty"))
        if not (provider := self.agents.get(agent or next(iter(self.agents)))):
            raise ToolError(self.note("unknown", name=agent, agents=list(self.agents)))
        try:
            wanted = _answer_schema(schema) if schema else None
            assignment = Assignment(task, call, self._ctx, self.depth - 1, self.guards, self.without, wanted)
            report = await provider.run(assignment)
        except (ConfigError, Failure) as error:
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
        return Output(text, failed, meta=meta)


def _answer_schema(given: dict[str, Any] | str) -> AnswerSchema:
    from dshconf.util.json_schema import AnswerSchema

    return AnswerSchema(given if isinstance(given, str) else msgspec.json.encode(given).decode())
