"""The starting files of tasks from one repository. A file that several commits have is written once, and linked.

Nothing may write to these files, so a trial gets a copy and never a link.
"""

from __future__ import annotations

import contextlib
import os
import unicodedata
from pathlib import Path

from dshconf.experiments.tasks.git import check_out, check_out_submodules, git, init
from dshconf.util.errors import Failure
from dshconf.world.local.folders import remove
from dshconf.world.sandbox.layout import git_folder

_TIMES = (1_600_000_000, 1_600_000_000)  # of every file, or a date would show which ones other tasks change


def check_out_shared(repository: Path, commit: str, tree: Path, shared: Path) -> None:
    """As `git.check_out`, into an empty folder. `shared` keeps the files by their contents, for the next task."""
    try:
        _copy_commit(repository, commit, tree)
    except Failure:  # a fetch completes a partial clone, and otherwise says what is wrong
        remove(str(tree / ".git"))
        check_out(repository, commit, tree)
    else:
        shared.mkdir(exist_ok=True)
        _write_files(tree, shared)
        check_out_submodules(repository, tree)


def _copy_commit(repository: Path, commit: str, tree: Path) -> None:
    """Git copies the objects as they are stored, where a fetch would unpack and hash each one."""
    source = repository / ".git" if (repository / ".git").exists() else repository
    found = git(tree, f"--git-dir={source}", "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
    init(tree)
    (tree / ".git/shallow").write_bytes(found)
    borrowed = tree / ".git/objects/info/alternates"
    borrowed.write_bytes(os.fsencode((git_folder(repository) or repository) / "objects"))
    pack = ["-c", "core.fsync=none", "pack-objects", "--quiet", "--revs", "--window=0", "--delta-base-offset"]
    git(tree, *pack, ".git/objects/pack/pack", stdin=found)
    borrowed.unlink()
    (tree / ".git/refs/heads/main").write_bytes(found)
    git(tree, "read-tree", "HEAD")


def _write_files(tree: Path, shared: Path) -> None:
    names = {}  # in `shared`, by path; a link or a submodule has none
    for row in os.fsdecode(git(tree, "ls-files", "--stage", "-z")).split("\0")[:-1]:
        facts, _, path = row.partition("\t")
        names[path] = facts if facts.startswith("100") else ""
    folders = {path.rpartition("/")[0] for path in names}
    for folder in folders:
        (tree / folder).mkdir(parents=True, exist_ok=True)
    if len({unicodedata.normalize("NFC", path).lower() for path in names}) < len(names):
        names = dict.fromkeys(names, "")  # two of them may be one file on this disk
    with contextlib.ExitStack() as stack:
        source, target = (os.open(folder, os.O_RDONLY) for folder in (shared, tree))
        for fd in (source, target):
            stack.callback(os.close, fd)
        new = [path for path, name in names.items() if not (name and _link(source, name, target, path))]
        git(tree, "checkout-index", "--force", "-z", "--stdin", stdin=os.fsencode("".join(f"{p}\0" for p in new)))
        for path in new:
            os.utime(path, _TIMES, dir_fd=target, follow_symlinks=False)
            if names[path]:
                _link(target, path, source, names[path])
    for folder in folders | {str(parent) for each in folders for parent in Path(each).parents}:
        os.utime(tree / folder, _TIMES, follow_symlinks=False)


def _link(source: int, name: str, target: int, new_name: str) -> bool:
    try:
        os.link(name, new_name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
    except OSError:
        return False
    return True
