"""What a transport takes and gives."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Protocol

import msgspec

from dshconf.models.network import URL


class TransportError(Exception):
    """The error for a request that got no answer, or only a part of one."""


class HttpRequest(msgspec.Struct, frozen=True):
    """A request to a provider. The names of its headers are in lower case."""

    method: str
    url: URL
    headers: dict[str, str]
    body: list[bytes] = []  # in pieces, which are sent without being joined first

    def all_headers(self) -> dict[str, str]:
        length = {"content-length": str(sum(map(len, self.body)))} if self.body else {}
        return {"host": self.url.netloc, **self.headers, **length}


class HttpResponse(Protocol):
    """A response whose headers have arrived. Iterate over it for the body as it was sent, then close it."""

    status: int
    headers: dict[str, str]  # by their names in lower case
    has_arrived: bool  # reading the rest is known to need no wait

    def __aiter__(self) -> AsyncIterator[bytes]: ...

    async def aclose(self) -> None: ...


class Transport(Protocol):
    """The connections to one origin."""

    async def send(self, request: HttpRequest) -> HttpResponse:
        """Raises `TransportError`, as reading the response does."""

    async def aclose(self) -> None: ...
