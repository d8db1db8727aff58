"""A server's input schema, rewritten so that no provider rejects it, and the whole request with it."""

from __future__ import annotations

import hashlib
import re
from typing import Any
from urllib.parse import unquote

_COMBINATORS = ("allOf", "anyOf", "oneOf")  # rejected at the top of a schema
_DATA = ("const", "default", "enum", "examples")  # their values are no schemas
_BY_NAME = ("properties", "dependentSchemas", "dependentRequired", "dependencies")  # keyed by property names
_STEP = re.compile(r"(/properties/)([^/]*)")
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
            if key in _BY_NAME and isinstance(value, dict):
                schema[key] = {self._name(name): self._names_or_schema(inner) for name, inner in value.items()}
            elif key == "required":
                schema[key] = self._names_or_schema(value)
            elif key == "$ref" and isinstance(value, str) and value.startswith("#"):
                schema[key] = _STEP.sub(lambda step: step[1] + self._name(_unescaped(step[2])), value)
            else:
                schema[key] = value if key in _DATA else self._renamed(value)
        return schema

    def _names_or_schema(self, node: Any) -> Any:
        return [self._name(str(name)) for name in node] if isinstance(node, list) else self._renamed(node)

    def _name(self, real: str) -> str:
        """A name that had to change gets a hash of the original, so it meets no other key of a call."""
        if 0 < len(real) <= 64 and not _NOT_IN_A_KEY.search(real):
            return real
        digest = hashlib.sha256(real.encode(errors="replace")).hexdigest()[:6]
        name = f"{_NOT_IN_A_KEY.sub('_', real).strip('_')[:57]}_{digest}"
        self._real[name] = real
        return name


def _unescaped(step: str) -> str:
    """The name that a step of a JSON pointer stands for."""
    return unquote(step).replace("~1", "/").replace("~0", "~")


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
