"""Decodes the values that a model wrote as strings where a JSON Schema wants something else."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import attrs
import msgspec

Schema = dict[str, Any]

_TYPES = {
    list: {"array"},
    dict: {"object"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    type(None): {"null"},
}
_JSON_START = re.compile(r"\s*(?:[-\d\[{]|true|false|null)")
_COMBINATORS = ("anyOf", "oneOf", "allOf")


@attrs.define(eq=False, repr=False)
class StringDecoder:
    """Walks one call's arguments. A string stays as it is wherever the schema may allow one."""

    root: Schema
    decoded: list[str] = attrs.Factory(list)  # the places that changed

    def arguments(self, value: Any) -> Any:
        return self._value(value, [self.root], "$") if _may_change(value) else value

    def _value(self, value: Any, schemas: list[Any], place: str) -> Any:
        choices = [choice for schema in schemas for choice in self._choices(schema, ())]
        if isinstance(value, str):
            value = self._decode(value, choices, place)
        if isinstance(value, dict):
            return {
                key: self._value(child, [_property(choice, key) for choice in _of("object", choices)], f"{place}.{key}")
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [
                self._value(child, [_item(choice, index) for choice in _of("array", choices)], f"{place}[{index}]")
                for index, child in enumerate(value)
            ]
        return value

    def _decode(self, text: str, choices: list[Schema], place: str) -> Any:
        if choices and not _of("string", choices):
            with contextlib.suppress(msgspec.DecodeError):
                value = msgspec.json.decode(text)
                if any(_of(kind, choices) for kind in _TYPES.get(type(value), ())):
                    self.decoded.append(place)
                    return value
        return text

    def _choices(self, schema: Any, followed: tuple[str, ...]) -> Iterator[Schema]:
        """The plain schemas behind references and combinators. One that cannot be read allows anything."""
        if not isinstance(schema, dict):
            yield from [{}] * (schema is not False)
            return
        parts = [part for key in _COMBINATORS if isinstance(schema.get(key), list) for part in schema[key]]
        if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
            parts, followed = [*parts, self._target(reference)], (*followed, reference)
        if "type" in schema or not parts:
            yield schema
        for part in parts:
            yield from self._choices(part, followed)

    def _target(self, reference: str) -> Any:
        document, *steps = reference.split("/")
        node: Any = self.root if document == "#" else None
        for step in steps:
            node = node.get(step) if isinstance(node, dict) else None
        return node


def _may_change(value: Any) -> bool:
    """Whether it holds a string that begins as JSON does. Most calls have none, and need no look at the schema."""
    if isinstance(value, dict | list):
        return any(map(_may_change, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and _JSON_START.match(value) is not None


def _of(kind: str, choices: list[Schema]) -> list[Schema]:
    """Those that allow a value of that type."""
    named = ((choice, choice.get("type", kind)) for choice in choices)
    return [choice for choice, types in named if kind in (types if isinstance(types, list) else [types])]


def _property(schema: Schema, key: str) -> Any:
    properties = schema.get("properties")
    return properties[key] if isinstance(properties, dict) and key in properties else schema.get("additionalProperties")


def _item(schema: Schema, index: int) -> Any:
    leading = schema.get("prefixItems", schema.get("items"))
    return leading[index] if isinstance(leading, list) and index < len(leading) else schema.get("items")
