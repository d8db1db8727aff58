"""Trials on another Hydra launcher, such as joblib, Ray or submitit.

Those launchers return only when a whole batch has ended. So each trial is a batch of its own, launched from a thread,
and the order, the budget, the retries and the results stay here. Files travel inside the job and inside its result.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import io
import multiprocessing
import os
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from dshconf.compose.composer import HydraComposer
from dshconf.compose.hydra_private import Callbacks
from dshconf.compose.overrides import first_lines
from dshconf.compose.sources import BUILT_IN
from dshconf.experiments.sweep.multirun import Loader
from dshconf.experiments.sweep.ray_jobs import RayJobs
from dshconf.experiments.sweep.submitit_jobs import SubmititJobs
from dshconf.experiments.sweep.trial import Attempt, Job, TrialRunner
from dshconf.experiments.sweep.trial_state import SharedLimits
from dshconf.experiments.sweep.variants import own_code
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.pool import Pool
from dshconf.session.config import Config, escaped
from dshconf.util.errors import Failure
from dshconf.util.home import find_key, private_folder
from dshconf.util.threads import in_daemon_thread


@attrs.frozen
class _RemoteTrial:
    """A Hydra task function that holds one trial."""

    job: Job
    task_files: bytes
    own_files: bytes
    keys: dict[str, str] = attrs.field(repr=False)
    budget: float

    def __call__(self, _: object = None) -> tuple[Attempt, bytes]:
        os.environ.update({name: key for name, key in self.keys.items() if not find_key(name)})
        with scratch() as store:
            _unpack(self.task_files, store)
            (out := store / "out").mkdir()
            own = Path(_unpacked(self.own_files).name)
            config = attrs.evolve(self.job.config, folders=(own, *self.job.config.folders, BUILT_IN))
            # A launcher's worker may be a thread of this process, and a pool belongs to one event loop.
            task = attrs.evolve(self.job.task, folder=store / "task", pool=Pool())
            job = attrs.evolve(self.job, config=config, task=task)
            made = asyncio.run(TrialRunner(HydraComposer(), SharedLimits(self.budget), out, store).attempt(job))
            return made, _pack({path.name: path for path in out.iterdir()})


@functools.cache
def _unpacked(own_files: bytes) -> tempfile.TemporaryDirectory[str]:
    """One config folder for all of a worker's trials, since targets and templates are loaded once for each folder."""
    folder = tempfile.TemporaryDirectory(prefix=f"{os.getpid()}-", dir=private_folder("tmp"))
    _unpack(own_files, Path(folder.name))
    return folder


class Remote:
    """Runs each attempt through the launcher that the user picked."""

    def __init__(self, config: DictConfig, shared: SharedLimits, out: Path, store: Path) -> None:
        self._shared, self._out, self._store = shared, out, store
        config.hydra.sweep.dir = escaped(str(out))
        OmegaConf.resolve(config.hydra.launcher)
        config.hydra.sweep.dir, config.hydra.sweep.subdir = ".", ""  # a job creates this folder where it runs
        self._config, self._context = config, HydraContext(Loader([]), Callbacks())
        self._launched = 0
        self._own_files: dict[str, bytes] = {}  # by variant
        self._last_task = Path(), b""  # all the variants take a task in turn
        self._ray: RayJobs | None = None
        self._submitit = SubmititJobs(config.hydra.launcher) if "submitit_folder" in config.hydra.launcher else None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Workers import from the folder that they start in, which must not be the untrusted workspace."""
        with contextlib.chdir(self._store):
            try:
                launcher = self._launcher(print, self._config)
                if not self._submitit:  # which takes no empty batch
                    launcher.launch([], 0)  # Ray must start in the main thread
                if self._config.hydra.launcher._target_.endswith(".RayLauncher"):
                    self._ray = RayJobs(self._config.hydra.launcher)
            except Exception as error:
                raise Failure(f"the launcher cannot start: {first_lines(error)}") from error
            yield

    def close(self) -> None:
        """End the launcher's local workers, which would hold up the exit until their trials had ended."""
        for worker in multiprocessing.active_children():
            worker.terminate()
        if self._submitit:
            self._submitit.cancel()

    async def attempt(self, job: Job) -> Attempt:
        try:
            with self._shared.share() as budget:
                trial = await asyncio.to_thread(self._packed, job, budget)
                made, files = await (self._ray.run(trial) if self._ray else self._launch(trial))
        except Exception as error:
            return Attempt.failed(job, Failure(f"the worker failed: {type(error).__name__}: {first_lines(error)}"))
        self._shared.spend(made.row.cost)
        _unpack(files, self._out)
        return made  # type: ignore[no-any-return]

    async def _launch(self, trial: _RemoteTrial) -> Any:
        number = self._launched = self._launched + 1
        with self._submitit.job(self._config) if self._submitit else contextlib.nullcontext(self._config) as config:
            launcher = self._launcher(trial, config)
            [returned] = await in_daemon_thread(functools.partial(launcher.launch, [[]], number))
        return returned.return_value

    def _packed(self, job: Job, budget: float) -> _RemoteTrial:
        folder, files = self._last_task
        if folder != job.task.folder:
            files = _pack({"task": job.isolation.starting_files(job.config, job.task).parent})
            self._last_task = job.task.folder, files
        if job.variant not in self._own_files:
            self._own_files[job.variant] = _pack({name: path.resolve() for name, path in own_files(job.config).items()})
        # A plugin may be the agent. submitit would write keys to disk; its jobs inherit our environment and home.
        rows = [] if self._submitit else [job.config["model"], *job.config["plugins"].values()]
        keys = {variable: find_key(variable) for row in rows if (variable := row.get("key_env"))}
        return _RemoteTrial(job, files, self._own_files[job.variant], keys, budget)

    def _launcher(self, task: Callable[[Any], object], config: DictConfig) -> Any:
        return Plugins.instance().instantiate_launcher(self._context, task, config)


def own_files(config: Config) -> dict[str, Path]:
    """The user's targets and prompt sections, by their place in a config folder."""
    sections = [Path(folder) for folder in config["prompt"].get("folders", ())]
    sections += [folder / "prompt" / "sections" for folder in config.folders]
    return own_code(config) | {
        f"prompt/sections/{path.relative_to(folder)}": path
        for folder in reversed(sections)
        for path in folder.rglob("*.j2")
    }


def _pack(files: Mapping[str, Path]) -> bytes:
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, path in files.items():
            archive.add(path, name)
    return data.getvalue()


def _unpack(data: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(folder, filter="tar")
