"""A server's input schema, rewritten so that no provider rejects it, and the whole request with it."""

from __future__ import annotations

import hashlib
import re
from typing import Any

_COMBINATORS = ("allOf", "anyOf", "oneOf")  # rejected at the top of a schema
_DATA = ("const", "default", "enum", "examples")  # their values are no schemas
_NOT_IN_A_KEY = re.compile(r"[^A-Za-z0-9_.-]")


class PortableSchema:
    """One object at the top, whose property names, at any depth, are in Anthropic's alphabet."""

    def __init__(self, listed: dict[str, Any]) -> None:
        self._real: dict[str, str] = {}  # by the name that the model sees
        schema = dict(listed)
        properties: dict[str, Any] = {}
        branches = [branch for key in _COMBINATORS if key in schema for branch in _list(schema.pop(key))]
        for part in (*branches, schema):
            if isinstance(part, dict) and isinstance(part.get("properties"), dict):
                properties |= part["properties"]
        self.schema: dict[str, Any] = self._renamed(schema | {"type": "object", "properties": properties})

    def restored(self, value: Any) -> Any:
        """A call's arguments under the server's names."""
        if self._real and isinstance(value, dict):
            return {self._real.get(key, key): self.restored(inner) for key, inner in value.items()}
        return [*map(self.restored, value)] if self._real and isinstance(value, list) else value

    def _renamed(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return [*map(self._renamed, node)] if isinstance(node, list) else node
        schema: dict[str, Any] = {}
        for key, value in node.items():
            if key == "properties" and isinstance(value, dict):
                schema[key] = {self._name(name): self._renamed(inner) for name, inner in value.items()}
            elif key == "required" and isinstance(value, list):
                schema[key] = [self._name(str(name)) for name in value]
            else:
                schema[key] = value if key in _DATA else self._renamed(value)
        return schema

    def _name(self, real: str) -> str:
        """A name that had to change gets a hash of the original, so it meets no other key of a call."""
        if 0 < len(real) <= 64 and not _NOT_IN_A_KEY.search(real):
            return real
        digest = hashlib.sha256(real.encode(errors="replace")).hexdigest()[:6]
        name = f"{_NOT_IN_A_KEY.sub('_', real).strip('_')[:57]}_{digest}"
        self._real[name] = real
        return name


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
