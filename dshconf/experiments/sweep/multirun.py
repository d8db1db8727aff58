"""Hydra's side of a sweep. Its sweeper picks the jobs and calls our launcher; a job is a variant."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, flag_override

from dshconf.compose import unused
from dshconf.compose.hydra_node import HydraLoader, as_job
from dshconf.compose.hydra_private import Callbacks
from dshconf.compose.overrides import first_lines, parse_override
from dshconf.experiments.sweep.overrides import values_of
from dshconf.session.config import ROW_TABLES, Config, escaped
from dshconf.session.overrides import key_of
from dshconf.util.errors import ConfigError, Failure

_OURS = {"_target_": "hydra_plugins.dshconf_launcher.TrialLauncher"}

Compose = Callable[[dict[str, str]], Config]
RunBatch = Callable[[list[dict[str, str]]], Sequence[tuple[float, float]]]  # each job's score and cost


class Loader(HydraLoader):
    """Hydra composes its own `hydra` node. A job's other keys come from our composer, in its order of layers."""

    compose: Compose | None = None

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = self.compose(values_of(sweep_overrides)) if self.compose else None
        # OmegaConf's nodes are slow to build, and only callbacks read them. Those may write them down.
        job = as_job(config) if config and master_config.hydra.callbacks else OmegaConf.create()
        job.hydra = master_config.hydra
        job.hydra.overrides.task = list(sweep_overrides)
        return job


class Multirun:
    """Hydra's sweeper, set up with the user's `hydra` overrides."""

    def __init__(self, folders: Sequence[Path], given: list[str], defaults: Mapping[str, list[str]], at: Path) -> None:
        """The sweeper writes its own files in the folder `at`."""
        self._loader, self.folder = Loader(folders), at
        picks = {key_of(override): override for override in given}.values()
        implied = [override for choice in picks for override in defaults.get(choice, ())]
        self.config = self._loader.load([*implied, *given, "hydra.output_subdir=null"])
        hydra = self.config.hydra
        if hydra.job.chdir or hydra.job.env_set:
            raise ConfigError("a sweep takes neither hydra.job.chdir nor env_set; world.env sets a trial's variables")
        if "hydra.sweep.subdir" in map(key_of, given):
            raise ConfigError("remove hydra.sweep.subdir: a sweep keeps all its trials in one folder, hydra.sweep.dir")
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

    @property
    def is_grid(self) -> bool:
        """Whether the sweeper gives all its variants in one batch."""
        return bool(OmegaConf.select(self.config, "hydra.sweeper.max_batch_size", default=0) is None)

    def sweep(self, swept: list[str], compose: Compose, run_batch: RunBatch) -> None:
        self._loader.compose, unchecked = compose, [True]

        def run_checked(batch: list[dict[str, str]]) -> Sequence[tuple[float, float]]:
            if unchecked and batch:
                unchecked.clear()
                self._refuse_unused(batch, swept, compose)
            return run_batch(batch)

        callbacks = Callbacks(self.config)
        context = HydraContext(config_loader=self._loader, callbacks=callbacks)
        try:
            sweeper = Plugins.instance().instantiate_sweeper(
                hydra_context=context, task_function=run_checked, config=self.config
            )
            callbacks.on_multirun_start(config=self.config, config_name=None)
            sweeper.sweep(swept)
        except HydraException as error:
            raise ConfigError(first_lines(error)) from error
        callbacks.on_multirun_end(config=self.config, config_name=None)

    def _refuse_unused(self, batch: list[dict[str, str]], swept: list[str], compose: Compose) -> None:
        """A setting may suit only some variants, but must suit one."""
        keys = [key.lstrip("+") for key in batch[0] if key.lstrip("+").startswith(ROW_TABLES) and key.count(".") > 1]
        problems = None
        for values in self._variants(batch, swept):
            config = compose(values)
            keys = [key for key in keys if key.split(".")[1] not in config[key.split(".")[0]]]
            problems = {
                key: problem
                for key, problem in (config.unused if problems is None else problems).items()
                if key in config.unused
            }
            if not keys and not problems:
                return
        if keys:
            raise ConfigError(f"{keys[0]} is swept, but no variant has {'.'.join(keys[0].split('.')[:2])}")
        unused.refuse(problems or {})

    def _variants(self, batch: list[dict[str, str]], swept: list[str]) -> Iterator[dict[str, str]]:
        """The first batch, then each listed value, since a sweeper may ask for that later."""
        yield from batch
        params = self.config.hydra.sweeper.get("params") or {}
        for change in map(parse_override, [*(f"{key}={value}" for key, value in params.items()), *swept]):
            if isinstance(change.value(), ChoiceSweep):
                yield from (batch[0] | {change.get_key_element(): value} for value in change.sweep_string_iterator())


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
