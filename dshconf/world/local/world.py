"""The world of this machine."""

from __future__ import annotations

import asyncio
import errno
import functools
import os
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from dshconf.kernel import Context
from dshconf.permissions.policy import Policy
from dshconf.session.config import Config, checkout_of
from dshconf.util.errors import ConfigError
from dshconf.util.settings import typed
from dshconf.world.base import Process, Terminal, World
from dshconf.world.local import folders, ports, watchdog
from dshconf.world.local.files import LocalFiles
from dshconf.world.local.process import ON_A_PTY, Command, LocalProcess, script
from dshconf.world.local.terminal import LocalTerminal
from dshconf.world.sandbox.host import HERE, RememberedHost
from dshconf.world.sandbox.layout import Layout, Sandbox, inside, needs_sandbox, plan, repository_top, resolver

_Child = TypeVar("_Child", bound=Process | Terminal)


@attrs.frozen(kw_only=True, eq=False, repr=False, field_transformer=typed)
class Settings:
    """What every built-in world takes."""

    sandboxes: dict[str, Sandbox]  # the first that works here is used
    keep_background: bool = False
    env: dict[str, str] = attrs.Factory(dict)
    sandbox_env: dict[str, str] = attrs.Factory(dict)  # set only in a sandbox
    read_only_env: dict[str, str] = attrs.Factory(dict)  # moves caches out of a read-only workspace
    caches: dict[str, str] = attrs.Factory(dict)  # variables that point into the workspace's private cache
    cache: str | None = None  # default: a folder in `$DSHCONF_HOME/cache`

    def views(self, ctx: Context) -> Callable[[Policy], World]:
        """The worlds of this machine, which last until the row unmounts."""
        config = ctx.need(Config)
        if not os.path.isdir(config["workspace"]):
            raise ConfigError(f"workspace: {config['workspace']} is not a folder")
        key_variables = {row["key_env"] for _, row in config.rows() if row.get("key_env")}
        machine = Machine(self, os.path.realpath(config["workspace"]), key_variables)
        ctx.effect(machine.close)
        return machine.under

    def sandboxed(self, cache: str, temp: str) -> dict[str, str]:
        """The variables that are set in a sandbox."""
        caches = {name: os.path.join(cache, part) for name, part in self.caches.items()}
        return caches | {"TMPDIR": temp} | self.sandbox_env

    def read_only(self, policy: Policy, temp: str, present: Container[str]) -> dict[str, str]:
        """The variables that let tests run in a read-only workspace, less those that are `present`."""
        wanted = self.read_only_env if policy.mode == "read-only" else {}
        return {name: value.replace("$TMPDIR", temp) for name, value in wanted.items() if name not in present}

    def sandbox(self) -> Sandbox:
        problems = []
        for sandbox in self.sandboxes.values():
            if not (problem := sandbox.problem()):
                return sandbox
            problems.append(problem)
        raise ConfigError(
            f"no sandbox works here: {'; '.join(problems) or 'world.sandboxes is empty'}.\n"
            "Inside a container or a throwaway machine, permissions=full-access runs without one."
        )


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Local(Settings):
    """The `world=local` row."""

    def mount(self, ctx: Context) -> None:
        policy = ctx.need(Policy)
        ctx.provide(World, self.views(ctx)(policy))


class Machine:
    """What the views of one session share: the temp folder, the cache and the running processes."""

    def __init__(self, settings: Settings, workspace: str, key_variables: set[str]) -> None:
        self.settings, self.workspace, self.key_variables = settings, workspace, key_variables
        self.temp, self.closed = folders.new_temp(), False
        self.lifeline, self._held = os.pipe()
        self.installed = RememberedHost()
        self.running: set[Process | Terminal] = set()
        self.views: dict[Policy, LocalWorld] = {}

    @functools.cached_property
    def cache(self) -> str:
        path = os.path.realpath(os.path.expanduser(self.settings.cache or folders.cache_for(self.workspace)))
        try:
            os.makedirs(path, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"world.cache: cannot create {path}: {error.strerror}") from error
        return path

    @functools.cached_property
    def short_temp(self) -> str:
        return folders.short_name(self.temp)

    def under(self, policy: Policy) -> LocalWorld:
        if policy not in self.views:
            self.views[policy] = LocalWorld(self, policy)
        return self.views[policy]

    async def adopt(self, child: _Child, ended: asyncio.Future[Any]) -> _Child:
        if self.closed:  # while it was starting
            await child.close()
        self.check_open()
        self.running.add(child)
        ended.add_done_callback(lambda _: self.running.discard(child))
        return child

    def check_open(self) -> None:
        if self.closed:
            raise OSError(errno.ESHUTDOWN, "the world has been closed")

    async def close(self) -> None:
        self.closed = True
        try:
            await asyncio.gather(*(process.close() for process in self.running))
        finally:
            os.close(self._held)
            os.close(self.lifeline)
            if not self.settings.keep_background:
                folders.remove(self.temp)
                folders.remove_short_name(self.temp)
        folders.tidy()


