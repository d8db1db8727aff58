"""A row's settings, converted to the types that its class declares."""

from __future__ import annotations

import functools
import sys
import typing
from collections.abc import Callable, Mapping, MutableSequence
from typing import Any

import attrs
import msgspec

from dshconf.util.errors import ConfigError, nearest

Setting = Any  # a value as the config holds it


def converted(value: Any, hint: Any, key: str) -> Any:
    """`value` as the type `hint`, or an error that names `key`."""
    if value == "???":
        raise ConfigError(f"{key} is not set; add {key}=...")
    if hint is Any or type(value) is hint:
        return value
    if hint in (str, str | None) and type(value) is int:
        return str(value)
    if typing.get_origin(hint) is typing.Literal and value not in (choices := typing.get_args(hint)):
        raise ConfigError(f"{key} cannot be {value!r}; {nearest(str(value), map(str, choices))}")
    if typing.get_origin(hint) is dict and typing.get_args(hint)[0] is str and isinstance(value, dict):
        return {str(name): converted(item, typing.get_args(hint)[1], f"{key}.{name}") for name, item in value.items()}
    try:
        return msgspec.convert(value, hint, strict=False, dec_hook=lambda kind, raw: kind(raw))
    except msgspec.ValidationError as error:
        raise ConfigError(f"{key}: {str(error).replace('`', '')} (the value is {value!r:.60})") from error


def hint_in(module: str, annotation: Any) -> Any:
    """The type that an annotation names. One that is imported only for type checkers allows anything."""
    try:
        return eval(annotation, vars(sys.modules[module])) if isinstance(annotation, str) else annotation
    except NameError:
        return Any


def typed(cls: type, fields: list[attrs.Attribute[Any]]) -> list[attrs.Attribute[Any]]:
    """An attrs `field_transformer` for a row whose settings hold records or tuples.

    With it, plain `hydra.utils.instantiate` can build the row, though it passes mappings and lists.
    """
    return [
        field.evolve(converter=_converter(cls.__module__, field))
        if field.init and field.converter is None and not field.inherited
        else field
        for field in fields
    ]


def _converter(module: str, field: attrs.Attribute[Any]) -> Callable[[Any], Any]:
    hint = functools.cache(lambda: hint_in(module, field.type))

    def convert(value: Setting) -> Any:
        if not isinstance(value, Mapping | MutableSequence):
            return value
        return converted(_plain(value), hint(), field.name)

    return convert


def _plain(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _plain(child) for key, child in node.items()}
    return [*map(_plain, node)] if isinstance(node, MutableSequence) else node
