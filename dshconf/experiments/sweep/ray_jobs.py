"""Jobs on the Ray cluster that Hydra's launcher has joined.

That launcher copies all of Hydra's state into each job and finds Hydra's plugins again there, which takes longer than a
short trial. So the jobs go straight to Ray, with the launcher's `ray.remote` options.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from omegaconf import DictConfig

from dshconf.util.settings import plain


class RayJobs:
    """Runs functions as Ray tasks."""

    def __init__(self, launcher: DictConfig) -> None:
        import ray

        self._ray: Any = ray
        self._task = self._ray.remote(_call).options(**plain(launcher.ray.remote) or {})

    async def run(self, job: Callable[[], Any]) -> Any:
        running = self._task.remote(job)
        try:
            return await running
        except asyncio.CancelledError:
            self._ray.cancel(running)
            raise


def _call(job: Callable[[], Any]) -> Any:
    return job()
