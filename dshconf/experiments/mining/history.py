"""A repository's commits. They are read through a scratch repository that borrows its objects, so none of its settings
or hooks take effect, and nothing is written to it."""

from __future__ import annotations

import datetime
import os
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

import attrs

from dshconf.experiments.mining.events import Dropped
from dshconf.experiments.tasks.git import git
from dshconf.util.errors import ConfigError, Failure

_SUBMODULE = b"160000"
_RAW = re.compile(rb"([0-9a-f]{40})\0|:(\d+) (\d+) (\w+ \w+) \w+\0([^\0]+)\0")
_TRAILER = re.compile(r"^(?:[\w-]+-by|Change-Id|git-svn-id): .*\n?|^\(cherry picked from .*\n?", re.I | re.M)
_START = """\
tree {}
author dshconf <dshconf@localhost> 0 +0000
committer dshconf <dshconf@localhost> 0 +0000

Start
"""


@attrs.frozen
class Change:
    """A file that a commit changes."""

    path: str
    blobs: bytes  # the ids before and after
    is_submodule: bool


@attrs.frozen
class Commit:
    """A commit, with its changes from its first parent."""

    id: str
    parents: list[str]
    date: datetime.date
    message: str
    changes: list[Change] = attrs.Factory(list)

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


@attrs.frozen
class GitHistory:
    """The history of one folder of a repository."""

    folder: Path  # the scratch repository
    prefix: str  # the folder's path in the repository, with its slash
    head: str
    places: list[Path]  # the user's repository and its checkouts
    edge: Collection[str]  # of a shallow clone, the commits whose parents it lacks

    @classmethod
    def open(cls, workspace: Path, revision: str, folder: Path) -> GitHistory:
        def ask(*words: str) -> str:
            return os.fsdecode(git(workspace, *words)).removesuffix("\n")

        if not workspace.is_dir():
            raise ConfigError(f"workspace: {workspace} is not a folder")
        try:
            shared = Path(ask("rev-parse", "--path-format=absolute", "--git-common-dir"))
        except Failure as error:
            raise ConfigError(f"workspace: cannot read a git repository at {workspace} ({error})") from error
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if not (head := git(workspace, *verify, ok=(0, 1)).decode().strip()):
            raise ConfigError(f"{revision} names no commit in {workspace}")
        if len(head) != 40:
            raise ConfigError(f"workspace: {workspace} is a SHA-256 repository, which is not supported")
        git(folder, "init", "--quiet", "--bare", "--template=")
        stores = [shared / "objects", *_submodule_objects(shared)]
        (folder / "objects/info/alternates").write_bytes(b"".join(os.fsencode(path) + b"\n" for path in stores))
        edge = Path(shutil.copy(path, folder)).read_text().split() if (path := shared / "shallow").exists() else []
        trees = re.findall("^worktree (.*)$", ask("worktree", "list", "--porcelain"), re.MULTILINE)
        prefix = ask("rev-parse", "--show-prefix")
        top = workspace.parents[prefix.count("/") - 1] if prefix else workspace
        return cls(folder, prefix, head, [*dict.fromkeys([top, *map(Path, trees), shared])], set(edge))

    def newest(self, most: int) -> list[Commit]:
        """That many commits, and the merges among them."""
        listed = git(self.folder, "rev-list", "--parents", self.head).splitlines()
        plain = [place for place, line in enumerate(listed, 1) if line.count(b" ") < 2]
        return self.commits(self.head, most=plain[:most][-1])

    def commits(self, *revisions: str, most: int) -> list[Commit]:
        """The newest first, in two calls of git however many they are."""
        log = git(self.folder, "log", "-z", f"--max-count={most}", "--format=%H%n%P%n%ct%n%B", *revisions, "--")
        commits = {}
        for record in log.decode(errors="replace").split("\0")[:-1]:
            name, parents, time, message = record.split("\n", 3)
            date = datetime.datetime.fromtimestamp(min(int(time or 0), 1 << 37), datetime.UTC).date()
            message = _TRAILER.sub("", message.replace("\r\n", "\n")).strip("\ufeff \n")
            commits[name] = Commit(name, parents.split(), date, message)
        pairs = "".join(f"{commit.id} {commit.parents[0]}\n" for commit in commits.values() if commit.parents)
        options = ["-r", "-z", "--no-renames", *([f"--relative={self.prefix}"] if self.prefix else [])]
        changes: list[Change] = []
        for found in _RAW.finditer(git(self.folder, "diff-tree", "--stdin", *options, stdin=pairs.encode())):
            if found[1]:
                changes = commits[found[1].decode()].changes
            else:
                changes.append(Change(os.fsdecode(found[5]), found[4], _SUBMODULE in (found[2], found[3])))
        return list(commits.values())

    def tree(self, commit: str) -> str:
        """The folder's files at a commit, with those of each submodule that the user has fetched."""
        try:
            tree = git(self.folder, "rev-parse", f"{commit}:{self.prefix}").decode().strip()
        except Failure:
            raise Dropped("it adds or removes the whole folder") from None
        return self._with_submodules(tree)

    def _with_submodules(self, tree: str) -> str:
        listed = git(self.folder, "ls-tree", "-r", "-z", tree)
        if not re.search(rb"(?:^|\0)160000 ", listed):
            return tree
        rows = []
        for row in git(self.folder, "ls-tree", "-z", tree).split(b"\0")[:-1]:
            (_, kind, name), path = row.partition(b"\t")[0].decode().split(), row.partition(b"\t")[2]
            if kind != "blob":
                known = git(self.folder, "rev-parse", "--verify", "--quiet", f"{name}^{{tree}}", ok=(0, 1))
                row = (
                    b"040000 tree %s\t%s" % (self._with_submodules(known.decode().strip()).encode(), path)
                    if known
                    else b""
                )
            rows += [row + b"\0"] if row else []
        return git(self.folder, "mktree", "-z", "--missing", stdin=b"".join(rows)).decode().strip()

    def paths(self, tree: str) -> list[str]:
        return os.fsdecode(git(self.folder, "ls-tree", "-r", "-z", "--name-only", tree)).split("\0")[:-1]

    def start(self, tree: str) -> str:
        """A commit of these files with no history, so that it leads to nothing else."""
        write = ("hash-object", "-t", "commit", "-w", "--stdin")
        return git(self.folder, *write, stdin=_START.format(tree).encode()).decode().strip()

    def patch(self, old: str, new: str, paths: Sequence[str]) -> bytes:
        """The change to those paths. A rename is a deletion and an addition, since it may cross from code to tests."""
        diff = ("--literal-pathspecs", "diff-tree", "-r", "--patch", "--binary", "--no-renames", old, new, "--")
        return b"".join(git(self.folder, *diff, *paths[at : at + 500]) for at in range(0, len(paths), 500))


def _submodule_objects(shared: Path) -> list[Path]:
    found = []
    for folder, names, files in os.walk(shared / "modules"):
        if "HEAD" in files and "objects" in names:
            found.append(Path(folder, "objects"))
            names[:] = {"modules"} & set(names)
    return found
