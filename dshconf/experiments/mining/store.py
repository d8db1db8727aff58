"""A mined suite on disk: its task folders, its one repository, and what became of each commit."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import msgspec

from dshconf.experiments.mining.events import Outcome
from dshconf.experiments.tasks.git import git
from dshconf.experiments.tasks.settings import read_toml
from dshconf.session.store import InUse, lock
from dshconf.util.errors import MALFORMED, ConfigError
from dshconf.util.home import write_private
from dshconf.util.stored import read_stored
from dshconf.util.text import sendable
from dshconf.world.local.folders import remove

OUTCOMES, REPOSITORY, PROGRESS = "mined.jsonl", "repo.git", ".progress.json"
Tables = dict[str, dict[str, Any]]


class MiningProgress(msgspec.Struct):
    """How far a running search is with the commits that it has to test, for other processes to read."""

    began: float
    total: int
    done: int = 0

    @classmethod
    def read(cls, folder: Path) -> MiningProgress | None:
        try:
            return msgspec.json.decode((folder / PROGRESS).read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def advance(self, folder: Path) -> None:
        self.done += 1
        write_private(folder / PROGRESS, msgspec.json.encode(self))

    def seconds_left(self) -> float:
        return (time.time() - self.began) / max(self.done, 1) * max(self.total - self.done, 0)


@attrs.frozen
class Store:
    """The folder of `out=`. A task appears in it whole or not at all."""

    folder: Path
    known: dict[str, Outcome]  # by commit

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder: Path) -> Iterator[Store]:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.listdir(folder) and not (folder / OUTCOMES).is_file():
            raise ConfigError(f"out: {folder} holds other files, and needs to be a folder of its own")
        with (folder / OUTCOMES).open("a+b") as file:
            try:
                lock(file.fileno(), folder)
            except InUse:
                raise ConfigError(f"out: another search is running in {folder}") from None
            file.truncate((folder / OUTCOMES).read_bytes().rfind(b"\n") + 1)  # a kill may have cut the last line short
            git(folder, "init", "--quiet", "--bare", "--template=", REPOSITORY)
            (folder / PROGRESS).unlink(missing_ok=True)  # that of a search which was killed
            try:
                yield cls(folder, read_outcomes(folder))
            finally:
                (folder / PROGRESS).unlink(missing_ok=True)

    def tasks(self) -> list[str]:
        return sorted(path.parent.name for path in self.folder.glob("[!.]*/task.toml"))

    def record(self, *outcomes: Outcome) -> None:
        new = [outcome for outcome in outcomes if self.known.get(outcome.commit) != outcome]
        with (self.folder / OUTCOMES).open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(new))
        self.known.update((outcome.commit, outcome) for outcome in new)

    def add(self, name: str, draft: Path, tables: Tables) -> None:
        """Take in a task and its starting files. Only those that no other task has are copied."""
        start, repository = tables["workspace"], self.folder / REPOSITORY
        wanted = f"{start['commit']}\n".encode() + git(repository, "for-each-ref", "--format=^%(tree)", "refs/starts")
        pack = ["pack-objects", "--quiet", "--revs", "--delta-base-offset", "objects/pack/pack"]
        git(repository, *pack, stdin=wanted, borrow=Path(start["repository"], "objects"))
        git(repository, "update-ref", f"refs/starts/{name}", start["commit"])
        remove(str(hidden := self.folder / f".{name}"))
        shutil.copytree(draft, hidden)
        write_settings(hidden, tables | {"workspace": start | {"repository": f"../{REPOSITORY}"}})
        remove(str(self.folder / name))
        hidden.rename(self.folder / name)

    def settings(self, name: str) -> Tables:
        try:
            return read_toml(self.folder / name / "task.toml")
        except MALFORMED as error:
            raise ConfigError(f"task {name}: task.toml: {error}") from error

    def is_described(self, name: str) -> bool:
        return "model" in self.settings(name).get("metadata", {})

    def describe(self, name: str, statement: str, model: str) -> None:
        tables = self.settings(name)
        tables["metadata"] |= {"instruction": "model-written", "model": model}
        write_private(self.folder / name / "instruction.md", f"{statement}\n")
        write_settings(self.folder / name, tables)

    def pack(self) -> None:
        if len([*(self.folder / REPOSITORY).glob("objects/pack/*.pack")]) > 1:
            git(self.folder / REPOSITORY, "repack", "-a", "-d", "-q", "-n", "--no-write-bitmap-index")


def read_outcomes(folder: Path) -> dict[str, Outcome]:
    """The newest outcome of each commit."""
    known = {}
    for line in read_stored(folder / OUTCOMES).split(b"\n")[:-1]:
        with contextlib.suppress(*MALFORMED):
            outcome = msgspec.json.decode(line, type=Outcome)
            known[outcome.commit] = outcome
    return known


def write_settings(task: Path, tables: Tables) -> None:
    parts = []
    for name, table in tables.items():
        if rows := [f"{key} = {_toml(value)}\n" for key, value in table.items() if value not in (None, [], {})]:
            parts.append(f"[{name}]\n{''.join(rows)}")
    write_private(task / "task.toml", "\n".join(parts))


def _toml(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "[\n" + "".join(f"  {_toml(item)},\n" for item in value) + "]"
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    return sendable(json.dumps(value, ensure_ascii=False)).replace("\x7f", r"\u007f")
