"""Puts a task's hidden files into a working copy, in which no process may be left."""

from __future__ import annotations

import contextlib
from pathlib import Path

from dshconf.experiments.tasks import git, machinery
from dshconf.experiments.tasks.machinery import is_restored, matches
from dshconf.experiments.tasks.task import SOLUTION_FILES, SOLUTION_PATCH, TEST_FILES, TEST_PATCH, Task
from dshconf.experiments.tasks.verifier import BrokenVerifier
from dshconf.experiments.tasks.working_copy import Copy
from dshconf.util.errors import Failure


def put_solution(task: Task, copy: Copy) -> None:
    _put(task, copy, SOLUTION_FILES, SOLUTION_PATCH)


def paths_of_tests(task: Task, copy: Copy) -> set[str]:
    """The hidden tests, and those among the starting files."""
    assert task.tests
    patterns = machinery.TEST_FILES + task.tests.restore
    return {path for path in copy.stamps if matches(path, patterns)} | _paths(task, TEST_FILES, TEST_PATCH)


def restore_tests(task: Task, copy: Copy, changes: list[str] | None) -> str:
    """Undo the changes to test machinery, and add the hidden tests. Returns what the agent did to prevent that."""
    assert task.tests
    try:
        changes = copy.changes() if changes is None else changes
    except OSError as error:
        return f"the workspace cannot be read: {error}"
    hidden, solution = _paths(task, TEST_FILES, TEST_PATCH), _paths(task, SOLUTION_FILES, SOLUTION_PATCH)

    def is_undone(path: str) -> bool:
        assert task.tests
        if f"{path.rstrip('/')}/" in in_the_way:
            return not path.endswith("/") or path[:-1] in hidden
        if path.endswith("/") or path in solution or matches(path, task.tests.keep):
            return False
        return is_restored(path, copy.stamps) or matches(path, task.tests.restore)

    in_the_way = {f"{parent}/" for path in hidden for parent in (path, *Path(path).parents)}
    copy.restore([*filter(is_undone, changes)])
    _put(task, copy, TEST_FILES, TEST_PATCH)
    return ""


def overwrite(copy: Copy, files: dict[str, bytes]) -> None:
    draft = copy.root.with_name("draft")
    for path, data in files.items():
        draft.write_bytes(data)
        with contextlib.suppress(OSError):
            draft.chmod((copy.root / path).lstat().st_mode & 0o777 | 0o600)
        copy.place(path, draft)


def _paths(task: Task, files: str, patch: str) -> set[str]:
    """Those that a folder of files and a patch would write."""
    folder = task.folder / files
    paths = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    return paths | (git.patched_paths((task.folder / patch).read_bytes()) if task.has(patch) else set())


def _put(task: Task, copy: Copy, files: str, patch: str) -> None:
    for path in filter(Path.is_file, (folder := task.folder / files).rglob("*")):
        copy.place(str(path.relative_to(folder)), path)
    if task.has(patch):
        try:
            git.apply((task.folder / patch).read_bytes(), copy.root)
        except Failure as error:
            raise BrokenVerifier(f"{patch} does not apply: {error}") from error
