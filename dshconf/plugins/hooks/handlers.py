"""Gets one hook's answer: from a command, a web address, the model, a subagent or an MCP server."""

from __future__ import annotations

import asyncio
import contextlib
import os
import posixpath
import re
import shlex
from contextvars import ContextVar
from string import Template
from typing import Any

import attrs
import httpx
import msgspec

from dshconf.commands import FindCommands
from dshconf.kernel import Context
from dshconf.loop import ask
from dshconf.models.base import ModelCall, ModelError
from dshconf.models.transport import transport_for
from dshconf.permissions.effective import planning
from dshconf.plugins.hooks.convention import Answer, Hook
from dshconf.plugins.rules.reading import is_private
from dshconf.session.config import Config, mapped
from dshconf.session.events import Spend, UserMessage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.toolbox import Output, Toolbox, ToolCall, ToolError
from dshconf.toolbox.denials import CallDenials
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.streams import read_until_over
from dshconf.util.text import render
from dshconf.world.base import OtherMachine, World, read_only, run, unconfined
from dshconf.world.side_program import SideProgram

_INTERPRETER = re.compile(r"(.*/)?((ba|z|da)?sh|source|\.|python[\d.]*|node|bun|deno|tsx|ruby|perl|uv|run|exec|env)")
_NOT_LOADED = re.compile("ModuleNotFoundError|Cannot find module|^bwrap: ")
_CONFINED = re.compile("Read-only file system|Permission denied|Operation not permitted|No such file", re.IGNORECASE)
_LARGEST_OUTPUT = 16 << 20  # bytes
_IN_JUDGE = ContextVar("in_judge", default=False)  # within the subagent of an agent hook


class CannotStart(ValueError):
    """A hook that never got as far as judging anything."""


class _Verdict(msgspec.Struct):
    ok: bool
    reason: str | None = None


