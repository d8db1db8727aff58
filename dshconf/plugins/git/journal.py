"""What the git guard keeps in the state folder: the state to go back to after a kill, approvals, and what it removed.

Run as a program, it finishes the work of a harness that was killed.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import attrs
import msgspec

from dshconf.permissions.policy import Policy
from dshconf.plugins.git import denied
from dshconf.plugins.git.watch import Change, Fate, RepositoryWatch, State
from dshconf.util.home import home, private_folder
from dshconf.world.local.folders import is_running
from dshconf.world.local.world import Machine, Settings

T = TypeVar("T")

_AFTER_A_KILL = 'read -r _; [ -e "$0" ] && exec "$@"'


@attrs.frozen
class UndoneChanges:
    """Changes that were undone, and that the user has yet to decide on."""

    changes: list[Change]
    action: str  # to approve
    copy: str  # the folder with their files
    time: float


class Journal:
    """The files of one agent in one workspace."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._folder = home() / "git"
        self._path = self._folder / f"{self._name}-{os.getpid()}-{os.urandom(4).hex()}.state"
        self._waiter: subprocess.Popen[bytes] | None = None

    def save(self, state: State) -> None:
        _write(self._path, state)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def left_over(self) -> Iterator[tuple[Path, State]]:
        """The states that killed harnesses left for this workspace."""
        for path in self._folder.glob(f"{self._name}-*.state"):
            if not is_running(path.name.split("-")[1]):
                with contextlib.suppress(FileNotFoundError):
                    yield path, _load(path, State)

    def hold(self, held: UndoneChanges) -> Path:
        """Returns the file to delete once it is decided."""
        _write(path := self._folder / f"{self._name}-{time.time_ns()}.held", held)
        return path

    def held(self) -> list[tuple[Path, UndoneChanges]]:
        """Oldest first, also those of other sessions."""
        found = []
        for path in sorted(self._folder.glob(f"{self._name}-*.held")):
            with contextlib.suppress(FileNotFoundError):
                found.append((path, _load(path, UndoneChanges)))
        return found

    def outlive(self, workspace: str) -> None:
        """Leave a shell that waits for this process to end, and runs this module if a state is still saved then."""
        if not self._waiter:
            finish = [sys.executable, "-P", "-m", __name__, str(self._path), workspace]
            argv = ["/bin/sh", "-c", _AFTER_A_KILL, str(self._path), *finish]
            nowhere = subprocess.DEVNULL
            self._waiter = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, cwd="/", start_new_session=True
            )

    def close(self) -> None:
        if self._waiter:
            self._waiter.communicate()

    def note(self, fate: Fate, risks: Iterable[str]) -> None:
        with open(private_folder("git") / f"{self._name}.{fate}", "a") as file:
            file.write("".join(f"{json.dumps(risk)}\n" for risk in risks))

    def risks(self, fate: Fate) -> set[str]:
        """What has met that fate here, also for a subagent or another session."""
        with contextlib.suppress(FileNotFoundError), open(self._folder / f"{self._name}.{fate}") as file:
            return set(map(json.loads, file))
        return set()


def keep_removed(changes: list[Change]) -> Path:
    """Save the files as they were, since a change may have been the user's own. Returns their folder."""
    folder = private_folder("git", "removed", f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")
    (folder / "changes.diff").write_bytes(os.fsencode("".join(f"{change.diff()}\n" for change in changes)))
    for number, change in enumerate(changes, 1):
        if change.made and change.made.data:
            (folder / f"{number}-{os.path.basename(change.path)[:200]}").write_bytes(change.made.data)
    return folder


def _write(path: Path, record: State | UndoneChanges) -> None:
    staged = private_folder("git") / f"{path.stem}.new"
    staged.write_bytes(json.dumps(msgspec.to_builtins(record)).encode())  # unlike msgspec, json takes any file name
    staged.replace(path)


def _load(path: Path, kind: type[T]) -> T:
    return msgspec.convert(json.loads(path.read_bytes()), kind)


async def _finish(path: Path, workspace: str) -> None:
    """The agent's processes have ended with the harness, so this needs no sandbox."""
    machine = Machine(Settings(sandboxes={}), workspace, set())
    try:
        watch = RepositoryWatch(machine.under(Policy(mode="full-access", hide_home=False)), _load(path, State))
        if changes := await watch.check(search=True):
            held = UndoneChanges(changes, watch.summary(changes), str(keep_removed(changes)), time.time())
            Journal(path.name.partition("-")[0]).hold(held)
        await denied.unmark(watch.world, watch.state.marked)
        path.unlink(missing_ok=True)
    finally:
        await machine.close()


if __name__ == "__main__":
    asyncio.run(_finish(Path(sys.argv[1]), sys.argv[2]))
