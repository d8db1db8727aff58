"""How a later layer or an override changes the tree."""

from __future__ import annotations

import copy
from collections.abc import Collection
from typing import Any

from hydra.core.override_parser.types import Override

from dshconf.session.config import ROW_TABLES, Tree
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.migrations import retargeted

_OPEN = ("sections", "vars", "texts", "params", "headers", "env")  # mappings that take new keys without a `+`
_GUARD_LISTS = ("plugins.rules.deny", "plugins.rules.ask", "permissions.hidden", "permissions.drop_env")
_HOOKS = ("plugins", "hooks", "hooks")  # a list for each event


def merge(tree: Tree, layer: Tree, path: tuple[str, ...] = ()) -> None:
    """Mappings merge, a new `_target_` replaces the row, `null` removes a row, and a list of guards grows."""
    for key, value in layer.items():
        old = tree.get(key)
        if isinstance(old, dict) and isinstance(value, dict) and not _replaces(value, old):
            merge(old, value, (*path, key))
        elif isinstance(old, list) and isinstance(value, list) and _is_guard_list(path, key):
            tree[key] = [*old, *(copy.deepcopy(item) for item in value if item not in old)]
        elif value is None and isinstance(old, dict) and "_target_" in old:
            del tree[key]
        elif value is not None or not _is_table(path):
            tree[key] = copy.deepcopy(value)


def _is_guard_list(path: tuple[str, ...], key: str) -> bool:
    """Whoever adds one restriction does not mean to lift all the others."""
    return path == _HOOKS or ".".join(map(str, (*path, key))) in _GUARD_LISTS


def _replaces(new: Tree, old: Tree) -> bool:
    return "_target_" in new and "_target_" in old and new["_target_"] != old["_target_"]


def _is_table(path: Collection[str]) -> bool:
    return len(path) == 1 and next(iter(path)) in ROW_TABLES


def checked(layer: Tree, tree: Tree, known: Collection[str]) -> tuple[Tree, dict[str, Tree]]:
    """A patch, and apart from it the fields of rows that are `known` but not selected. A misspelt name is an error."""
    kept: Tree = {}
    left: dict[str, Tree] = {}
    for key, node in layer.items():
        if key not in tree and not is_row(node):
            advice = "nest the parts of a dotted key" if "." in str(key) else nearest(str(key), tree)
            raise ConfigError(f"unknown key {key}; {advice}")
        if node is None and isinstance(tree.get(key), dict):
            continue  # a heading whose entries are commented out
        if key in ROW_TABLES:
            if not isinstance(node, dict | None):
                raise ConfigError(f"{key} must map ids to rows")
            rows = node or {}
            node = {name: row for name, row in rows.items() if _selected(key, name, row, tree, known)}
            left |= {f"{key}.{name}": row for name, row in rows.items() if name not in node and isinstance(row, dict)}
        kept[key] = node
    return kept, left


def is_row(node: Any) -> bool:
    return isinstance(node, dict) and "_target_" in node


def is_same_row(new: Any, old: Any) -> bool:
    return is_row(new) and is_row(old) and not _replaces(new, old)


def _selected(table: str, name: str, row: Any, tree: Tree, known: Collection[str]) -> bool:
    if is_row(row):
        return True
    if name in tree[table]:
        notes = row.get("notes") if isinstance(row, dict) else None
        for note in notes or ():
            if (old := tree[table][name].get("notes")) and note not in old:
                raise ConfigError(f"unknown key {table}.{name}.notes.{note}; {nearest(note, old)}")
        return True
    if f"{table}.{name}" in known:
        return False
    choices = {*tree[table], *(key.partition(".")[2] for key in known if key.startswith(table))}
    raise ConfigError(f"unknown row {table}.{name} (a new one needs a _target_); {nearest(name, choices, table + '.')}")


def override(tree: Tree, change: Override, known: Collection[str]) -> bool:
    """Apply `key=value`, `+key=value` or `~key`. False if it is for a row that is `known` but not selected."""
    *parents, last = keys = change.key_or_group.split(".")
    if keys[0] not in tree and keys[0] in tree["app"]:  # `format=html` is short for `app.format=html`
        parents.insert(0, "app")
    elif keys == ["verify"]:  # unless the app has its own
        parents = ["plugins", "goal"]
    adds, node = change.is_add() or change.is_force_add(), tree
    adds_row = adds and (keys[2:] == ["_target_"] or (len(keys) == 2 and is_row(change.value())))
    for depth, key in enumerate([*parents, last]):
        path = parents[:depth]
        if not isinstance(node, dict):
            raise ConfigError(f"{change.key_or_group}: {'.'.join(path)} is a value, and has no keys")
        is_open = bool(path) and not _is_table(path) and (path[-1] in _OPEN or not node)
        may_add = adds and (bool(path) or is_row(change.value()))
        if key not in node and _is_table(path) and not adds_row and f"{path[0]}.{key}" in known:
            return False
        if key not in node and not may_add and (change.is_delete() or not is_open):
            prefix = "".join(f"{part}." for part in path)
            choices = [*map(str, node), *(() if path else ("profile", "bundle", "patch"))]
            raise ConfigError(f"unknown key {prefix}{key}; {nearest(key, choices, prefix)}")
        if depth < len(parents):
            node = node.setdefault(key, {})
    if change.is_delete():
        del node[last]
    elif change.value() == [] and _is_guard_list(tuple(parents), last):
        node[last] = []
    else:
        value = retargeted({last: change.value()})[last]
        if isinstance(node.get(last), str) and type(value) in (int, float):  # a model named 1.50
            value = str(change.input_line).partition("=")[2]
        merge(node, {last: value}, tuple(parents))
    return True
