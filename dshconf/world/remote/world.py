"""The far side under one policy."""

from __future__ import annotations

import asyncio
import errno
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Protocol, TypeVar, cast

from dshconf.permissions.policy import Policy
from dshconf.world.base import FileInfo, Kind, Process, Terminal, World, bash_output
from dshconf.world.local import ports
from dshconf.world.local.files import kind_of, os_error
from dshconf.world.local.world import Settings
from dshconf.world.remote.channel import BOOT, GREET, GREET_BOTH, Helper, Lost, Refused, source
from dshconf.world.remote.link import Link, RemoteProcess, whole
from dshconf.world.remote.survey import MachineFacts
from dshconf.world.remote.terminal import RemoteTerminal
from dshconf.world.sandbox.layout import Layout, Sandbox, plan

_Child = TypeVar("_Child", RemoteProcess, RemoteTerminal)
LARGEST_FILE = 256 << 20  # bytes; a file is held in memory on its way
_UNRESOLVED = 99
_SESSIONS_OWN = ("SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY")  # with these, each `bash -c` would read ~/.bashrc
# Behind a sandbox, a program that cannot start would only be an exit status.
_FIND = """case $1 in */*) [[ -e $1 ]] && { [[ -f $1 && -x $1 ]] || { echo EACCES >&2; exit 1; }; } ;;
*) type -P -- "$1" >/dev/null ;; esac || { echo ENOENT >&2; exit 1; }"""


class RemoteMachine(Protocol):
    """What the worlds of one remote session share."""

    workspace: str
    temp: str
    cache: str
    sandbox_temp: str
    link: Link

    @property
    def settings(self) -> Settings: ...

    def under(self, policy: Policy) -> World: ...

    def nearby(self, policy: Policy) -> World | None: ...


