"""What becomes of a setting whose row is off: it brings in a guard, or is refused."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from dshconf.compose.layers import Layers, Unused
from dshconf.compose.merge import is_row
from dshconf.compose.sources import Repository
from dshconf.session.config import Tree
from dshconf.util.errors import ConfigError


def guard_bundles(layers: Layers) -> list[str]:
    """The bundles that unused settings call for. Such a bundle starts with `# @guard true` or `# @guard FIELD,...`."""
    repository = layers.repository
    wanted = (
        bundle
        for setting in layers.unused
        for bundle in _bundles(repository, setting)
        if _is_guard(repository, bundle, {setting.field: setting.value})
    )
    return list(dict.fromkeys(wanted))


def guard_rows(repository: Repository, plugins: Tree) -> set[str]:
    """The rows of the guards among these plugins, which another profile or list of bundles does not take away."""
    return {
        row
        for bundle in repository.options("bundle")
        for name, new in (repository.content(f"bundle/{bundle}").get("plugins") or {}).items()
        if is_row(new) and name in plugins and _is_guard(repository, bundle, plugins[name])
        for row in repository.rows("bundle", [bundle])
    }


def _is_guard(repository: Repository, bundle: str, settings: Tree) -> bool:
    fields = (repository.header(f"bundle/{bundle}", "guard") or "").split(",")
    return fields == ["true"] or any(settings.get(field) for field in fields if field)


def explained(layers: Layers) -> dict[str, str]:
    """The problem with each setting that was given for this one run, by its key. A file may tune any tool."""
    problems = {}
    for setting in layers.unused:
        table, _, name = setting.row.partition(".")
        key = f"{setting.row}.{setting.field}".rstrip(".")
        if table == "plugins" and not setting.is_standing:
            remedy = " or ".join(f"+bundle=[{bundle}]" for bundle in _bundles(layers.repository, setting))
            remedy = remedy or f"agent={name}"  # the only other kind of option that adds a plugin
            place = f"{layers.repository.files[setting.source]}: " if setting.source else ""
            problems[key] = f"{place}{key} is for a plugin that is off; add {remedy}"
        elif table == "tools" and not setting.source:
            problems[key] = f"{key} is for a tool that is off; add +tools=[{name}]"
    return problems


def warnings(problems: Mapping[str, str]) -> list[str]:
    """Refuse a setting of a plugin that is off, and return the problems with those of tools."""
    for key, problem in problems.items():
        if key.startswith("plugins."):
            raise ConfigError(problem)
    return list(problems.values())


def refuse(problems: Mapping[str, str]) -> None:
    """The same, with the warnings on stderr."""
    for problem in warnings(problems):
        logging.getLogger("dshconf").warning("dshconf: %s", problem)


def _bundles(repository: Repository, setting: Unused) -> list[str]:
    """The bundles that add the setting's plugin."""
    table, _, name = setting.row.partition(".")
    rows = {bundle: repository.content(f"bundle/{bundle}").get(table) or {} for bundle in repository.options("bundle")}
    return [bundle for bundle in rows if table == "plugins" and "_target_" in (rows[bundle].get(name) or ())]
