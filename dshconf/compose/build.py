"""A row becomes an object through `hydra.utils.instantiate`, once its settings are checked against the type hints."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import logging
import re
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import msgspec
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from dshconf.session.config import Tree, escaped, mapped
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.migrations import retargeted
from dshconf.util.settings import converted, hint_in

_KEYWORDS: dict[str, tuple[object, ...]] = {
    "_partial_": (False, True),
    "_recursive_": (True, False),
    "_convert_": ("all", "none", "partial", "object"),
}


class _Target(msgspec.Struct, frozen=True):
    """What a `_target_` names."""

    call: Callable[..., Any]
    parameters: Mapping[str, inspect.Parameter]
    hints: dict[str, Any]


class _PartialRow(threading.local):
    """The node that asks Hydra for a partial. It is used again, since making one is a third of the call's time."""

    def __init__(self) -> None:
        self._node = OmegaConf.create({"_target_": "???", "_partial_": True})

    def of(self, target: str) -> DictConfig:
        self._node["_target_"] = escaped(target)
        return self._node


_PARTIAL_ROW = _PartialRow()


def build(node: Any, key: str, folders: tuple[Path, ...], convert: str = "all") -> Any:
    """Instantiate every `_target_` in `node`, innermost first.

    Hydra makes a partial of each target, once, and the settings are passed to that. Given the settings too, it would
    interpolate their text a second time, and take ten times as long.
    """
    if isinstance(node, list):
        return [build(child, f"{key}.{index}", folders, convert) for index, child in enumerate(node)]
    if not isinstance(node, dict):
        return node
    keywords: Tree = {"_partial_": False, "_recursive_": True, "_convert_": convert}
    keywords |= {name: _keyword(name, node[name], key) for name in _KEYWORDS if name in node}
    if "_target_" not in node:
        if not keywords["_recursive_"]:
            return node
        return {name: build(child, f"{key}.{name}", folders, keywords["_convert_"]) for name, child in node.items()}
    logging.getLogger(__name__).debug("%s is a %s", key, node["_target_"])
    try:
        target = _locate(str(retargeted({"_target_": node["_target_"]})["_target_"]), folders)
    except (InstantiationException, ImportError, TypeError) as error:
        raise ConfigError(f"{key}: cannot load {node['_target_']}: {_root_cause(error)}") from error

    def argument(name: str, value: Any, hint: Any = Any) -> Any:
        holds_target = _holds_target(value)
        if holds_target and keywords["_recursive_"]:
            value = build(value, f"{key}.{name}", folders, keywords["_convert_"])
        if keywords["_convert_"] == "none" and isinstance(value, dict | list):
            return OmegaConf.create(mapped(value, escaped), flags={"allow_objects": True})
        return value if holds_target else converted(value, hint, f"{key}.{name}")

    is_partial = keywords["_partial_"]
    settings = {
        name: value
        for name, value in node.items()
        if name not in ("_target_", "_args_", *_KEYWORDS) and not (is_partial and value == "???")
    }
    if not isinstance(given := node.get("_args_", []), list):
        raise ConfigError(f"{key}._args_ must be a list")
    _check_names(settings, target.parameters, key, len(target.parameters) if is_partial else len(given))
    args = [argument(f"_args_.{index}", value) for index, value in enumerate(given)]
    settings = {name: argument(name, value, target.hints.get(name, Any)) for name, value in settings.items()}
    if is_partial:
        return functools.partial(target.call, *args, **settings)
    try:
        return target.call(*args, **settings)
    except (ValueError, TypeError, InstantiationException) as error:
        raise ConfigError(f"{key}: {error.args[0] if error.args else error}") from error


def _keyword(name: str, value: Any, key: str) -> Any:
    if value not in _KEYWORDS[name]:
        raise ConfigError(f"{key}.{name} cannot be {value!r}; {nearest(str(value), map(str, _KEYWORDS[name]))}")
    return value


@functools.cache
def _locate(name: str, folders: tuple[Path, ...]) -> _Target:
    _refuse_clash(name.partition(".")[0], () if name.startswith("dshconf.") else folders)
    before = sys.path[:]
    sys.path += map(str, () if name.startswith("dshconf.") else folders)  # only meanwhile: one may be the workspace
    try:
        partial = instantiate(_PARTIAL_ROW.of(name))
    finally:
        sys.path[:] = before
    factory = partial.func
    try:
        parameters = inspect.signature(factory).parameters
    except ValueError:  # a built-in type, such as dict
        parameters = inspect.signature(lambda *args, **settings: None).parameters
    # Hydra's partial applies its policy on what a config may call at each call. Our own classes are spared that time.
    is_ours = inspect.isclass(factory) and factory.__module__.startswith("dshconf.")
    fields = {field.alias: field.type for field in attrs.fields(factory) if field.init} if attrs.has(factory) else {}
    hints = {parameter.name: _hint(factory, parameter, fields) for parameter in parameters.values()}
    return _Target(factory if is_ours else partial, parameters, hints)


def _refuse_clash(module: str, folders: tuple[Path, ...]) -> None:
    """Python keeps one module of a name, so a second one would silently be the wrong code."""
    own = {path.resolve() for folder in folders if (path := folder / f"{module}.py").is_file()}
    spec = importlib.util.find_spec(module) if own else None
    if len(places := own | ({Path(str(spec.origin)).resolve()} if spec else set())) > 1:
        raise ConfigError(f"two modules are named {module} ({' and '.join(sorted(map(str, places)))}); rename yours")


def _hint(factory: Any, parameter: inspect.Parameter, fields: Mapping[Any, Any]) -> Any:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    if annotation == "Setting":  # attrs shows the hint of the field's converter
        annotation = fields[parameter.name]
    return hint_in(factory, parameter.name, annotation)


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    missing = re.search(r"No module named '.*\.(\w+)'; '(.*)' is not a package", str(error))
    return f"{missing[2]} has no {missing[1]}" if missing else str(error).partition("\n")[0]


def _check_names(settings: Tree, parameters: Mapping[str, inspect.Parameter], key: str, given: int) -> None:
    """The first `given` parameters need no setting."""
    named = {name: p for name, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for name in settings:
        if name not in named and not takes_any:
            raise ConfigError(f"unknown key {key}.{name}; {nearest(name, named, key + '.')}")
    for name, parameter in [*named.items()][given:]:
        if parameter.default is parameter.empty and name not in settings:
            raise ConfigError(f"{key}.{name} is not set; add {key}.{name}=...")


def _holds_target(node: Any) -> bool:
    if isinstance(node, dict):
        return "_target_" in node or _holds_target([*node.values()])
    return isinstance(node, list) and any(_holds_target(child) for child in node if type(child) is not str)
