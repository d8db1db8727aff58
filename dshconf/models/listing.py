"""The models that a provider offers, for `doctor` and for pickers."""

from __future__ import annotations

import asyncio
import contextlib

import msgspec

from dshconf.kernel import Context
from dshconf.models.adapter import HttpModel
from dshconf.models.base import Model, ModelError
from dshconf.models.failures import http_error
from dshconf.models.prices import ModelInfo
from dshconf.session.config import Composer, Config
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError


class _Entry(msgspec.Struct):
    id: str
    context_length: int | None = None  # OpenRouter
    context_window: int | None = None  # Groq
    max_context_length: int | None = None  # Mistral
    max_input_tokens: int | None = None  # Anthropic
    max_model_len: int | None = None  # vLLM

    @property
    def window(self) -> int | None:
        return next(filter(None, msgspec.structs.astuple(self)[1:]), None)


class _Listing(msgspec.Struct):
    data: list[_Entry]


def listed(body: bytes) -> dict[str, int | None] | None:
    """The names in an answer from `/models`, each with its window if that is given. None if it is no such list."""
    try:
        entries = msgspec.json.decode(body, type=_Listing, strict=False).data
    except (ValueError, RecursionError):
        return None
    return {entry.id.removeprefix("models/"): entry.window for entry in entries}  # the prefix is Gemini's


def known_models(model: Model) -> list[ModelInfo]:
    """The model in use, then the provider's others that the config or the catalogue knows. It needs no network."""
    current = ModelInfo(model.name, model.context_window)
    if not isinstance(model, HttpModel):
        return [current]
    others = [name for name in dict.fromkeys([*model.prices, *model.known.names()]) if name != model.name]
    return [_info(model, model.name, model.context_window), *(_info(model, name) for name in others)]


async def offered_models(model: Model, timeout: float = 15) -> list[ModelInfo]:
    """What a mounted model's provider lists now, which is free. Raises `ModelError`, or `ConfigError` for the key."""
    if not isinstance(model, HttpModel):
        return known_models(model)
    model.check()
    url = model.url("/models")
    answer = await model.fetch(url.copy_merge_params(model.LISTING_QUERY), timeout)
    if answer.status != 200:
        raise http_error(
            answer.status, model.without_key(answer.body.decode(errors="replace")), answer.headers, str(url)
        )
    if (windows := listed(answer.body)) is None:
        raise ModelError("refused", f"{url} is no list of models")
    return await asyncio.to_thread(lambda: [_info(model, name, window) for name, window in windows.items()])


async def available_models(config: Config, composer: Composer, timeout: float = 5) -> tuple[list[ModelInfo], bool]:
    """What a config's provider lists and True, or else the models that are known and False."""
    async with Context() as ctx:
        if not isinstance(model := composer.build(config, "model"), HttpModel):
            return [], False
        ctx.provide(Config, config.anew())
        await ctx.mount({"plugins.log": Log(), "model": model})
        with contextlib.suppress(ModelError, ConfigError):
            if offered := await offered_models(model, timeout):
                return offered, True
        return known_models(model), False


def _info(model: HttpModel, name: str, window: int | None = None) -> ModelInfo:
    return ModelInfo(name, window or model.window_of(name), model.prices_of(name))
