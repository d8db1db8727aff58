"""One question to a model, outside any session, as a judge or a scan asks it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from dshconf.kernel import Context
from dshconf.models.base import Model, ModelError
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.tools import clip
from dshconf.util.errors import ConfigError
from dshconf.util.text import render

T = TypeVar("T")


@contextlib.asynccontextmanager
async def connected(row: Any) -> AsyncIterator[Model]:
    """An adapter holds one connection and one conversation, so each question needs its own."""
    async with Context() as ctx:
        await ctx.mount({"log": Log(), "model": row})
        yield ctx.need(Model)


def check(model: Model, priced: bool, whose: str = "") -> None:
    """Raise `ConfigError` if no request could succeed, or if it must be `priced` and is not."""
    model.check()
    if priced and not model.priced:
        raise ConfigError(f"budget cannot be kept: {whose}model.prices has no entry for {model.name}")


async def back_off(error: ModelError, first_wait: float, attempt: int) -> None:
    """Wait as long as the provider asks, or else twice as long after each attempt; a minute at most."""
    await asyncio.sleep(min(60, error.retry_after or first_wait * 2**attempt))


async def ask(
    row: Any, request: Request, parse: Callable[[str], T], spend: Callable[[float | None], None], retries: int,
    retry_wait: float,
) -> T:  # fmt: skip
    """The parsed reply. `parse` raises a retryable `ModelError` for a reply that is worth another attempt."""
    async with connected(row) as model:
        attempt = 0
        while True:
            try:
                reply = await model.complete(request, lambda _: None)
                spend(reply.cost)
                return parse(reply.text)
            except ModelError as error:
                spend(error.spent.cost if error.spent else None)
                if attempt == retries or not error.retryable:
                    raise
                await back_off(error, retry_wait, attempt)
            attempt += 1


def clipped(text: str, characters: int, gap: str) -> str:
    """A longer text loses its middle, for which the template `gap` stands."""
    return clip.clipped(text, characters, lambda size: render(gap, size=size))


def json_object(reply: str) -> str:
    """The object in a reply, without any fence or words around it."""
    return reply[reply.find("{") : reply.rfind("}") + 1]
