"""The interface through which tools reach files and processes.

Paths are the world's own; a relative one starts at the workspace. Failures are `OSError`s: `EROFS` for a write that
the policy forbids, `EACCES` for a hidden path, `ESTALE` for a file that changed meanwhile, `EFBIG` for one too large.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Literal, Protocol, runtime_checkable

import attrs

from dshconf.kernel import Context
from dshconf.permissions.policy import Policy
from dshconf.session.config import Composer, Config

Kind = Literal["file", "folder", "other"]


@attrs.frozen
class FileInfo:
    """What `World.stat` tells of a path."""

    kind: Kind
    size: int
    stamp: str  # differs whenever the file has changed
    executable: bool = False  # by its owner


class Process(Protocol):
    """A program on pipes."""

    @property
    def stdin(self) -> asyncio.StreamWriter: ...

    @property
    def stdout(self) -> asyncio.StreamReader: ...

    @property
    def stderr(self) -> asyncio.StreamReader: ...

    async def wait(self) -> int:
        """The exit status; 128 plus the number of a fatal signal."""

    async def close(self) -> None:
        """End it with all that it started, and wait until they are gone."""


class Terminal(Protocol):
    """A program whose controlling terminal and standard error are a raw PTY. Its standard input is a separate stream.

    Its standard output should be a pipe, which carries bulk many times faster, but may be the PTY too. Both are
    delivered, each in its own order.
    """

    @property
    def exited(self) -> asyncio.Future[int]:
        """The exit status, set after the last output has been delivered."""

    def write(self, data: bytes) -> None:
        """Queue bytes for its standard input."""

    async def foreground(self) -> int:
        """The process group that owns the terminal now."""

    async def signal(self, group: int, number: int) -> None:
        """Signal a group that `foreground` named. SIGKILL also reaches the group's descendants."""

    async def close(self) -> None:
        """End it with all that it started, and wait until they are gone."""


class World(Protocol):
    """The files and processes of one workspace, under one policy."""

    @property
    def workspace(self) -> str: ...

    @property
    def temp(self) -> str:
        """A writable folder that lasts as long as the session."""

    @property
    def system(self) -> str:
        """The operating system, as `uname -s` names it."""

    @property
    def policy(self) -> Policy: ...

    def under(self, policy: Policy) -> World:
        """The same workspace and temp folder under another policy. Equal policies give the same object."""

    async def resolve(self, path: str) -> str:
        """The absolute path, with `~`, `..` and links resolved. It need not exist."""

    async def may_write(self, path: str) -> bool:
        """Whether the policy allows writing there."""

    async def stat(self, path: str) -> FileInfo | None: ...

    async def entries(self, path: str) -> dict[str, Kind]:
        """What a folder holds. Links are `other`."""

    async def read(self, path: str, limit: int) -> bytes:
        """A whole regular file of at most `limit` bytes."""

    async def write(self, path: str, data: bytes, replaces: FileInfo | None = None) -> None:
        """Atomically create a file and its folders or, given its `stat`, replace it, keeping its mode and links."""

    async def spawn(self, argv: Sequence[str], cwd: str = ".", env: Mapping[str, str] | None = None) -> Process:
        """Start a program, or raise `FileNotFoundError`. `env` is added to the world's environment.

        What it leaves running ends with it. The world closes it if the caller does not.
        """

    async def terminal(self, argv: Sequence[str], on_output: Callable[[bytes], None]) -> Terminal:
        """Start a program on a PTY in the workspace."""

    async def pty(self, argv: Sequence[str]) -> Process:
        """Start a program in the workspace with all its streams on a PTY. `stdin` types, and `stdout` is the screen."""


@runtime_checkable
class OtherMachine(Protocol):
    """What a world adds when it is not this machine, for rows that keep files of their own."""

    @property
    def state(self) -> str:
        """Its counterpart of `$DSHCONF_HOME`, hidden from the agent."""

    def nearby(self) -> World | None:
        """The world of this machine, if the workspace is a folder here too."""


@runtime_checkable
class PortOwnership(Protocol):
    """What a world adds when it can tell who listens on its ports."""

    async def serves(self, port: int) -> bool:
        """Whether only programs that this session started listen on the port."""


@attrs.frozen
class Finished:
    """The status and output of a program that `run` ran."""

    status: int
    stdout: bytes
    stderr: bytes


async def run(
    world: World,
    argv: Sequence[str],
    stdin: bytes = b"",
    cwd: str = ".",
    env: Mapping[str, str] | None = None,
    keep: int | None = None,
) -> Finished:
    """Run a program to its end. Cancelling ends it. With `keep`, only that many bytes of each stream are kept."""

    async def read(stream: asyncio.StreamReader) -> bytes:
        if keep is None:
            return await stream.read()
        kept = bytearray()
        while data := await stream.read(1 << 20):
            kept += data[: keep - len(kept)]
        return bytes(kept)

    process = await world.spawn(argv, cwd, env)
    try:
        process.stdin.write(stdin)
        process.stdin.close()
        stdout, stderr, status = await asyncio.gather(read(process.stdout), read(process.stderr), process.wait())
        return Finished(status, stdout, stderr)
    finally:
        await process.close()


async def exists(world: World, path: str) -> bool:
    """Whether `stat` would find something, with the same errors. A remote world tells without starting a process."""
    if own := getattr(world, "exists", None):
        return bool(await own(path))
    return await world.stat(path) is not None


async def query(world: World, script: str, sandboxed: bool = True) -> bytes:
    """The output of a bash script of ours that changes nothing. It runs as a function, in no particular folder.

    A remote world runs it in a shell that is there already, in one round trip; outside the sandbox, unless `sandboxed`.
    """
    script = f"query() {{ {script}\n}}; query 2>/dev/null </dev/null"
    if own := getattr(world, "query", None):
        return os.fsencode(await own(script, sandboxed))
    return await bash_output(world, script)


async def bash_output(world: World, script: str) -> bytes:
    finished = await run(world, ["bash", "-c", script])
    if finished.status:
        raise OSError(f"bash ended with status {finished.status}: {os.fsdecode(finished.stderr)}")
    return finished.stdout


def read_only(world: World) -> World:
    return world.under(attrs.evolve(world.policy, mode="read-only"))


def unconfined(world: World) -> World:
    """No sandbox. Secret variables are still dropped."""
    return world.under(attrs.evolve(world.policy, mode="full-access", network=True))


def also_writing(world: World, *paths: str) -> World:
    return world.under(attrs.evolve(world.policy, writable=(*world.policy.writable, *paths)))


@contextlib.asynccontextmanager
async def world_of(config: Config, composer: Composer) -> AsyncIterator[World]:
    """The world of a config, without its agent."""
    async with Context() as ctx:
        ctx.provide(Config, config)
        await ctx.mount({key: composer.build(config, key) for key in ("permissions", "world")})
        yield ctx.need(World)
