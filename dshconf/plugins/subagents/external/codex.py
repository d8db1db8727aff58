"""The Codex CLI, through its app server: one thread and one turn."""

from __future__ import annotations

import asyncio
import json
import shlex
from collections.abc import Iterator
from typing import Any

import attrs

from dshconf.models.prices import Prices
from dshconf.permissions.approval import Approval
from dshconf.plugins.subagents.base import Assignment, Report
from dshconf.plugins.subagents.external.program import Program, ProgramRun, cost_left
from dshconf.plugins.subagents.external.screening import passes
from dshconf.session.events import Usage
from dshconf.util.errors import Failure
from dshconf.util.settings import typed
from dshconf.util.version import __version__

Json = dict[str, Any]

_PROVIDER = "dshconf"
_KINDS = {"commandExecution": "execute", "fileChange": "edit"}
_COUNTS = ("inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens", "reasoningOutputTokens")


@attrs.frozen(kw_only=True, field_transformer=typed)
class Codex(Program):
    """A subagent that is Codex, driven through its app server."""

    base_url: str
    model: str | None = None  # default: Codex's own
    prices: Prices | None = None
    settings: Json = attrs.Factory(dict)  # its config.toml
    shell_tool: str  # the names under which our rules and hooks see its commands and its edits
    patch_tool: str

    @property
    def priced(self) -> bool:
        return self.prices is not None

    async def prepare(self, assignment: Assignment, state: str, key: str) -> dict[str, str]:
        if not self.prices and cost_left(assignment) is not None:
            raise Failure(self.note("unpriced"))
        provider = {"name": _PROVIDER, "base_url": self.base_url}
        ours = {"model": self.model, "model_provider": _PROVIDER, "model_providers": {_PROVIDER: provider}}
        # A trusted project's own .codex folder could name hooks, servers and rules that skip our screening.
        ours["projects"] = {assignment.call.world.workspace: {"trust_level": "untrusted"}}
        lines = dict(_dotted(ours)) | dict(_dotted(self.settings))
        text = "".join(f"{name} = {value}\n" for name, value in lines.items())
        await assignment.call.world.write(f"{state}/config.toml", text.encode())
        return self.env

    async def converse(self, job: ProgramRun, task: str, key: str, starting: asyncio.Timeout) -> Report:
        session = _AppServerSession(self, job)
        await session.request("initialize", clientInfo={"name": "dshconf", "version": __version__})
        session.send(method="initialized")
        # The key goes down the pipe, so it is in no variable, file or command line that Codex's commands could read.
        secret = {f"model_providers.{_PROVIDER}.experimental_bearer_token": key} if key else {}
        opening = {"cwd": job.assignment.call.world.workspace, "ephemeral": True, "config": secret}
        started = await session.request("thread/start", approvalPolicy="untrusted", approvalsReviewer="user", **opening)
        session.thread = started["thread"]["id"]
        starting.reschedule(None)
        outside = {"type": "externalSandbox", "networkAccess": "enabled"}  # ours is around it already
        await session.request(
            "turn/start", threadId=session.thread, input=[{"type": "text", "text": task}], sandboxPolicy=outside
        )
        while session.ended is None:
            await session.receive()
        if session.ended["status"] == "completed":
            return Report(job.said)
        return Report(job.said, "failed", (session.ended.get("error") or {}).get("message") or session.ended["status"])


def _dotted(tree: Json, prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML's keys and values. It spells text, numbers and lists of them as JSON does."""
    for name, value in tree.items():
        key = prefix + json.dumps(name, ensure_ascii=False)
        if isinstance(value, dict):
            yield from _dotted(value, f"{key}.")
        elif value is not None:
            yield key, json.dumps(value, ensure_ascii=False)


@attrs.define(eq=False)
class _AppServerSession:
    """Lines of JSON-RPC, handled in order."""

    codex: Codex
    job: ProgramRun
    thread: str = ""
    ended: Json | None = None  # the turn
    _items: dict[str, Json] = attrs.Factory(dict)  # those under way

    def send(self, **message: object) -> None:
        self.job.process.stdin.write(json.dumps(message).encode() + b"\n")

    async def request(self, method: str, **params: object) -> Json:
        self.send(id=method, method=method, params=params)
        while (message := await self.receive()).get("id") != method or "method" in message:
            continue
        if "error" in message:
            raise Failure(message["error"]["message"])
        return dict(message["result"])

    async def receive(self) -> Json:
        if not (line := await self.job.lines.readline()):
            raise ConnectionError
        try:
            message = dict(json.loads(line))
        except (ValueError, TypeError):  # a launcher's chatter
            return {}
        method, params = message.get("method"), message.get("params") or {}
        if method in ("item/commandExecution/requestApproval", "item/fileChange/requestApproval"):
            self.send(id=message["id"], result={"decision": "accept" if await self._allows(params) else "decline"})
        elif method and "id" in message:
            self.send(id=message["id"], error={"code": -32601, "message": method})
        elif method == "thread/tokenUsage/updated":
            usage = Usage(*(params["tokenUsage"]["last"].get(name, 0) for name in _COUNTS))
            self.job.spend(usage, self.codex.prices.cost(usage) if self.codex.prices else None)
        elif method == "item/started":
            self._items[params["item"]["id"]] = item = params["item"]
            if title := _title(item):
                self.job.record("call", title, _KINDS.get(item["type"], "other"))
        elif method == "item/completed":
            self._completed(params["item"])
        elif method == "turn/completed" and params["threadId"] == self.thread:
            self.ended = params["turn"]
        return message

    def _completed(self, item: Json) -> None:
        self._items.pop(item["id"], None)
        if item["type"] == "agentMessage":
            self.job.record("message", item["text"])
        elif title := _title(item):
            output = [item.get("aggregatedOutput") or "", *(change["diff"] for change in item.get("changes", ()))]
            self.job.record("result", "\n".join(filter(None, [f"{item.get('status', 'completed')}: {title}", *output])))

    async def _allows(self, request: Json) -> bool:
        """Codex is told to ask about every action, so only a request with a reason needs more than our rules."""
        assignment, item = self.job.assignment, self._items.get(request["itemId"], {})
        calls = [(self.codex.patch_tool, {"path": path}) for path in _paths(item)]
        if command := _unwrapped(request.get("command") or ""):
            folder = request.get("cwd") or assignment.call.world.workspace
            lead = "" if folder == assignment.call.world.workspace else f"cd {shlex.quote(folder)} && "
            calls = [(self.codex.shell_tool, {"command": lead + command})]
        for tool, arguments in calls:
            if not await passes(assignment, tool, **arguments):
                return False
        if calls and not request.get("reason"):
            return True
        action = "\n".join(value for _, arguments in calls for value in arguments.values()) or json.dumps(request)
        reason = self.codex.note("asks", reason=request.get("reason") or "")
        return await assignment.approve(Approval(assignment.call.id, action, reason)) != "no"


def _unwrapped(command: str) -> str:
    """What the model wrote, without the `bash -lc` that Codex puts around it."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    is_wrapped = len(words) == 3 and words[0].endswith(("/bash", "/zsh", "/sh")) and words[1] in ("-lc", "-c")
    return words[2] if is_wrapped and words[0].startswith(("/bin/", "/usr/")) else command


def _paths(item: Json) -> list[str]:
    changes = item.get("changes", ())
    return [path for change in changes for path in (change["path"], change["kind"].get("move_path")) if path]


def _title(item: Json) -> str:
    """Empty for an item that is no action."""
    return (
        _unwrapped(item.get("command") or "") or " ".join(_paths(item)) or item.get("tool") or item.get("query") or ""
    )
