"""`hydra/launcher=trials`. Hydra imports this module at every start, so the work is in `dshconf.experiments`."""

from collections.abc import Sequence

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class TrialLauncher(Launcher):
    """Runs a batch of jobs together, so that their trials interleave."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self._given = hydra_context, task_function, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from dshconf.experiments.sweep.multirun import launch

        return launch(*self._given, job_overrides, initial_job_idx)
