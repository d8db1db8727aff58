"""Inputs of any size for the benchmarks: a repository, a suite and a stored sweep."""

from __future__ import annotations

import itertools
import random
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dshconf.experiments import results
from dshconf.experiments.sweep.attempts import ATTEMPTS, AttemptRecord

FIXES = 2  # the commits of a repository that make a task
_LINKS = 50_000  # to one file, of which a file system allows only so many


def repository(folder: Path, files: int, commits: int) -> None:
    """A tenth of the files are tests. Only the last commits change both code and tests, and nothing is checked out."""

    def file(number: int, version: int) -> tuple[str, str]:
        place = f"p{number // 2500}/q{number // 50}"
        if number % 10:
            return f"app/{place}/m{number}.py", f"def f{number}():\n    return {version}\n" * 20
        return f"tests/{place}/test_{number}.py", f"def test_{number}():\n    assert {version} >= 0\n" * 20

    def changes() -> Iterator[dict[str, str]]:
        yield dict(file(number, 0) for number in range(files)) | {"app/__init__.py": "", "calc.py": ""}
        for version in range(1, commits - FIXES):
            yield dict([file(version * 7919 % files, version)])
        for fixed in range(1, FIXES + 1):
            code = "".join(f"def f{n}():\n    return {n}\n" for n in range(fixed))
            tests = "".join(f"def test_f{n}():\n    assert calc.f{n}() == {n}\n" for n in range(fixed))
            yield {"calc.py": code, "tests/test_calc.py": f"import calc\n{tests}"}

    stream = "".join(
        f"commit refs/heads/main\ncommitter A <a@example.com> {number} +0000\ndata <<END\nChange {number}\nEND\n"
        + "".join(f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in change.items())
        for number, change in enumerate(changes())
    )
    subprocess.run(["git", "init", "-qb", "main", folder], check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream.encode(), check=True)


def suite(folder: Path, tasks: int) -> None:
    """Each task wants a file `done`."""
    for number in range(tasks):
        parts = {"instruction.md": f"Do job-{number}.", "workspace/input.txt": str(number), "task.toml": ""}
        for name, text in (parts | {"tests/test.sh": "test -e done", "solution/solve.sh": "touch done"}).items():
            write(folder / f"job-{number}" / name, text)


def stored_sweep(out: Path, real: Path, variants: int, trials: int) -> None:
    """The tasks of the `real` sweep with more variants and trials, each with a copy of one of its logs."""
    chance, manifest, row = random.Random(0), results.read_manifest(real), results.read_trials(real)[0]
    replace, first = msgspec.structs.replace, manifest.variants[0]
    values = [{"a": str(number // 2), "b": str(number % 2)} for number in range(variants)]
    listed = [replace(first, name=str(each), values=each, request=f"{first.request}\n{each}") for each in values]
    results.write_manifest(out, replace(manifest, trials=trials, variants=listed))
    (out / results.SESSIONS).mkdir()
    rows, marks = [], []
    for number, (task, variant, trial) in enumerate(itertools.product(manifest.tasks, listed, range(1, trials + 1))):
        path = results.session_path(out, str(number))
        if number % _LINKS:
            path.hardlink_to(results.session_path(out, str(number - number % _LINKS)))
        else:
            shutil.copy(results.session_path(real, row.session), path)
        scores = {"reward": float(chance.random() < 0.5), "cost": chance.random() / 10, "seconds": chance.random()}
        rows.append(replace(row, variant=variant.name, task=task, trial=trial, session=str(number), **scores))
        marks += [AttemptRecord(str(number), rows[-1].key, 0, number, ended) for ended in (False, True)]
    results.write_trials(out, rows)
    (out / ATTEMPTS).write_bytes(msgspec.json.Encoder().encode_lines(marks))


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
