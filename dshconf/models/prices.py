"""What a model costs and how much it reads: from the config, or else from the genai-prices library."""

from __future__ import annotations

import datetime
import functools
import re
from typing import TYPE_CHECKING, Any

import msgspec

from dshconf.session.events import Usage
from dshconf.util.errors import ConfigError, nearest

if TYPE_CHECKING:
    from genai_prices import types

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")  # in the order of `Prices`


class Prices(msgspec.Struct, forbid_unknown_fields=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    above: dict[int, Prices] = {}  # by input tokens, past which the whole request has other prices

    def cost(self, usage: Usage) -> float:
        if passed := [tokens for tokens in self.above if usage.input > tokens]:
            return self.above[max(passed)].cost(usage)
        fresh = max(usage.input - usage.cached - usage.cache_write, 0)
        read, written = (self.input if price is None else price for price in (self.cached, self.cache_write))
        return (
            fresh * self.input + usage.cached * read + usage.cache_write * written + usage.output * self.output
        ) / 1e6


class ModelInfo(msgspec.Struct, frozen=True):
    """A model that a provider offers, for a picker to show. What is not known is None."""

    name: str
    context_window: int | None = None
    prices: Prices | None = None


class Catalogue:
    """One provider's models in genai-prices. The library is slow to import, so that waits for the first question.

    `provider` is the library's id for it, or `auto` for the one at `base_url`, or None for no models.
    """

    def __init__(self, provider: str | None, base_url: str) -> None:
        self._id, self._url = provider, base_url
        self.find = functools.cache(self._find)

    @functools.cached_property
    def _provider(self) -> types.Provider | None:
        if not self._id or (self._id == "auto" and not self._url.startswith("https://")):
            return None
        from genai_prices.data import providers

        if self._id == "auto":
            return next((provider for provider in providers if re.match(provider.api_pattern, self._url)), None)
        if self._id not in (by_id := {provider.id: provider for provider in providers}):
            raise ConfigError(f"model.catalogue cannot be {self._id!r}; {nearest(self._id, by_id)}")
        return by_id[self._id]

    def _find(self, name: str) -> ModelInfo:
        if not self._provider:
            return ModelInfo(name)
        from genai_prices.data import providers

        model = self._provider.find_model(name, all_providers=providers)
        return ModelInfo(name, model.context_window, _prices(model)) if model else ModelInfo(name)

    def names(self) -> list[str]:
        """Of the current models that are priced by the token."""
        models = self._provider.models if self._provider else []
        return [model.id.lower() for model in models if not model.deprecated and _prices(model)]


def _prices(model: types.ModelInfo) -> Prices | None:
    """Today's, at the dearest hour, so that a cost does not depend on when a run began."""
    now = datetime.datetime.now(datetime.UTC)
    hours = range(24) if isinstance(model.prices, list) else [0]
    by_hour = ([getattr(model.get_prices(now.replace(hour=hour)), name) for name in _RATES] for hour in hours)
    rates = max(by_hour, key=lambda rates: _rate(rates[0], 0) or 0)
    if rates[0] is None or rates[1] is None:
        return None

    def at(tokens: int) -> Prices:
        fresh, output, cached, written = (_rate(rate, tokens) for rate in rates)
        return Prices(fresh or 0.0, output or 0.0, cached, written)

    starts = {tier.start for rate in rates for tier in getattr(rate, "tiers", ())}
    return msgspec.structs.replace(at(0), above={start: at(start + 1) for start in starts})


def _rate(rate: Any, tokens: int) -> float | None:
    """The library's rate is None, a number, or a base with ascending tiers."""
    passed = [tier.price for tier in getattr(rate, "tiers", ()) if tokens > tier.start]
    return None if rate is None else float(passed[-1] if passed else getattr(rate, "base", rate))
