"""The mounted tools as Python functions: their names and signatures, and a search among them."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping
from typing import Any

import attrs
import msgspec

from dshconf.toolbox import Tool

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict", "null": "None"}


@attrs.frozen
class Function:
    """What the model is told of one tool."""

    signature: str
    description: str
    parameters: dict[str, str]  # the descriptions of those that have one
    definitions: str  # the JSON of the schemas that the parameters refer to

    @classmethod
    def of(cls, name: str, tool: Tool) -> Function:
        spec = tool.spec()
        schemas, required = parameters_of(tool), spec.parameters.get("required", ())
        typed = [f"{key}: {_hint(schema)}{'' if key in required else ' = ...'}" for key, schema in schemas.items()]
        about = {key: s["description"] for key, s in schemas.items() if isinstance(s, dict) and s.get("description")}
        shared = spec.parameters.get("$defs") or spec.parameters.get("definitions")
        return cls(f"{name}({', '.join(typed)})", spec.description, about, _json(shared) if shared else "")


def parameters_of(tool: Tool) -> dict[str, Any]:
    """Their schemas, in the order of positional arguments: the required ones first."""
    schema = tool.spec().parameters
    return dict(sorted(schema.get("properties", {}).items(), key=lambda one: one[0] not in schema.get("required", ())))


def by_identifier(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """A name that Python cannot spell is changed, and gives way to one that needed no change."""
    found: dict[str, Tool] = {}
    for name in sorted(tools, key=lambda name: (not name.isidentifier(), name)):
        identifier = re.sub(r"^(?=\d)|-", "_", name)
        while identifier in found or keyword.iskeyword(identifier):
            identifier += "_"
        found[identifier] = tools[name]
    return found


def search(tools: Mapping[str, Tool], query: str) -> list[str]:
    """The one of that name, or else those whose name or description holds the most of its words."""
    if exact := [name for name, tool in tools.items() if query.strip() in (name, tool.name)]:
        return exact
    if not (words := re.findall(r"[^\W_]+", query.lower())):
        return list(tools)
    scores = {}
    for name, tool in tools.items():
        about = tool.spec().description.lower()
        scores[name] = sum(2 if word in name.lower() else word in about for word in words)
    return sorted(filter(scores.get, tools), key=lambda name: -scores[name])


def _hint(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "Any"
    kind = schema.get("type")
    if isinstance(choices := schema.get("enum"), list):
        return f"Literal[{', '.join(map(repr, choices))}]"
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        return " | ".join(map(_hint, options))
    if isinstance(kind, list):
        return " | ".join(_hint(schema | {"type": one}) for one in kind)
    if kind == "array":
        return f"list[{_hint(schema.get('items'))}]"
    if isinstance(fields := schema.get("properties"), dict):
        marks = {key: "" if key in schema.get("required", ()) else "?" for key in fields}
        return "{" + ", ".join(f"{key!r}{marks[key]}: {_hint(field)}" for key, field in fields.items()) + "}"
    return str(schema["$ref"]).rpartition("/")[2] if "$ref" in schema else _TYPES.get(str(kind), "Any")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
