"""The two ways to a server. The SDK's own stdio transport would start a process that no world knows of."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import attrs
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from dshconf.plugins.mcp.launch import SHELL, spawn
from dshconf.plugins.mcp.servers import Server, spelled
from dshconf.session.config import mapped
from dshconf.util.streams import TOO_LONG
from dshconf.util.text import LONGEST_MESSAGE, sendable
from dshconf.world.base import Process, World, run, unconfined

_GRACE_SECONDS = 1  # after its input is closed, and again after TERM
_STDERR_BYTES = 4096
_PING = {"jsonrpc": "2.0", "id": "dshconf-session", "method": "ping"}
_PING_SECONDS = 5
_PASSING = (408, 429, 502, 503, 504)  # statuses that say nothing about the session


@attrs.define
class Diagnosis:
    """What a transport knows about why a server is gone."""

    cause: str = ""
    stderr: bytes = b""  # the end of it; for the user, never the log


@attrs.frozen
class _BoundedBody(httpx2.AsyncByteStream):
    """The unpacked body of a response."""

    response: httpx2.Response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with contextlib.aclosing(self.response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > LONGEST_MESSAGE:
                    raise httpx2.StreamError(f"it sent {TOO_LONG}")
                yield chunk

    async def aclose(self) -> None:
        await self.response.aclose()


async def bound_body(response: httpx2.Response) -> None:
    """A response hook. The SDK limits each event of a stream, but reads any other body whole."""
    if not (response.is_success and response.headers.get("content-type", "").lower().startswith("text/event-stream")):
        packed = httpx2.Response(200, headers=response.headers, stream=response.stream, request=response.request)
        response.headers.pop("content-encoding", None)
        response.stream = _BoundedBody(packed)


async def _is_forgotten(http: httpx2.AsyncClient, refusal: httpx2.Response) -> bool:
    """Whether the server has lost the session. Servers say so with all kinds of status, but refuse a ping the same."""
    request, status = refusal.request, refusal.status_code
    asks_for_token = status in (401, 403) and "www-authenticate" in refusal.headers
    if "mcp-session-id" not in request.headers or status in (404, *_PASSING) or asks_for_token:
        return False
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    ping = http.build_request(
        "POST", request.url, json=_PING, headers=headers, timeout=_PING_SECONDS, extensions={"is_ping": True}
    )
    try:
        await (answer := await http.send(ping, auth=None, stream=True)).aclose()
    except httpx2.HTTPError:
        return False
    return answer.status_code == status


def _is_call(request: httpx2.Request) -> bool:
    return bool(json.loads(request.content).get("method") == "tools/call")


@contextlib.asynccontextmanager
async def over_http(
    server: Server, diagnosis: Diagnosis, auth: httpx2.Auth | None, conceal: Callable[[str], None]
) -> AsyncIterator[Any]:
    if server.type == "sse":
        raise OSError("it uses the retired SSE transport; give the URL of its streamable HTTP endpoint")

    async def note(response: httpx2.Response) -> None:
        conceal(response.request.headers.get("authorization", "").rpartition(" ")[2])
        if response.request.method == "POST" and "is_ping" not in response.request.extensions:
            is_forgotten = response.is_error and await _is_forgotten(http, response)
            advice = "; check its headers" if response.status_code in (401, 403) else ""
            diagnosis.cause = f"HTTP {response.status_code}{advice}" if response.is_error else ""
            if is_forgotten and response.is_server_error and _is_call(response.request):
                raise httpx2.RemoteProtocolError("the session has ended")  # it may have run, so it is not sent again
            if is_forgotten:
                response.status_code = 404  # what the protocol asks for when a session is unknown

    headers = {name: spelled(value).strip() for name, value in server.headers.items()}
    hooks: dict[str, list[Callable[..., Any]]] = {"response": [note, bound_body]}
    async with (
        httpx2.AsyncClient(
            headers=headers, auth=auth, timeout=None, trust_env=not server.is_local, event_hooks=hooks
        ) as http,
        streamable_http_client(server.url, http_client=http, max_sse_event_size=LONGEST_MESSAGE) as streams,
    ):
        yield streams


@contextlib.asynccontextmanager
async def over_stdio(
    name: str, server: Server, world: World, diagnosis: Diagnosis, ended: asyncio.Event
) -> AsyncIterator[Any]:
    world = world if server.sandbox else unconfined(world)
    process = await spawn(name, server, world)
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
    pid = b""

    async def listen() -> None:
        nonlocal pid
        with to_client:
            pid = (await process.stdout.readline()).strip()
            diagnosis.cause = await _read(process, to_client)
            await asyncio.wait([draining], timeout=0.1)
            ended.set()

    draining = asyncio.create_task(_drain(process, diagnosis))
    tasks = [draining, asyncio.create_task(listen()), asyncio.create_task(_write(process, from_client))]
    try:
        with incoming, outgoing:
            yield incoming, outgoing
    finally:
        try:
            process.stdin.close()
            # A sandbox may number its processes anew, so there the id means nothing outside.
            if await _status(process) is None and pid.isdigit() and not server.sandbox:
                await run(world, [SHELL, "-c", f"kill -TERM {int(pid)}"])
                await _status(process)
        finally:
            for task in tasks:
                task.cancel()
            await process.close()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _status(process: Process) -> int | None:
    with contextlib.suppress(TimeoutError):
        return await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
    return None


async def _read(process: Process, to_client: MemoryObjectSendStream[SessionMessage]) -> str:
    """Pass messages on, and give the reason why there are no more."""
    try:
        while line := await process.stdout.readline():
            with contextlib.suppress(ValueError, RecursionError, anyio.BrokenResourceError):  # such as a banner
                data = mapped(json.loads(line.decode(errors="replace")), sendable)
                await to_client.send(SessionMessage(jsonrpc_message_adapter.validate_python(data, by_name=False)))
    except ValueError:
        return f"it sent {TOO_LONG}"
    status = await _status(process)
    return "it closed its output" if status is None else f"it exited with status {status}"


async def _write(process: Process, from_client: MemoryObjectReceiveStream[SessionMessage]) -> None:
    with from_client:
        async for sent in from_client:
            process.stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _drain(process: Process, diagnosis: Diagnosis) -> None:
    while data := await process.stderr.read(1 << 16):
        diagnosis.stderr = (diagnosis.stderr + data)[-_STDERR_BYTES:]
