"""A log holds a config, and a config names code. Merely reading someone else's log must not run that code."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dshconf.session.events import ConfigChange, Event, SessionStart
from dshconf.util.errors import ConfigError
from dshconf.util.home import home
from dshconf.util.migrations import migrated


def refuse_foreign_code(path: Path, events: Iterable[Event]) -> None:
    """A log outside the store may name only dshconf's own classes."""
    if path.parent == home() / "sessions":
        return
    configs = [migrated(event.config) for event in events if isinstance(event, SessionStart | ConfigChange)]
    for target in _targets(configs):
        if not _is_own_class(target):
            raise ConfigError(f"{path} would load {target}; if you trust it, copy it to {home() / 'sessions'} first")


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and "_target_" in node:
        yield str(node["_target_"])
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _targets(child)


def _is_own_class(target: str) -> bool:
    module, _, name = target.rpartition(".")
    with contextlib.suppress(ImportError, AttributeError):
        if module.startswith("dshconf."):
            found = getattr(importlib.import_module(module), name)
            return isinstance(found, type) and found.__module__.startswith("dshconf.")
    return False
