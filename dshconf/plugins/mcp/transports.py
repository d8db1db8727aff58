"""The two ways to a server. The SDK's own stdio transport would start a process that no world knows of."""

from __future__ import annotations

import asyncio
import contextlib
import json
import posixpath
from collections.abc import AsyncIterator
from typing import Any

import anyio
import attrs
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from dshconf.config import mapped
from dshconf.plugins.mcp.servers import Server, spelled
from dshconf.plugins.rules.worlds import unconfined
from dshconf.util.home import home
from dshconf.util.text import sendable
from dshconf.world.base import Distant, Process, World, run

_SHELL = "/bin/sh"  # not from PATH, which may lead into the workspace
_TELL_PID = 'echo $$; exec "$@"'  # a world can only kill, and TERM should come first
_APART = """set -f; IFS=:; kept=
for entry in $PATH; do
    case $entry/ in "$1"/*) [ "$1" = "$HOME" ] || continue ;; esac
    kept=$kept:$entry
done
PATH=${kept#:}; (umask 077; command -p mkdir -p "$2") && cd "$2" || exit; shift 2
"""  # takes the workspace off PATH, and moves into the server's own folder
_GRACE_SECONDS = 1  # after its input is closed, and again after TERM
_STDERR_BYTES = 4096


@attrs.define
class Remains:
    """What a transport knows about why a server is gone."""

    cause: str = ""
    stderr: bytes = b""  # the end of it; for the user, never the log


@contextlib.asynccontextmanager
async def over_http(server: Server, remains: Remains) -> AsyncIterator[Any]:
    if server.type == "sse":
        raise OSError("it uses the retired SSE transport; give the URL of its streamable HTTP endpoint")

    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            advice = "; check its headers" if response.status_code in (401, 403) else ""
            remains.cause = f"HTTP {response.status_code}{advice}" if response.is_error else ""

    headers = {name: spelled(value).strip() for name, value in server.headers.items()}
    is_local = httpx2.URL(server.url).host in ("localhost", "127.0.0.1", "::1")  # never through a proxy
    async with (
        httpx2.AsyncClient(
            headers=headers, timeout=None, trust_env=not is_local, event_hooks={"response": [note]}
        ) as http,
        streamable_http_client(server.url, http_client=http, max_sse_event_size=64 << 20) as streams,
    ):
        yield streams


async def _spawn(name: str, server: Server, world: World) -> Process:
    """Launchers such as `npx` and `python -m` prefer code in the current folder, and the model can write the
    workspace. So a server gets there only in the sandbox, or where its settings say so."""
    words = [server.command, *map(spelled, server.args)]
    words = [await world.resolve(word) if word.startswith("~/") else word for word in words]
    env = {name: spelled(value) for name, value in server.env.items()}
    if server.sandbox or server.cwd:
        return await world.spawn([_SHELL, "-c", _TELL_PID, "sh", *words], server.cwd or ".", env)
    words = [await world.resolve(word) if word.partition("/")[0] in (".", "..") else word for word in words]
    own = posixpath.join(world.state if isinstance(world, Distant) else home(), "mcp", name)
    return await world.spawn([_SHELL, "-c", _APART + _TELL_PID, "sh", world.workspace, own, *words], "/", env)


@contextlib.asynccontextmanager
async def over_stdio(
    name: str, server: Server, world: World, remains: Remains, ended: asyncio.Event
) -> AsyncIterator[Any]:
    world = world if server.sandbox else unconfined(world)
    process = await _spawn(name, server, world)
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
    pid = b""

    async def listen() -> None:
        nonlocal pid
        with to_client:
            pid = (await process.stdout.readline()).strip()
            remains.cause = await _read(process, to_client)
            await asyncio.wait([draining], timeout=0.1)
            ended.set()

    draining = asyncio.create_task(_drain(process, remains))
    tasks = [draining, asyncio.create_task(listen()), asyncio.create_task(_write(process, from_client))]
    try:
        with incoming, outgoing:
            yield incoming, outgoing
    finally:
        try:
            process.stdin.close()
            # A sandbox may number its processes anew, so there the id means nothing outside.
            if await _status(process) is None and pid.isdigit() and not server.sandbox:
                await run(world, [_SHELL, "-c", f"kill -TERM {int(pid)}"])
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
        return "it sent a message that is too long to read"
    status = await _status(process)
    return "it closed its output" if status is None else f"it exited with status {status}"


async def _write(process: Process, from_client: MemoryObjectReceiveStream[SessionMessage]) -> None:
    with from_client:
        async for sent in from_client:
            process.stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _drain(process: Process, remains: Remains) -> None:
    while data := await process.stderr.read(1 << 16):
        remains.stderr = (remains.stderr + data)[-_STDERR_BYTES:]
