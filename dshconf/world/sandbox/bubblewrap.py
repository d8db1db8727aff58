"""Confinement by bubblewrap: a read-only view of the machine with a private /tmp and private process ids."""

from __future__ import annotations

import functools
import os
import subprocess

import attrs

from dshconf.world.sandbox.host import HERE, Host
from dshconf.world.sandbox.layout import TEMP_FOLDERS, Access, Layout, inside

MISSING = "bubblewrap is not installed (apt install bubblewrap)"
_KEPT_IN_RUN = ("/run/current-system", "/run/opengl-driver")  # NixOS keeps its programs there
_OWN = {"/dev": "--dev", "/proc": "--proc"}  # commands get new ones, which file operations cannot reach
_ROOT_KEEPS = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")  # to work on files that another user owns


@attrs.frozen(eq=False, repr=False)
class Bubblewrap:
    """The sandbox that uses Linux namespaces."""

    program: str = "bwrap"
    reaps = True

    def problem(self) -> str | None:
        return _probe(self.program)

    def fit(self, layout: Layout) -> Layout:
        host = layout.host
        temps = [path for path in TEMP_FOLDERS if host.real(path) == path and path not in layout.rules]
        rules: dict[str, Access] = {**dict.fromkeys(["/run", *_OWN], "none"), **dict.fromkeys(temps, "write")}
        # What was just covered may hold the resolver's settings or the user's programs.
        for path in (host.real("/etc/resolv.conf"), *_KEPT_IN_RUN, *layout.needed):
            covered = any(inside(os.path.dirname(path), folder) for folder in ("/run", *temps))
            if covered and host.kind(path) and layout.access(path) == "read":
                rules[path] = "read"
        rules |= {path: access for path, access in layout.rules.items() if path != layout.temp}
        if "/tmp" not in temps:
            return attrs.evolve(layout, rules=rules | {layout.temp: "write"}, moved=dict.fromkeys(temps, layout.temp))
        return attrs.evolve(layout, rules=rules, temp="/tmp", moved=dict.fromkeys(temps, layout.temp))

    def wrap(self, argv: list[str], layout: Layout, cwd: str, detached: bool) -> list[str]:
        command = [*_isolated(self.program, layout.host), "--chdir", cwd]
        command += [] if detached else ["--die-with-parent"]
        command += [] if layout.network else ["--unshare-net"]
        sealed = []
        sockets: list[tuple[str, Access]] = [(path, "none") for path in _host_sockets(layout)]
        for path, access in layout.outermost_first() + sockets:
            source = layout.moved.get(path, path)
            if path in _OWN:
                command += [_OWN[path], path]
            elif access != "none":
                command += ["--bind-try" if access == "write" else "--ro-bind-try", source, path]
            elif (around := layout.access(os.path.dirname(path))) == "none":
                continue
            elif (kind := layout.host.kind(source)) == "folder":
                command += ["--tmpfs", path]
                sealed += ["--remount-ro", path]
            elif kind:  # where git may meet the file, it must not pass for an empty one; the device cannot be opened
                in_reach = around == "write" or inside(path, layout.repository)
                command += ["--ro-bind", "/dev/null" if in_reach else layout.host.empty_file(), path]
        for link, target in layout.links.items():
            command += ["--symlink", target, link]
        return [*command, *sealed, "--", *argv]


def _isolated(program: str, host: Host) -> list[str]:
    kept = [word for name in _ROOT_KEEPS for word in ("--cap-add", name)] if host.is_root else []
    return [host.which(program) or program, "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", *kept]


def _host_sockets(layout: Layout) -> list[str]:
    """A read-only mount does not stop a connection to a socket, so each visible one is covered."""
    host = layout.host
    rows = (line.split(None, 7) for line in host.text("/proc/net/unix").split("\n"))
    named = {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}
    paths = {host.real(path) for path in (*named, host.env.get("SSH_AUTH_SOCK", "/"))}
    return [path for path in paths if layout.access(path) == "read" and host.kind(path) == "socket"]


def trial(program: str, host: Host) -> list[str]:
    """A command that succeeds where bubblewrap works."""
    return [*_isolated(program, host), "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "/bin/sh", "-c", ""]


def cannot_start(complaint: str) -> str:
    return f"bubblewrap cannot start ({' '.join(complaint.split())}); allow it to use user namespaces"


@functools.cache
def _probe(program: str) -> str | None:
    if not HERE.which(program):
        return MISSING
    done = subprocess.run(trial(program, HERE), stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    return cannot_start(done.stderr) if done.returncode else None
