"""The options and the `hydra.*` settings that every Hydra app has."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import hydra
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import OmegaConf

from dshconf.compose.arguments import Arguments
from dshconf.compose.composer import HydraComposer
from dshconf.compose.hydra_node import HydraLoader, value_at
from dshconf.compose.layers import Layers
from dshconf.compose.overrides import parse_override
from dshconf.compose.yaml_text import as_yaml
from dshconf.session.config import Config
from dshconf.session.overrides import key_of
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import user_path

_HELP = """\
Hydra's options:
  --cfg, -c job|hydra|all       print the config and run nothing; --package, -p KEY prints one part
  --info, -i [TOPIC]            config, defaults, defaults-tree, plugins or searchpath
  --config-dir, -cd DIR         one more folder of options, as for +experiment=NAME
  --config-name, -cn NAME       start from NAME.yaml, not from config.yaml
  --multirun, -m                sweep over KEY=A,B
  --shell-completion, -sc       eval "$(dshconf -sc install=bash)"; also zsh and fish
  --version                     dshconf's version

Hydra's settings, as overrides or in a file's hydra: block (--cfg hydra prints them all):
  hydra.verbose=true|[LOGGER]   debug logs on stderr
  hydra.run.dir=DIR             keep a run's config in DIR/.hydra/config.yaml
  hydra.sweep.dir=DIR           the same as out=DIR
  hydra.mode=MULTIRUN           the same as -m"""
_FOR_ANY_RUN = ("verbose", "mode", "run.dir", "output_subdir", "job.name", "job.env_set", "job.chdir")
_FOR_SWEEPS = ("sweep", "launcher", "callbacks")


def print_config(config: Config, settings: list[str], arguments: Arguments) -> int:
    """`--dump-config` and `--cfg`."""
    kind = arguments.options.get("--cfg", "job")
    node: Any = {} if kind == "job" else OmegaConf.to_container(HydraLoader(config.folders).load(settings))
    node |= {} if kind == "hydra" else config.saved()
    if package := arguments.options.get("--package"):
        for part in package.split("."):
            if not isinstance(node, dict) or part not in node:
                keys = node if isinstance(node, dict) else ()
                raise ConfigError(f"--package: there is no {package}; {nearest(part, keys)}")
            node = node[part]
        if isinstance(node, dict):
            print(f"# @package {package}")
    print(as_yaml(node).removesuffix("...\n"), end="")
    return 0


def apply(config: Config, settings: list[str], arguments: Arguments) -> None:
    """Hydra's settings for a single run. A file may also hold those for the times when it is swept."""
    node = HydraLoader(config.folders).load(settings, RunMode.RUN)
    for setting in settings:
        name = key_of(setting)[len("hydra.") :]
        if name.startswith(_FOR_SWEEPS) and setting in arguments.hydra:
            raise ConfigError(f"{key_of(setting)} is for a sweep; add -m")
        if setting.endswith(("_logging=disabled", "_logging=none")):  # as it always is here
            continue
        if not name.startswith((*_FOR_ANY_RUN, *_FOR_SWEEPS)) or (name == "job.chdir" and node.hydra.job.chdir):
            raise ConfigError(f"dshconf has no use for {setting}; --hydra-help lists the settings that it takes")
    set_verbosity(settings)
    os.environ.update(value_at("hydra.job.env_set", node, config))
    if "hydra.run.dir" in map(key_of, settings) and node.hydra.output_subdir:
        folder = user_path(value_at("hydra.run.dir", node, config)) / node.hydra.output_subdir
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "config.yaml").write_text(as_yaml(config.saved()), encoding="utf-8")


def set_verbosity(settings: Sequence[str]) -> None:
    values = [parse_override(setting).value() for setting in settings if key_of(setting) == "hydra.verbose"]
    if values and (loggers := values[-1]):
        logging.basicConfig(format="[%(asctime)s][%(name)s][%(levelname)s] - %(message)s")
        for name in loggers if isinstance(loggers, list) else ["" if loggers is True else loggers]:
            logging.getLogger(str(name)).setLevel(logging.DEBUG)


def unswept(args: Sequence[str]) -> list[str]:
    swept = [text for text in Arguments.parse(args).overrides if parse_override(text).is_sweep_override()]
    return [arg for arg in args if arg not in swept]


def describe(args: list[str], composer: HydraComposer) -> int:
    """`--hydra-help` and `--info`."""
    arguments = Arguments.parse(args)
    config, layers = composer.composed(unswept(args))
    if "hydra-help" in arguments.switches:
        loader = HydraLoader(config.folders)
        print(f"Hydra {hydra.__version__}\n\n{_HELP}")
        for group in ("hydra/launcher", "hydra/sweeper"):
            print(f"  {group + '=':30}{' '.join(loader.get_group_options(group))}")
        return 0
    topics: dict[str, Callable[[], Iterable[str]]] = {
        "plugins": _plugins,
        "searchpath": lambda: map(str, layers.repository.folders),
        "defaults-tree": lambda: _tree(layers),
        "defaults": lambda: _files(layers),
        "config": lambda: as_yaml(config.saved()).splitlines(),
    }
    if (topic := arguments.options["--info"]) == "all":
        print(f"Hydra {hydra.__version__}")
    for name, lines in topics.items():
        if topic in (name, "all"):
            print(*[f"\n# {name}"] * (topic == "all"), *lines(), sep="\n")
    return 0


def _plugins() -> Iterator[str]:
    return iter(sorted({f"{plugin.__module__}.{plugin.__name__}" for plugin in Plugins.instance().discover()}))


def _files(layers: Layers) -> Iterator[str]:
    """In the order of merging, with the package that each fills."""
    for path, package in layers.in_order():
        yield f"{path:32} {package or '_global_':24} {layers.repository.files[path]}"


def _tree(layers: Layers, parent: str | None = None, depth: int = 0) -> Iterator[str]:
    for path in dict.fromkeys(entry.config_path for entry in layers.defaults.defaults if entry.parent == parent):
        yield f"{'  ' * depth}{path}"
        yield from _tree(layers, path, depth + 1)
