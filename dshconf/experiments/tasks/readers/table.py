"""Small tasks in one TOML file, a table each."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Annotated

import attrs
import msgspec

from dshconf.experiments.tasks.copies import Skip
from dshconf.experiments.tasks.settings import read_toml
from dshconf.experiments.tasks.task import SOLUTION, TEST, Entry, Task
from dshconf.util.errors import MALFORMED, ConfigError

_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class _Row(msgspec.Struct, forbid_unknown_fields=True):
    instruction: _Text
    test: _Text
    solution: str = ""
    files: dict[str, str] = {}


@attrs.frozen
class Table:
    """The reader of a `tasks.toml`, or of the folder that holds one."""

    def read(self, suite: Path, skip: Skip) -> list[Entry]:
        path = suite / "tasks.toml" if suite.is_dir() else suite
        if path.suffix != ".toml" or not path.is_file():
            return []
        try:
            rows = read_toml(path)
        except MALFORMED as error:
            raise ConfigError(f"{path}: {error}") from error
        secrets = (str(path.resolve()),) if path.is_symlink() else ()
        return [Entry(name, functools.partial(_load, name, row), secrets) for name, row in rows.items()]


def _load(name: str, data: object) -> Task:
    try:
        row = msgspec.convert(data, _Row)
    except msgspec.ValidationError as error:
        raise ConfigError(str(error).replace("`", "").replace("$.", "")) from error
    if stray := [path for path in row.files if {"", ".", ".."} & set(path.split("/"))]:
        raise ConfigError(f"files: {stray[0]!r} is not a file's path inside the workspace")
    files = {f"workspace/{path}": text for path, text in row.files.items()} | {TEST: row.test}
    files |= {SOLUTION: row.solution} if row.solution else {}
    return Task(name=name, instruction=row.instruction, files={path: text.encode() for path, text in files.items()})
