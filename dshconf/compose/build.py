"""A row becomes an object: Hydra finds its target, and its settings are checked against the target's type hints."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from hydra._internal.utils import _locate as _import
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from dshconf.config import Tree
from dshconf.util.errors import ConfigError, nearest


def build(node: Any, key: str, folders: tuple[Path, ...]) -> Any:
    """Instantiate every `_target_` in `node`, innermost first.

    Hydra is handed the target alone. Given the settings too, it would interpolate their text a second time.
    """
    if isinstance(node, list):
        return [build(child, f"{key}.{index}", folders) for index, child in enumerate(node)]
    if not isinstance(node, dict):
        return node
    if "_target_" not in node:
        return {name: build(child, f"{key}.{name}", folders) for name, child in node.items()}
    try:
        factory, parameters, hints = _locate(str(node["_target_"]), folders)
    except (InstantiationException, ImportError, TypeError) as error:
        raise ConfigError(f"{key}: cannot load {node['_target_']}: {_root_cause(error)}") from error
    settings = {name: value for name, value in node.items() if not str(name).startswith("_")}
    _check_names(settings, parameters, key, partial=node.get("_partial_", False))
    for name, value in settings.items():
        if _holds_target(value) and node.get("_recursive_", True):
            settings[name] = build(value, f"{key}.{name}", folders)
        else:
            settings[name] = _converted(value, hints.get(name, Any), f"{key}.{name}")
    if node.get("_partial_"):
        return functools.partial(factory, **settings)
    try:
        return factory(**settings)
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{key}: {error.args[0] if error.args else error}") from error


@functools.cache
def _locate(
    target: str, folders: tuple[Path, ...]
) -> tuple[Callable[..., Any], Mapping[str, inspect.Parameter], dict[str, Any]]:
    factory = _import(target) if target.startswith("dshconf.") else _users(target, folders)
    parameters = inspect.signature(factory).parameters
    return factory, parameters, {name: _hint(factory, parameter) for name, parameter in parameters.items()}


def _users(target: str, folders: tuple[Path, ...]) -> Any:
    """Anyone else's target also passes Hydra's policy on what a config may call, which costs a millisecond."""
    _refuse_clash(target.partition(".")[0], folders)
    before = sys.path[:]
    sys.path += map(str, folders)  # only meanwhile, since a patch may lie in the untrusted workspace
    try:
        return instantiate({"_target_": target, "_partial_": True}).func
    finally:
        sys.path[:] = before


def _refuse_clash(module: str, folders: tuple[Path, ...]) -> None:
    """Python keeps one module of a name, so a second one would silently be the wrong code."""
    own = {path.resolve() for folder in folders if (path := folder / f"{module}.py").is_file()}
    spec = importlib.util.find_spec(module) if own else None
    if len(places := own | ({Path(str(spec.origin)).resolve()} if spec else set())) > 1:
        raise ConfigError(f"two modules are named {module} ({' and '.join(sorted(map(str, places)))}); rename yours")


def _hint(factory: Any, parameter: inspect.Parameter) -> Any:
    """A hint written as a string belongs to the module of the class that declares the field."""
    if not isinstance(parameter.annotation, str):
        return Any if parameter.annotation is parameter.empty else parameter.annotation
    owners = (base for base in getattr(factory, "__mro__", ()) if parameter.name in inspect.get_annotations(base))
    try:
        return eval(parameter.annotation, vars(sys.modules[next(owners, factory).__module__]))
    except NameError:  # imported only for type checkers
        return Any


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    missing = re.search(r"No module named '.*\.(\w+)'; '(.*)' is not a package", str(error))
    return f"{missing[2]} has no {missing[1]}" if missing else str(error).partition("\n")[0]


def _check_names(settings: Tree, parameters: Mapping[str, inspect.Parameter], key: str, partial: bool) -> None:
    named = {name: p for name, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for name in settings:
        if name not in named and not takes_any:
            raise ConfigError(f"unknown key {key}.{name}; {nearest(name, named, key + '.')}")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in settings and not partial:
            raise ConfigError(f"{key}.{name} is not set; add {key}.{name}=...")


def _holds_target(node: Any) -> bool:
    if isinstance(node, dict):
        return "_target_" in node or any(map(_holds_target, node.values()))
    return isinstance(node, list) and any(map(_holds_target, node))


def _converted(value: Any, hint: Any, key: str) -> Any:
    if value == "???":
        raise ConfigError(f"{key} is not set; add {key}=...")
    if hint is Any or type(value) is hint:
        return value
    if hint in (str, str | None) and type(value) is int:
        return str(value)
    if typing.get_origin(hint) is typing.Literal and value not in (choices := typing.get_args(hint)):
        raise ConfigError(f"{key} cannot be {value!r}; {nearest(str(value), map(str, choices))}")
    if typing.get_origin(hint) is dict and typing.get_args(hint)[0] is str and isinstance(value, dict):
        return {str(name): _converted(item, typing.get_args(hint)[1], f"{key}.{name}") for name, item in value.items()}
    try:
        return msgspec.convert(value, hint, strict=False, dec_hook=lambda kind, raw: kind(raw))
    except msgspec.ValidationError as error:
        raise ConfigError(f"{key}: {str(error).replace('`', '')} (the value is {value!r:.60})") from error
