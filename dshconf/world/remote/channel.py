"""One command on the far side, seen through the local client that carries its streams."""

from __future__ import annotations

import asyncio
import errno
import functools
import os
import re
from collections.abc import Awaitable, Sequence
from importlib import resources
from typing import Any, Protocol, TypeVar

from dshconf.util.text import last_line
from dshconf.world.local.files import os_error
from dshconf.world.local.process import Command, LocalProcess

T = TypeVar("T")

# Scripts arrive on standard input, so that no login shell parses them and `ps` does not show them.
BOOT = ["--norc", "-pc", 'IFS= read -r -d "" script && eval "$script"']
GREET = "printf dshconf-%s started"
GREET_BOTH = f"{GREET}; {GREET} >&2"
_GREETING = b"dshconf-started"
_LEAVING = 98  # the status of a helper's last answer
_SLOWEST = 10_000  # bytes a second
_CODES = {text: code for code, name in errno.errorcode.items() for text in (name, os.strerror(code))}
_background: set[asyncio.Future[Any]] = set()


class Route(Protocol):
    """How a command is launched on the far side. This is all that ssh and containers differ in."""

    @property
    def name(self) -> str: ...

    async def open(self) -> None:
        """Connect, or connect again. Raises `OSError` with the cause and the remedy."""

    async def launch(self, argv: Sequence[str], script: str, tty: bool, keyboard: bool = False) -> LocalProcess:
        """`start` the client that runs `argv` there. With `keyboard`, the client's input is typed on the `tty`."""

    async def close(self) -> None: ...


class Refused(OSError):
    """The far side's own complaint."""

    @classmethod
    def saying(cls, output: bytes) -> Refused:
        return cls(os.fsdecode(output).strip())

    def about(self, path: str) -> OSError:
        code = _CODES.get(re.split(r": |\n", str(self))[-1])
        return os_error(code, path) if code else OSError(errno.EIO, last_line(self), path)


class Lost(ConnectionError):
    """The link went down during a request."""

    def __init__(self, name: str) -> None:
        super().__init__(f"the link to {name} was lost, so the outcome is unknown; the next call shows if it is back")


@functools.cache
def source(name: str) -> str:
    return re.sub(r"(?m)^ *#.*\n", "", (resources.files(__package__) / f"{name}.sh").read_text())


def detach(work: Awaitable[T]) -> asyncio.Future[T]:
    """A task that goes on without a waiter, and whose failure then concerns nobody."""
    task = asyncio.ensure_future(work)
    _background.add(task)
    task.add_done_callback(_background.discard)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return task


async def start(command: Command, script: str, tty: bool, timeout: float) -> LocalProcess:
    """Wait for the greeting, and drop what a login printed before it. Raises `Refused` if none comes."""
    process = await LocalProcess.start(command)
    try:
        async with asyncio.timeout(timeout):
            if script:
                process.stdin.write(os.fsencode(script) + b"\0")
            try:
                for stream in [process.stdout] if tty else [process.stdout, process.stderr]:
                    await stream.readuntil(_GREETING)
            except asyncio.IncompleteReadError as error:
                said = (await process.stderr.read(), error.partial)
                complaint = b"\n".join(said) if tty else said[0] or said[1]
                raise Refused(os.fsdecode(complaint).strip() or f"exit status {await process.wait()}") from None
    except BaseException as error:
        await process.close()
        if isinstance(error, TimeoutError):
            raise Refused(f"no answer within world.timeout={timeout:g} s") from None
        raise
    return process


class Helper:
    """A bash that runs one request at a time. `call` is the line that ends its script, less the mark."""

    def __init__(self, process: LocalProcess, script: str, call: str, name: str, timeout: float) -> None:
        self.process, self._name, self._timeout = process, name, timeout
        self._mark, self._turn, self._broken = os.urandom(12).hex().encode(), asyncio.Lock(), False
        process.stdin.write(f"{source('common')}{script}{call} ".encode() + self._mark + b"\0")

    @property
    def alive(self) -> bool:
        return not (self._broken or self.process.ended.done())

    async def ask(self, request: str, data: bytes = b"") -> tuple[int, bytes]:
        """The status and the output. Cancelling leaves the request running, so that the answers stay in step."""
        if "\0" in request:
            raise os_error(errno.EINVAL, "a NUL character")
        return await asyncio.shield(detach(self._exchange(os.fsencode(request) + b"\0" + data)))

    async def _exchange(self, request: bytes) -> tuple[int, bytes]:
        async with self._turn:
            answer, end = bytearray(), -len(self._mark) - 3
            if self.alive:
                self.process.stdin.write(request)
            while self.alive and answer[end:-3] != self._mark:
                try:
                    async with asyncio.timeout(self._timeout + len(request) / _SLOWEST):
                        answer += (more := await self.process.stdout.read(1 << 20))
                except TimeoutError:
                    more = b""
                self._broken = not more
            status = int(answer[-3:]) if answer[end:-3] == self._mark else None
            if status in (None, _LEAVING):
                self._broken = True
                await self.process.close()
            if status is None:
                raise Lost(self._name)
            del answer[end:]
            return status, bytes(answer)

    async def close(self) -> None:
        """It leaves at the end of its input, when its work is done."""
        self._broken = True
        self.process.stdin.close()
        await asyncio.wait([self.process.ended], timeout=5)
        await self.process.close()
