"""Our own copy of a task's files, made when the task is first used."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from dshconf.experiments.tasks import git
from dshconf.experiments.tasks.checkout import check_out_shared
from dshconf.experiments.tasks.copies import Snapshot, copy_scripts, scratch
from dshconf.experiments.tasks.images import Engine
from dshconf.experiments.tasks.task import Task
from dshconf.experiments.tasks.working_copy import Start
from dshconf.util.errors import ConfigError


def stage(task: Task, engine: Engine | None = None) -> Path:
    """Fill `task.folder` unless that is done, and return its starting files. A task with an image needs `engine`."""
    if not (task.folder / "workspace").is_dir():
        with scratch(task.folder.parent) as draft:
            _fill(task, draft / "task", engine)
            try:
                (draft / "task").rename(task.folder)
            except OSError:
                if not task.folder.exists():  # otherwise another thread was first
                    raise
    return task.folder / "workspace"


def _fill(task: Task, folder: Path, engine: Engine | None) -> None:
    (workspace := folder / "workspace").mkdir(parents=True)
    image = engine.image(task) if engine and task.environment else None
    if engine and image and image.workdir != "/":
        engine.copy_out(image, workspace)
    elif image and (task.tests or task.commit or task.setup or os.path.isdir(task.origin)):
        raise ConfigError(f"task {task.name} needs a working folder other than /; give its image a WORKDIR")
    if task.commit and task.repository and not image and not os.path.isdir(task.origin):
        check_out_shared(task.repository, task.commit, workspace, task.folder.with_name("shared-files"))
    elif task.commit:
        git.check_out(task.repository or workspace, task.commit, workspace)
    if os.path.isdir(task.origin):
        Start.take(Snapshot(Path(task.origin), task.leaves_out), workspace)
    for place, source in task.files.items():
        (target := folder / place).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, bytes):
            target.write_bytes(source)
        elif source.is_dir():
            copy_scripts(source, target)
        else:
            shutil.copy(source, target)
    (folder / "tests").mkdir(exist_ok=True)
    if image and not image.as_root:  # here the files belong to us, and not to the image's user
        subprocess.run(["chmod", "-R", "a+rwX", workspace], check=True)
    task.check_unchanged()
