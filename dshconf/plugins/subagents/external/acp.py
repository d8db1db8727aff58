"""Any agent that speaks the Agent Client Protocol."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any

import attrs

from dshconf.kernel import Context
from dshconf.plugins.subagents.base import Assignment, Report
from dshconf.plugins.subagents.external.program import Program, ProgramRun
from dshconf.session.config import Config
from dshconf.util import extras
from dshconf.util.errors import ConfigError


@attrs.frozen(kw_only=True)
class AcpAgent(Program):
    """A subagent that is any program which speaks the Agent Client Protocol."""

    key_as: str | None = None  # the variable in which it expects its key; default: `key_env`
    mode: str | None = None  # one of its session modes
    files: dict[str, str] = attrs.Factory(dict)  # texts for its state folder, by name
    session_meta: dict[str, Any] = attrs.Factory(dict)  # the `_meta` of session/new

    def __attrs_post_init__(self) -> None:
        extras.require("acp", "acp")

    def mount(self, ctx: Context) -> None:
        if guard := next(_unenforceable(ctx.need(Config)), None):
            raise ConfigError(
                f"{guard} cannot bind an ACP agent, which acts without asking us; leave it out of this command. "
                "A deny rule with only a path does hold, in the sandbox"
            )
        super().mount(ctx)

    async def prepare(self, assignment: Assignment, state: str, key: str) -> dict[str, str]:
        for name, text in self.files.items():
            await assignment.call.world.write(f"{state}/{name}", text.encode())
        return self.env | ({self.key_as or self.key_env: key} if self.key_env else {})

    async def converse(self, job: ProgramRun, task: str, key: str, starting: asyncio.Timeout) -> Report:
        from dshconf.plugins.subagents.external.acp_client import Client  # the SDK is slow to import

        return await Client(job, self.note("asks", reason="")).converse(task, self.mode, self.session_meta, starting)


def _unenforceable(config: Config) -> Iterator[str]:
    """The user's guards that work only on calls that we see beforehand."""
    rules, hooks = (config["plugins"].get(name, {}) for name in ("rules", "hooks"))
    has_sandbox = config["permissions"].get("mode") != "full-access"
    for rule in rules.get("deny", ()):
        if not has_sandbox or any(rule.get(field) for field in ("tool", "command", "url")):
            yield f"the rule {rule} in plugins.rules.deny"
    yield from (f"the rule {rule} in plugins.rules.ask" for rule in rules.get("ask", ()))
    if hooks.get("file") or hooks.get("hooks", {}).get("PreToolUse"):
        yield "a PreToolUse hook, or a file of hooks, in plugins.hooks"
