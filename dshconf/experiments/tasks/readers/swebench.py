"""Instances in the form of SWE-bench: an issue, a commit, and the tests that a fix must pass."""

from __future__ import annotations

import codecs
import functools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import attrs
import msgspec

from dshconf.experiments.tasks.copies import Skip
from dshconf.experiments.tasks.task import SOLUTION_PATCH, TEST_PATCH, Entry, Evidence, Image, NamedTests, Task
from dshconf.util.errors import MALFORMED, ConfigError
from dshconf.util.stored import read_stored
from dshconf.util.text import render, sendable, user_path
from dshconf.world.sandbox.layout import git_folder

LONGEST_LINE = 64 << 20
_UNITTEST_NAME = re.compile(r"\w+ \([\w.]+\)")

_Names = list[str] | str | None  # the published data sets hold a list as JSON text


class _Instance(msgspec.Struct):
    instance_id: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    repo: str = ""
    base_commit: str = ""
    problem_statement: str = ""
    patch: str | None = None
    test_patch: str | None = None
    FAIL_TO_PASS: _Names = None
    PASS_TO_PASS: _Names = None
    test_cmd: str | None = None
    image: str | None = None
    docker_image: str | None = None
    image_name: str | None = None

    @property
    def name(self) -> str:
        return sendable(self.instance_id or f"{Path(self.repo).name}-{self.base_commit[:12]}")


@attrs.frozen(kw_only=True)
class SweBench:
    """Reads a file of JSON lines, or a JSON list."""

    instruction: str  # a template with `problem_statement` and `repo`
    clones: str | None = None  # the folder of local clones; default: the file's
    image: str  # a template with `instance_id`, for an instance with no image and no clone
    image_env: dict[str, str] = attrs.Factory(dict)  # in that image
    pytest: str
    django: str
    sympy: str = "bin/test -C --verbose"

    def read(self, suite: Path, skip: Skip) -> list[Entry]:
        if suite.suffix not in (".jsonl", ".json") or not suite.is_file():
            return []
        folder = user_path(self.clones) if self.clones else suite.parent
        if not folder.is_dir():
            raise ConfigError(f"readers.swebench.clones: {folder} is not a folder")
        clone_of, entries = functools.cache(functools.partial(_clone, folder)), []
        for number, row in enumerate(_instances(suite), 1):
            if not (row.instance_id or row.repo):
                raise ConfigError(f"suite: record {number} of {suite} is no SWE-bench instance: it has no repo")
            load = functools.partial(self._task, row, next(iter(paths := clone_of(row.repo)), None))
            entries.append(Entry(row.name, load, tuple(map(str, paths))))
        return entries

    def _task(self, row: _Instance, clone: Path | None) -> Task:
        for field in ("repo", "base_commit", "problem_statement"):
            if not getattr(row, field).strip():
                raise ConfigError(f"{field} is missing")
        if not re.fullmatch("[0-9a-f]{40}([0-9a-f]{24})?", row.base_commit):
            raise ConfigError(f"base_commit must be a whole commit id, not {row.base_commit[:50]!r}")
        image, standard = row.image or row.docker_image or row.image_name, render(self.image, instance_id=row.name)
        image = image or (None if clone else standard)
        patches = {TEST_PATCH: row.test_patch, SOLUTION_PATCH: row.patch}
        return Task(
            name=row.name,
            instruction=sendable(render(self.instruction, problem_statement=row.problem_statement, repo=row.repo)),
            files={place: text.encode() + b"\n"[text.endswith("\n") :] for place, text in patches.items() if text},
            repository=None if image else clone,
            commit=row.base_commit,
            environment=Image(name=image) if image else None,
            env={"environment": self.image_env} if image and "sweb.eval." in image else {},
            tests=self._tests(row),
            predicted=True,
        )

    def _tests(self, row: _Instance) -> NamedTests | None:
        must_pass, must_not_fail = _names(row, "FAIL_TO_PASS"), _names(row, "PASS_TO_PASS")
        if not (names := must_pass + must_not_fail):
            return None
        evidence, command, files = self._runner(row, names)
        return NamedTests(
            command=f"{row.test_cmd or command} {shlex.join(files)}".strip(),
            evidence=evidence,
            must_pass=tuple(re.sub(r"^(\w+) \((.+)\.\1\)$", r"\1 (\2)", name) for name in must_pass),
            must_not_fail=tuple(re.sub(r"^(\w+) \((.+)\.\1\)$", r"\1 (\2)", name) for name in must_not_fail),
        )

    def _runner(self, row: _Instance, names: list[str]) -> tuple[Evidence, str, list[str]]:
        """What is read, the default command, and its arguments."""
        patched = re.findall(r"^\+\+\+ b/(.*test.*\.py)\s*$", row.test_patch or "", re.MULTILINE)
        if files := sorted({name.partition("::")[0] for name in names if ".py::" in name}):
            return "junit", self.pytest, files
        if row.repo == "sympy/sympy" and not row.test_cmd:  # its images have no pytest
            return "sympy", self.sympy, patched
        cases = [name.split("(")[1].rstrip(")") for name in names if _UNITTEST_NAME.fullmatch(name)]
        if not cases and row.repo != "django/django":
            return "junit", self.pytest, patched
        modules = {re.sub(r"\.[A-Z].*", "", case) for case in cases}
        if row.repo == "django/django":  # a test that is named by its docstring names no module
            tests = (re.fullmatch(r"tests/(.*/(?:test\w*|\w+_tests?))\.py", path) for path in patched)
            modules |= {found[1].replace("/", ".") for found in tests if found}
        return "unittest", self.django, sorted(modules)


def _instances(path: Path) -> Iterator[_Instance]:
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), b""), 1):
            line = line.removeprefix(codecs.BOM_UTF8)
            try:
                if line.lstrip().startswith(b"["):
                    yield from msgspec.json.decode(read_stored(path), type=list[_Instance])
                    return
                elif len(line) > LONGEST_LINE:
                    raise ConfigError(f"suite: line {number} of {path} is over {LONGEST_LINE >> 20} MB")
                elif line.strip():
                    yield msgspec.json.decode(line, type=_Instance)
            except MALFORMED as error:
                raise ConfigError(f"suite: line {number} of {path}: {error}") from error


def _names(row: _Instance, field: str) -> list[str]:
    if not isinstance(value := getattr(row, field) or [], str):
        return list(value)
    try:
        return msgspec.json.decode(value, type=list[str])
    except msgspec.DecodeError as error:
        raise ConfigError(f"{field} is not a list of names: {error}") from error


def _clone(folder: Path, repo: str) -> list[Path]:
    """The repository's clone, and its git folder. Nothing if there is no clone."""
    for name in dict.fromkeys([repo, repo.replace("/", "__"), Path(repo).name]) if repo else ():
        for path in (folder / os.path.expanduser(name), folder / f"{name}.git"):
            if os.path.exists(path / ".git") or os.path.isdir(path / "objects"):
                return [path := path.resolve(), *filter(None, [git_folder(path)])]
    return []
