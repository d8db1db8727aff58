"""What the views of one remote session share, and the settings of the rows that provide one."""

from __future__ import annotations

import os
import posixpath
import shlex

import attrs

from dshconf.kernel import Context
from dshconf.permissions.policy import Policy
from dshconf.session.config import Config
from dshconf.util.errors import ConfigError
from dshconf.util.text import last_line
from dshconf.world.base import World
from dshconf.world.local import folders
from dshconf.world.local import world as local
from dshconf.world.remote.channel import Refused, Route
from dshconf.world.remote.link import Link
from dshconf.world.remote.survey import MachineFacts
from dshconf.world.remote.world import RemoteWorld
from dshconf.world.sandbox import bubblewrap
from dshconf.world.sandbox.layout import Layout, Sandbox, needs_sandbox


@attrs.frozen(kw_only=True)
class Settings(local.Settings):
    """What the ssh and container rows take."""

    folder: str | None = None  # the workspace as the far side names it; default: `workspace`
    timeout: float = attrs.field(default=60, validator=attrs.validators.gt(0))

    def remote_host(self, config: Config, route: Route) -> RemoteHost:
        """For a workspace that is on the far side only."""
        places = [arg for arg in config.args if arg.startswith(("workspace=", "world.folder="))]
        if self.folder and config.tree.get("fork") and places and places[-1].startswith("workspace="):
            raise ConfigError(
                f"this fork would still work in world.folder={self.folder}, whatever workspace= says; "
                "give world.folder=PATH, an empty folder there"
            )
        return RemoteHost(self, route)

    async def provide(self, ctx: Context, remote: RemoteHost) -> None:
        policy = ctx.need(Policy)
        if self.keep_background:
            raise ConfigError("world.keep_background works only with world=local")
        ctx.effect(remote.close)
        try:
            await remote.open(self.folder or ctx.need(Config)["workspace"])
            world = remote.under(policy)
            (await world.layout()).check_shows(world.workspace)
        except OSError as error:
            raise ConfigError(f"{remote.link.route.name}: {last_line(error)}") from error
        ctx.provide(World, world)


class RemoteHost:
    """A machine that is not ours alone, so that a preset needs bubblewrap there."""

    workspace: str
    temp = ""
    cache: str
    sandbox_temp: str  # `temp`, as a sandbox shows it

    def __init__(self, settings: Settings, route: Route) -> None:
        self.settings, self.link = settings, Link(route, settings.timeout)
        self._views: dict[Policy, RemoteWorld] = {}
        self._sandbox: Sandbox | None = None
        self._problem = "world.sandboxes has no bubblewrap, the only one that works remotely"

    async def open(self, folder: str) -> None:
        await self.link.keeper()
        host, state = MachineFacts(self.link), self.link.facts.state

        def real(path: str) -> str:
            return host.real(posixpath.join(host.expand("~"), host.expand(path)))

        self.workspace, kind = await host.answer(lambda: (real(folder), host.kind(real(folder))))
        if kind != "folder":
            raise Refused(f"the workspace {self.workspace} is not a folder there; name one with world.folder=PATH")
        cache = self.settings.cache or f"{state}/cache/{folders.cache_name(self.workspace)}"
        self.cache = await host.answer(lambda: real(cache))
        self.temp = self.sandbox_temp = f"{state}/tmp/remote-{os.urandom(6).hex()}"
        await self.link.ask(shlex.join(["mkdir", "-p", self.temp, self.cache]))
        for sandbox in self.settings.sandboxes.values():
            if isinstance(sandbox, bubblewrap.Bubblewrap):
                await self._try(sandbox, host)

    async def _try(self, sandbox: bubblewrap.Bubblewrap, host: MachineFacts) -> None:
        bare, program = Layout({"/": "read", self.workspace: "read"}, self.temp, host=host), sandbox.program
        found, trial, layout = await host.answer(
            lambda: (host.which(program), bubblewrap.trial(program, host), sandbox.fit(bare))
        )
        try:
            await self.link.ask(f"{shlex.join(trial)} </dev/null")
        except Refused as error:
            self._problem = bubblewrap.cannot_start(str(error)) if found else bubblewrap.MISSING
        else:
            self._sandbox, self.sandbox_temp = sandbox, layout.temp

    def under(self, policy: Policy) -> RemoteWorld:
        if policy not in self._views:
            self._views[policy] = self.view(policy)
        return self._views[policy]

    def view(self, policy: Policy) -> RemoteWorld:
        if not needs_sandbox(policy):
            return RemoteWorld(self, self.link, policy, None, Layout({"/": "write"}, self.temp))
        if not self._sandbox:
            raise ConfigError(
                f"{self.link.route.name}: permissions={policy.mode} cannot hold there: {self._problem}.\n"
                "If it is a throwaway machine or container, permissions=full-access runs without a sandbox."
            )
        return RemoteWorld(self, self.link, policy, self._sandbox)

    def nearby(self, policy: Policy) -> World | None:
        return None

    async def close(self) -> None:
        await self.link.close(shlex.join(["discard", self.temp]) if self.temp else "")
