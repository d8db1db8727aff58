"""The world of a container: one that we start from an image and remove, or a running one that the user names."""

from __future__ import annotations

import asyncio
import os
import shlex
import shutil
from collections.abc import Callable, Hashable, Sequence

import attrs

from dshconf.kernel import Context
from dshconf.permissions.policy import Policy
from dshconf.session.config import Config
from dshconf.util.errors import ConfigError
from dshconf.util.text import last_line
from dshconf.world.base import World
from dshconf.world.local import folders
from dshconf.world.local.process import ON_A_PTY, Command, LocalProcess
from dshconf.world.remote.channel import GREET_BOTH, Refused, start
from dshconf.world.remote.host import RemoteHost, Settings
from dshconf.world.remote.link import Link
from dshconf.world.remote.world import RemoteWorld
from dshconf.world.sandbox.host import HERE
from dshconf.world.sandbox.layout import Access, Layout, inside, plan, repository_top

_TEMP = "/tmp/dshconf"
_NO_IMAGE = ("image not known", "no such image")


@attrs.frozen(kw_only=True)
class Container(Settings):
    """The `world=container` row."""

    image: str | None = None
    container: str | None = None
    engines: list[str] = attrs.Factory(lambda: ["podman", "docker"])  # the first that is installed is used
    engine_options: list[str] = attrs.Factory(list)
    run_options: list[str] = attrs.Factory(list)
    user: str | int | None = None
    # For a task's own image: git's files need no guard in a trial's copy, and with folder=/ nothing is mounted.
    throwaway: bool = False

    async def mount(self, ctx: Context) -> None:
        config, policy = ctx.need(Config), ctx.need(Policy)
        if bool(self.image) == bool(self.container):
            raise ConfigError("world=container needs either world.image=IMAGE or world.container=NAME")
        if not (engine := next(filter(shutil.which, self.engines), None)):
            raise ConfigError(f"world=container needs {' or '.join(self.engines)} installed (apt install podman)")
        if self.container:
            return await self.provide(ctx, self.remote_host(config, _Running(self, engine, self.container)))
        return await self.provide(ctx, _Image(self, engine, policy, config["workspace"], self.views(ctx)))


class _Running:
    def __init__(self, settings: Container, engine: str, container: str) -> None:
        self.name, self._settings, self._engine, self._container = f"container {container}", settings, engine, container
        self._user = [] if settings.user is None else ["--user", str(settings.user)]

    def _command(self, *words: str) -> Command:
        # Podman would hand the proxy variables, with any password in them, to the container.
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        return Command([self._engine, *self._settings.engine_options, *words], os.getcwd(), env, -1)

    async def open(self) -> None:
        pass

    async def launch(self, argv: Sequence[str], script: str, tty: bool, keyboard: bool = False) -> LocalProcess:
        # With the default keys, a Ctrl-P Ctrl-Q in a file's data would detach the client.
        keys = ["--detach-keys="] if "podman" in os.path.basename(self._engine) else []
        streams = "-it" if keyboard else "-t" if tty else "-i"
        command = self._command("exec", streams, *keys, *self._user, "--", self._container, *argv)
        if keyboard:  # Docker takes -it only from a terminal
            command = attrs.evolve(command, argv=[*ON_A_PTY, *command.argv])
        return await start(command, script, tty, self._settings.timeout)

    async def close(self) -> None:
        pass


class _Started(_Running):
    """Its first process waits for the end of its input, so it stops and is removed even if the harness is killed."""

    def __init__(self, settings: Container, engine: str, options: list[str]) -> None:
        super().__init__(settings, engine, f"dshconf-{os.urandom(6).hex()}")
        self.name, self._options = f"image {settings.image}", options
        self._first: LocalProcess | None = None

    async def open(self) -> None:
        if self._first:
            await asyncio.wait([self._first.ended], timeout=3)  # its client outlasts a container by a moment
            if self._first.ended.done():
                raise ConnectionError(f"the container of {self.name} has stopped; resume the session for a new one")
            return
        settings, image = self._settings, str(self._settings.image)
        words = ["run", "--rm", "-i", "--pull=never", "--name", self._container, *self._user, *self._options]
        words += [*settings.run_options, "--entrypoint", "bash", "--", image]
        try:
            command = self._command(*words, "--norc", "-pc", f"{GREET_BOTH}; while read -r; do :; done")
            self._first = await start(command, "", False, settings.timeout)
        except Refused as error:
            if any(sign in str(error).lower() for sign in _NO_IMAGE):
                raise Refused(f"it is not here; get it with `{shlex.join([self._engine, 'pull', image])}`") from None
            await self._remove()
            raise Refused(last_line(str(error).split("\nRun '")[0].split("\nSee '")[0])) from None
        except asyncio.CancelledError:
            await self._remove()
            raise

    async def _remove(self) -> None:
        remover = await LocalProcess.start(self._command("rm", "--force", "--volumes", self._container))
        await asyncio.wait([remover.ended], timeout=self._settings.timeout)
        await remover.close()

    async def close(self) -> None:
        if first := self._first:
            first.stdin.close()
            await asyncio.wait([first.ended], timeout=10)
            if not first.ended.done() or first.ended.result():
                await self._remove()
            await first.close()


