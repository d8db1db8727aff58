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
from dshconf.experiments.sweep.submitit_jobs import SubmititJobs
from dshconf.experiments.sweep.trial import Attempt, Job, attempt
from dshconf.experiments.sweep.trial_state import Shared
from dshconf.experiments.sweep.variants import own_code
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.pool import Pool
from dshconf.session.config import Config, escaped
from dshconf.util.errors import Failure
from dshconf.util.home import find_key
from dshconf.util.threads import in_daemon_thread


@attrs.frozen
class _RemoteTrial:
    """A Hydra task function that holds one trial."""

    job: Job
    files: bytes
    keys: dict[str, str] = attrs.field(repr=False)
    budget: float

    def __call__(self, _: object) -> tuple[Attempt, bytes]:
        os.environ.update({name: key for name, key in self.keys.items() if not find_key(name)})
        with scratch() as store:
            _unpack(self.files, store)
            (out := store / "out").mkdir()
            config = attrs.evolve(self.job.config, folders=(store / "conf", *self.job.config.folders, BUILT_IN))
            # A launcher's worker may be a thread of this process, and a pool belongs to one event loop.
            task = attrs.evolve(self.job.task, folder=store / "task", pool=Pool())
            job = attrs.evolve(self.job, config=config, task=task)
            made = asyncio.run(attempt(job, HydraComposer(), Shared(self.budget), out, store))
            return made, _pack({path.name: path for path in out.iterdir()})


class Remote:
    """Runs each attempt through the launcher that the user picked."""

    def __init__(self, config: DictConfig, shared: Shared, out: Path, store: Path) -> None:
        self._shared, self._out, self._store = shared, out, store
        config.hydra.sweep.dir = escaped(str(out))
        OmegaConf.resolve(config.hydra.launcher)
        config.hydra.sweep.dir, config.hydra.sweep.subdir = ".", ""  # a job creates this folder where it runs
        self._config, self._context = config, HydraContext(Loader([]), Callbacks())
        self._launched = 0
        self._submitit = SubmititJobs(config.hydra.launcher) if "submitit_folder" in config.hydra.launcher else None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Workers import from the folder that they start in, which must not be the untrusted workspace."""
        with contextlib.chdir(self._store):
            try:
                launcher = self._launcher(print, self._config)
                if not self._submitit:  # which takes no empty batch
                    launcher.launch([], 0)  # Ray must start in the main thread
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
        number = self._launched = self._launched + 1
        place = self._submitit.job(self._config) if self._submitit else contextlib.nullcontext(self._config)
        try:
            with self._shared.share() as budget, place as config:
                # submitit would write the key to disk. Its jobs inherit our environment, and share the home folder.
                trial = await asyncio.to_thread(_packed, job, budget, with_key=not self._submitit)
                launcher = self._launcher(trial, config)
                [returned] = await in_daemon_thread(functools.partial(launcher.launch, [[]], number))
            made, files = returned.return_value
        except Exception as error:
            return Attempt.failed(job, Failure(f"the worker failed: {type(error).__name__}: {first_lines(error)}"))
        self._shared.spend(made.row.cost)
        _unpack(files, self._out)
        return made  # type: ignore[no-any-return]

    def _launcher(self, task: Callable[[Any], object], config: DictConfig) -> Any:
        return Plugins.instance().instantiate_launcher(self._context, task, config)


def _packed(job: Job, budget: float, with_key: bool) -> _RemoteTrial:
    files = {"task": job.isolation.starting_files(job.config, job.task).parent}
    files |= {f"conf/{name}": path.resolve() for name, path in own_files(job.config).items()}
    rows = [job.config["model"], *job.config["plugins"].values()] if with_key else []  # a plugin may be the agent
    keys = {variable: find_key(variable) for row in rows if (variable := row.get("key_env"))}
    return _RemoteTrial(job, _pack(files), keys, budget)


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
