"""Which of a repository's files are tests and which are code, and what its tests need from outside a commit."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

import attrs

from dshconf.experiments.tasks.machinery import RUNNER_FILES, TEST_FILES, matches
from dshconf.experiments.tasks.readers.folders import holds_packages

Kind = Literal["test", "runner", "lock", "docs", "code"]


@attrs.frozen(kw_only=True)
class Layout:
    """Patterns, as in `.gitignore`, that sort a commit's files."""

    tests: list[str]  # besides those of `machinery.py`
    locks: list[str]
    docs: list[str]
    source_folders: list[str]

    def kind(self, path: str) -> Kind:
        if matches(path, (*TEST_FILES, *self.tests)):
            return "test"
        if matches(path, RUNNER_FILES):
            return "runner"
        return "lock" if matches(path, self.locks) else "docs" if matches(path, self.docs) else "code"

    def modules(self, paths: Iterable[str]) -> dict[str, set[str]]:
        """The folders that an install would put on Python's path, each with the names that it offers."""
        files = [path for path in paths if path.endswith(".py")]
        marks = (path for path in files if f"/{path}".endswith("/__init__.py") and self.kind(path) == "code")
        packages = {PurePosixPath(path).parent for path in marks}

        @functools.cache
        def place(parent: str) -> tuple[str, tuple[str, ...]]:
            """The root of a folder's modules, and the way from there."""
            own = PurePosixPath(parent)
            outside = (folder for folder in (own, *own.parents) if not packages & {folder, *folder.parents})
            root = next((folder for folder in outside if folder.name in self.source_folders), PurePosixPath())
            return str(root), own.relative_to(root).parts

        found: dict[str, set[str]] = {}
        for path in files:
            parent, _, file = path.rpartition("/")
            root, way = place(parent)
            if (name := (*way, file)[0].removesuffix(".py")) not in found.get(root, ()) and self.kind(path) == "code":
                found.setdefault(root, set()).add(name)
        return {root: names for root, names in found.items() if not names & (sys.stdlib_module_names - {"test"})}


@attrs.frozen
class Dependencies:
    """What the user has installed for the tests, in and beside the checkout."""

    workspace: Path
    installed: list[Path]  # environments and node_modules in the repository
    site_packages: list[Path]

    @classmethod
    def find(cls, workspace: Path, top: Path) -> Dependencies:
        folders = [folder for folder in (workspace, *workspace.parents) if folder.is_relative_to(top)]
        active = [Path(entry).parent for entry in os.get_exec_path() if Path(entry).is_relative_to(top)]
        near = [child for folder in folders for child in sorted(folder.iterdir())]
        installed = [*dict.fromkeys(filter(holds_packages, [*near, *active]))]
        sites = [site for folder in installed for site in folder.glob("lib/python*/site-packages")]
        with contextlib.suppress(OSError):
            ask = ["python3", "-E", "-c", "import site; print(*site.getsitepackages(), site.USER_SITE, sep='\\n')"]
            answer = subprocess.run(ask, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout
            sites += map(Path, os.fsdecode(answer).splitlines())
        return cls(workspace, installed, [*dict.fromkeys(sites)])

    def links(self, verify: str, tracked: Sequence[str]) -> str | None:
        """The setup where none is given: a link to `node_modules`, and to an environment that the command names."""
        links: dict[str, Path] = {}
        for folder in self.installed:
            wanted = folder.name == "node_modules" or re.search(rf"(?<![\w.-]){re.escape(folder.name)}/", verify)
            if wanted and not any(f"{path}/".startswith(f"{folder.name}/") for path in tracked):
                links.setdefault(folder.name, folder)
        return " && ".join(shlex.join(["ln", "-s", str(folder), name]) for name, folder in links.items()) or None

    def copies(self, modules: dict[str, set[str]]) -> list[Path]:
        """Installed releases of the project itself, in which an agent could read the answer."""
        names = sorted({name + ending for names in modules.values() for name in names for ending in ("", ".py")})
        return [site / name for site in self.site_packages for name in names if (site / name).exists()]

    def env(self, modules: dict[str, set[str]]) -> dict[str, str]:
        """Puts the trial's own code ahead of any installed copy, editable or not, and keeps the user's programs."""
        # A world takes the environment that runs dshconf off PATH, but it may be the one that has the test runner.
        is_shared = sys.prefix != sys.base_prefix and Path(sys.prefix, "bin") in map(Path, os.get_exec_path())
        programs = {"PATH": "${PATH}"} if is_shared else {}
        given = [self.workspace / entry for entry in os.environ.get("PYTHONPATH", "").split(":") if entry]
        folders = [*(self.workspace / root for root in sorted(modules, key=lambda root: (root == ".", root))), *given]
        entries = (
            Path("$WORKSPACE", folder.relative_to(self.workspace)) if folder.is_relative_to(self.workspace) else folder
            for folder in folders
        )
        return programs | ({"PYTHONPATH": ":".join(dict.fromkeys(map(str, entries)))} if folders else {})
