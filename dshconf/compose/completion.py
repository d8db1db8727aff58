"""Shell completion. Hydra's plugins write the shells' scripts, which ask us for the candidates."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.completion_plugin import CompletionPlugin

from dshconf.compose.arguments import OPTIONS, Arguments
from dshconf.compose.composer import HydraComposer
from dshconf.compose.hydra_node import HydraLoader
from dshconf.compose.sources import GROUPS, LIST_GROUPS
from dshconf.session.overrides import CHOICES
from dshconf.util.errors import ConfigError, Failure, nearest


def complete(request: str) -> int:
    """Answer `install=SHELL`, `uninstall=SHELL` or `query=SHELL`."""
    action, _, shell = request.partition("=")
    if action == "query":
        line = os.environ.get("COMP_LINE", "")
        print(*candidates(line[: int(os.environ.get("COMP_POINT") or len(line))]), sep="\n")
        return 0
    found: list[Any] = Plugins.instance().discover(CompletionPlugin)
    plugins = {plugin.provides(): plugin for plugin in found}
    if action not in ("install", "uninstall") or shell not in plugins:
        choices = [f"{verb}={name}" for verb in ("install", "uninstall") for name in plugins]
        raise ConfigError(f"--shell-completion cannot be {request!r}; {nearest(request, choices)}")
    getattr(plugins[shell](HydraLoader([])), action)()
    return 0


def candidates(line: str) -> list[str]:
    """What the last argument of an unfinished command line may become."""
    *before, last = [part.strip("'\"") for part in line.split()[1:]] + [""] * (line[-1:].isspace() or " " not in line)
    found = set()
    with contextlib.suppress(Failure):  # the line so far may be wrong
        for candidate in _candidates(before, last):
            found.add(candidate)
    return sorted(candidate for candidate in found if candidate.startswith(last))


def _candidates(before: list[str], last: str) -> Iterator[str]:
    if before and before[-1] in CHOICES:
        yield from CHOICES[before[-1]]
        return
    if last.startswith("-"):
        yield from OPTIONS
        return
    arguments, composer = Arguments.parse(before), HydraComposer()
    repository = composer.repository(arguments)
    key, equals, value = last.lstrip("+~").partition("=")
    sign = last[: len(last) - len(last.lstrip("+~"))]
    if equals:
        options = HydraLoader(repository.folders).get_group_options if key.startswith("hydra/") else repository.options
        listed = value[: max(value.rfind(","), value.rfind("[") if key in LIST_GROUPS else -1) + 1]
        yield from (f"{sign}{key}={listed}{name}" for name in options(key))
        return
    if not arguments.operands:
        yield from repository.options("app")
    own = set(repository.get_group_options("", ObjectType.GROUP)) - {*GROUPS, "hydra", "dshconf"}
    yield from (f"{sign}{group}=" for group in (*GROUPS, "hydra/launcher", "hydra/sweeper"))
    yield from (f"+{group}=" for group in own)
    node, (*parents, _) = composer.compose(before).tree, key.split(".")
    for parent in parents:
        node = child if isinstance(child := node.get(parent), dict) else {}
    for name, child in node.items():
        ending = "." if isinstance(child, dict) and child else "=" * (sign != "~")
        yield f"{sign}{'.'.join([*parents, str(name)])}{ending}"
