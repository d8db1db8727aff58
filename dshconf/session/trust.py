"""Tells this user's logged configs from other people's. A config names code to run and variables to read.

Each logged config is signed with a key in the state folder, so it stays the user's own wherever the log or that folder
moves. A config without a valid signature counts only once the user has accepted it.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import hmac
import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dshconf.session.events import ConfigChange, Event, SessionStart
from dshconf.util.errors import ConfigError
from dshconf.util.home import home, private_folder, write_private
from dshconf.util.migrations import migrated

Configured = SessionStart | ConfigChange
FOREIGN = "this log is someone else's, so your config is used. To see and accept theirs, run: dshconf sessions trust"

_IN_PLACE_SECONDS = 0.5  # between an event's time and its arrival in the file
_released: set[tuple[Path, str]] = set()  # a state folder, and the digest of an unsigned config that is its user's


def configs(events: Iterable[Event]) -> list[Configured]:
    return [event for event in events if isinstance(event, Configured)]


def digest(event: Configured) -> str:
    stored = msgspec.json.decode(msgspec.json.encode([event.config, event.folders]))
    return hashlib.sha256(msgspec.json.encode(stored, order="sorted")).hexdigest()


def sign(event: Configured) -> None:
    """Mark a config as this user's. Where the state folder cannot be written, it stays unsigned."""
    with contextlib.suppress(OSError):
        event.signature = _signature(_key() or _new_key(), digest(event))


def is_own(event: Configured) -> bool:
    name = digest(event)
    if (key := _key()) and event.signature == _signature(key, name):
        return True
    return (home(), name) in _released or (home() / "trust" / name).exists()


def foreign_count(events: Sequence[Event]) -> int:
    """How many of the events come before this user's own part of the session."""
    count = len(events)
    for index in reversed(range(len(events))):
        if isinstance(event := events[index], Configured):
            if not is_own(event):
                return count
            count = index
    return 0


def accept(events: Iterable[Event]) -> None:
    """Count these events' configs as the user's own from now on."""
    for event in configs(events):
        (private_folder("trust") / digest(event)).touch(0o600)


def keep(events: Iterable[Event]) -> None:
    """Call it before a log is continued or copied, which removes the signs by which `recognise` knows it."""
    with contextlib.suppress(OSError):
        _key() or _new_key()
        accept(event for event in configs(events) if not event.signature and (home(), digest(event)) in _released)


def recognise(path: Path, events: Sequence[Event]) -> None:
    """Note the configs of a whole log as the user's own, if their release 0.1 wrote it, which signed nothing."""
    with contextlib.suppress(OSError):
        logged = configs(events)
        if _was_stored(path) or (not any(event.signature for event in logged) and _was_written_here(path, events)):
            _released.update((home(), digest(event)) for event in logged if not event.signature)


def _was_stored(path: Path) -> bool:
    """Whether it lay in the store before the first signature. Release 0.1 trusted all that was there."""
    if path.parent.resolve() != home() / "sessions":
        return False
    return not _key() or path.name in (home() / "trust" / "released").read_text(encoding="utf-8").split()


def _was_written_here(path: Path, events: Sequence[Event]) -> bool:
    """No copy, download or archive can give a file the change time of its last event."""
    status, folder = path.stat(), path.parent.resolve()
    if folder.name == "sessions" and folder != home() / "sessions" and not any(folder.parent.glob("results.*")):
        return False  # another state folder's, not a sweep's
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return is_private and abs(status.st_ctime - events[-1].time) < _IN_PLACE_SECONDS


def _signature(key: str, name: str) -> str:
    return hmac.new(key.encode(), name.encode(), "sha256").hexdigest()[:32]


def _key() -> str:
    with contextlib.suppress(OSError):
        return (home() / "trust" / "key").read_text(encoding="utf-8")
    return ""


def _new_key() -> str:
    folder = private_folder("trust")
    stored = (path.name for path in (home() / "sessions").glob("*.jsonl"))
    with open(folder / "released", "a", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # two first runs must agree on one key
        if not _key():
            print(*filter(str.isascii, stored), sep="\n", file=file, flush=True)
            write_private(folder / "key", os.urandom(32).hex())
    return _key()


def refuse_foreign_code(events: Sequence[Event]) -> None:
    """For a reader that builds rows: someone else's config may name only dshconf's own classes."""
    for target in _targets([migrated(event.config) for event in configs(events) if not is_own(event)]):
        if not _is_own_class(target):
            advice = "to see and accept its config, run: dshconf sessions trust ID"
            raise ConfigError(f"this log is someone else's, and would load {target}; {advice}")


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
