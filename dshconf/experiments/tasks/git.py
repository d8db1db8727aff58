"""Git as a tool for patches and commits. It reads none of the user's settings, and converts no file."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from dshconf.experiments.tasks.copies import scratch
from dshconf.util.errors import Failure
from dshconf.world.local.folders import remove
from dshconf.world.sandbox.layout import git_folder

_AS_THEY_ARE = "* -text -eol -ident -filter -working-tree-encoding\n"


def git(folder: Path, *words: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,), borrow: Path | None = None) -> bytes:
    """The output of a git command in that folder. It can also read the objects in `borrow`."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull, "LC_ALL": "C"}
    if borrow:  # quoted, as the path may hold a colon
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = '"{}"'.format("".join(f"\\{byte:03o}" for byte in bytes(borrow)))
    if not shutil.which("git"):
        raise Failure("git is not installed (apt install git)")
    done = subprocess.run(["git", *words], cwd=folder, env=env, input=stdin, capture_output=True, check=False)
    if done.returncode not in ok:
        raise Failure(f"git: {' '.join(done.stderr.decode(errors='replace').split())[-500:]}")
    return done.stdout


@contextlib.contextmanager
def over(tree: Path, attributes: str = "") -> Iterator[Callable[..., bytes]]:
    """`git` for the files of `tree`, with an empty repository in place of any that the tree holds."""
    with scratch() as folder:
        for name in ("objects", "refs", "info"):
            (folder / name).mkdir()
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
        (folder / "info/attributes").write_text(_AS_THEY_ARE + attributes)
        yield functools.partial(git, tree, f"--git-dir={folder}", f"--work-tree={tree}")


def apply(patch: bytes, tree: Path) -> None:
    """Apply a patch whole or not at all. Git writes through no link, and nothing outside the tree."""
    if patch.strip():
        with over(tree) as run:
            run("apply", "--whitespace=nowarn", stdin=patch)


@functools.lru_cache(64)
def patched_paths(patch: bytes) -> frozenset[str]:
    """The files that a patch touches, with both names of one that it moves."""
    if not patch.strip():
        return frozenset()
    with over(Path("/")) as run:
        rows = b"".join(run("apply", "--numstat", "-z", *way, stdin=patch) for way in ([], ["--reverse"]))
    return frozenset(os.fsdecode(row.split(b"\t", 2)[2]) for row in rows.split(b"\0")[:-1])


def init(tree: Path, converts: bool = False) -> None:
    git(tree, "init", "--quiet", "--template=", "--initial-branch=main")
    (tree / ".git/info").mkdir(exist_ok=True)
    (tree / ".git/info/attributes").write_text("" if converts else _AS_THEY_ARE)  # so that a commit's patch applies


def check_out(repository: Path, commit: str, tree: Path) -> None:
    """Make `tree` a repository that holds this commit and no other. Files that git does not track stay.

    `repository` may be the tree's own, which is then replaced. Each submodule that it has fetched gets the same.
    """
    with scratch() as folder:
        if own := repository == tree:
            repository = Path(shutil.move(tree / ".git", folder / "old.git"))
            for config in filter(Path.is_file, repository.glob("modules/**/config")):  # it names a folder left behind
                git(folder, "config", f"--file={config}", "--unset", "core.worktree", ok=(0, 5))
        init(tree, converts=own)
        if own and (repository / "index").is_file():  # so that the files of later commits are removed
            shutil.copy(repository / "index", tree / ".git")
        fetch = ["-c", "fetch.unpackLimit=1", "fetch", "--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head"]
        git(tree, *fetch, "--no-auto-gc", "--", str(repository), f"{commit}:refs/start")
        git(tree, "reset", "--quiet", "--hard", "refs/start")
        git(tree, "update-ref", "-d", "refs/start")
        remove(str(tree / ".git/logs"))
        check_out_submodules(repository, tree)


def check_out_submodules(repository: Path, tree: Path) -> None:
    if not (tree / ".gitmodules").is_file():
        return
    modules = (git_folder(repository) or repository) / "modules"
    stores = [head.parent for head in modules.rglob("HEAD") if head.with_name("objects").is_dir()]
    for commit, name in re.findall(rb"(?:^|(?<=\0))160000 (\w+) 0\t([^\0]+)", git(tree, "ls-files", "--stage", "-z")):
        path, wanted = os.fsdecode(name), commit.decode()
        if (pointer := tree / path / ".git").is_file():  # into the repository that was replaced
            pointer.unlink()
        for store in filter(Path.is_dir, [pointer, repository / path / ".git", *stores]):
            asked = [f"--git-dir={store}", f"--work-tree={tree}", "cat-file", "-t", wanted]
            if git(tree, *asked, ok=(0, 128)):
                check_out(tree / path if store == pointer else store, wanted, tree / path)
                break
