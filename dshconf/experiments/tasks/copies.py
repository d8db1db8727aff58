"""Copies of a workspace that never lead back to the original."""

from __future__ import annotations

import codecs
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
DERIVED = (".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store")
_BUFFER = 4096

Skip = Callable[[Path], bool]  # whether a path stays out of the copies


@contextlib.contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A new folder inside `$DSHCONF_HOME`, which every sandbox hides."""
    folder = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=parent or private_folder("tmp")))
    try:
        yield folder
    finally:
        remove(str(folder))


def workspace_digest(origin: Path, skip: Skip) -> str:
    """A hash of the names and contents that a `Snapshot` of this real path would hold, without what tools derive."""

    def content(entry: os.DirEntry[str]) -> bytes | None:
        if skip(path := Path(entry.path)):
            return None
        if entry.is_symlink():
            return os.fsencode(_link_target(path, origin))
        return _file_digest(entry.path) if entry.is_file() else b"" if entry.is_dir() else None

    return _digest(origin, content, follow_links=False)


def scripts_digest(folder: Path) -> str:
    """The same for what `copy_scripts` would make."""

    def content(entry: os.DirEntry[str]) -> bytes:
        if entry.is_dir():
            return b""
        if entry.name.endswith(".sh"):
            return hashlib.sha256(_runnable(Path(entry.path).read_bytes())).digest()
        return _file_digest(entry.path)

    return _digest(folder, content, follow_links=True)


def _digest(root: Path, content: Callable[[os.DirEntry[str]], bytes | None], follow_links: bool) -> str:
    total, waiting = hashlib.sha256(), [""]
    while waiting:
        parent, folders = waiting.pop(), []
        with os.scandir(f"{root}/{parent}") as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name not in DERIVED and (data := content(entry)) is not None:
                    total.update(os.fsencode(parent + entry.name) + b"\0" + data)
                    if entry.is_dir(follow_symlinks=follow_links):
                        folders.append(f"{parent}{entry.name}/")
        waiting += reversed(folders)
    return total.hexdigest()


def _file_digest(path: str) -> bytes:
    total = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while data := file.read(1 << 16):
            total.update(data)
    return total.digest()


def copy_scripts(source: Path, target: Path) -> None:
    """Copy tests or a solution. Links are followed, since their ends will be hidden."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    for script in filter(Path.is_file, target.rglob("*.sh")):
        if (clean := _runnable(data := script.read_bytes())) != data:
            script.chmod(script.stat().st_mode | 0o200)
            script.write_bytes(clean)


def _runnable(script: bytes) -> bytes:
    """Bash cannot run a script with a BOM or CRLF."""
    return script.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def relocated(text: str, origin: str, copy: Path) -> str:
    """The text, with each path inside `origin` pointing into the copy."""
    if not origin:
        return text
    return re.sub(rf"(?<![\w.-]){re.escape(origin)}(?![\w.-])", lambda _: str(copy), text)


def clone(snapshot: Path, target: Path, origin: str, anchored: tuple[str, ...]) -> None:
    """One trial's copy of what `Snapshot` made."""
    shutil.copytree(snapshot, target, symlinks=True, dirs_exist_ok=True, copy_function=copy_file)
    for name in anchored:
        anchor(snapshot, target, origin, name)


def copy_file(source: str, target: str) -> None:
    """A regular file with its mode and dates, in half the system calls of `shutil.copy2`."""
    found = os.stat(source)
    with open(target, "wb", _BUFFER) as new:
        if found.st_size:
            with open(source, "rb", 0) as old:
                shutil.copyfileobj(old, new)
            new.flush()
        os.chmod(new.fileno(), found.st_mode)
        os.utime(new.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))


def anchor(snapshot: Path, target: Path, origin: str, name: str) -> None:
    """Write the copy's version of a file that names the origin."""
    text = relocated(os.fsdecode((snapshot / name).read_bytes()), origin, target)
    (target / name).unlink()
    (target / name).write_bytes(os.fsencode(text))
    shutil.copymode(snapshot / name, target / name)


@attrs.define
class Snapshot:
    """Copies `origin`, a real path, so that the result can be moved anywhere."""

    origin: Path
    skip: Skip
    anchored: list[str] = attrs.Factory(list)  # the files in which `clone` must replace the origin's path

    def take(self, source: Path, target: Path, in_venv: bool = False) -> None:
        target.mkdir(exist_ok=True)
        in_venv = in_venv or (source / "pyvenv.cfg").is_file()
        for entry in list(os.scandir(source)):
            if self.skip(path := source / entry.name):
                continue
            if entry.is_symlink():
                self._link(path, target / entry.name)
            elif entry.name == ".git":
                self._git(path, target / entry.name)
            elif entry.is_dir():
                self.take(path, target / entry.name, in_venv)
            elif entry.is_file():
                copy_file(entry.path, f"{target}/{entry.name}")
                if in_venv and self._is_anchored(path):
                    self.anchored.append(str(path.relative_to(self.origin)))

    def _is_anchored(self, path: Path) -> bool:
        if not any(fnmatch.fnmatch(f"/{path.relative_to(self.origin)}", pattern) for pattern in _ANCHORS):
            return False
        data = path.read_bytes()
        return b"\0" not in data and os.fsencode(self.origin) in data

    def _link(self, path: Path, copy: Path) -> None:
        if not os.path.isabs(target := _link_target(path, self.origin)) or path.name != ".git":
            copy.symlink_to(target)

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


def _link_target(link: Path, origin: Path) -> str:
    """Relative if it ends inside the origin, and otherwise absolute."""
    spelt = os.path.normpath(link.parent / os.readlink(link))
    ends = (end for end in (Path(spelt), Path(os.path.realpath(link))) if end.is_relative_to(origin))
    return next((os.path.relpath(end, link.parent) for end in ends), spelt)


def _pointer(dot_git: Path) -> str:
    return os.fsdecode(dot_git.read_bytes()).removeprefix("gitdir:").strip()


def _ties(git: Path) -> Callable[[str, list[str]], list[str]]:
    """For `copytree`: what ties a git folder to other checkouts and to running programs."""
    names = ["worktrees", "commondir", "gitdir", "locked", "config.worktree", "index.lock", "fsmonitor--daemon.ipc"]
    return lambda folder, _: names if Path(folder) == git else []
