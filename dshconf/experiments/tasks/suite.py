"""Tasks, read from a suite's folders or made from `task=`. Each is copied once, so later edits change no trial."""

from __future__ import annotations

import codecs
import difflib
import hashlib
import os
import shutil
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import attrs
import msgspec

from dshconf.experiments.results import MANIFEST, RESULTS, SESSIONS
from dshconf.experiments.tasks.copies import Snapshot, digest
from dshconf.util.errors import ConfigError
from dshconf.util.text import read_text, sendable

TEST = "tests/test.sh"
SOLUTION = "solution/solve.sh"

Skip = Callable[[Path], bool]  # whether a path stays out of the copies


class _Timeout(msgspec.Struct):
    timeout_sec: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None


class _Environment(msgspec.Struct):
    docker_image: Annotated[str, msgspec.Meta(min_length=1)] | None = None


class _Settings(msgspec.Struct):
    environment: _Environment = msgspec.field(default_factory=_Environment)
    agent: _Timeout = msgspec.field(default_factory=_Timeout)
    verifier: _Timeout = msgspec.field(default_factory=_Timeout)


@attrs.frozen(kw_only=True)
class Task:
    name: str
    instruction: str
    folder: Path  # our copy: `workspace`, and `tests` and `solution` where it has them
    origin: str  # the folder that `workspace` was copied from
    anchored: tuple[str, ...] = ()  # the files of `workspace` that name the origin
    image: str | None = None
    agent_seconds: float | None = None
    verifier_seconds: float
    secrets: tuple[str, ...] = ()  # where the user's own files of this task really lie

    def has(self, script: str) -> bool:
        return (self.folder / script).is_file()

    def digest(self) -> str:
        parts = [digest(self.folder / part) for part in ("workspace", "tests")]
        facts = self.instruction, self.agent_seconds, self.verifier_seconds, parts, *filter(None, [self.image])
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]


def is_sweep(folder: Path) -> bool:
    """Whether it is some sweep's `out`."""
    return os.path.isfile(folder / MANIFEST) and any((folder / name).exists() for name in (RESULTS, SESSIONS))


def read_suite(suite: Path, store: Path, skip: Skip, verifier_seconds: float) -> list[Task]:
    """Every task, copied into `store`. A folder with an instruction of its own is a suite of one."""
    if not suite.is_dir():
        raise ConfigError(f"suite: {suite} is not a folder")
    folders = [path for path in sorted(suite.iterdir()) if _is_task(path, skip)]
    if (suite / "instruction.md").exists():
        folders = [suite]
    if not folders:
        raise ConfigError(f"suite: {suite} holds no task; a task is a folder with instruction.md and {TEST}")
    tasks, problems = [], {}
    for number, folder in enumerate(folders):
        try:
            tasks.append(_read_task(folder, store / str(number), skip, verifier_seconds))
        except (ConfigError, OSError) as error:
            problems[folder.name] = str(error).replace(f"{folder}/", "")
    if problems:
        first, *others = problems
        more = f"\nThese tasks are malformed too: {', '.join(others)}" if others else ""
        raise ConfigError(f"task {first} of {suite}: {problems[first]}{more}")
    return tasks


def single_task(
    instruction: str, workspace: Path, verify: str | None, store: Path, skip: Skip, verifier_seconds: float
) -> Task:
    """The task of `task=`, whose verifier is the command `verify`."""
    if not workspace.is_dir():
        raise ConfigError(f"workspace: {workspace} is not a folder")
    folder, snapshot = store / "0", Snapshot(workspace, skip)
    (folder / "tests").mkdir(parents=True)
    snapshot.take(workspace, folder / "workspace")
    if verify:
        (folder / TEST).write_text(sendable(verify), encoding="utf-8")
    return Task(
        name="task",
        instruction=sendable(instruction),
        folder=folder,
        origin=str(workspace),
        anchored=tuple(snapshot.anchored),
        verifier_seconds=verifier_seconds,
        secrets=(str(workspace),),
    )


def _is_task(path: Path, skip: Skip) -> bool:
    if path.name.startswith((".", "__")) or skip(path):
        return False
    if not path.is_dir():
        return not path.exists()  # a broken link is reported
    children = list(path.iterdir())
    return not (children and all(map(skip, children)))  # such as a folder of results


def _read_task(source: Path, folder: Path, skip: Skip, verifier_seconds: float) -> Task:
    if not (names := [path.name for path in source.iterdir()]):
        raise ConfigError(f"the folder is empty; it needs instruction.md and {TEST}")
    instruction, _ = (_required(source, name) for name in ("instruction.md", TEST))
    settings = _settings(source / "task.toml")
    snapshot = Snapshot((source / "workspace").resolve(), skip)
    (folder / "workspace").mkdir(parents=True)
    if "workspace" in names:
        snapshot.take(snapshot.origin, folder / "workspace")
    elif close := difflib.get_close_matches("workspace", names, cutoff=0.75):  # git cannot hold an empty one
        raise ConfigError(f"workspace/ is missing; is it {close[0]}?")
    for part in ("tests", "solution"):
        if (source / part).is_dir():
            _copy_scripts(source / part, folder / part)
    return Task(
        name=sendable(source.name),
        instruction=instruction,
        folder=folder,
        origin=str(snapshot.origin),
        anchored=tuple(snapshot.anchored),
        image=settings.environment.docker_image,
        agent_seconds=settings.agent.timeout_sec,
        verifier_seconds=settings.verifier.timeout_sec or verifier_seconds,
        secrets=tuple(str((source / part).resolve()) for part in (".", "tests", "solution", TEST, SOLUTION)),
    )


def _required(source: Path, name: str) -> str:
    if not (source / name).exists():
        raise ConfigError(f"{name} is missing")
    if not (text := read_text(source / name).strip()):
        raise ConfigError(f"{name} is empty")
    return text


def _settings(path: Path) -> _Settings:
    """Harbor's other tables and fields are allowed, and unused."""
    try:
        data = tomllib.loads(read_text(path)) if path.exists() else {}
        settings = msgspec.convert(data, _Settings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise ConfigError(f"task.toml: {str(error).replace('`', '').replace('$.', '')}") from error
    stray = [key for key in data if key.startswith("timeout")]
    for table in ("agent", "verifier"):
        stray += [f"{table}.{key}" for key in data.get(table, ()) if key.startswith("timeout") and key != "timeout_sec"]
    if stray:
        raise ConfigError(f"task.toml: unknown key {stray[0]}; a time limit is timeout_sec under [agent] or [verifier]")
    return settings


def _copy_scripts(source: Path, target: Path) -> None:
    """Links are followed, since their ends will be hidden. Bash cannot run a script with a BOM or CRLF."""
    shutil.copytree(source, target)
    for script in filter(Path.is_file, target.rglob("*.sh")):
        data = script.read_bytes()
        if (clean := data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")) != data:
            script.chmod(script.stat().st_mode | 0o200)
            script.write_bytes(clean)
