"""Where Hydra finds config files, and how one is read."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_search_path import ConfigSearchPath, SearchPathElement
from hydra.plugins.config_source import ConfigResult

from dshconf.compose.hydra_private import (
    ConfigRepository,
    FileConfigSource,
    config_result,
    create_config_search_path,
    header_of,
)
from dshconf.compose.yaml_text import parse
from dshconf.session.config import ROW_TABLES, Tree
from dshconf.util.errors import ConfigError
from dshconf.util.migrations import migrated, retargeted
from dshconf.util.text import read_text

_PACKAGE = Path(__file__).parents[1]
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
SUFFIXES = (".yaml", ".yml")
HOME_PATCH, PROJECT_PATCH = "patch/@home", "patch/@project"
ALWAYS = ("base", "rules")  # the bundles that conf/config.yaml loads in every profile
LAYER_GROUPS = ("bundle", "profile", "agent", "patch", "experiment")  # laid over the whole tree, in this order
LIST_GROUPS = ("tools", "bundle", "patch")
GROUPS = ("model", "tools", "prompt", "world", "permissions", "app", "bundle", "profile", "agent", "patch")
ROOT = ("config", "_settings")  # the files under all others


def _group(entry: Any) -> str:
    """The group of an entry of a defaults list, without its keywords."""
    return str(next(iter(entry), "")).rpartition(" ")[2].lstrip("/") if isinstance(entry, dict) else ""


def _with_every_group(defaults: list[Any]) -> list[Any]:
    """The root's defaults with an empty pick for each group that it lacks, for others to override."""
    groups = [*map(_group, defaults := defaults or ["_self_"])]
    at = next((number for number, group in enumerate(groups) if group in ("profile", "patch")), len(groups))
    empty: list[Tree] = [{group: [] if group in LIST_GROUPS else None} for group in GROUPS if group not in groups]
    return [*defaults[:at], *empty, *defaults[at:]]


def _as_overrides(defaults: list[Any]) -> list[Any]:
    """A profile declares its lists, since plain Hydra applies an override to what `+tools=` appends, too."""
    if any(isinstance(entry, str) and entry != "_self_" and "/" not in entry for entry in defaults):
        return defaults  # it adds to the lists of the profile that it extends
    lists = [entry for entry in defaults if isinstance(entry, dict) and entry.keys() & {"/tools", "/bundle"}]
    overrides = [{f"override {key}": names} for entry in lists for key, names in entry.items()]
    return [*(entry for entry in defaults if entry not in lists), *overrides]


def _unpicked(defaults: list[Any]) -> list[Any]:
    picks = [pick for entry in defaults if isinstance(entry, dict) for pick in entry.items()]
    blank = ({group: name if group == "app" else [] if isinstance(name, list) else None} for group, name in picks)
    return [*(entry for entry in defaults if entry in ROOT), "_self_", *blank]


def folder_of(scheme: str, path: str) -> Path:
    """The folder of an entry in Hydra's search path."""
    from importlib import resources

    return Path(path if scheme == "file" else str(resources.files(path.replace("/", "."))))


def search_path(folders: Sequence[Path]) -> ConfigSearchPath:
    """Our folders, then Hydra's own sources and those that installed packages add through a SearchPathPlugin."""
    path = create_config_search_path(None)
    path.get_path()[:0] = [SearchPathElement("dshconf", f"file://{folder}") for folder in folders]
    return path


@functools.cache
def _package_folders() -> list[Path]:
    """Hydra finds these by importing every plugin, launchers and all, so it is asked only if one may add a folder."""
    spec = importlib.util.find_spec("hydra_plugins")
    roots = map(Path, (spec and spec.submodule_search_locations) or ())
    if not any(b"SearchPathPlugin" in file.read_bytes() for root in roots for file in root.rglob("*.py")):
        return []
    sources = ConfigRepository(search_path([])).get_sources()
    return [
        folder_of(source.scheme(), source.path)
        for source in sources
        if source.provider not in ("hydra", "schema") and source.available()
    ]


