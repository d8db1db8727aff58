"""Between turns, keeps a change that was made while all the agent's processes slept, and so is the user's."""

from __future__ import annotations

import asyncio
import contextlib
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from dshconf.plugins.git.watch import RepositoryWatch
from dshconf.world.base import World
from dshconf.world.local.world import LocalWorld

_INTERVAL = 0.25  # seconds between two looks
_ASLEEP = re.compile(rb"^State:\s+[STZ].*(^voluntary_ctxt_switches:.*)", re.MULTILINE | re.DOTALL)


class IdleWatch:
    """Looks again and again until it is stopped, or finds a change that one of the processes may have made."""

    def __init__(
        self, watch: RepositoryWatch, worlds: Collection[World], lock: asyncio.Lock, save: Callable[[], None]
    ) -> None:
        self._watch, self._worlds, self._save = watch, worlds, save
        self._checked: list[bytes] | None = None  # the processes' runs before the last look
        self._task = asyncio.create_task(self._follow(lock))

    async def stop(self) -> None:
        """Take a last look. The caller holds the lock."""
        if self._task.cancel():
            await self._look()

    async def _follow(self, lock: asyncio.Lock) -> None:
        while sys.platform == "linux":
            async with lock:
                if not await self._look():
                    return
            await asyncio.sleep(_INTERVAL)

    async def _look(self) -> bool:
        runs, before = _runs(self._worlds), self._checked
        if runs is None or (runs != before and not self._watch.may_search):  # they may have made a repository
            return True
        with contextlib.suppress(OSError):
            if await self._watch.accept_if(lambda: _runs(self._worlds) == runs == before, search=runs != before):
                self._checked = runs
                self._save()
                return True
        return False


def _runs(worlds: Collection[World]) -> list[bytes] | None:
    """How often each thread of the agent's has run. None if one runs now, or that cannot be told."""
    found = []
    for world in worlds:
        if not isinstance(world, LocalWorld):
            return None
        for pid in world.processes():
            try:
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    if not (status := _ASLEEP.search((thread / "status").read_bytes())):
                        return None
                    found.append(status[1] + (thread / "children").read_bytes() + thread.name.encode())
            except OSError:
                return None
    return found
