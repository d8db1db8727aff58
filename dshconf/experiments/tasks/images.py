"""The images of tasks: found or built once, and their starting files copied out."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

import attrs
import msgspec

from dshconf.experiments.tasks.task import Task
from dshconf.session.config import Tree
from dshconf.util.errors import ConfigError

_COPY_SECONDS = 1800
_PULL_SECONDS = 3600
# Podman also takes names such as dir:/PATH, which would read this machine's files.
_REFERENCE = re.compile(
    r"(?:(?P<registry>(?:localhost|[\w-]+(?:\.[\w-]+)+)(?::\d+)?)/)?\w[\w./-]*(?::[\w.-]+)?(?:@sha256:[0-9a-f]{64})?"
)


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
        """The task's image. One that the engine lacks is pulled by its name, or else built from its Dockerfile."""
        wanted = task.environment
        assert wanted
        if (key := f"image {self._words} {wanted}") not in task.pool.notes:
            names = [name for name in (wanted.name, wanted.tag) if name]
            name, settings = next(((name, found) for name in names if (found := self._inspect(name))), ("", None))
            problem = ""
            if not settings and wanted.name:
                try:
                    settings = self._inspect(name := self._pull(wanted.name))
                except ConfigError as error:
                    problem = f": {error}"
            if not settings and wanted.context and wanted.tag:
                self._run("build", "--tag", wanted.tag, "--", wanted.context, seconds=task.setup_seconds)
                name, settings = wanted.tag, self._inspect(wanted.tag)
            if not settings:
                raise ConfigError(f"the image {names[0]} of task {task.name} is not here{problem}")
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

    def _pull(self, name: str) -> str:
        """Returns the whole name. A short one means Docker Hub, as it does for Harbor."""
        if not (found := _REFERENCE.fullmatch(name)) or found["registry"] == "localhost":
            raise ConfigError("it is the name of no image in a registry")
        whole = name if found["registry"] else f"docker.io/{name}"
        self._run("pull", "--quiet", "--", whole, seconds=_PULL_SECONDS)
        return whole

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
