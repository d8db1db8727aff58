"""A way from this machine to a port on another world's loopback."""

from __future__ import annotations

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Sequence

from dshconf.util.threads import cancel_and_wait
from dshconf.world.base import World

_CONNECT = 'for address; do exec 3<>"/dev/tcp/$address/$0" && break; done; cat <&0 >&3 & cat <&3'


@contextlib.asynccontextmanager
async def relay(world: World, addresses: Sequence[str], port: int) -> AsyncIterator[str]:
    """The path of a private Unix socket that leads, for one connection, to the first address that answers."""

    def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        copies.extend(map(asyncio.create_task, [_copy(reader, process.stdin), _copy(process.stdout, writer)]))

    copies: list[asyncio.Task[None]] = []
    process = await world.spawn(["bash", "-c", _CONNECT, str(port), *addresses])
    try:
        with tempfile.TemporaryDirectory() as folder:
            listener = await asyncio.start_unix_server(connect, path := f"{folder}/s")
            with contextlib.closing(listener):
                yield path
    finally:
        await cancel_and_wait(*copies)
        await process.close()


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with contextlib.closing(target):
        while data := await source.read(65536):
            target.write(data)
            await target.drain()
