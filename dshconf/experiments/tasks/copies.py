"""Copies of a workspace that never lead back to the original."""

from __future__ import annotations

import contextlib
import fnmatch
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from dshconf.util.home import private_folder
from dshconf.world.local.folders import remove
from dshconf.world.sandbox.layout import git_folder

# The files of a virtual environment that spell out where it, or an editable project, lies.
_ANCHORS = ("*/pyvenv.cfg", "*/bin/*", "*.pth", "*/__editable__*.py", "*.egg-link", "*/direct_url.json")
_DERIVED = (".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store")


@contextlib.contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A new folder inside `$DSHCONF_HOME`, which every sandbox hides."""
    folder = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=parent or private_folder("tmp")))
    try:
        yield folder
    finally:
        remove(str(folder))


def digest(folder: Path) -> str:
    """A hash of a tree's names and contents, without what tools derive from them."""
    total = hashlib.sha256()
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in _DERIVED)
        for path in (Path(parent, name) for name in sorted([*folders, *files]) if name not in _DERIVED):
            total.update(os.fsencode(path.relative_to(folder)) + b"\0")
            if path.is_symlink():
                total.update(os.fsencode(os.readlink(path)))
            elif path.is_file():
                with path.open("rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def relocated(text: str, origin: str, copy: Path) -> str:
    """The text, with each path inside `origin` pointing into the copy."""
    return re.sub(rf"(?<![\w.-]){re.escape(origin)}(?![\w.-])", lambda _: str(copy), text)


def clone(snapshot: Path, target: Path, origin: str, anchored: tuple[str, ...]) -> None:
    """One trial's copy of what `Snapshot` made."""
    shutil.copytree(snapshot, target, symlinks=True, dirs_exist_ok=True)
    for path in (target / name for name in anchored):
        mode, text = path.stat().st_mode, relocated(os.fsdecode(path.read_bytes()), origin, target)
        path.unlink()
        path.write_bytes(os.fsencode(text))
        path.chmod(mode)


@attrs.define
class Snapshot:
    """Copies `origin`, a real path, so that the result can be moved anywhere."""

    origin: Path
    skip: Callable[[Path], bool]
    anchored: list[str] = attrs.Factory(list)  # the files in which `clone` must replace the origin's path

    def take(self, source: Path, target: Path, in_venv: bool = False) -> None:
        target.mkdir(exist_ok=True)
        in_venv = in_venv or (source / "pyvenv.cfg").is_file()
        for path in source.iterdir():
            copy = target / path.name
            if self.skip(path):
                continue
            if path.name == ".git" and not path.is_symlink():
                self._git(path, copy)
            elif path.is_symlink():
                self._link(path, copy)
            elif path.is_dir():
                self.take(path, copy, in_venv)
            elif path.is_file():
                shutil.copy2(path, copy)
                if in_venv and self._is_anchored(path):
                    self.anchored.append(str(path.relative_to(self.origin)))

    def _is_anchored(self, path: Path) -> bool:
        if not any(fnmatch.fnmatch(f"/{path.relative_to(self.origin)}", pattern) for pattern in _ANCHORS):
            return False
        data = path.read_bytes()
        return b"\0" not in data and os.fsencode(self.origin) in data

    def _link(self, path: Path, copy: Path) -> None:
        spelt = os.path.normpath(path.parent / os.readlink(path))
        for end in (Path(spelt), Path(os.path.realpath(path))):
            if end.is_relative_to(self.origin):
                return copy.symlink_to(os.path.relpath(end, path.parent))
        if path.name != ".git":
            copy.symlink_to(spelt)
        return None

    def _git(self, path: Path, copy: Path) -> None:
        """A repository of the copy's own, also where `.git` is a worktree's or a submodule's pointer."""
        own = path if path.is_dir() else (path.parent / _pointer(path)).resolve()
        if shared := git_folder(path.parent):
            for part in dict.fromkeys([shared, own]):
                shutil.copytree(part, copy, ignore=_ties(part), symlinks=True, dirs_exist_ok=True)
            if (config := copy / "config").is_file():
                config.write_bytes(re.sub(rb"(?m)^\s*(worktree|bare) = .*\n", b"", config.read_bytes()))
        elif own.is_relative_to(self.origin):
            copy.write_text(f"gitdir: {os.path.relpath(own, path.parent)}\n")


def _pointer(dot_git: Path) -> str:
    return os.fsdecode(dot_git.read_bytes()).removeprefix("gitdir:").strip()


def _ties(git: Path) -> Callable[[str, list[str]], list[str]]:
    """For `copytree`: what ties a git folder to other checkouts and to running programs."""
    names = ["worktrees", "commondir", "gitdir", "locked", "config.worktree", "index.lock", "fsmonitor--daemon.ipc"]
    return lambda folder, _: names if Path(folder) == git else []
