"""Who listens on a TCP port of this machine, as Linux tells it in /proc."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from dshconf.world.local.watchdog import descendants

TABLES = "/proc/net/tcp", "/proc/net/tcp6"
_LISTEN = "0A"


def is_served_by(port: int, pids: Iterable[int]) -> bool:
    """Whether something listens there, and every listener belongs to these processes or their descendants."""
    if not (listeners := _listeners(port)):
        return False
    return listeners <= {link for root in pids for pid in (root, *descendants(root)) for link in _open_files(pid)}


def is_serving_from(folder: Path) -> bool:
    """Whether a process that works in this folder, or below it, listens on some port."""
    inside = []
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with contextlib.suppress(OSError):
            if f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(f"{folder}/"):
                inside += [link for link in _open_files(int(pid)) if link.startswith("socket:")]
    return bool(inside) and not _listeners().isdisjoint(inside)


def _listeners(port: int | None = None) -> set[str]:
    return listeners_in("".join(table.read_text() for table in map(Path, TABLES) if table.exists()), port)


def listeners_in(tables: str, port: int | None) -> set[str]:
    """The listening sockets in the text of the `TABLES`, as links in /proc/PID/fd name them."""
    end = "" if port is None else f":{port:04X}"
    rows = map(str.split, tables.splitlines())
    return {f"socket:[{row[9]}]" for row in rows if row[3] == _LISTEN and row[1].endswith(end)}


def _open_files(pid: int) -> list[str]:
    links = []
    with contextlib.suppress(OSError):  # it has ended
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                links.append(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return links
