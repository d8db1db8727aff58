"""A row's settings, converted to the types that its class declares."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable
from types import CodeType
from typing import Any

import attrs
import msgspec
from omegaconf import OmegaConf

from dshconf.util.errors import ConfigError, nearest

_DATA = (dict, list, str, int, float, type(None))
_SCALAR = re.compile(r"(str|int|float|bool)( \| (str|int|float|bool|None))*")
Setting = Any  # a value as the config holds it


def converted(value: Any, hint: Any, key: str) -> Any:
    """`value` as the type `hint`, or an error that names `key`."""
    if value == "???":
        raise ConfigError(f"{key} is not set; add {key}=...")
    if hint is Any or type(value) is hint or not isinstance(value, _DATA):
        return value
    if hint in (str, str | None) and type(value) is int:
        return str(value)
    if (origin := typing.get_origin(hint)) is typing.Literal and value not in (choices := typing.get_args(hint)):
        raise ConfigError(f"{key} cannot be {value!r}; {nearest(str(value), map(str, choices))}")
    if origin is dict and (held := typing.get_args(hint))[0] is str and isinstance(value, dict):
        return {str(name): converted(item, held[1], f"{key}.{name}") for name, item in value.items()}
    try:
        return msgspec.convert(value, hint, strict=False, dec_hook=lambda kind, raw: kind(raw))
    except msgspec.ValidationError as error:
        raise ConfigError(f"{key}: {str(error).replace('`', '')} (the value is {value!r:.60})") from error


def hint_in(owner: Any, name: str, annotation: Any) -> Any:
    """The type that a field's annotation names, in the module of the class that declares the field."""
    if not isinstance(annotation, str):
        return annotation
    bases = (base for base in getattr(owner, "__mro__", ()) if name in _declared(base))
    try:
        return eval(_expression(annotation), vars(sys.modules[next(bases, owner).__module__]))
    except NameError:  # imported only for type checkers
        return Any


@functools.lru_cache(1024)
def _declared(cls: type) -> frozenset[str]:
    return frozenset(inspect.get_annotations(cls))


@functools.cache
def _expression(annotation: str) -> CodeType:
    return compile(annotation, "<annotation>", "eval")


def typed(cls: type, fields: list[attrs.Attribute[Any]]) -> list[attrs.Attribute[Any]]:
    """An attrs `field_transformer` for a row whose settings hold records, tuples or other rows.

    With it, plain `hydra.utils.instantiate` can build the row, though it passes mappings and lists.
    """
    return [
        field.evolve(converter=_converter(cls, field))
        if field.init and not field.converter and not _SCALAR.fullmatch(str(field.type))
        else field
        for field in fields
    ]


def plain(value: Setting) -> Any:
    """A setting from plain Hydra as Python's own objects. OmegaConf takes a nested row for a structured config."""
    return OmegaConf.to_object(value) if OmegaConf.is_config(value) else value


def _converter(cls: type, field: attrs.Attribute[Any]) -> Callable[[Any], Any]:
    hint = functools.cache(lambda: hint_in(cls, field.name, field.type))

    def convert(value: Setting) -> Any:
        value = plain(value)
        return converted(value, hint(), field.name) if isinstance(value, dict | list) else value

    return convert
