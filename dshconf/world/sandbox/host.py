"""What planning a sandbox needs to know about a machine. This one answers for ours; `remote.survey` for another."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import shutil
import stat
import sys
from collections.abc import Mapping
from pathlib import Path

from dshconf.util.home import home, private_folder

AnyPath = str | Path


class Host:
    """The machine for which a sandbox is planned."""

    @property
    def env(self) -> Mapping[str, str]:
        return os.environ

    @property
    def is_root(self) -> bool:
        return os.geteuid() == 0

    @property
    def state(self) -> str:
        """The folder of our own files."""
        return str(home())

    @property
    def own_python(self) -> list[str]:
        """The installation that runs the harness, and so its workers."""
        return [sys.prefix, sys.base_prefix]

    def empty_file(self) -> str:
        path = private_folder("tmp") / "empty"
        path.touch()
        return str(path)

    def which(self, program: str) -> str | None:
        return shutil.which(program)

    def expand(self, path: str) -> str:
        return os.path.expanduser(path)

    def real(self, path: AnyPath) -> str:
        return os.path.realpath(path)

    def kind(self, path: AnyPath) -> str:
        """`folder`, `socket`, `other`, or '' for nothing. Links are followed."""
        try:
            return {stat.S_IFDIR: "folder", stat.S_IFSOCK: "socket"}.get(stat.S_IFMT(os.stat(path).st_mode), "other")
        except (OSError, ValueError):
            return ""

    def is_link(self, path: AnyPath) -> bool:
        return os.path.islink(path)

    def text(self, path: AnyPath) -> str:
        """'' for what is no readable file."""
        with contextlib.suppress(OSError):
            if os.path.isfile(path):
                return os.fsdecode(Path(path).read_bytes())
        return ""

    def links(self, folder: str) -> list[str]:
        """Where each link in a folder points, which may be another link."""
        try:
            with os.scandir(folder) as entries:
                return [os.path.normpath(os.path.join(folder, os.readlink(e))) for e in entries if e.is_symlink()]
        except OSError:
            return []

    def glob(self, folder: str, pattern: str) -> list[str]:
        """The paths below a folder that fit a shell pattern."""
        return sorted(glob.glob(f"{glob.escape(folder)}/{pattern}"))


class RememberedHost(Host):
    """This machine as it was when each question was first asked."""

    def __init__(self) -> None:
        for name in ("expand", "kind", "text", "links", "glob"):
            setattr(self, name, functools.cache(getattr(HERE, name)))


HERE = Host()
