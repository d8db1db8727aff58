"""Actions that happen once, however often a page sends them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import attrs

_KEPT = 1000


@attrs.define
class Outcomes:
    """The outcomes of recent actions, by the id that the page gave each. A page that got no response asks again."""

    _tasks: dict[str, asyncio.Task[Any]] = attrs.Factory(dict)

    async def once(self, id: str, action: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        """An action that failed has done nothing, so it may run again."""
        if not (task := self._tasks.get(id)) or (task.done() and (task.cancelled() or task.exception())):
            task = self._tasks[id] = asyncio.create_task(action())
            if len(self._tasks) > _KEPT:
                del self._tasks[next(iter(self._tasks))]
        return await asyncio.shield(task)
