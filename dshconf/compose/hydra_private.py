"""All that we use of Hydra's and OmegaConf's private API, and all that differs between their versions."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import hydra
import hydra.version
from hydra._internal import defaults_list
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import DefaultsList
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf._utils import get_omega_conf_dumper

__all__ = [
    "Callbacks", "ConfigLoaderImpl", "ConfigRepository", "DefaultsList", "FileConfigSource", "config_result",
    "create_config_search_path", "create_defaults_list", "get_omega_conf_dumper", "get_yaml_loader", "header_of",
    "start_hydra", "with_value",
]  # fmt: skip

_IS_1_3 = hydra.__version__.startswith("1.3.")
get_yaml_loader = importlib.import_module("omegaconf.basecontainer").get_yaml_loader  # it moved in OmegaConf 2.4

# Hydra 1.4 asks for a list of allowed targets. A row may name any class of the user's, and without a list Hydra still
# refuses the targets that it knows to be dangerous.
warnings.filterwarnings("ignore", r"hydra\.utils\.instantiate\(\) resolved", module=r"dshconf\.")

_NO_CONTENT = OmegaConf.create(flags={"readonly": True})


def _with_maps_on_demand() -> Any:
    """Hydra 1.3's `create_defaults_list`, less the work that takes most of its time.

    For every file, 1.3 builds the values that its defaults list could interpolate. 1.4 builds them only for a list that
    has an interpolation, and so does this. It runs Hydra's code in a copy of the module's namespace, since the process
    may be a user's own Hydra app.
    """
    theirs = vars(defaults_list)
    ours = dict(theirs)
    for name, function in theirs.items():
        if isinstance(function, FunctionType) and function.__globals__ is theirs:
            ours[name] = FunctionType(function.__code__, ours, name, function.__defaults__)
            ours[name].__kwdefaults__ = function.__kwdefaults__

    def needed_map(overrides: Any, entries: list[Any], self_added: bool) -> Any:
        is_needed = any(entry.is_interpolation() for entry in entries if not entry.is_self())
        return theirs["_create_interpolation_map"](overrides, entries, self_added) if is_needed else None

    ours["_create_interpolation_map"] = needed_map
    return ours["create_defaults_list"]


create_defaults_list: Callable[..., DefaultsList] = (
    _with_maps_on_demand() if _IS_1_3 else defaults_list.create_defaults_list
)


def start_hydra() -> None:
    """Register Hydra's resolvers, and turn off what 1.3 keeps for 1.1. A running Hydra app keeps its own choices."""
    if GlobalHydra.instance().is_initialized():
        return
    setup_globals()
    if _IS_1_3:
        hydra.version.setbase(None)


def header_of(text: str) -> dict[str, str | None]:
    """The `# @key value` lines at the top of a config file."""
    return ConfigSource._get_header_dict(text[:512].lstrip())


def config_result(
    repository: ConfigRepository, config_path: str, file: str, header: dict[str, str | None], defaults: list[Any]
) -> ConfigResult:
    """A loaded file with its defaults list and none of its content."""
    entries = repository._create_defaults_list(config_path, OmegaConf.create(defaults)) if defaults else []
    return ConfigResult("dshconf", file, _NO_CONTENT, header, entries)


def with_value(override: Override, value: Any, text: str) -> Override:
    """The override, changed to hold a value that Hydra's grammar cannot spell."""
    override._value, override.input_line = value, text
    return override