class RemoteWorld:
    """Another machine or a container under one policy.

    A `sandbox` gets its layout planned on first use. Without one, `layout` is what holds there already.
    """

    def __init__(
        self, remote: RemoteMachine, link: Link, policy: Policy, sandbox: Sandbox | None, layout: Layout | None = None
    ) -> None:
        self._remote, self._link, self._sandbox, self._layout = remote, link, sandbox, layout
        self.policy, self.workspace, self.system = policy, remote.workspace, remote.link.facts.system
        self.temp = layout.temp if layout else remote.sandbox_temp
        self.state = remote.link.facts.state
        self._host, self._starting = MachineFacts(link), asyncio.Lock()
        self._helper: Helper | None = None
        self._children: list[RemoteProcess | RemoteTerminal] = []
        self.started = 0  # processes, so far

    async def is_busy(self) -> bool:
        """Whether anything that it started is running, apart from shells that wait for a command."""
        running = [child for child in self._children if not child.exited.done()]
        return any([not isinstance(child, RemoteTerminal) or await child.is_busy() for child in running])

    def _track(self, child: _Child) -> _Child:
        self._children = [*(other for other in self._children if not other.exited.done()), child]
        self.started += 1
        return child

    def under(self, policy: Policy) -> World:
        return self._remote.under(policy)

    def nearby(self) -> World | None:
        return self._remote.nearby(self.policy)

    async def query(self, script: str, sandboxed: bool = False) -> str:
        """The output of a script of ours that changes nothing, in one round trip."""
        if not sandboxed:
            return await self._link.ask(script)
        try:
            status, answer = await (await self._files()).ask(script)
        except Lost:  # or it took longer than a helper may
            return os.fsdecode(await bash_output(self, script))
        if status:
            raise Refused.saying(answer)
        return os.fsdecode(answer)

    async def serves(self, port: int) -> bool:
        tables = await self.query(f"cat {' '.join(ports.TABLES)} 2>/dev/null; true")
        if not (listeners := ports.listeners_in(tables, port)):
            return False
        files = await self.query(f"for pid in $(tagged {self._link.prefix}); do ls -l /proc/$pid/fd; done 2>&1; true")
        return listeners <= set(re.findall(r"-> (socket:\[\d+\])$", files, re.MULTILINE))

    async def layout(self) -> Layout:
        await self._link.keeper()
        if not self._layout:
            self._layout = await self._plan()
        return self._layout

    async def _plan(self, program: str = "") -> Layout:
        sandbox, places = self._sandbox, (self.workspace, self._remote.temp, self._remote.cache)
        assert sandbox
        return await self._host.answer(lambda: sandbox.fit(plan(self.policy, *places, self._host, program=program)))

    async def resolve(self, path: str) -> str:
        return os.fsdecode(await self._at(path, ["resolve"]))

    async def may_write(self, path: str) -> bool:
        return (await self.layout()).access(await self.resolve(path)) == "write"

    async def stat(self, path: str) -> FileInfo | None:
        try:
            mode, size, stamp = (await self._at(path, ["stat"])).decode().strip().split(" ", 2)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return FileInfo(kind_of(int(mode, 16)), int(size), stamp, bool(int(mode, 16) & 0o100))

    async def exists(self, path: str) -> bool:
        try:
            await self._at(path, ["exists"])
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    async def entries(self, path: str) -> dict[str, Kind]:
        rows = (row.split("/") for row in os.fsdecode(await self._at(path, ["entries"])).split("\0")[:-1])
        return {name: cast(Kind, kind) for kind, name in rows}

    async def read(self, path: str, limit: int) -> bytes:
        limit = min(limit, LARGEST_FILE)
        if len(data := await self._at(path, ["read", str(limit)])) > limit:
            raise os_error(errno.EFBIG, path)
        return data

    async def write(self, path: str, data: bytes, replaces: FileInfo | None = None) -> None:
        if len(data) > LARGEST_FILE:
            raise os_error(errno.EFBIG, path)
        stamp, is_text = replaces.stamp if replaces else "", "" if b"\0" in data else "text"
        await self._at(path, ["write", f".dshconf-{os.urandom(6).hex()}", stamp, self.temp, is_text], data)

    async def _at(self, path: str, operation: list[str], data: bytes = b"") -> bytes:
        """Only a resolved path is acted on, and only if the layout allows it. Most take one round trip."""
        layout, helper, name = await self.layout(), await self._files(), operation[0]
        full = str(PurePosixPath(self.workspace, self._host.expand(path)))  # a `.` in it would cost a trip
        for _ in range(4):  # more only if links keep changing
            refusal = 0 if name == "resolve" else layout.refusal(full, name == "write")
            words = ["0", "do_resolve"] if refusal else [str(len(data)), f"do_{name}", *operation[1:]]
            words += ["in place"] if full in layout.rules else []
            status, answer = await helper.ask(shlex.join(["at", full, *words]), b"" if refusal else data)
            if status == _UNRESOLVED:
                if name == "resolve":
                    return answer
                full = os.fsdecode(answer)
            elif status:
                raise Refused.saying(answer).about(full)
            elif refusal:
                raise os_error(refusal, full)
            else:
                return answer
        raise os_error(errno.ELOOP, path)

    async def _files(self) -> Helper:
        async with self._starting:
            if not (self._helper and self._helper.alive):
                # It is not killed with the link, but leaves by itself, so that a write is never cut short.
                launch = await self._script([self._link.facts.bash, *BOOT], "/", {}, GREET_BOTH, detached=True)
                self._helper = await self._link.helper(launch, source("files"), "serve")
            return self._helper

    async def spawn(self, argv: Sequence[str], cwd: str = ".", env: Mapping[str, str] | None = None) -> Process:
        folder = self.workspace if cwd == "." else await self.resolve(cwd)
        script, link = await self._script(argv, folder, env or {}, GREET_BOTH, shows_program=True), self._link
        tag = link.new_tag()
        try:
            return self._track(await whole(link.run(tag, link.guarded(tag, script))))
        except Refused as error:
            raise error.about(folder if folder in str(error) else argv[0]) from None

    async def terminal(self, argv: Sequence[str], on_output: Callable[[bytes], None]) -> Terminal:
        script = await self._script(argv, self.workspace, {}, f"{GREET} >&2")
        try:
            return self._track(await whole(RemoteTerminal.start(self._link, script, on_output)))
        except Refused as error:
            raise error.about(argv[0]) from None

    async def pty(self, argv: Sequence[str]) -> Process:
        script, link = await self._script(argv, self.workspace, {}, GREET), self._link
        tag = link.new_tag()
        file = f"{link.facts.folder}/{tag}"
        program = link.guarded(tag, f"rm {shlex.quote(file)}; {script}")
        await link.ask(f"printf %s {shlex.quote(program)} >{shlex.quote(file)}")
        try:
            return self._track(await whole(link.run(tag, "", file, keyboard=True)))
        except Refused as error:
            raise error.about(argv[0]) from None

    async def _script(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], greet: str, detached: bool = False,
        shows_program: bool = False,
    ) -> str:  # fmt: skip
        layout, facts, settings = await self.layout(), self._link.facts, self._remote.settings
        inner = f'cd -- "$0" || exit; unset OLDPWD; {_FIND}; {greet}; exec -- "$@"'
        words = [facts.bash, "--norc", "-pc", inner, cwd, *argv]
        added = settings.read_only(self.policy, layout.temp, facts.env) | settings.env | dict(env)
        if sandbox := self._sandbox:
            if shows_program and argv[0].startswith("/"):
                layout = await self._plan(argv[0])
            words = await self._host.answer(lambda: sandbox.wrap(words, layout, "/", detached))
            added = settings.sandboxed(self._remote.cache, layout.temp) | added
        else:
            await self._link.ask(":")  # a link that is down is found now, while it is safe to reconnect
        dropped = [*_SESSIONS_OWN, *(name for name in facts.env if not self.policy.passes(name))]
        exports = [shlex.join(["export", f"{name}={value}"]) for name, value in added.items()]
        script = "; ".join([shlex.join(["unset", *dropped]), *exports, shlex.join(["exec", *words])])
        if "\0" in script:
            raise os_error(errno.EINVAL, argv[0])
        return script