@attrs.frozen
class Handlers:
    """Runs a hook of any type. A failure is a `ValueError`."""

    ctx: Context
    sandbox: bool  # for a hook that does not say
    notes: dict[str, str]
    projects: list[str]  # the folder that holds the project's settings and scripts, and for a fork's copy its parent's

    async def answer(self, event: str, hook: Hook, facts: dict[str, Any]) -> Answer:
        data = msgspec.json.encode(facts, enc_hook=str)
        if _IN_JUDGE.get() and (hook.type == "agent" or event.endswith("Stop")):
            return Answer()
        handlers = {"command": self._command, "http": self._post, "prompt": self._prompt}
        if not (handler := (handlers | {"agent": self._agent, "mcp_tool": self._mcp_tool}).get(hook.type)):
            raise CannotStart(f"dshconf cannot run a hook of the type {hook.type}")
        return await handler(event, hook, data)

    async def _command(self, event: str, hook: Hook, data: bytes) -> Answer:
        world, is_confined = self.ctx.need(World), self.sandbox if hook.sandbox is None else hook.sandbox
        words = _words(hook.command) if hook.args is None else [hook.command, *hook.args]
        project, words_there = await self._project(unconfined(world), words)
        env = {"CLAUDE_PROJECT_DIR": project, "DSHCONF_WORKSPACE": world.workspace}
        if hook.args is None:
            argv = ["bash", "-c", hook.command] if hook.shell == "bash" else ["pwsh", "-Command", hook.command]
        else:
            argv = words = [Template(word).safe_substitute(env) if "${" in word else word for word in words]
        try:
            world = await self._confined(world, words_there or words) if is_confined else unconfined(world)
            command = hook.command if hook.args is None else shlex.join(argv)
            program = SideProgram(world, command, is_awaited=not (hook.in_background or hook.async_rewake))
            done = await self.ctx.perform(
                program, lambda program: run(program.world, argv, data + b"\n", env=env, keep=_LARGEST_OUTPUT + 1)
            )
        except (OSError, ConfigError) as error:
            raise CannotStart(str(error)) from error
        if done.status != 2:
            _check_size(done.stdout)
        stdout, stderr = (output.decode("utf-8-sig", "replace").strip() for output in (done.stdout, done.stderr))
        try:
            return Answer.of(event, done.status, stdout, stderr)
        except ValueError as error:
            if is_confined and world.policy.mode != "full-access" and _CONFINED.search(stderr):
                raise CannotStart(f"{error}; if the sandbox is in its way, give the hook sandbox: false") from error
            if done.status in (126, 127) or _NOT_LOADED.search(stderr):
                raise CannotStart(str(error)) from error
            raise

    async def _project(self, world: World, words: list[str]) -> tuple[str, list[str]]:
        """The copy of a subfolder lacks the scripts above it, so then this is the parent's, with the words there."""
        own, *parents = self.projects
        for project in self.projects if parents else ():
            filled = [Template(word).safe_substitute(CLAUDE_PROJECT_DIR=project) for word in words]
            scripts = [path for path in _scripts(filled) if path.startswith(f"{project}/")]
            with contextlib.suppress(OSError):  # a link there could show the hook any folder
                if all(
                    [
                        await world.stat(path) and (project == own or await world.resolve(path) == path)
                        for path in scripts
                    ]
                ):
                    return project, [] if project == own else filled
        return own, []

    async def _confined(self, world: World, words: list[str]) -> World:
        """The agent's sandbox, in which the transcript and the files that the hook names can be read as well."""
        if (denials := self.ctx.get(CallDenials)) and world.policy.mode != "full-access":
            world = await denials.without_denied(world)
        policy, log = world.policy, self.ctx.need(Log)
        if planning(self.ctx):
            world = world.under(policy := attrs.evolve(policy, mode="read-only"))
        home, outside = await world.resolve("~"), unconfined(world)
        shown = [str(log.path)] if log.path and not isinstance(world, OtherMachine) else []
        scripts = _scripts(words)
        for word in words:
            named = re.sub(r"^(?:--?[\w-]+=)?(~|\$HOME|\$\{HOME\})(?=/)", lambda _: home, word)
            if not named.startswith("/") or named.startswith(f"{world.workspace}/"):
                continue
            with contextlib.suppress(OSError):
                folder, info = posixpath.dirname(named), await outside.stat(named)
                if info and word in scripts:  # a folder of hooks holds what they import
                    shown.append(folder if posixpath.basename(folder) in ("hooks", "scripts") else named)
                elif info and info.kind == "file" and await is_private(world, named):
                    shown.append(named)
        with contextlib.suppress(ConfigError):  # a running container takes no new mount
            return world.under(attrs.evolve(policy, readable=(*policy.readable, *shown)))
        return world

    async def _post(self, event: str, hook: Hook, data: bytes) -> Answer:
        def variable(found: re.Match[str]) -> str:
            return os.environ.get(name, "") if (name := found[1] or found[2]) in hook.allowed_env_vars else ""

        headers = {name: re.sub(r"\$(\w+)|\$\{(\w+)\}", variable, text) for name, text in hook.headers.items()}
        plain = {"content-type": "application/json", "accept-encoding": "identity"}
        try:
            async with (
                httpx.AsyncClient(transport=transport_for(httpx.URL(hook.url)), timeout=None, headers=plain) as client,
                client.stream("POST", hook.url, content=data, headers=headers) as response,
            ):
                _check_size(body := await read_until_over(response.aiter_bytes(), _LARGEST_OUTPUT))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CannotStart(f"no connection: {error}") from error
        if not response.is_success:
            raise ValueError(f"HTTP {response.status_code}")
        return Answer.of(event, 0, body.decode("utf-8-sig", "replace").strip(), "")

    async def _prompt(self, event: str, hook: Hook, data: bytes) -> Answer:
        message = UserMessage(await self._question(hook, data))
        try:
            reply = await ask(self.ctx, ModelCall(Request(render(self.notes.get("judge", "")), [], [message])))
        except ModelError as error:
            raise CannotStart(str(error)) from error
        self.ctx.need(Log).append(Spend("hook", reply.usage, reply.cost))
        return _judgement(reply.text)

    async def _agent(self, event: str, hook: Hook, data: bytes) -> Answer:
        task = f"{render(self.notes.get('judge', ''))}\n\n{await self._question(hook, data)}"
        world, token = self.ctx.need(World), _IN_JUDGE.set(True)
        try:
            reading = read_only(world)
            return _judgement(await self._call("subagent", {"task": task}, reading))
        finally:
            _IN_JUDGE.reset(token)

    async def _mcp_tool(self, event: str, hook: Hook, data: bytes) -> Answer:
        if "mcp" not in self.ctx.need(Config)["plugins"]:
            raise CannotStart("no MCP server is set up")
        from dshconf.plugins.mcp.plugin import server_label
        from dshconf.plugins.mcp.tool import public_name

        name = public_name(server_label(hook.server), hook.tool)
        try:
            await self.ctx.perform(FindCommands(name), lambda _: asyncio.sleep(0))  # it waits for that server to start
        except Failure as error:
            raise CannotStart(str(error)) from error
        await (secrets := self.ctx.need(Log).secrets).update()
        facts = mapped(msgspec.json.decode(data), secrets.mask)
        arguments = mapped(hook.input, lambda text: _filled(text, facts))
        text = await self._call(name, arguments, self.ctx.need(World))
        return Answer.of(event, 0, text.strip(), "")

    async def _question(self, hook: Hook, data: bytes) -> str:
        prompt = hook.prompt if "$ARGUMENTS" in hook.prompt else f"{hook.prompt}\n\n$ARGUMENTS"
        await (secrets := self.ctx.need(Log).secrets).update()
        return secrets.mask(prompt.replace("$ARGUMENTS", data.decode()))

    async def _call(self, name: str, arguments: dict[str, Any], world: World) -> str:
        """The call is the user's own, so no rule or hook judges it."""
        if not (tool := next((one for one in self.ctx.need(Toolbox).tools.values() if one.is_named(name)), None)):
            raise CannotStart(f"there is no tool {name}")
        try:
            output = await tool.invoke(ToolCall("hook", tool, arguments, world))
        except ToolError as error:
            raise CannotStart(str(error)) from error
        if isinstance(output, Output) and output.is_error:
            raise CannotStart(output.text)
        return output if isinstance(output, str) else output.text