class Repository(ConfigRepository):
    """Gives Hydra each file's defaults list, and keeps the file's content as plain data for our own merge.

    In a `blank` one, the root and the home patch pick nothing but the app, so every other pick is the caller's.
    """

    def __init__(
        self, folders: Sequence[Path], files: Mapping[str, Path], primary: str = "config", blank: bool = False
    ) -> None:
        self.folders = [*folders, *_package_folders()]
        self.primary, self._blank = primary, blank
        self.sources = [FileConfigSource("dshconf", f"file://{folder}") for folder in self.folders]
        self.files = dict(files)  # by config path, such as `model/deepseek`
        self.contents: dict[str, Tree] = {}
        self.layers: set[str] = set()  # the files that are laid over the whole tree
        self.hydra_picks: dict[str, dict[str, str]] = {}  # what a file picks of Hydra's own groups
        self.hydra_blocks: dict[str, Tree] = {}
        self._loaded: dict[str, ConfigResult | None] = {}

    def options(self, group: str) -> list[str]:
        """A file whose name starts with `_` is only a part of others."""
        return [name for name in self.get_group_options(group) if not name.startswith("_")]

    def content(self, config_path: str) -> Tree:
        return self.contents[config_path] if self.load_config(config_path) else {}

    def header(self, config_path: str, key: str) -> str | None:
        """The value of a line `# @key value` at the top of a file."""
        return loaded.header.get(key) if (loaded := self.load_config(config_path)) else None

    def rows(self, group: str, options: Sequence[str] | None = None) -> Iterator[str]:
        """The keys of the rows that options of `tools` or `bundle` mention."""
        for option in self.get_group_options(group) if options is None else options:
            content = self.content(f"{group}/{option}")
            layer = {"tools": content} if group == "tools" else content
            yield from (f"{table}.{row}" for table in ROW_TABLES for row in layer.get(table) or ())

    def config_exists(self, config_path: str) -> bool:
        return self.load_config(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path not in self._loaded:
            places = (folder / f"{config_path}{suffix}" for folder in self.folders for suffix in SUFFIXES)
            path = self.files.get(config_path) or next(filter(Path.is_file, places), None)
            self._loaded[config_path] = self._load(config_path, path) if path else None
        return self._loaded[config_path]

    def _load(self, config_path: str, path: Path) -> ConfigResult:
        text, is_built_in = read_text(path), path.is_relative_to(BUILT_IN)
        content, header = parse(text, path, is_built_in), header_of(text)
        defaults = content.pop("defaults", [])
        if not isinstance(defaults, list):
            raise ConfigError(f"{path}: defaults must be a list")
        group, is_primary = config_path.partition("/")[0], config_path == self.primary
        is_root = config_path == "config" or (is_primary and "config" not in defaults and "/config" not in defaults)
        is_layer = not is_root and (is_primary or group in LAYER_GROUPS or header["package"] == "_global_")
        if is_root or is_layer:
            self._take_hydra(config_path, path, content, defaults)
        if is_root:
            content, defaults = migrated(content), _with_every_group(defaults)  # it may be a dump
        elif not is_built_in:
            content = retargeted(content)
        if group == "profile":
            defaults = _as_overrides(defaults)
        if is_layer:
            self.layers.add(config_path)
            header["package"] = header["package"] or "_global_"
            picks = [key for key, value in content.items() if isinstance(value, str | list) and self.group_exists(key)]
            defaults += [{f"override /{key}": content.pop(key)} for key in picks]  # `model: openai` picks an option
        if self._blank and config_path in ("config", HOME_PATCH):
            defaults = _unpicked(defaults) if config_path == "config" else []
        self.files[config_path], self.contents[config_path] = path, content
        return config_result(self, config_path, str(path), header, defaults)

    def _take_hydra(self, config_path: str, path: Path, content: Tree, defaults: list[Any]) -> None:
        """Move what a file says about Hydra itself out of its content and its defaults."""
        if not isinstance(block := content.pop("hydra", None) or {}, dict):
            raise ConfigError(f"{path}: hydra must be a mapping")
        if block.pop("searchpath", None) not in (None, ["pkg://dshconf.conf"]):
            raise ConfigError(f"{path}: give --config-dir in place of hydra.searchpath")
        picks = [entry for entry in defaults if _group(entry).startswith("hydra/")]
        defaults[:] = [entry for entry in defaults if entry not in picks]
        self.hydra_blocks[config_path] = block
        self.hydra_picks[config_path] = {_group(entry): next(iter(entry.values())) for entry in picks}