class _Image(RemoteHost):
    """The container is the sandbox, and its mounts are the policy. Other mounts take another container."""

    def __init__(
        self, settings: Container, engine: str, policy: Policy, source: str, local: Callable[[Policy], World]
    ) -> None:
        self._settings, self._engine, self._first, self._local = settings, engine, policy, local
        self._source = os.path.realpath(source)
        self.workspace = os.path.normpath(settings.folder or self._source)
        if not self.workspace.startswith("/") or (self.workspace == "/" and not settings.throwaway):
            raise ConfigError(f"world.folder: {self.workspace} must be an absolute path in the container, such as /app")
        self._alone = self.workspace != self._source  # elsewhere in the container, no repository lies around it
        self._top = self._source if self._alone else repository_top(self._source, [HERE.state])
        self._own, self.temp = "", _TEMP
        self._boxes: dict[Hashable, tuple[Link, Layout]] = {}
        super().__init__(settings, _Started(settings, engine, []))  # `open` replaces the link, once it has the mounts

    async def open(self, folder: str) -> None:
        self._own = folders.new_temp()
        for name, mode in (("temp", 0o1777), ("empty", 0o555)):
            os.mkdir(f"{self._own}/{name}")
            os.chmod(f"{self._own}/{name}", mode)
        self.link, _ = self._box(self._first)
        await self.link.keeper()

    def view(self, policy: Policy) -> RemoteWorld:
        for path in set(policy.writable) - set(self._first.writable):
            if not inside(os.path.join(self.workspace, path), self.workspace if self._alone else self._top):
                raise ConfigError(f"{path} cannot be mounted into the running container of {self.link.route.name}")
        link, layout = self._box(policy)
        return RemoteWorld(self, link, policy, None, layout)

    def nearby(self, policy: Policy) -> World:
        return self._local(self._outside(policy))

    def _outside(self, policy: Policy) -> Policy:
        """The policy with its paths as this machine names them."""
        if self.workspace == "/":
            return policy

        def moved(paths: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(_moved(path, self.workspace, self._source) for path in paths)

        return attrs.evolve(
            policy, hidden=moved(policy.hidden), readable=moved(policy.readable), writable=moved(policy.writable)
        )

    def _box(self, policy: Policy) -> tuple[Link, Layout]:
        outside, source = self._outside(policy), self._source
        named = {
            name: tuple(path for path in getattr(outside, name) if self._is_shared(path))
            for name in ("hidden", "readable", "writable")
        }
        key = (policy.mode, policy.network, *map(frozenset, named.values()))
        if key not in self._boxes:
            if self.workspace == "/" and policy.mode == "read-only":
                raise ConfigError("permissions=read-only cannot hold where the workspace is the container's root")
            rules: dict[str, Access] = {} if self.workspace == "/" else {source: "write"}
            if policy.mode == "read-only" or (policy.mode != "full-access" and not self._settings.throwaway):
                shared = attrs.evolve(outside, hide_home=False, home_readable=(), **named)  # type: ignore[arg-type]
                planned = plan(shared, source, "/", "/", alone=self._alone)
                plan(outside, source, self._own, self._own).check_shows(source)
                rules = {path: access for path, access in planned.rules.items() if path != "/"}
                rules = {path: access for path, access in rules.items() if access != "none" or inside(path, self._top)}
            self._boxes[key] = self._start(rules, policy.network)
        return self._boxes[key]

    def _is_shared(self, path: str) -> bool:
        real = HERE.real(os.path.join(self._source, HERE.expand(path)))
        return inside(real, self._top) and bool(HERE.kind(real))

    def _start(self, rules: dict[str, Access], network: bool) -> tuple[Link, Layout]:
        options = ["--volume", f"{self._own}/temp:{_TEMP}", *([] if network else ["--network=none"])]
        seen: dict[str, Access] = {"/": "write"}
        for path, access in rules.items():
            seen[target := _moved(path, self._source, self.workspace)] = access
            if ":" in path + target:
                raise ConfigError(f"{path} cannot be mounted into a container, as its path holds a colon")
            cover = f"{self._own}/empty" if HERE.kind(path) == "folder" else HERE.empty_file()
            mode = "rw" if access == "write" else "ro"
            options += ["--volume", f"{cover if access == 'none' else path}:{target}:{mode}"]
        link = Link(_Started(self._settings, self._engine, options), self._settings.timeout)
        return link, Layout(seen, _TEMP, network)

    async def close(self) -> None:
        # What another user of the container wrote can be removed only from inside.
        await asyncio.gather(*(link.close(f"rm -rf {_TEMP}/*") for link, _ in self._boxes.values()))
        if self._own:
            folders.remove(self._own)


def _moved(path: str, old: str, new: str) -> str:
    return new + path[len(old) :] if inside(path, old) else path
