"""The files and the cancelling of jobs on Hydra's submitit launcher, which gives its caller no handle on them."""

from __future__ import annotations

import contextlib
import copy
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from omegaconf import DictConfig

from dshconf.session.config import escaped


class SubmititJobs:
    """Gives each job a private folder, since the trial that is pickled there holds the task's tests."""

    def __init__(self, launcher: DictConfig) -> None:
        self._root = Path(str(launcher.submitit_folder).partition("%")[0]).absolute()
        self._is_local = launcher._target_.endswith("LocalLauncher")
        self._running: set[Path] = set()

    @contextlib.contextmanager
    def job(self, config: DictConfig) -> Iterator[DictConfig]:
        """The config for one launch. Only a job that failed leaves anything: its logs."""
        self._root.mkdir(parents=True, exist_ok=True)
        self._running.add(folder := Path(tempfile.mkdtemp(dir=self._root, prefix="job-")))
        config = copy.deepcopy(config)
        config.hydra.launcher.submitit_folder = escaped(str(folder))
        try:
            yield config
        except Exception:  # a cancelled one is still running
            self._forget(folder)
            raise
        self._forget(folder)
        shutil.rmtree(folder, ignore_errors=True)

    def cancel(self) -> None:
        """End the jobs that are queued or running, which would go on spending."""
        import submitit

        for folder in list(self._running):
            for job in {path.name.removesuffix("_submitted.pkl") for path in folder.glob("*_submitted.pkl")}:
                if not self._is_local:
                    submitit.SlurmJob(folder, job).cancel(check=False)
                elif not any(folder.glob("*_result.pkl")):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(job), signal.SIGINT)  # a local job's id is that of our own child process
            self._forget(folder)

    def _forget(self, folder: Path) -> None:
        self._running.discard(folder)
        for pickle in folder.glob("*.pkl"):
            pickle.unlink(missing_ok=True)
