"""Suites of one folder a task, in our layout or in Harbor's."""

from __future__ import annotations

import contextlib
import difflib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from dshconf.experiments.tasks.copies import Skip, scripts_digest
from dshconf.experiments.tasks.settings import Settings, read_settings
from dshconf.experiments.tasks.task import SOLUTION, TEST, Entry, Image, Task
from dshconf.experiments.tasks.verifier import HARBOR_LOGS
from dshconf.util.errors import ConfigError
from dshconf.util.text import read_text, sendable
from dshconf.world.sandbox.layout import git_folder

_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)+", re.IGNORECASE)
_KNOWN = {"instruction.md", "task.toml", "tests", "solution", "environment"}
_COMPOSE = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")


@attrs.frozen
class Folders:
    """Reads any folder, so it is the last reader. One with an instruction of its own is a suite of one."""

    def read(self, suite: Path, skip: Skip) -> list[Entry]:
        if not suite.is_dir():
            return []
        single = (suite / "instruction.md").exists()
        folders = [suite] if single else [path for path in sorted(suite.iterdir()) if _is_task(path, skip)]
        return [_entry(folder, skip) for folder in folders]


def _is_task(path: Path, skip: Skip) -> bool:
    if path.name.startswith((".", "__")) or path.name.endswith(".git") or skip(path):
        return False
    if not path.is_dir():
        return not path.exists()  # a broken link is reported
    if (path / "instruction.md").exists():
        return True
    children = list(path.iterdir())
    return not (children and all(map(skip, children)))  # such as a folder of results


def _entry(source: Path, skip: Skip) -> Entry:
    parts = [os.path.join(source, part) for part in ("tests", "solution", TEST, SOLUTION)]
    secrets = [os.path.realpath(path) for path in (str(source), *parts) if os.path.islink(path)]
    settings = None
    with contextlib.suppress(ConfigError):  # it is raised again if the task is picked
        settings = read_settings(source / "task.toml")
        secrets += _repositories(source, settings)
    return Entry(sendable(source.name), functools.partial(_load, source, settings, skip), tuple(secrets))


def _repositories(source: Path, settings: Settings) -> Iterator[str]:
    for name in filter(None, [settings.workspace.repository, *settings.workspace.hidden]):
        yield str(path := _beside(source, name))
        if shared := git_folder(path):
            yield str(shared)


def _beside(source: Path, name: str) -> Path:
    return (source / os.path.expanduser(name)).resolve()


def _load(source: Path, settings: Settings | None, skip: Skip) -> Task:
    try:
        return _read(source, settings or read_settings(source / "task.toml"), skip)
    except (ConfigError, OSError) as error:
        raise ConfigError(str(error).replace(f"{source}/", "")) from error


def _read(source: Path, settings: Settings, skip: Skip) -> Task:
    if not (names := os.listdir(source)):
        raise ConfigError(f"the folder is empty; it needs instruction.md and {TEST}")
    instruction, start = _required(source, "instruction.md"), settings.workspace
    if settings.tests and (source / TEST).exists() and "test.sh" not in settings.tests.command:
        raise ConfigError(f"{TEST} would not be run, as task.toml has [tests]")
    script = "" if settings.tests else _required(source, TEST)
    files: dict[str, Path] = {
        part: source / part for part in ("tests", "solution") if part in names and (source / part).is_dir()
    }
    in_image = "environment" in names and "workspace" not in names and not start.commit
    harbor = not settings.tests and (in_image or _writes_harbors_reward(source, script, settings))
    origin = source / "workspace"
    if "workspace" in names:
        if start.commit:
            raise ConfigError("it has both workspace/ and workspace.commit")
        origin = origin.resolve(strict=True)
    elif close := difflib.get_close_matches("workspace", set(names) - _KNOWN, cutoff=0.75):  # git holds no empty one
        raise ConfigError(f"workspace/ is missing; is it {close[0]}?")
    image = _image(source, settings) if harbor or in_image else None
    if not image:
        _check_no_container(settings)
    if image and in_image and not image.context:  # as in Harbor, its files go into the working folder
        origin = (source / "environment").resolve()
    if start.repository and not _beside(source, start.repository).is_dir():
        raise ConfigError(f"workspace.repository: {start.repository} is not a folder")
    return Task(
        name=sendable(source.name),
        instruction=_CANARY.sub("", instruction).strip() if harbor else instruction,
        origin=str(origin),
        files=files,
        skip=skip,
        repository=_beside(source, start.repository) if start.repository else None,
        commit=start.commit,
        environment=image,
        image=None if image else settings.environment.docker_image,
        setup=start.setup,
        installed=tuple(_installed(source, start.installed, skip)),
        tests=settings.tests,
        harbor=harbor,
        env={phase: getattr(settings, phase).env for phase in ("environment", "verifier", "solution")},
        network=settings.network,
        model_written=settings.model_written,
        agent_seconds=settings.agent.timeout_sec,
        setup_seconds=settings.environment.build_timeout_sec,
        verifier_seconds=settings.verifier.timeout_sec or 0,
        reward_range=settings.verifier.reward_range,
    )


def _installed(source: Path, names: list[str], skip: Skip) -> Iterator[str]:
    """A task cannot open any other kind of folder, or one that the user hides."""
    for path in (_beside(source, name) for name in names):
        if holds_packages(path) and not any(map(skip, (path, *path.parents))):
            yield str(path)


def holds_packages(folder: Path) -> bool:
    """Whether it is a Python environment or a `node_modules`."""
    signs = (folder / "pyvenv.cfg", folder / "conda-meta")
    return (folder.name == "node_modules" and folder.is_dir()) or any(map(os.path.exists, signs))


def _required(source: Path, name: str) -> str:
    if not (source / name).exists():
        raise ConfigError(f"{name} is missing")
    if not (text := read_text(source / name).strip()):
        raise ConfigError(f"{name} is empty")
    return text


def _writes_harbors_reward(source: Path, script: str, settings: Settings) -> bool:
    """A script with files of its own that also knows $REWARD_FILE was written for both formats."""
    if settings.environment.docker_image and not (source / "workspace").exists():
        return any(HARBOR_LOGS.encode() in path.read_bytes() for path in source.glob("tests/**/*") if path.is_file())
    return HARBOR_LOGS in script and "REWARD_FILE" not in script


def _image(source: Path, settings: Settings) -> Image:
    folder, wanted = (source / "environment").resolve(), settings.environment
    if compose := next((name for name in _COMPOSE if (folder / name).exists()), None):
        raise ConfigError(f"environment/{compose} is not supported: a task gets one container")
    if not ((built := (folder / "Dockerfile").is_file()) or wanted.docker_image):
        raise ConfigError("a task in Harbor's format needs environment/Dockerfile or environment.docker_image")
    return Image(
        name=wanted.docker_image,
        context=str(folder) if built else None,
        tag=f"localhost/dshconf-task:{scripts_digest(folder)[:24]}" if built else None,
        workdir=wanted.workdir,
        user=settings.agent.user,
        cpus=wanted.cpus,
        memory_mb=wanted.megabytes,
    )


def _check_no_container(settings: Settings) -> None:
    if settings.environment.workdir or settings.agent.user is not None:
        raise ConfigError("task.toml: workdir and user are supported only where the starting files are in an image")
