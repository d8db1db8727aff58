"""Reading from a peer that may send without end."""

import asyncio
from collections.abc import AsyncIterable

from dshconf.util.text import LONGEST_MESSAGE

TOO_LONG = f"a message of over {LONGEST_MESSAGE >> 20} MiB"


async def read_until_over(chunks: AsyncIterable[bytes], limit: int) -> bytearray:
    """All of a body, or a start of it that is longer than the limit."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            break
    return body


class BoundedLines(asyncio.StreamReader):
    """A stream that ends at the first line past its source's limit. The ACP SDK would gather one of any length."""

    def __init__(self, source: asyncio.StreamReader) -> None:
        super().__init__()
        self._source, self.overran = source, False

    async def readuntil(self, separator: bytes = b"\n") -> bytes:  # type: ignore[override]
        try:
            return await self._source.readuntil(separator)
        except asyncio.LimitOverrunError:
            self.overran = True
            raise asyncio.IncompleteReadError(b"", None) from None
