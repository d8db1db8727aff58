"""The `.env` files of a workspace and its repository, read again whenever they change."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
import shlex
import stat
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from dshconf.session.config import WORKTREES
from dshconf.util.threads import in_daemon_thread
from dshconf.world.base import OtherMachine, World, query
from dshconf.world.repository import starting_folders, top_folder
from dshconf.world.sandbox.layout import inside

_LARGEST_FILE = 1_000_000  # bytes that are read of each
_MOST_FOLDERS = 50_000  # the nearest to the top
_FEW_FOLDERS = 1000  # so many are checked without leaving the event loop
# Prints the exported variables, then the path and content of each file. Only a long or binary one costs processes.
# As on this machine, the folders above the outermost root are looked at up to a `.git`, but not their other subfolders.
_LIST = rf"""local file text top=$folder; export -p; printf '\0'
while [[ $top == */* && ! -e $top/.git ]]; do top=${{top%/*}}; done
{{ find "${{roots[@]}}" "${{skipped[@]}}" -prune -o "${{wanted[@]}}" -print0
  while [[ $folder != "$top" && -e $top/.git ]]; do
    folder=${{folder%/*}}; find "$folder/." -maxdepth 1 "${{wanted[@]}}" -print0
  done
}} | while IFS= read -rd '' file; do
  [[ -f $file ]] || continue
  printf '%s\0' "$file"; text=
  if IFS= read -rd '' -n 30000 text <"$file"; then head -c {_LARGEST_FILE} "$file" | tr -d '\0'
  else printf %s "$text"; fi
  printf '\0'
done; :"""

_Stamp = tuple[int, int, int] | None


async def finder(
    world: World, patterns: Sequence[str], skipped: Sequence[str], more: Sequence[str] = ()
) -> LocalFiles | RemoteFiles:
    """It searches the workspace and then all else of the project: its repository, or what holds its worktree."""
    top = await top_folder(world)
    holder, in_worktree, _ = top.partition(f"/{WORKTREES}/")
    skipped = [*skipped, WORKTREES] if in_worktree else skipped
    outer = [holder, (await starting_folders(world, top))[-1]] if in_worktree else []
    roots = [*dict.fromkeys([world.workspace, *[await world.resolve(path) for path in more], top, *outer])]
    if isinstance(world, OtherMachine):
        return RemoteFiles(world, patterns, skipped, roots)
    return LocalFiles(roots, patterns, skipped)


class LocalFiles:
    """Lists a folder again only when its stamp has changed, so a look costs one `stat` for each folder."""

    def __init__(self, roots: Sequence[str], patterns: Sequence[str], skipped: Sequence[str]) -> None:
        self._roots, self._skipped = roots, set(skipped)
        self._wanted = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
        self._folders: dict[str, _Stamp] = {}
        self._files: dict[str, _Stamp] = {}
        self._above: set[str] = set()  # the roots, up to a `.git`; their other subfolders are not entered
        self._read: list[tuple[str, bytes]] = []  # kept here, so that a cancelled look loses nothing
        self._looking = threading.Lock()

    async def changed(self) -> tuple[dict[str, str], list[tuple[str, bytes]]]:
        """No variables, and the path and content of each file that is new or has changed."""
        if 0 < len(self._folders) < _FEW_FOLDERS:
            self._look()
        else:
            await in_daemon_thread(self._look)
        files, self._read = self._read, []
        return {}, files

    def _look(self) -> None:
        with self._looking:
            if not self._folders:
                chain = [self._roots[-1], *map(str, Path(self._roots[-1]).parents)]
                top = next((index for index, path in enumerate(chain) if os.path.exists(f"{path}/.git")), 0)
                self._above, self._folders = set(chain[1 : top + 1]), dict.fromkeys([*self._roots, *chain[: top + 1]])
            waiting = deque(self._folders)
            while waiting:
                folder = waiting.popleft()
                if (stamp := _stamp(folder, stat.S_IFDIR, old := self._folders[folder])) is None or stamp != old:
                    self._folders[folder] = stamp
                    waiting += self._list(folder)
            for path, old in self._files.items():
                if (stamp := _stamp(path, stat.S_IFREG, old)) is None or stamp != old:
                    self._files[path] = stamp
                    with contextlib.suppress(OSError):
                        if os.path.isfile(path):
                            with open(path, "rb") as file:
                                self._read.append((path, file.read(_LARGEST_FILE)))

    def _list(self, folder: str) -> list[str]:
        """Note its files, and return the subfolders that are new."""
        new = []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        if self._wanted.match(entry.name):
                            self._files.setdefault(entry.path, None)
                    elif entry.name not in self._skipped and entry.path not in self._folders:
                        new.append(entry.path)
        except OSError:
            del self._folders[folder]
        has_reserve = len(self._roots) > 1 and inside(folder, self._roots[0])  # the rest cannot crowd the workspace out
        room = 0 if folder in self._above else _MOST_FOLDERS * (1 + has_reserve) - len(self._folders)
        new = new[: max(room, 0)]
        self._folders.update(dict.fromkeys(new))
        return new


def _stamp(path: str, kind: int, old: _Stamp) -> _Stamp:
    """None if it is gone, or changed so lately that the file system's clock might not show another change."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    if (stamp := (status.st_ino, status.st_size, status.st_ctime_ns)) == old:
        return stamp
    tick = 0.02 if status.st_ctime_ns % 10**9 else 2
    if stat.S_IFMT(status.st_mode) != kind or abs(time.time() - status.st_ctime) < tick:
        return None
    return stamp


def any_of(patterns: Sequence[str], test: str = "-name") -> str:
    """An expression for `find`."""
    return shlex.join(["(", "-false", *(word for pattern in patterns for word in ("-o", test, pattern)), ")"])


class RemoteFiles:
    """Asks a world that is not this machine, with one round trip for each look."""

    def __init__(self, world: World, patterns: Sequence[str], skipped: Sequence[str], roots: Sequence[str]) -> None:
        given = f"folder={shlex.quote(roots[-1])} roots=({shlex.join(f'{root}/.' for root in roots)})"
        given += f" skipped=({any_of(skipped)}) wanted=({any_of(patterns)})"
        self._world, self._script = world, f"local {given}; {_LIST}"
        self._exports, self._seen = b"", set[bytes]()

    async def changed(self) -> tuple[dict[str, str], list[tuple[str, bytes]]]:
        """The world's variables if they have changed, and the path and content of each file that is new or has."""
        exports, *parts = (await query(self._world, self._script)).split(b"\0")
        listed = await query(self._world, "env -0; :") if exports != self._exports else b""
        pairs = (line.partition("=") for line in listed.decode(errors="replace").split("\0") if line)
        files = [(os.fsdecode(path), data) for path, data in zip(parts[::2], parts[1::2], strict=False)]
        files = [(path, data) for path, data in files if data not in self._seen]
        self._exports = exports
        self._seen.update(data for _, data in files)
        return {name: value for name, _, value in pairs}, files
