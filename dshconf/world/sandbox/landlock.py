"""Confinement by Landlock, which is part of Linux and needs no install. It can only grant, never take away."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import attrs

from dshconf.util.errors import ConfigError
from dshconf.world.local.process import script
from dshconf.world.sandbox import restrict
from dshconf.world.sandbox.layout import Layout, inside

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts")
_SHARED_TEMP = ("/tmp", "/dev/shm")


@attrs.frozen
class Landlock:
    reaps = False

    def problem(self) -> str | None:
        # Before version 3, Landlock lets a process truncate any file.
        return None if restrict.abi() >= 3 else "Landlock needs Linux 6.2 or later with Landlock enabled"

    def fit(self, layout: Layout) -> Layout:
        if not layout.network and restrict.abi() < 4:
            raise ConfigError("Landlock cannot turn the network off before Linux 6.7; install bubblewrap")
        hidden = [path for path, access in layout.rules.items() if access == "none"]
        for folder, access in layout.rules.items():
            if access == "write" and (exposed := [path for path in hidden if inside(path, folder)]):
                raise ConfigError(
                    f"{folder} is writable and holds {exposed[0]}, which Landlock then cannot hide; "
                    "install bubblewrap, or choose a narrower workspace"
                )
        guarded = [
            path
            for path, access in layout.rules.items()
            if access != "write" and layout.access(os.path.dirname(path)) != "write"
        ]
        shared = [folder for folder in _SHARED_TEMP if not any(inside(path, folder) for path in guarded)]
        return attrs.evolve(layout, rules={**dict.fromkeys(shared, "write"), **layout.rules})

    def wrap(self, argv: list[str], layout: Layout, cwd: str, detached: bool) -> list[str]:
        hidden = ["/dev", *(path for path, access in layout.rules.items() if access == "none")]
        grants = [f"w{path}" for path in _DEVICES] + ([] if layout.network else ["offline"])
        for path, access in layout.rules.items():
            if access == "write":
                grants.append(f"w{path}")
            elif access == "read":
                grants += (f"r{part}" for part in _around(path, hidden))
        return [*script(restrict), *grants, "--", *argv]


def _around(path: str, hidden: list[str]) -> Iterator[str]:
    """The largest parts of `path` that hold nothing hidden."""
    below = [other for other in hidden if inside(other, path)]
    if not below:
        yield path
    elif path not in below:
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if not entry.is_symlink():
                    yield from _around(entry.path, below)
