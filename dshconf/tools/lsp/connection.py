"""JSON-RPC with a language server, on the pipes of a process."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import re
from collections.abc import Callable
from typing import Any

import msgspec

from dshconf.util.errors import MALFORMED
from dshconf.util.streams import TOO_LONG, BoundedLines
from dshconf.util.text import LONGEST_MESSAGE, last_line
from dshconf.world.base import Process


class Ended(Exception):
    """The server is gone, or does not speak the protocol. The text is its last complaint."""


class Rejected(Exception):
    """The server answered with an error."""


class _Problem(msgspec.Struct):
    message: str = ""


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str = ""
    params: Any = None
    result: Any = None
    error: _Problem | None = None


class Connection:
    """`handle(method, params)` hears the server's notifications and answers its requests."""

    def __init__(self, process: Process, handle: Callable[[str, Any], object]) -> None:
        self._process, self._handle, self._ids = process, handle, itertools.count()
        self._waiting: dict[object, asyncio.Future[_Message]] = {}
        self._complaints, self._headers = b"", BoundedLines(process.stdout)
        self._draining = asyncio.create_task(self._drain())
        self._reading = asyncio.create_task(self._read())

    @property
    def alive(self) -> bool:
        return not self._reading.done()

    def notify(self, method: str, params: object) -> None:
        self._send(method=method, params=params)

    async def request(self, method: str, params: object) -> Any:
        number = next(self._ids)
        self._waiting[number] = answer = asyncio.get_running_loop().create_future()
        self._send(id=number, method=method, params=params)
        try:
            await self.wait(answer)
        except asyncio.CancelledError:
            self.notify("$/cancelRequest", {"id": number})
            raise
        finally:
            del self._waiting[number]
        if problem := answer.result().error:
            raise Rejected(problem.message)
        return answer.result().result

    async def wait(self, future: asyncio.Future[Any], seconds: float | None = None) -> bool:
        """Whether it was done in time. Raises `Ended`."""
        await asyncio.wait([future, self._reading], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if not (future.done() or self.alive):
            if self._headers.overran:
                raise Ended(f"it sent {TOO_LONG}")
            await asyncio.wait([self._draining], timeout=1)
            said = self._complaints.decode(errors="replace")  # a stack trace may follow the cause
            raise Ended(last_line("\n".join(re.findall(r"(?im)^\w*error\b.*", said)) or said)[:500])
        return future.done()

    async def close(self) -> None:
        self._reading.cancel(), self._draining.cancel()
        await self._process.close()
        await asyncio.wait([self._reading, self._draining])

    def _send(self, **fields: object) -> None:
        if self.alive:
            body = msgspec.json.encode({"jsonrpc": "2.0", **fields})
            self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    async def _read(self) -> None:
        output = self._process.stdout
        with contextlib.suppress(EOFError, OSError, KeyError, TypeError, msgspec.DecodeError, *MALFORMED):
            while length := re.search(rb"(?i)content-length: *(\d+)", await self._headers.readuntil(b"\r\n\r\n")):
                if int(length[1]) > LONGEST_MESSAGE:
                    self._headers.overran = True
                    break
                message = msgspec.json.decode(await output.readexactly(int(length[1])), type=_Message)
                if message.method:
                    result = self._handle(message.method, message.params)
                    if message.id is not None:
                        self._send(id=message.id, result=result)
                elif (answer := self._waiting.get(message.id)) and not answer.done():
                    answer.set_result(message)

    async def _drain(self) -> None:
        with contextlib.suppress(OSError):
            while data := await self._process.stderr.read(65536):
                self._complaints = (self._complaints + data)[-8192:]