def _check_size(output: bytes | bytearray) -> None:
    """An answer that cannot be read may have been a denial, so a guard's counts as one."""
    if len(output) > _LARGEST_OUTPUT:
        raise CannotStart(f"its output is over {_LARGEST_OUTPUT >> 20} MiB")


def _judgement(text: str) -> Answer:
    try:
        verdict = msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1], type=_Verdict)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"bad output: {error}") from error
    return Answer() if verdict.ok else Answer(decision="block", reason=verdict.reason or "")


def _filled(text: str, facts: dict[str, Any]) -> str:
    """The text with each `${tool_input.file_path}` or the like replaced by that part of the hook's input."""

    def value(found: re.Match[str]) -> str:
        node: Any = facts
        for key in found[1].split("."):
            node = node.get(key, "") if isinstance(node, dict) else ""
        return node if isinstance(node, str) else msgspec.json.encode(node).decode()

    return re.sub(r"\$\{([\w.]+)\}", value, text)


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with contextlib.suppress(ValueError):
        return list(lexer)
    return []


def _scripts(words: list[str]) -> list[str]:
    """The words that are run: each command's program, and what an interpreter is given first."""
    found, is_run = [], True
    for word in words:
        if word in (";", "&&", "||", "|", "(", "then", "else", "do"):
            is_run = True
        elif is_run and not re.match(r"-|\w+=", word):
            found.append(word)
            is_run = _INTERPRETER.fullmatch(word) is not None
    return found
