"""Aider's polyglot benchmark: Exercism's exercises in six languages."""

from __future__ import annotations

import functools
import re
import shlex
from pathlib import Path
from typing import Any

import attrs
import msgspec

from dshconf.experiments.tasks.copies import Skip
from dshconf.experiments.tasks.machinery import matches
from dshconf.experiments.tasks.task import SOLUTION_FILES, TEST_FILES, Entry, Evidence, NamedTests, Task
from dshconf.util.errors import MALFORMED, ConfigError
from dshconf.util.text import read_text, render

_EXERCISES, _CONFIG = "exercises/practice", ".meta/config.json"
_DOCS = ("introduction.md", "instructions.md", "instructions.append.md")
_WITHHELD = (".meta", ".docs", ".approaches", ".articles")


class _Files(msgspec.Struct):
    solution: list[str]
    test: list[str]
    example: list[str] = []


class _Config(msgspec.Struct):
    files: _Files


class Language(msgspec.Struct, forbid_unknown_fields=True):
    """How the exercises of one language are tested."""

    command: str  # a template with `exercise` and `tests`, quoted for the shell
    evidence: Evidence = "junit"
    setup: str | None = None
    allow_skipped: bool = False
    enable: dict[str, str] = {}  # replacements that switch on the tests that Exercism ships switched off
    restore: tuple[str, ...] = ()
    more_examples: dict[str, str] = {}  # the files and folders of a solution that config.json does not list


@attrs.frozen(kw_only=True)
class Polyglot:
    """Reads a clone of the benchmark, one language's folder, or one exercise."""

    instruction: str  # a template with `docs` and `files`
    languages: dict[str, Any]  # a `Language` for each folder's name

    def read(self, suite: Path, skip: Skip) -> list[Entry]:
        patterns = (f"*/{_EXERCISES}/*/", f"{_EXERCISES}/*/", "practice/*/", "*/", "")
        found = next(filter(None, (sorted(suite.glob(pattern + _CONFIG)) for pattern in patterns)), [])
        folders = [config.parents[1] for config in found if config.parents[2].match(_EXERCISES)]
        return [Entry(_name(folder), functools.partial(self._task, folder, skip)) for folder in folders]

    def _task(self, folder: Path, skip: Skip) -> Task:
        if (name := folder.parents[2].name) not in self.languages:
            raise ConfigError(f"readers.polyglot.languages has no entry for {name}")
        try:
            language = msgspec.convert(self.languages[name], Language)
            files = msgspec.json.decode(read_text(folder / _CONFIG), type=_Config).files
        except MALFORMED as error:
            raise ConfigError(f"{_CONFIG} or the language's entry: {error}") from error
        if outside := [path for path in (*files.solution, *files.test, *files.example) if not _is_in(folder, path)]:
            raise ConfigError(f"{_CONFIG} names {outside[0]}, which is outside the exercise")
        docs = "\n\n".join(read_text(path).strip() for doc in _DOCS if (path := folder / ".docs" / doc).exists())
        stubs = [path for path in files.solution if not matches(path, language.restore)]
        command = render(language.command, exercise=shlex.quote(folder.name), tests=shlex.join(files.test))
        hidden = {f"{TEST_FILES}/{path}": _enabled(read_text(folder / path), language) for path in files.test}
        solution = {f"{SOLUTION_FILES}/{place}": path for place, path in _solution(folder, files, language).items()}
        return Task(
            name=_name(folder),
            instruction=render(self.instruction, docs=docs, files=stubs),
            origin=str(folder),
            withheld=tuple(str(folder / path) for path in (*_WITHHELD, *files.test)),
            skip=skip,
            files={**hidden, **solution},
            setup=language.setup,
            tests=NamedTests(
                command=command,
                evidence=language.evidence,
                allow_skipped=language.allow_skipped,
                restore=language.restore,
                keep=tuple(f"/{path}" for path in stubs),
            ),
        )


def _name(folder: Path) -> str:
    return f"{folder.parents[2].name}-{folder.name}"


def _is_in(folder: Path, path: str) -> bool:
    return (
        "\0" not in path and ".." not in Path(path).parts and (folder / path).resolve().is_relative_to(folder.resolve())
    )


def _enabled(test: str, language: Language) -> bytes:
    for pattern, replacement in language.enable.items():
        test = re.sub(pattern, replacement, test)
    return test.encode()


def _solution(folder: Path, files: _Files, language: Language) -> dict[str, Path]:
    """The example's files, by the places that they take."""
    places = {}
    for example in map(Path, files.example):
        stubs = [stub for stub in files.solution if Path(stub).suffix == example.suffix]
        if stubs:
            places[next((stub for stub in stubs if Path(stub).name == example.name), stubs[0])] = folder / example
    for source, place in language.more_examples.items():
        for path in filter(Path.is_file, [folder / source, *(folder / source).rglob("*")]):
            places[str(place / path.relative_to(folder / source))] = path
    return {place: path for place, path in places.items() if path.is_file()}
