"""The config of a recorded session, as the first layer under what `resume=` or `fork=` is given with."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from dshconf.compose import merge
from dshconf.compose.sources import ALWAYS, HOME_PATCH, Repository
from dshconf.session import store, trust
from dshconf.session.config import (
    FREE_TEXT,
    PER_RUN,
    ROW_TABLES,
    Config,
    Tree,
    escaped,
    mapped,
)
from dshconf.session.past import recorded_config, session_and_step
from dshconf.session.requests import last_config
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import printable, user_path

NAMING = ("resume", "fork", "--like")  # the ways to name a session


class _Shape(msgspec.Struct):
    """What composition takes for granted in a recorded tree."""

    workspace: str
    plugins: dict[str, Tree]
    tools: dict[str, Tree] = {}


class Recorded(msgspec.Struct, frozen=True):
    """The session that a command line names."""

    config: Config
    reference: dict[str, str]  # `resume` or `fork`, with a value that always finds the same events
    is_foreign: bool = False  # its config must not be used

    @classmethod
    def named_by(cls, texts: Mapping[str, str], is_replay: bool = False) -> Recorded:
        """A replay runs nothing, so it may use someone else's config, and the latest session of any workspace."""
        key, *others = (key for key in NAMING if texts.get(key))
        if others:
            raise ConfigError(f"give {key} or {others[0]}, not both")
        session, step = (texts[key], None) if key == "resume" else session_and_step(texts[key])
        here = str(user_path(texts.get("workspace") or ".").resolve())
        if session == "last" and (worktree := texts.get("worktree")):
            here = store.place_in(here, worktree)
        path = store.find(session, here)
        name = store.name_of(path) + ("" if step is None else f"@{step}")
        moves = is_replay or key == "--like" or (key == "fork" and texts.get("workspace"))
        if session == "last" and not moves and (there := store.describe(path).workspace) != here:
            latest = f"The latest is {store.name_of(path)}, in {there}; to go on with it, write {key}={name}"
            raise ConfigError(f"no session ran in {here}. {latest}")
        event, reference = recorded_config(path, step), {} if key == "--like" else {key: name}
        if is_replay:
            trust.refuse_foreign_code([event])
        elif not trust.is_own(event):
            if key == "--like":  # a session says so itself
                logging.getLogger("dshconf").warning("dshconf: %s %s", trust.FOREIGN, printable(store.name_of(path)))
            return cls(Config({}), reference, is_foreign=True)
        config = last_config([event])
        try:
            msgspec.convert(config.tree, _Shape)
        except msgspec.ValidationError as error:
            raise Failure(f"the config in {path} is damaged: {error}") from error
        return cls(config, reference)

    @property
    def folders(self) -> list[Path]:
        """The user's folders. The built-in one is that of this installation, wherever the recording's lay."""
        return [path for path in self.config.folders if path.is_dir() and not (path / "bundle/base.yaml").exists()]

    def layer(self, picks: Collection[str], offered: Repository, wanted: Collection[str]) -> Tree:
        """The tree, less what the groups in `picks` replace. A row in `wanted` keeps its recorded settings."""
        tree = {
            key: node if key in FREE_TEXT else mapped(node, escaped)
            for key, node in self.config.tree.items()
            if key not in PER_RUN and (key not in picks or key in (*ROW_TABLES, "permissions"))
        }
        rows = {f"{table}.{name}" for table in ROW_TABLES for name in tree.setdefault(table, {})}
        replaced = {row for group in ("tools", "bundle") if group in picks for row in offered.rows(group)}
        for row in rows & (rows if "profile" in picks else replaced) - {*wanted, *offered.rows("bundle", ALWAYS)}:
            table, _, name = row.partition(".")
            del tree[table][name]
        if "folder" in tree["plugins"].get("log", ()):
            tree["plugins"]["log"]["folder"] = None
        return tree


def over_recorded(layer: Tree, path: str, recorded: Tree, tree: Tree) -> Tree:
    """What a layer may say about a recorded session, whose settings only an explicit choice changes."""
    if path == "config":
        return {key: node for key, node in layer.items() if not merge.is_row(node)} | recorded
    if path.startswith("permissions/_") and "permissions" in recorded:
        return {}  # a preset changes the mode, and keeps what was hidden or offline
    if path != HOME_PATCH and not path.startswith(("tools/", "bundle/")):
        return layer
    kept = {key: node for key, node in layer.items() if path != HOME_PATCH or (key in tree and key not in recorded)}
    for table in ROW_TABLES:
        if isinstance(rows := layer.get(table), dict):
            new = {name: row for name, row in rows.items() if name not in recorded[table]}
            if path == HOME_PATCH:  # it tunes the rows that are new here
                kept[table] = {name: row for name, row in new.items() if name in tree[table]}
            else:
                same = {name for name, row in rows.items() if merge.is_same_row(row, recorded[table].get(name))}
                kept[table] = {name: row for name, row in rows.items() if name not in same}
    return kept
