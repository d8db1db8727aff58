"""Any agent that speaks the Agent Client Protocol."""

from __future__ import annotations

import asyncio

import attrs

from dshconf.plugins.subagents.base import Assignment, Report
from dshconf.plugins.subagents.external.program import Program, ProgramRun
from dshconf.util import extras


@attrs.frozen(kw_only=True)
class AcpAgent(Program):
    """A subagent that is any program which speaks the Agent Client Protocol."""

    key_as: str | None = None  # the variable in which it expects its key; default: `key_env`
    mode: str | None = None  # one of its session modes

    def __attrs_post_init__(self) -> None:
        extras.require("acp", "acp")

    async def prepare(self, assignment: Assignment, state: str, key: str) -> dict[str, str]:
        return self.env | ({self.key_as or self.key_env: key} if self.key_env else {})

    async def converse(self, job: ProgramRun, task: str, key: str, starting: asyncio.Timeout) -> Report:
        from dshconf.plugins.subagents.external.acp_client import Client  # the SDK is slow to import

        return await Client(job, self.note("asks", reason="")).converse(task, self.mode, starting)
