"""Hydra's own settings, the `hydra` node: from the `hydra:` blocks of the picked files, and from overrides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dshconf.compose.hydra_private import ConfigLoaderImpl, start_hydra
from dshconf.compose.layers import Layers
from dshconf.compose.overrides import first_lines, parse_override
from dshconf.compose.sources import search_path
from dshconf.session.config import FREE_TEXT, Config, Tree, escaped
from dshconf.session.overrides import key_of
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.extras import require

_QUIET = ("hydra/launcher=trials", "hydra.job.name=dshconf", "hydra.job.chdir=false")
_EXTRAS = ("hydra/launcher/joblib", "hydra/launcher/ray", "hydra/launcher/submitit", "hydra/sweeper/optuna")


def from_files(layers: Layers) -> list[str]:
    """What the picked files say about Hydra, as overrides. Those of the command line go after them."""
    repository, paths = layers.repository, [path for path, _ in layers.in_order()]
    picks = {group: name for path in paths for group, name in repository.hydra_picks.get(path, {}).items()}
    blocks = [override for path in paths for override in _flat(repository.hydra_blocks.get(path, {}), "hydra")]
    return [*(f"{group}={name}" for group, name in picks.items()), *blocks]


def _flat(block: Tree, prefix: str) -> Iterator[str]:
    """Hydra checks the names of the first two levels. Deeper ones are free, and may hold dots."""
    for key, value in block.items():
        if isinstance(value, dict) and prefix == "hydra":
            yield from _flat(value, f"{prefix}.{key}")
        else:
            yield f"{'++' * isinstance(value, dict)}{prefix}.{key}={_spelled(value)}"


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spelled(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value).lower()


def _in_hydras_grammar(override: str) -> str:
    """It rejects text that ours takes literally, such as a path with a tilde or a space."""
    change = parse_override(override)
    if override.lstrip("+").startswith("hydra.") and not change.is_sweep_override() and type(change.value()) is str:
        return f"{override.partition('=')[0]}={_spelled(change.value())}"
    return override


class HydraLoader(ConfigLoaderImpl):
    """Hydra's own loader, for the `hydra` node alone."""

    def __init__(self, folders: Sequence[Path]) -> None:
        start_hydra()
        super().__init__(search_path(folders))

    def load(self, overrides: Sequence[str], mode: RunMode = RunMode.MULTIRUN) -> DictConfig:
        params = [override for override in overrides if key_of(override) == "hydra.sweeper.params"]
        try:
            others = [_in_hydras_grammar(each) for each in overrides if each not in params]
            node = self.load_configuration(None, [*_QUIET, *others], mode)
            for override in params:  # Hydra 1.3 cannot override a mapping that is null
                before = OmegaConf.to_container(node.hydra.sweeper.params or OmegaConf.create())
                node.hydra.sweeper.params = OmegaConf.merge(before, parse_override(override).value())
            return node
        except MissingConfigException as error:
            group, _, name = (path := str(error.missing_cfg_file)).rpartition("/")
            if path.partition("_")[0] in _EXTRAS:
                extra = name.partition("_")[0]
                require(extra, f"hydra_plugins.hydra_{extra}_{group.rpartition('/')[2]}")
            advice = nearest(name, self.get_group_options(group))
            raise ConfigError(f"{group} has no option {name!r}; {advice}") from error
        except (HydraException, OmegaConfBaseException) as error:
            raise ConfigError(first_lines(error)) from error


def as_job(config: Config) -> DictConfig:
    """The tree as Hydra's callbacks and interpolations may see it: with no credential."""
    tree = config.saved()
    return OmegaConf.create(tree | {key: escaped(tree[key]) for key in FREE_TEXT if tree.get(key)})


def value_at(key: str, node: DictConfig, config: Config) -> Any:
    """A key of the `hydra` node, resolved. It may refer to the config, as in `runs/${model.name}`."""
    job = as_job(config)
    job.hydra = node.hydra
    try:
        value = OmegaConf.select(job, key, throw_on_missing=True)
        return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
    except OmegaConfBaseException as error:
        raise ConfigError(f"{key}: {str(error).splitlines()[0]}") from error
