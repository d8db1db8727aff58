"""Confinement by Landlock, which is part of Linux and needs no install. It can only grant, never take away."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import attrs

from dshconf.util.errors import ConfigError
from dshconf.world.sandbox.layout import Layout, inside
from dshconf.world.script import script

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts")
_SHARED_TEMP = ("/tmp", "/dev/shm")


@attrs.frozen(eq=False, repr=False)
class Landlock:
    """The sandbox that needs no user namespaces."""

    reaps = False

    def problem(self) -> str | None:
        from dshconf.world.sandbox import restrict  # it loads ctypes, and most sessions use bubblewrap

        if restrict.abi() < 3:  # a process could truncate any file
            return "Landlock needs Linux 6.2 or later with Landlock enabled"
        return None if os.uname().machine in restrict.MACHINES else "Landlock is supported on x86-64 and ARM64 only"

    @property
    def guards_sockets(self) -> bool:
        """Whether it can tell the host's Unix sockets from a command's own. If not, a supervisor does."""
        from dshconf.world.sandbox import restrict

        return restrict.abi() >= 9

    @property
    def limits(self) -> list[str]:
        """What it guards less than bubblewrap, for `doctor`."""
        limits = ["/tmp is shared", "file names and processes are visible", "no path in the workspace can be denied"]
        return limits + ([] if self.guards_sockets else ["commands get no Unix datagram sockets"])

    def fit(self, layout: Layout) -> Layout:
        writable = [folder for folder, access in layout.rules.items() if access == "write"]
        for path, access in layout.rules.items():
            if access != "write" and (folder := next((folder for folder in writable if inside(path, folder)), None)):
                raise ConfigError(
                    f"{folder} is writable and holds {path}, which Landlock then cannot "
                    f"{'hide' if access == 'none' else 'keep read-only'}.\n"
                    "Install bubblewrap (apt install bubblewrap), or keep that path out of the workspace."
                )
        guarded = [path for path, access in layout.rules.items() if access != "write"]
        shared = [folder for folder in _SHARED_TEMP if not any(inside(path, folder) for path in guarded)]
        return attrs.evolve(layout, rules={**dict.fromkeys(shared, "write"), **layout.rules})

    def wrap(self, argv: list[str], layout: Layout, cwd: str, detached: bool) -> list[str]:
        from dshconf.world.sandbox import restrict

        hidden = ["/dev", *(path for path, access in layout.rules.items() if access == "none")]
        grants = [f"w{path}" for path in _DEVICES] + ([] if layout.network else ["offline"])
        grants += [] if self.guards_sockets else ["supervised"]
        for path, access in layout.rules.items():
            if access == "write":
                grants.append(f"{'w' if path in _SHARED_TEMP else 's'}{path}")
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