class LocalWorld(LocalFiles):
    """This machine under one policy."""

    def __init__(self, machine: Machine, policy: Policy) -> None:
        self._sandbox = machine.settings.sandbox() if needs_sandbox(policy) else None
        self._machine, self.policy = machine, policy
        super().__init__(machine.workspace, self._plan())
        self.layout.check_shows(self.workspace)
        self.temp, self.system = self.layout.temp, os.uname().sysname
        self._env = self._environment()
        self._children: set[LocalProcess | LocalTerminal] = set()
        self.started = 0  # processes, so far

    def _plan(self, program: str = "") -> Layout:
        machine = self._machine
        if not self._sandbox:
            return Layout({"/": "write"}, machine.temp)
        places = machine.workspace, machine.temp, machine.cache
        return self._sandbox.fit(plan(self.policy, *places, installed=machine.installed, program=program))

    @property
    def busy(self) -> bool:
        """Whether anything that it started is running, apart from shells that wait for a command."""
        return any(not isinstance(child, LocalTerminal) or child.busy for child in self._children)

    @property
    def any_busy(self) -> bool:
        """The same for the machine under every policy."""
        return any(view.busy for view in self._machine.views.values())

    def processes(self) -> list[int]:
        """All that it started, and their descendants."""
        return [pid for child in self._children for pid in (child.pid, *watchdog.descendants(child.pid))]

    async def serves(self, port: int) -> bool:
        running = (child for child in self._machine.running if isinstance(child, LocalProcess | LocalTerminal))
        return ports.is_served_by(port, [child.pid for child in running])

    async def stop(self) -> None:
        """End all that it started, as closing the world would."""
        await asyncio.gather(*(child.close() for child in self._children))

    def _track(self, child: LocalProcess | LocalTerminal, ended: asyncio.Future[int]) -> None:
        self._children.add(child)
        self.started += 1
        ended.add_done_callback(lambda _: self._children.discard(child))

    def under(self, policy: Policy) -> World:
        return self._machine.under(policy)

    async def spawn(self, argv: Sequence[str], cwd: str = ".", env: Mapping[str, str] | None = None) -> Process:
        files = LocalFiles(self.workspace, self._plan(argv[0])) if argv[0].startswith("/") else self
        return await self._start(await self._command(argv, cwd, env or {}, files))

    async def pty(self, argv: Sequence[str]) -> Process:
        return await self._start(await self._command(argv, ".", {}, self, on_pty=True))

    async def _start(self, command: Command) -> Process:
        process = await LocalProcess.start(command)
        self._track(process, process.ended)
        return await self._machine.adopt(process, process.ended)

    async def terminal(self, argv: Sequence[str], on_output: Callable[[bytes], None]) -> Terminal:
        command = await self._command(argv, ".", {}, self, detached=self._machine.settings.keep_background)
        terminal = await LocalTerminal.start(command, on_output)
        self._track(terminal, terminal.exited)
        return await self._machine.adopt(terminal, terminal.exited)

    async def _command(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], files: LocalFiles, detached: bool = False,
        on_pty: bool = False,
    ) -> Command:  # fmt: skip
        self._machine.check_open()
        folder, full_env, lifeline = await self.resolve(cwd), self._env | dict(env), self._machine.lifeline
        if not os.path.isdir(self.layout.on_host(folder)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
        await files.find_program(argv[0], folder, full_env.get("PATH", os.defpath))
        words = self._sandbox.wrap(list(argv), files.layout, folder, detached) if self._sandbox else list(argv)
        if on_pty or not (detached or (self._sandbox and self._sandbox.reaps)):
            words = [*script(watchdog), str(lifeline), *(ON_A_PTY if on_pty else ()), *words]
        return Command(words, self.layout.on_host(folder), full_env | {"PWD": folder}, lifeline, detached)

    def _environment(self) -> dict[str, str]:
        machine = self._machine
        pathless = attrs.evolve(self.policy, hidden=(), readable=(), writable=(), home_readable=())
        env = {name: os.environ[name] for name in _passing(pathless, tuple(os.environ))}
        for name in machine.key_variables:
            env.pop(name, None)
        _leave_own_venv(env, self.workspace)
        if self._sandbox:
            env |= machine.settings.sandboxed(
                machine.cache, machine.short_temp if self.temp == machine.temp else self.temp
            )
        return env | machine.settings.read_only(self.policy, self.temp, env) | machine.settings.env


@functools.lru_cache(8)  # the trials of a sweep all ask the same
def _passing(policy: Policy, variables: tuple[str, ...]) -> list[str]:
    return list(filter(policy.passes, variables))


def _leave_own_venv(env: dict[str, str], workspace: str) -> None:
    """`python` must not name the harness's private venv. One in the repository is the project's, and stays."""
    real = resolver()
    venv = real(sys.prefix)
    if sys.prefix == sys.base_prefix or inside(venv, repository_top(checkout_of(workspace), [HERE.state])):
        return
    for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV"):
        entries = env.pop(name).split(":") if name in env else []
        if kept := [entry for entry in entries if not inside(real(entry), venv)]:
            env[name] = ":".join(kept)
