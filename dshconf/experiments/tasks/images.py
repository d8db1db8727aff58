"""The images of tasks: found or built once, and their starting files copied out."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import attrs
import msgspec

from dshconf.config import Tree
from dshconf.experiments.tasks.task import Task
from dshconf.util.errors import ConfigError

_COPY_SECONDS = 1800


@attrs.frozen
class LocalImage:
    """An image that is on this machine, as a task uses it."""

    name: str
    workdir: str
    as_root: bool
    env: dict[str, str]


@attrs.frozen
class Engine:
    """Podman or Docker, as the row of a container world sets it up."""

    world: Tree

    def image(self, task: Task) -> LocalImage:
        """The task's image. Its Dockerfile is built unless the engine has the result already."""
        wanted = task.environment
        assert wanted
        if (key := f"image {self._words} {wanted}") not in task.pool.notes:
            names = [name for name in (wanted.name, wanted.tag) if name]
            name, settings = next(((name, found) for name in names if (found := self._inspect(name))), ("", None))
            if not settings and wanted.context and wanted.tag:
                self._run("build", "--tag", wanted.tag, "--", wanted.context, seconds=task.setup_seconds)
                name, settings = wanted.tag, self._inspect(wanted.tag)
            if not settings:
                pull = shlex.join([self._words[0], "pull", names[0]])
                raise ConfigError(f"the image of task {task.name} is not here; get it with `{pull}`")
            config = settings.get("Config") or {}
            user = str(config.get("User") or "" if wanted.user is None else wanted.user).partition(":")[0]
            env = dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
            workdir = os.path.normpath(wanted.workdir or config.get("WorkingDir") or "/")
            task.pool.notes[key] = LocalImage(name, workdir, user in ("", "0", "root"), env)
        image: LocalImage = task.pool.notes[key]
        return image

    def copy_out(self, image: LocalImage, target: Path) -> None:
        """The files of its working folder. An image that has none starts with an empty one."""
        container = self._run("create", "--pull=never", "--entrypoint=true", "--", image.name).strip()
        try:
            self._run("cp", f"{container}:{image.workdir}/.", str(target), seconds=_COPY_SECONDS)
        except ConfigError as error:
            if not any(sign in str(error).lower() for sign in ("no such file", "could not find", "not be found")):
                raise
        finally:
            self._run("rm", "--force", "--volumes", container)

    @property
    def _words(self) -> list[str]:
        if not (engine := next(filter(shutil.which, engines := self.world["engines"]), None)):
            raise ConfigError(f"a task with an image needs {' or '.join(engines)} installed (apt install podman)")
        return [engine, *self.world["engine_options"]]

    def _inspect(self, name: str) -> Tree | None:
        try:
            return msgspec.json.decode(self._run("image", "inspect", "--", name), type=list[Tree])[0]
        except ConfigError as error:
            if any(sign in str(error).lower() for sign in ("image not known", "no such image")):
                return None
            raise

    def _run(self, *words: str, seconds: float = 120) -> str:
        name = f"{self._words[0]} {words[0]}"
        try:
            done = subprocess.run(
                [*self._words, *words], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
                timeout=seconds, check=False,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            raise ConfigError(f"`{name}` was stopped after {seconds:g} s") from None
        if done.returncode:
            raise ConfigError(f"`{name}` failed: {(done.stdout[-500:] + done.stderr[-1000:]).strip()}")
        return done.stdout
