"""Which files the user's git tracks. No ignore rule holds for those."""

from __future__ import annotations

import contextlib
import os
import subprocess

from dshconf.plugins.checkpoints.worker.objects import Repository, content, find_git
from dshconf.plugins.checkpoints.worker.stamps import Stamp, stamp_of


class Tracked:
    """Reads a checkout's index with the store's git, so that none of the checkout's settings take effect."""

    def __init__(self, repository: Repository, root: str, top: str) -> None:
        self._repository, self._git, self._top = repository, find_git(root), top
        self._stamp: Stamp = ()
        self._named: set[str] = set()

    def _index(self) -> str:
        pointer = os.fsdecode(content(f"{self._top}/.git")).removeprefix("gitdir:").strip()
        return os.path.join(self._top, pointer or ".git", "index")

    def files(self, *options: str) -> set[str]:
        if not os.path.isfile(index := self._index()):
            return set()
        argv = [self._git, f"--work-tree={self._top}", "ls-files", "-z", "--cached", *options]
        env = {**self._repository.env, "GIT_INDEX_FILE": index}
        listed = subprocess.run(argv, cwd=self._top, env=env, capture_output=True, check=False).stdout
        return {f"{self._top}/{name}" for name in os.fsdecode(listed).split("\0")[:-1]}

    def named(self, patterns: list[str]) -> set[str]:
        """The tracked files that have such a name or lie in a folder of one, with the folders above them.

        One stays in the set when it leaves the index, since the session may be what took it out.
        """
        with contextlib.suppress(OSError):
            if (stamp := stamp_of(os.stat(self._index()))) != self._stamp:
                self._stamp = stamp
                for path in self.files("--ignored", *(f"--exclude={pattern}" for pattern in patterns)):
                    while path != self._top and path not in self._named:
                        self._named.add(path)
                        path = os.path.dirname(path)
        return self._named
