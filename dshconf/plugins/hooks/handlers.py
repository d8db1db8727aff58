"""Gets one hook's answer: from a command, a web address or the model."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shlex
from string import Template
from typing import Any

import attrs
import httpx
import msgspec

from dshconf.kernel import Context
from dshconf.loop import ask
from dshconf.models.base import ModelCall, ModelError
from dshconf.permissions.effective import planning
from dshconf.plugins.hooks.convention import Answer, Hook
from dshconf.plugins.rules.worlds import unconfined
from dshconf.session.events import Spend, UserMessage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.toolbox.denials import Denials
from dshconf.util.errors import ConfigError
from dshconf.util.text import render
from dshconf.world.base import Distant, World, run
from dshconf.world.side_program import SideProgram

_INTERPRETER = re.compile(r"(.*/)?((ba|z|da)?sh|source|\.|python[\d.]*|node|bun|deno|tsx|ruby|perl|uv|run|exec|env)")
_NOT_LOADED = re.compile("ModuleNotFoundError|Cannot find module|^bwrap: ")
_CONFINED = re.compile("Read-only file system|Permission denied|Operation not permitted|No such file", re.IGNORECASE)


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

    async def answer(self, event: str, hook: Hook, facts: dict[str, Any]) -> Answer:
        data = msgspec.json.encode(facts, enc_hook=str)
        if not (handler := {"command": self._command, "http": self._post, "prompt": self._prompt}.get(hook.type)):
            raise CannotStart(f"dshconf cannot run a hook of the type {hook.type}")
        return await handler(event, hook, data)

    async def _command(self, event: str, hook: Hook, data: bytes) -> Answer:
        world, is_confined = self.ctx.need(World), self.sandbox if hook.sandbox is None else hook.sandbox
        env = dict.fromkeys(("CLAUDE_PROJECT_DIR", "DSHCONF_WORKSPACE"), world.workspace)
        if hook.args is None:
            argv = ["bash", "-c", hook.command] if hook.shell == "bash" else ["pwsh", "-Command", hook.command]
            scripts = _scripts(_words(hook.command))
        else:
            argv = [
                Template(word).safe_substitute(env) if "${" in word else word for word in (hook.command, *hook.args)
            ]
            scripts = _scripts(argv)
        try:
            world = await self._confined(world, scripts) if is_confined else unconfined(world)
            command = hook.command if hook.args is None else shlex.join(argv)
            program = SideProgram(world, command, is_awaited=not (hook.in_background or hook.async_rewake))
            done = await self.ctx.perform(program, lambda program: run(program.world, argv, data + b"\n", env=env))
        except (OSError, ConfigError) as error:
            raise CannotStart(str(error)) from error
        stdout, stderr = (output.decode("utf-8-sig", "replace").strip() for output in (done.stdout, done.stderr))
        try:
            return Answer.of(event, done.status, stdout, stderr)
        except ValueError as error:
            if is_confined and world.policy.mode != "full-access" and _CONFINED.search(stderr):
                raise CannotStart(f"{error}; if the sandbox is in its way, give the hook sandbox: false") from error
            if done.status in (126, 127) or _NOT_LOADED.search(stderr):
                raise CannotStart(str(error)) from error
            raise

    async def _confined(self, world: World, scripts: list[str]) -> World:
        """The agent's sandbox, in which the hook's own scripts and the transcript can be read as well."""
        if (denials := self.ctx.get(Denials)) and world.policy.mode != "full-access":
            world = await denials.without_denied(world)
        policy, log = world.policy, self.ctx.need(Log)
        if planning(self.ctx):
            world = world.under(policy := attrs.evolve(policy, mode="read-only"))
        home, outside = await world.resolve("~"), unconfined(world)
        shown = [str(log.path)] if log.path and not isinstance(world, Distant) else []
        for script in scripts:
            with contextlib.suppress(OSError):
                named = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: home, script)
                if named.startswith("/") and not named.startswith(f"{world.workspace}/") and await outside.stat(named):
                    folder = posixpath.dirname(named)  # a folder of hooks holds what they import
                    shown.append(folder if posixpath.basename(folder) in ("hooks", "scripts") else named)
        with contextlib.suppress(ConfigError):  # a running container takes no new mount
            return world.under(attrs.evolve(policy, readable=(*policy.readable, *shown)))
        return world

    async def _post(self, event: str, hook: Hook, data: bytes) -> Answer:
        def variable(found: re.Match[str]) -> str:
            return os.environ.get(name, "") if (name := found[1] or found[2]) in hook.allowed_env_vars else ""

        headers = {name: re.sub(r"\$(\w+)|\$\{(\w+)\}", variable, text) for name, text in hook.headers.items()}
        try:
            async with httpx.AsyncClient(timeout=None, headers={"content-type": "application/json"}) as client:
                response = await client.post(hook.url, content=data, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CannotStart(f"no connection: {error}") from error
        if not response.is_success:
            raise ValueError(f"HTTP {response.status_code}")
        return Answer.of(event, 0, response.text.strip(), "")

    async def _prompt(self, event: str, hook: Hook, data: bytes) -> Answer:
        log = self.ctx.need(Log)
        prompt = hook.prompt if "$ARGUMENTS" in hook.prompt else f"{hook.prompt}\n\n$ARGUMENTS"
        await log.secrets.update()
        message = UserMessage(log.secrets.mask(prompt.replace("$ARGUMENTS", data.decode())))
        try:
            reply = await ask(self.ctx, ModelCall(Request(render(self.notes.get("judge", "")), [], [message])))
        except ModelError as error:
            raise CannotStart(str(error)) from error
        log.append(Spend("hook", reply.usage, reply.cost))
        try:
            verdict = msgspec.json.decode(reply.text[reply.text.find("{") : reply.text.rfind("}") + 1], type=_Verdict)
        except msgspec.DecodeError as error:
            raise ValueError(f"bad output: {error}") from error
        return Answer() if verdict.ok else Answer(decision="block", reason=verdict.reason or "")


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
