"""A method's type hints as a JSON Schema, and as a parser of arguments."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import msgspec


class Signature(msgspec.Struct, frozen=True):
    """A tool's parameters: the schema that the model sees, and the parser of its arguments."""

    struct: type[msgspec.Struct]
    schema: dict[str, Any]
    given: dict[str, type]  # the parameters that the caller fills in, not the model
    is_async: bool

    @staticmethod
    @functools.cache
    def of(method: Callable[..., Any], supplied: tuple[type, ...], omitted: tuple[str, ...] = ()) -> Signature:
        """Raises `TypeError` or `NameError` for hints that JSON cannot carry."""
        hints, is_async = typing.get_type_hints(method, include_extras=True), inspect.iscoroutinefunction(method)
        parameters = list(inspect.signature(method).parameters.values())[1:]
        given = {p.name: hints[p.name] for p in parameters if hints.get(p.name) in supplied}
        if given and not is_async:
            raise TypeError(f"it must be async to use {next(iter(given))}")
        fields = [
            (p.name, hints.get(p.name, Any), _default(p))
            for p in parameters
            if p.name not in (*given, *omitted) and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        ]
        struct = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
        schema = msgspec.json.schema(struct, schema_hook=_path_schema)
        return Signature(struct, _plain(schema, schema.pop("$defs")), given, is_async)

    def parse(self, arguments: str) -> dict[str, Any]:
        parsed = msgspec.json.decode(arguments, type=self.struct, strict=False, dec_hook=lambda kind, raw: kind(raw))
        return msgspec.structs.asdict(parsed)


def _default(parameter: inspect.Parameter) -> Any:
    if isinstance(parameter.default, list | dict | set | PurePath):
        return msgspec.field(default_factory=lambda: parameter.default)
    return msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default


def _path_schema(kind: type) -> dict[str, Any]:
    if issubclass(kind, PurePath):
        return {"type": "string"}
    raise TypeError(f"{kind.__name__} has no JSON form")


def _plain(node: Any, definitions: dict[str, Any]) -> Any:
    """A schema in the form that every provider takes: no references, no titles, and optional without `null`."""
    if not isinstance(node, dict):
        return [_plain(child, definitions) for child in node] if isinstance(node, list) else node
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    noise = ("$ref", "title", "additionalProperties")
    node = {key: value for key, value in node.items() if key not in noise or isinstance(value, dict)}
    if node.get("default", ...) is None:
        del node["default"]
    if len(others := [kind for kind in node.get("anyOf", ()) if kind != {"type": "null"}]) == 1:
        del node["anyOf"]
        node = _plain(others[0], definitions) | node
    if isinstance(node.get("enum"), list) and all(isinstance(choice, str) for choice in node["enum"]):
        node = {"type": "string"} | node
    return {key: _plain(value, definitions) for key, value in node.items()}
