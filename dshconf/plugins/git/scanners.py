"""Finds the repositories under some folders, and tells cheaply whether given paths have changed."""

from __future__ import annotations

import os
import posixpath
import shlex
import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from dshconf.util.home import home
from dshconf.util.threads import in_daemon_thread
from dshconf.world.base import World, query
from dshconf.world.local.world import LocalWorld

_DATA = ("objects", "refs", "logs", "lfs")  # the large parts of a git folder
_TICK = 12_000_000  # nanoseconds within which a second change may get the same time as the first
_FEW_FOLDERS = 500  # more are walked in a thread
# Two changes may get the same time, so the content counts too. Builtins read short text, as each process costs a step.
_SIGNATURE = r"""local path text present=() long=()
for path; do
  [[ -e $path || -L $path ]] && present+=("$path")
  if [[ -d $path ]]; then echo "$path"/*
  elif [[ -f $path ]]; then text=; IFS= read -rd '' -n 8000 text <"$path" && long+=("$path") || printf '%s\0' "$text"
  fi
done
((${#present[@]})) && stat -c '%N %i %z' "${present[@]}"; ((${#long[@]})) && cksum "${long[@]}"; :"""


class Found(NamedTuple):
    """The repositories under the roots."""

    folders: frozenset[str] = frozenset()  # git folders: of clones, bare repositories, submodules and worktrees
    pointers: frozenset[str] = frozenset()  # each `.git` that is a file or a link


class Scanner(Protocol):
    """Looks at a world's files in bulk."""

    async def find(self, roots: Sequence[str]) -> Found: ...

    async def signature(self, paths: Sequence[str]) -> object:
        """Differs whenever one of the paths, or what a folder among them holds, has changed."""


def scanner_for(world: World) -> Scanner:
    return LocalScanner() if isinstance(world, LocalWorld) else ShellScanner(world)


class _Listing(NamedTuple):
    stamp: object
    children: list[str]
    is_git_folder: bool
    has_pointer: bool


class LocalScanner:
    """Lists a folder again only if it has changed."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}
        self._skipped = {"/proc", "/sys", "/dev", str(home())}

    async def find(self, roots: Sequence[str]) -> Found:
        few = 0 < len(self._listings) < _FEW_FOLDERS
        return self._walk(roots) if few else await in_daemon_thread(lambda: self._walk(roots))

    async def signature(self, paths: Sequence[str]) -> object:
        return list(map(_stamp, paths))

    def _walk(self, roots: Sequence[str]) -> Found:
        listings, todo, folders, pointers = {}, list(roots), [], []
        for folder in todo:
            stamp, listing = _stamp(folder), self._listings.get(folder)
            if not listing or listing.stamp != stamp:
                listing = self._list(folder, stamp)
            listings[folder] = listing
            todo += listing.children
            if listing.is_git_folder:
                folders.append(folder)
            if listing.has_pointer:
                pointers.append(f"{folder}/.git")
        self._listings = listings
        return Found(frozenset(folders), frozenset(pointers))

    def _list(self, folder: str, stamp: object) -> _Listing:
        try:
            with os.scandir(folder) as entries:
                names = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        except OSError:  # git can still reach by name what cannot be listed
            paths = {name: f"{folder}/{name}" for name in (".git", "HEAD", "refs", "commondir", "modules", "worktrees")}
            names = {n: os.path.isdir(p) and not os.path.islink(p) for n, p in paths.items() if os.path.lexists(p)}
        is_git = folder.endswith("/.git") or ("HEAD" in names and ("refs" in names or "commondir" in names))
        left_out = _DATA if is_git and "/.git/" in f"{folder}/" else ()
        children = [posixpath.join(folder, name) for name, is_dir in names.items() if is_dir and name not in left_out]
        return _Listing(stamp, [c for c in children if c not in self._skipped], is_git, names.get(".git") is False)


def _stamp(path: str) -> object:
    """No program can set a file's time of change. A fresh one proves nothing yet, and so equals no other stamp."""
    try:
        status = os.lstat(path)
    except OSError as error:
        return error.errno
    return object() if 0 <= time.time_ns() - status.st_ctime_ns < _TICK else (status.st_ino, status.st_ctime_ns)


class ShellScanner:
    """The scanner for a world that is not this machine, with one script for each question."""

    def __init__(self, world: World) -> None:
        self._world = world

    async def find(self, roots: Sequence[str]) -> Found:
        data = " -o ".join(f"-path '*/.git/{name}'" for name in _DATA)
        marks = r"""for p; do if [ "${p##*/}" = HEAD ]; then
        p=${p%/*}; [ -e "$p/refs" ] || [ -e "$p/commondir" ] || continue
        elif [ -L "$p" ] || [ ! -d "$p" ]; then printf 'p%s\0' "$p"; continue; fi; printf 'f%s\0' "$p"; done"""
        find = rf"find {shlex.join(roots)} \( {data} -o -path /proc \) -prune -o \( -name .git -o -name HEAD \)"
        script = f"type find >/dev/null && {{ {find} -exec sh -c {shlex.quote(marks)} sh {{}} + ; :; }}"
        rows = os.fsdecode(await query(self._world, script, sandboxed=False)).split("\0")
        return Found(*(frozenset(row[1:] for row in rows if row.startswith(kind)) for kind in "fp"))

    async def signature(self, paths: Sequence[str]) -> object:
        return await query(self._world, f"set -- {shlex.join(paths)}; {_SIGNATURE}", sandboxed=False)
