"""Makes a plan's edits on disk."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator

from dshconf.plugins.checkpoints.worker.objects import ABSENT, Repository, is_linked
from dshconf.plugins.checkpoints.worker.places import Places
from dshconf.plugins.checkpoints.worker.plan import Edit

DRAFT = ".dshconf-draft"  # one name, so that the next rewind finds what a killed one left


def verify(repository: Repository, todo: list[Edit]) -> None:
    """A damaged store must show before anything is overwritten."""
    for entry in {entry for edit in todo if not edit.path.endswith("/") for entry in (edit.old, edit.new)}:
        if entry != ABSENT and not is_linked(entry):
            for _ in repository.stream(entry[1]):
                pass


def apply(repository: Repository, places: Places, todo: list[Edit]) -> dict[str, str]:
    """Make every edit that can be made. Returns why each of the others could not."""
    problems = {}
    for edit in todo:
        try:
            path = places.full(edit.path)
            with _writable(os.path.dirname(path)):
                _make(repository, path, edit)
        except OSError as error:
            problems[places.shown(edit.path)] = str(error.strerror)
    return problems


@contextlib.contextmanager
def _writable(folder: str) -> Iterator[None]:
    """Go's module cache and some test suites leave folders that even their owner cannot write to."""
    is_locked = os.path.realpath(folder) == folder and os.path.isdir(folder) and not os.stat(folder).st_mode & 0o200
    if is_locked:
        os.chmod(folder, os.stat(folder).st_mode | 0o200)
    try:
        yield
    finally:
        if is_locked:
            os.chmod(folder, os.stat(folder).st_mode & ~0o200)


def _make(repository: Repository, path: str, edit: Edit) -> None:
    (mode, key), folder = edit.new, os.path.dirname(path)
    if os.path.realpath(folder) != folder:
        raise OSError(0, "its folder is now a link")
    if edit.action == "delete":
        return (os.rmdir if stat.S_ISDIR(edit.old[0]) else os.unlink)(path)
    os.makedirs(folder, exist_ok=True)
    if stat.S_ISDIR(mode):
        return os.mkdir(path, 0o755 & ~mode)
    draft = f"{folder}/{DRAFT}"
    try:
        if stat.S_ISLNK(mode):
            os.symlink(os.fsdecode(repository.get(key)), draft)
        elif is_linked(edit.new):
            with open(repository.link(edit.new), "rb") as kept, open(draft, "xb") as file:
                os.fchmod(file.fileno(), os.fstat(kept.fileno()).st_mode & 0o777)
                shutil.copyfileobj(kept, file)
        else:
            with open(draft, "xb") as file:
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
                file.writelines(repository.stream(key))
        return os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
