"""What one of a provider's models takes, where that is less than its option asks for."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec


class Quirks(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The limits of the models whose names match one pattern."""

    max_tokens: Annotated[int, msgspec.Meta(gt=0)] | None = None
    lacks: dict[str, dict[str, Any]] = {}  # fields of the body, each left out while it holds these values

    def capped(self, max_tokens: int | None) -> int | None:
        return min(max_tokens, self.max_tokens) if max_tokens and self.max_tokens else max_tokens

    def fitted(self, params: dict[str, Any]) -> dict[str, Any]:
        """A value that the user chose is still sent, so that the provider can say what is wrong with it."""
        return params | {name: None for name, values in self.lacks.items() if _holds(params.get(name), values)}


def _holds(param: Any, values: dict[str, Any]) -> bool:
    return all(isinstance(param, dict) and param.get(key) == value for key, value in values.items())
