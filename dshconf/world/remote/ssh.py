"""The world of another host, over a multiplexed OpenSSH connection."""

from __future__ import annotations

import asyncio
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence

import attrs

from dshconf.kernel import Context
from dshconf.permissions.policy import Policy
from dshconf.session.config import Config
from dshconf.util.errors import ConfigError
from dshconf.util.home import home
from dshconf.util.text import last_line
from dshconf.world.local import folders, watchdog
from dshconf.world.local.process import Command, LocalProcess, script
from dshconf.world.remote.channel import GREET, Lost, Refused, start
from dshconf.world.remote.host import Settings

# ssh keeps the first value that it gets, so these beat the user's config.
_FIXED = {
    "BatchMode": "yes",
    "ClearAllForwardings": "yes",
    "ControlMaster": "yes",
    "ControlPersist": "no",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "GSSAPIDelegateCredentials": "no",
    "LogLevel": "ERROR",
    "RemoteCommand": "none",
}
_MOST_CONNECTIONS = 8
_REMEDIES = {
    "IDENTIFICATION HAS CHANGED": "its host key has changed; `{ssh}` shows the details",
    "Host key verification failed": "its host key is not known; run `{ssh}` once to check and accept it",
    "Permission denied": "the login was refused ({said}); load a key that it accepts with ssh-add",
    "PTY allocation": "it allows no terminal, which the shell needs (PermitTTY in its sshd_config)",
}


@attrs.frozen(kw_only=True)
class Ssh(Settings):
    """The `world=ssh` row."""

    host: str | None = None  # as `ssh` takes it: a name from its config, or user@host
    port: int | None = None
    config: str | None = None  # a file to use in place of the usual ones
    options: dict[str, str | int] = attrs.Factory(dict)
    program: str = "ssh"

    async def mount(self, ctx: Context) -> None:
        ctx.need(Policy)
        if not self.host:
            raise ConfigError("world=ssh needs world.host=HOST")
        if not shutil.which(self.program):
            raise ConfigError(f"world=ssh needs {self.program}, which is not installed (apt install openssh-client)")
        await self.provide(ctx, self.remote_host(ctx.need(Config), _Connection(self, self.host)))


def _socket_folder() -> str:
    """A socket's path must be short, and ssh reads `%`, `$` and spaces in it."""
    if re.fullmatch(r"[\w/.-]{1,55}", str(home()), re.ASCII):
        return folders.new_temp()
    return tempfile.mkdtemp(prefix="dshconf-", dir="/tmp")


class _Connection:
    """A server allows only so many sessions on a connection (ten by default), so more at once open another."""

    def __init__(self, settings: Ssh, host: str) -> None:
        self.name, self._settings, self._host = f"ssh {host}", settings, host
        self._masters: dict[str, LocalProcess] = {}  # by socket
        self._changing = asyncio.Lock()
        self._folder = ""
        self._lifeline = self._held = -1

    async def open(self) -> None:
        await self.close()
        async with self._changing:
            self._folder = _socket_folder()
            self._lifeline, self._held = os.pipe()
            await self._add_master()

    async def _add_master(self) -> None:
        settings, socket = self._settings, f"{self._folder}/{len(self._masters)}"
        ssh = [settings.program, *(["-F", os.path.expanduser(settings.config)] if settings.config else [])]
        ssh += ["-p", str(settings.port)] if settings.port else []
        options = [f"-o{name}={value}" for name, value in (*_FIXED.items(), *settings.options.items())]
        # Both ends send small packets without delay only if the first session has a terminal.
        argv = [*ssh, *options, "-S", socket, "-tt", "-e", "none", "--", self._host, f"{GREET}; exec cat"]
        guarded = [*script(watchdog), str(self._lifeline), *argv]
        try:
            command = Command(guarded, os.getcwd(), dict(os.environ), self._lifeline)
            self._masters[socket] = await start(command, "", True, settings.timeout)
        except Refused as error:
            remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in str(error)), "{said}")
            said = last_line(error).removeprefix("ssh: ").rstrip(".")
            raise ConnectionError(remedy.format(ssh=shlex.join([*ssh, self._host]), said=said)) from None

    async def launch(self, argv: Sequence[str], script: str, tty: bool, keyboard: bool = False) -> LocalProcess:
        full: set[str] = set()
        while len(full) < _MOST_CONNECTIONS:
            async with self._changing:
                if not self._masters:
                    raise Lost(self.name)
                if not self._masters.keys() - full:
                    await self._add_master()
                socket = next(socket for socket in self._masters if socket not in full)
            # No config and no variables, so nothing local is sent; and no way to connect but through the master.
            words = [shutil.which(self._settings.program) or "ssh", "-F", "/dev/null", "-oProxyCommand=false"]
            words += ["-oLogLevel=ERROR", "-S", socket, "-tt" if tty else "-T", "-e", "none", "master"]
            try:
                command = Command([*words, f"exec {shlex.join(argv)}"], "/", {}, -1)
                return await start(command, script, tty, self._settings.timeout)
            except Refused as error:
                if "Session open refused" not in str(error):
                    raise
                full.add(socket)
        raise Refused("it allows too few sessions on a connection (MaxSessions in its sshd_config)")

    async def close(self) -> None:
        async with self._changing:
            masters, self._masters = self._masters, {}
            await asyncio.gather(*(master.close() for master in masters.values()))
            if folder := self._folder:
                self._folder = ""
                os.close(self._held)
                os.close(self._lifeline)
                folders.remove(folder)
