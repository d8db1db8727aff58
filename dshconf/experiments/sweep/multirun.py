"""Hydra's side of a sweep. Its sweeper picks the jobs and calls our launcher; a job is a variant."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from dshconf.compose.sources import search_path
from dshconf.config import FREE_TEXT, Config, escaped
from dshconf.experiments.sweep.overrides import values_of
from dshconf.util.errors import ConfigError, Failure, nearest
from dshconf.util.extras import require

_OURS = {"_target_": "hydra_plugins.dshconf_launcher.TrialLauncher"}
_QUIET = ("hydra/launcher=trials", "hydra.output_subdir=null", "hydra.job.name=dshconf", "hydra.job.chdir=false")
_EXTRAS = ("hydra/launcher/joblib", "hydra/launcher/ray", "hydra/sweeper/optuna")

Compose = Callable[[dict[str, str]], Config]
RunBatch = Callable[[list[dict[str, str]]], Sequence[tuple[float, float]]]  # each job's score and cost


class Loader(ConfigLoaderImpl):
    """Hydra composes its own `hydra` node. A job's other keys come from our composer, in its order of layers."""

    def __init__(self, folders: Sequence[Path], compose: Compose | None = None) -> None:
        super().__init__(search_path(folders))
        self._compose = compose

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = self._compose(values_of(sweep_overrides)) if self._compose else None
        # OmegaConf's nodes are slow to build, and only callbacks read them. Those may write them down.
        tree = config.saved() if config and master_config.hydra.callbacks else {}
        job = OmegaConf.create(tree | {key: escaped(tree[key]) for key in FREE_TEXT if tree.get(key)})
        job.hydra = master_config.hydra
        job.hydra.overrides.task = list(sweep_overrides)
        return job


class Multirun:
    def __init__(
        self, folders: Sequence[Path], compose: Compose, words: list[str], defaults: Mapping[str, list[str]], at: Path
    ) -> None:
        """The sweeper writes its own files in the folder `at`."""
        setup_globals()
        version.setbase(None)
        self._loader = Loader(folders, compose)
        implied = [word for choice in words for word in defaults.get(choice, ())]
        try:
            self.config = self._loader.load_configuration(None, [*_QUIET, *implied, *words], RunMode.MULTIRUN)
        except MissingConfigException as error:
            raise ConfigError(self._missing(str(error.missing_cfg_file))) from error
        except (HydraException, OmegaConfBaseException) as error:
            raise ConfigError(first_lines(error)) from error
        hydra = self.config.hydra
        hydra.sweep.dir = escaped(str(at))
        hydra.hydra_logging = hydra.job_logging = {"root": None}  # or each job would leave a log file
        if OmegaConf.select(hydra, "sweeper.sampler.seed", default=0) is None and not hydra.sweeper.get("storage"):
            hydra.sweeper.sampler.seed = 0  # a second run then asks for the same variants, and finds their results
        # The sweeper always gets our launcher, which sends single trials through the one that the user picked.
        self.remote: DictConfig | None = None
        if hydra.launcher._target_ != _OURS["_target_"]:
            self.remote = OmegaConf.create({"hydra": hydra})
            with flag_override(hydra, "struct", False):
                del hydra["launcher"]
                hydra.launcher = _OURS

    def _missing(self, path: str) -> str:
        group, _, name = path.rpartition("/")
        if path in _EXTRAS:
            require(name, f"hydra_plugins.hydra_{name}_{group.rpartition('/')[2]}")
        return f"{group} has no option {name!r}; {nearest(name, self._loader.get_group_options(group))}"

    def sweep(self, swept: list[str], run_batch: RunBatch) -> None:
        callbacks = Callbacks(self.config)
        context = HydraContext(config_loader=self._loader, callbacks=callbacks)
        try:
            sweeper = Plugins.instance().instantiate_sweeper(
                hydra_context=context, task_function=run_batch, config=self.config
            )
            callbacks.on_multirun_start(config=self.config, config_name=None)
            sweeper.sweep(swept)
        except HydraException as error:
            raise ConfigError(first_lines(error)) from error
        callbacks.on_multirun_end(config=self.config, config_name=None)


def launch(
    context: HydraContext, run_batch: RunBatch, master: DictConfig, batch: Sequence[Sequence[str]], first: int
) -> list[JobReturn]:
    """Each job returns its score or, to a sweeper with two directions, its score and its cost."""
    jobs = [context.config_loader.load_sweep_config(master, list(overrides)) for overrides in batch]
    for number, job in enumerate(jobs, first):
        job.hydra.job.id, job.hydra.job.num = str(number), number
        context.callbacks.on_job_start(config=job, task_function=run_batch)
    direction = OmegaConf.select(master, "hydra.sweeper.direction")
    returns = []
    for job, overrides, (score, cost) in zip(jobs, batch, run_batch([*map(values_of, batch)]), strict=True):
        value: Any = (score, cost) if OmegaConf.is_list(direction) and len(direction) == 2 else score
        status = JobStatus.COMPLETED
        if direction and math.isnan(score):
            value, status = Failure(f"no trial of {' '.join(overrides)} has a score"), JobStatus.FAILED
        returns.append(JobReturn(list(overrides), job, job, status=status, _return_value=value))
        context.callbacks.on_job_end(config=job, job_return=returns[-1])
    return returns


def first_lines(error: BaseException) -> str:
    return " ".join(" ".join(str(error).strip().split("\n")[:2]).split())
