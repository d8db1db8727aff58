"""The folders that a snapshot covers: the workspace, and the parts of its repository that lie outside it."""

from __future__ import annotations

import os

from dshconf.plugins.checkpoints.worker.objects import content

# A whole tree holds these beside the workspace's own names. No file can be called so.
TOP = ".."  # the top of the repository, if the workspace is a subfolder
MAIN = "."  # the main checkout, if the workspace is in a linked worktree


class Places:
    """The folders that a snapshot covers."""

    def __init__(self, root: str) -> None:
        self.root, top = root, root
        while top != "/" and not os.path.lexists(f"{top}/.git"):
            top = os.path.dirname(top)
        self.outside = {} if top in ("/", root) else {TOP: top}
        if (pointer := os.fsdecode(content(f"{top}/.git"))).startswith("gitdir:"):
            own = os.path.realpath(os.path.join(top, pointer[7:].strip()))
            points_back = os.path.realpath(os.path.join(own, os.fsdecode(content(f"{own}/gitdir")).strip()))
            main, _, name = own.rpartition("/.git/worktrees/")
            is_wiped = os.path.isdir(f"{main}/.git") and not os.path.lexists(f"{own}/gitdir")  # a rewind can mend it
            if main and "/" not in name and (points_back == f"{top}/.git" or is_wiped):
                self.outside[MAIN] = main

    def full(self, path: str) -> str:
        """Where a path of a whole tree lies on disk."""
        first, _, rest = path.partition("/")
        return (f"{self.outside[first]}/{rest}" if first in self.outside else f"{self.root}/{path}").rstrip("/")

    def shown(self, path: str) -> str:
        """A path of a whole tree, as one would write it in the workspace."""
        if path.partition("/")[0] not in self.outside:
            return path
        return os.path.relpath(self.full(path), self.root) + "/" * path.endswith("/")

    def covers(self, path: str) -> bool:
        first = path.partition("/")[0]
        return first in self.outside or first not in (TOP, MAIN)
