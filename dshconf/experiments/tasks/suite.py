"""Suites: how they are recognised, and which of their tasks are picked."""

from __future__ import annotations

import fnmatch
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from dshconf.experiments.results import MANIFEST, RESULTS, SESSIONS
from dshconf.experiments.tasks.copies import Skip, workspace_digest
from dshconf.experiments.tasks.pool import Pool
from dshconf.experiments.tasks.readers.folders import Folders
from dshconf.experiments.tasks.staging import stage
from dshconf.experiments.tasks.task import TEST, Entry, SuiteReader, Task
from dshconf.util.errors import ConfigError
from dshconf.util.settings import typed
from dshconf.util.text import sendable

_NAMED = 20  # malformed tasks in a message


@attrs.frozen
class Suite:
    """The tasks that were picked from a suite."""

    tasks: list[Task]
    names: list[str]  # of all its tasks
    secrets: list[str]  # the paths besides `path` that could give away the answer to any of them
    path: Path | None = None


def _patterns(value: Any) -> list[str]:
    return [] if value is None else [*map(str, value if isinstance(value, list | tuple) else [value])]


@attrs.frozen(kw_only=True, field_transformer=typed)
class SuiteOptions:
    """The settings of `conf/app/_suites.yaml`. An app that reads suites extends it."""

    readers: dict[str, SuiteReader] = attrs.Factory(dict)  # the first that finds tasks is used, and else `Folders`
    only: Any = None  # a name or a glob, or a list of them
    skip: Any = None
    sample: int | None = attrs.field(default=None, validator=attrs.validators.optional(attrs.validators.ge(1)))
    seed: int = 0
    verifier_seconds: float = attrs.field(default=600, validator=attrs.validators.gt(0))
    reward_range: list[float] = attrs.field(factory=lambda: [0, 1])

    @reward_range.validator
    def _check_range(self, _: object, value: list[float]) -> None:
        if len(value) != 2 or not value[0] < value[1]:
            raise ConfigError("reward_range is the lowest reward, then the highest: reward_range=[0,100]")

    def read_suite(self, path: Path, store: Path, skip: Skip) -> Suite:
        """Nothing is copied yet: each task is staged in `store` when it is first used."""
        if not path.exists():
            raise ConfigError(f"suite: {path} is not a folder or a file")
        readers = [*self.readers.values(), Folders()]
        if not (entries := next(filter(None, (reader.read(path, skip) for reader in readers)), None)):
            raise ConfigError(f"suite: {path} holds no task; a task is a folder with instruction.md and {TEST}")
        tasks, problems, pool = [], {}, Pool()
        for number, entry in enumerate(self._picked(entries)):
            try:
                tasks.append(task := self._completed(entry.load(), store / str(number), pool))
                for part in ("workspace", "tests", "solution"):
                    task.hash_of(part)
            except (ConfigError, OSError) as error:
                problems[entry.name] = str(error)
        if problems:
            first, *others = problems
            named = ", ".join(others[:_NAMED]) + (f" and {len(others) - _NAMED} more" if others[_NAMED:] else "")
            more = f"\nThese tasks cannot be read either: {named}" if others else ""
            raise ConfigError(f"task {first} of {path}: {problems[first]}{more}\nskip=[NAME,...] leaves tasks out.")
        secrets = {secret for entry in entries for secret in entry.secrets}
        return Suite(tasks, [entry.name for entry in entries], [*secrets], path)

    def single_task(self, instruction: str, workspace: Path, verify: str | None, store: Path, skip: Skip) -> Suite:
        """The task of `task=`, scored by the command `verify`. It is copied at once, so the user may work on."""
        if not workspace.is_dir():
            raise ConfigError(f"workspace: {workspace} is not a folder")
        if any(value is not None for value in (self.only, self.skip, self.sample)):
            raise ConfigError("only=, skip= and sample= pick from a suite=")
        script = {TEST: sendable(verify).encode()} if verify else {}
        task = Task(name="task", instruction=sendable(instruction), origin=str(workspace), files=script, skip=skip)
        task = self._completed(task, store / "0", Pool())
        task.hashes["workspace"] = workspace_digest(stage(task), lambda path: False)
        return Suite([task], [task.name], [str(workspace)])

    def _completed(self, task: Task, folder: Path, pool: Pool) -> Task:
        seconds, (low, high) = task.verifier_seconds or self.verifier_seconds, task.reward_range or self.reward_range
        return attrs.evolve(task, folder=folder, pool=pool, verifier_seconds=seconds, reward_range=(low, high))

    def _picked(self, entries: Sequence[Entry]) -> list[Entry]:
        """A larger sample holds the smaller one, and a task's chance does not depend on its place."""
        names = [entry.name for entry in entries]
        if len(set(names)) < len(names):
            raise ConfigError(f"suite: two tasks are named {next(name for name in names if names.count(name) > 1)}")
        picked = set(names) if self.only is None else _matching("only", _patterns(self.only), names)
        picked -= _matching("skip", _patterns(self.skip), names)
        if not picked:
            raise ConfigError("only= and skip= leave no task")
        picked = set(sorted(picked, key=self._lot)[: self.sample])
        return [entry for entry in entries if entry.name in picked]

    def _lot(self, name: str) -> bytes:
        return hashlib.sha256(f"{self.seed}:{name}".encode()).digest()


def _matching(key: str, patterns: list[str], names: list[str]) -> set[str]:
    found, known = set(), set(names)
    for pattern in patterns:
        if not (matched := [pattern] if pattern in known else fnmatch.filter(names, pattern)):
            raise ConfigError(f"{key}: no task matches {pattern}; the names begin with {', '.join(names[:3])}")
        found.update(matched)
    return found


def is_sweep(folder: Path) -> bool:
    """Whether it is the `out` of some sweep, or of `dshconf tune`."""
    if os.path.isfile(f"{folder}/tune.json"):
        return is_sweep(folder / "search")
    return os.path.isfile(f"{folder}/{MANIFEST}") and any((folder / name).exists() for name in (RESULTS, SESSIONS))
