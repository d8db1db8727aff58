"""A config that plain Hydra composed, as in a user's own `@hydra.main` app."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Sequence
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from dshconf.compose import merge, unused
from dshconf.compose.arguments import Arguments
from dshconf.compose.composer import HydraComposer
from dshconf.compose.layers import KnownRows, check_required
from dshconf.compose.project import Project
from dshconf.compose.recorded import Recorded
from dshconf.compose.sources import BUILT_IN, Repository, folder_of
from dshconf.session.config import FREE_TEXT, PER_RUN, ROW_TABLES, Config, Tree, escaped
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.migrations import migrated
from dshconf.util.text import user_path

Setting = str | DictConfig  # an override, or a whole config


def configured(settings: Sequence[Setting]) -> tuple[Config, HydraComposer]:
    """The config for the API's arguments: overrides, of which the first may be a config that Hydra composed."""
    cfg = settings[0] if settings and isinstance(settings[0], DictConfig) else None
    overrides = [setting for setting in settings if isinstance(setting, str)]
    if len(overrides) + (cfg is not None) != len(settings):
        raise TypeError("overrides are strings such as 'profile=minimal', and only the first may be a DictConfig")
    if own := Arguments.parse(overrides).hydra:
        raise ConfigError(f"{own[0]} is for the command line or a sweep")
    if cfg is not None:
        return _from_hydra(cfg, overrides)
    config = (composer := HydraComposer(projects=True)).compose(overrides)
    unused.refuse(config.unused)
    if config.takes_project and (notice := Project.around(config["workspace"]).notice()):
        logging.getLogger("dshconf").warning("dshconf: %s To see them, run: dshconf trust", notice)
    return config, composer


def _from_hydra(cfg: DictConfig, overrides: Sequence[str]) -> tuple[Config, HydraComposer]:
    """The config, and a composer that starts from it, for its subagents and commands."""
    if "plugins" not in cfg:
        raise ConfigError("this config has no plugins; give the node that holds dshconf's tree, such as cfg.agent")
    sources = HydraConfig.get().runtime.config_sources if HydraConfig.initialized() else []
    searched = [
        folder_of(source.schema, source.path)
        for source in sources
        if source.provider not in ("hydra", "schema") and source.path
    ]
    composer = HydraComposer(tuple(folder for folder in reversed(searched) if folder != BUILT_IN))
    repository = composer.repository(Arguments())
    tree = migrated(_resolved(cfg))
    check_required(tree, repository)
    tree |= {table: _rows(table, tree[table], repository) for table in ROW_TABLES}
    composer = HydraComposer(composer.config_dirs, Config(tree, folders=tuple(repository.folders)))
    config = Config(tree, ("--no-home-patch",), tuple(repository.folders))
    arguments = Arguments.parse(overrides)
    session = {key: text for key in ("resume", "fork") if (text := arguments.texts.get(key, tree[key]))}
    if overrides := [text for text in overrides if text.partition("=")[0].lstrip("+") not in session]:
        config = composer.compose([*config.args, *overrides])
        unused.refuse(config.unused)
        kept = {key: tree[key] for key in PER_RUN if key in FREE_TEXT and key not in arguments.texts}
        if (folder := tree["plugins"].get("log", {}).get("folder")) and not config["plugins"]["log"]["folder"]:
            kept["plugins.log.folder"] = folder
        config = config.changed(kept)
    if session:  # it goes on under this config, and in its own workspace unless one is named
        is_placed = "workspace" in arguments.texts or _raw(cfg)["workspace"] != "."
        recorded = Recorded.named_by(session | ({"workspace": config["workspace"]} if is_placed else {}))
        is_placed |= recorded.is_foreign
        config = config.changed(recorded.reference | ({} if is_placed else {"workspace": recorded.config["workspace"]}))
    return config, composer


def _raw(cfg: DictConfig) -> Any:
    return OmegaConf.to_container(cfg)


def _resolved(cfg: DictConfig) -> Tree:
    """Interpolations may reach the rest of the user's config. The task is text, and so is a path that names no key."""
    raw, cfg = _raw(cfg), copy.deepcopy(cfg)
    texts = {key: raw.get(key) for key in FREE_TEXT}
    for key in texts.keys() - {"task"}:
        with contextlib.suppress(OmegaConfBaseException):
            texts[key] = cfg[key]
    texts = {key: None if text is None else str(text) for key, text in texts.items()}
    texts["workspace"] = str(user_path(texts["workspace"] or ".").resolve())
    with flag_override(cfg, ["struct", "readonly"], False):
        cfg.pop("hydra", None)
        for key, text in texts.items():
            cfg[key] = text and escaped(text)
    try:
        tree: Any = OmegaConf.to_container(cfg, resolve=True)
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    return dict(tree | texts)


def _rows(table: str, entries: Tree, repository: Repository) -> Tree:
    """Hydra keeps a removed row as null, and the fields of a row that is not selected as an entry with no target."""
    known = KnownRows(repository)
    for name, entry in entries.items():
        if entry is None or merge.is_row(entry):
            continue
        if (key := f"{table}.{name}") not in known:
            raise ConfigError(f"unknown row {key} (a new one needs a _target_); {nearest(key, known)}")
        if table == "plugins":
            raise ConfigError(f"{key} has settings, but the plugin is off; add its bundle")
    return {name: entry for name, entry in entries.items() if merge.is_row(entry)}
