"""Git's verdict on which paths the ignore files name."""

from __future__ import annotations

import hashlib
import os
import subprocess

from dshconf.plugins.checkpoints.worker.objects import Refusal, Repository, content, find_git

_BATCH = 4000  # bytes that fit in any pipe, so that writing never waits for reading


class Ignore:
    """A git process that says which of a workspace's paths are ignored."""

    def __init__(self, repository: Repository, root: str) -> None:
        self._repository, self._root, self._git = repository, root, find_git(root)
        self._process: subprocess.Popen[bytes] | None = None
        self._stale = False
        self._above = [root]  # up to the top of the repository that holds the workspace
        while not os.path.exists(f"{self._above[-1]}/.git") and self._above[-1] != "/":
            self._above.append(os.path.dirname(self._above[-1]))
        ask = [self._git, "config", "--global", "--includes", "--path", "core.excludesFile"]
        named = subprocess.run(ask, cwd="/", capture_output=True, check=False).stdout.rstrip(b"\n")
        settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self._personal = os.fsdecode(named) or f"{settings}/git/ignore"
        if self._above[-1] == "/" or (self._above[1:] and self.among([root])):
            self._above = [root]
            self.close()
        self.top = self._above[-1]

    def _excludes(self) -> list[bytes]:
        return [content(self._personal), content(f"{self._above[-1]}/.git/info/exclude")]

    def begin(self) -> bytes:
        """Start a scan. Returns the rules that come from outside the workspace's own ignore files."""
        self._stale = True
        return b"\0".join([*self._excludes(), *(content(f"{up}/.gitignore") for up in self._above[1:])]).strip(b"\0")

    def changed(self) -> None:
        """Git remembers the rules that it has read in earlier scans."""
        if self._stale:
            self.close()

    def close(self) -> None:
        if self._process:
            self._process.communicate()
        self._process, self._stale = None, False

    def among(self, paths: list[str]) -> set[str]:
        ignored: set[str] = set()
        batch: list[str] = []
        size = 0
        for path in paths:
            length = len(os.fsencode(path)) + 1
            if batch and size + length > _BATCH:
                ignored |= self._ask(batch)
                batch, size = [], 0
            batch.append(path)
            size += length
        return ignored | self._ask(batch) if batch else ignored

    def _ask(self, paths: list[str]) -> set[str]:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        process.stdin.write(os.fsencode("\0".join(paths) + "\0"))
        answer = b""
        while answer.count(b"\0") < 4 * len(paths):
            if not (more := process.stdout.read(65536)):
                self.close()
                raise Refusal(f"git check-ignore failed in {os.path.dirname(paths[0])}")
            answer += more
        patterns = answer.split(b"\0")[2::4]
        return {path for index, path in enumerate(paths) if patterns[index][:1] not in (b"", b"!")}

    def _start(self) -> subprocess.Popen[bytes]:
        rules, repository, top = b"\n".join(self._excludes()), self._repository, self._above[-1]
        name = f"excludes/{hashlib.sha1(rules).hexdigest()}"
        repository.save(name, rules)
        argv = [self._git, "-c", f"core.excludesFile={repository.path}/{name}", f"--work-tree={top}"]
        argv += ["check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching"]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            argv, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=top, env=repository.env
        )
