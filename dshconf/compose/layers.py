"""The picked files and the overrides, merged in the documented order."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

import attrs
import msgspec
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dshconf.compose import merge
from dshconf.compose.hydra_private import DefaultsList
from dshconf.compose.recorded import over_recorded
from dshconf.compose.sources import BUILT_IN, HOME_PATCH, LAYER_GROUPS, PROJECT_PATCH, ROOT, Repository
from dshconf.session.config import FREE_TEXT, ROW_TABLES, Tree, escaped, mapped
from dshconf.util.errors import ConfigError
from dshconf.util.text import user_path

_REQUIRED = ("app", "model", "world", "permissions", "limits", "tools", "plugins", "output")


class Unused(msgspec.Struct, frozen=True):
    """A setting of a row that is not in the tree."""

    row: str  # such as `plugins.hooks`
    field: str
    value: object
    source: str  # the config path of the file that holds it; empty for an override

    @property
    def is_standing(self) -> bool:
        """Whether it is meant for many runs, of which only some have the row."""
        return _is_standing(self.source) or self.source.startswith("bundle/")


@attrs.define(eq=False, repr=False)
class Layers:
    """The files that Hydra picked from a repository."""

    repository: Repository
    defaults: DefaultsList
    unused: list[Unused] = attrs.Factory(list)  # filled in as they are merged

    def in_order(self) -> list[tuple[str, str | None]]:
        """The config path and the package of each file, the one that wins last."""
        entries = dict.fromkeys((str(entry.config_path), entry.package) for entry in self.defaults.defaults)
        return sorted(entries, key=lambda entry: self._rank(entry[0]))

    def _rank(self, path: str) -> int:
        if path not in self.repository.layers:
            return -1
        group = "profile" if path == self.repository.primary else path.partition("/")[0]
        return LAYER_GROUPS.index(group) if group in LAYER_GROUPS else len(LAYER_GROUPS)

    def merged(self, recorded: Tree | None = None) -> Tree:
        """The files alone, over a recorded tree if there is one."""
        tree: Tree = {}
        for path, package in self.in_order():
            layer, file = self.repository.contents[path], self.repository.files[path]
            for key in reversed(package.split(".") if package else []):
                layer = {key: layer}
            if recorded is not None:
                layer = over_recorded(layer, "config" if path in ROOT else path, recorded, tree)
            if path in self.repository.layers:
                try:
                    layer, left = merge.checked(self._without_outvoted(layer, path), tree, KnownRows(self.repository))
                except ConfigError as error:
                    raise ConfigError(f"{file}: {error}") from None
                if not file.is_relative_to(BUILT_IN):
                    self.unused += [Unused(row, *item, path) for row, fields in left.items() for item in fields.items()]
            merge.merge(tree, layer)
        return tree

    def finished(self, texts: dict[str, str], recorded: Tree | None = None) -> Tree:
        """The files, then the overrides, resolved."""
        tree = self.merged(recorded)
        for change in self.defaults.config_overrides:
            is_applied = merge.override(tree, change, KnownRows(self.repository))
            table, name, field, *_ = *change.key_or_group.split("."), "", ""
            row, value = f"{table}.{name}", change.value()
            if not is_applied and not change.is_delete():
                fields = {field: value} if field or not isinstance(value, dict) else value
                self.unused += [Unused(row, str(key), item, "") for key, item in fields.items()]
        # A row that an override switches off takes its settings along.
        removed = {c.key_or_group for c in self.defaults.config_overrides if c.is_delete() or c.value() is None}
        self.unused = [unused for unused in self.unused if unused.row not in removed]
        check_required(tree, self.repository)
        if any(self.repository.header(path, "agent") == "false" for path, _ in self.in_order()):
            tree |= {key: mapped(tree[key], _as_text_if_unset) for key in ("model", *ROW_TABLES)}
        return resolved(tree | texts)

    def _without_outvoted(self, layer: Tree, path: str) -> Tree:
        """Drop the fields that would undo a model, a permission preset or a tool picked elsewhere."""
        defaults = self.defaults
        picks, layer = defaults.overrides.override_metadata, dict(layer)
        is_standing = _is_standing(path) or path == self.repository.primary
        if is_standing and "model" in picks and picks["model"].containing_config_path != path:
            layer.pop("model", None)  # or one provider's key could go to the address saved for another
        if "permissions" in picks and picks["permissions"].external_override and layer.get("permissions"):
            layer["permissions"] = {key: value for key, value in layer["permissions"].items() if key != "mode"}
        if (
            "tools" in picks
            and picks["tools"].external_override
            and is_standing
            and isinstance(layer.get("tools"), dict)
        ):
            named = defaults.overrides.override_choices["tools"] or ()
            layer["tools"] = {name: row for name, row in layer["tools"].items() if row is not None or name not in named}
        return layer


def _as_text_if_unset(text: str) -> str:
    """A command that runs no agent does without the variables that the agent's rows need."""
    return text if all(name in os.environ for name in re.findall(r"\$\{oc\.env:(\w+)\}", text)) else escaped(text)


def _is_standing(path: str) -> bool:
    return path in (HOME_PATCH, PROJECT_PATCH) or path.startswith("profile/")


def check_required(tree: Tree, repository: Repository) -> None:
    for key in _REQUIRED:
        if key not in tree or isinstance(tree[key], dict) != (key != "output"):
            group = f"; pick one with {key}=NAME" if repository.group_exists(key) else ""
            raise ConfigError(f"{key} cannot be {repr(tree[key]) if key in tree else 'removed'}{group}")


class KnownRows(msgspec.Struct, frozen=True):
    """The rows that some tool, bundle or agent defines. Read only when a patch names a row that is not selected."""

    repository: Repository

    def __iter__(self) -> Iterator[str]:
        yield from (f"tools.{name}" for name in self.repository.get_group_options("tools"))
        yield from self.repository.rows("bundle")
        yield from self.repository.rows("agent")

    def __contains__(self, key: object) -> bool:
        return any(key == row for row in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def resolved(tree: Tree) -> Tree:
    texts = {key: None if tree.get(key) is None else str(tree[key]) for key in FREE_TEXT}
    texts["workspace"] = str(user_path(texts["workspace"] or ".").resolve())
    schema = texts["output_schema"]  # a session that is resumed elsewhere must find it again
    texts["output_schema"] = str(user_path(schema)) if schema and schema != "null" else None
    visible = tree | {key: text and escaped(text) for key, text in texts.items()} | {"task": None}
    try:
        # Building OmegaConf nodes is slow, and most trees have nothing to resolve.
        if "${" in repr(visible):
            visible = OmegaConf.to_container(OmegaConf.create(visible), resolve=True)  # type: ignore[assignment]
    except OmegaConfBaseException as error:
        reason = str(error).partition("\n")[0]
        if unset := re.search("Environment variable '(.*)' not found", reason):
            raise ConfigError(f"{error.full_key}: the variable {unset[1]} is not set") from error
        raise ConfigError(f"{error.full_key}: {reason} (write \\${{ for a literal ${{)") from error
    return visible | texts
