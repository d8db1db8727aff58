"""The working copies that wait for another trial."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import itertools
import os
import weakref
from pathlib import Path
from typing import Any

import attrs

from dshconf.experiments.tasks.working_copy import Copy, Start

KEPT_BYTES = 4 << 30  # of the copies of tasks that are not running
# The change times of a reused copy show which files were replaced, so one that is quick to make is always made anew.
SMALL_FILES, SMALL_BYTES = 1000, 50 << 20


@attrs.define
class Pool:
    """The spare copies of a suite's tasks, by each task's folder. One event loop at a time uses it."""

    notes: dict[str, Any] = attrs.Factory(dict)  # what has been found out about tasks and images in this run
    _spare: dict[Path, list[Copy]] = attrs.Factory(dict)  # the least recently used first
    _sizes: dict[Path, int] = attrs.Factory(dict)
    _repositories: dict[Path, Path | None] = attrs.Factory(dict)
    _users: collections.Counter[Path] = attrs.Factory(collections.Counter)
    _locks: weakref.WeakValueDictionary[str, asyncio.Lock] = attrs.Factory(weakref.WeakValueDictionary)

    def __reduce__(self) -> tuple[type[Pool], tuple[()]]:
        return Pool, ()  # a worker starts with an empty one

    def lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def spares(self) -> list[Copy]:
        return [copy for copies in self._spare.values() for copy in copies]

    def hold(self, task: Path) -> None:
        """Keep the task's folder until `release`."""
        self._users[task] += 1

    async def take(
        self, task: Path, start: Start, root: Path, repository: Path | None = None, for_agent: bool = False
    ) -> Copy:
        """A clean copy at `root`. Tasks from one `repository` take each other's spares."""
        self._repositories[task] = repository
        related = (other for other in reversed(self._spare) if self._repositories.get(other) == repository)
        owners = itertools.chain([task], related if repository else ())
        spares = ((owner, copy) for owner in owners for copy in reversed(self._spare.get(owner, [])))
        if found := next(((owner, copy) for owner, copy in spares if not (for_agent and copy.held_solution)), None):
            owner, copy = found
            self._spare[owner].remove(copy)
            self._sizes[owner] -= copy.size
            self._users[owner] += 1  # its starting files are compared by inode, so they must stay
            try:
                await asyncio.to_thread(copy.reuse, root, start)
                return copy
            except OSError:  # such as another user's files, from a container
                with contextlib.suppress(OSError):
                    copy.root.rename(root.with_name("spoilt"))
            finally:
                self._users[owner] -= 1
        return await asyncio.to_thread(Copy.make, start, root)

    def release(self, task: Path, copy: Copy | None) -> list[Path]:
        """Keep a large copy as a spare. Returns the folders that no longer fit, for the caller to remove."""
        self._users[task] -= 1
        self._spare[task] = spare = self._spare.pop(task, [])
        if copy:
            if len(copy.stamps) > SMALL_FILES or copy.size > SMALL_BYTES:
                with contextlib.suppress(OSError):  # it was moved away
                    copy.root = copy.root.rename(task / f"spare-{os.urandom(4).hex()}")
                    spare.append(copy)
            self._sizes[task] = copy.size * (1 + len(spare))
        dropped = []
        while sum(self._sizes.values()) > KEPT_BYTES:
            if not (old := next((old for old in self._spare if old != task and not self._users[old]), None)):
                break
            del self._spare[old]
            if self._sizes.pop(old, None) is not None:
                dropped.append(old.rename(old.with_name(f"dropped-{os.urandom(4).hex()}")))
        return dropped
