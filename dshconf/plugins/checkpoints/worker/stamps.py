"""A second process for a large scan. It checks the folders' files from the last backwards, until it meets the scan."""

from __future__ import annotations

import contextlib
import mmap
import operator
import os
import signal
from collections.abc import Callable, Iterator

Stamp = tuple[int, ...]
stamp_of: Callable[[os.stat_result], Stamp] = operator.attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")
_FEWEST = 5000  # files; with fewer, a fork costs more than it saves
_UNCHANGED, _REACHED = 1, 2


@contextlib.contextmanager
def checking_in_parallel(folders: dict[str, dict[str, Stamp]]) -> Iterator[Callable[[str], bool]]:
    """Tells whether a folder's files have been found to match their stamps. It never waits: no news is a no."""
    if sum(map(len, folders.values())) < _FEWEST:
        yield lambda path: False
        return
    places = {path: place for place, path in enumerate(folders)}

    def unchanged(path: str) -> bool:
        if (place := places.get(path)) is None:
            return False
        verdict, board[place] = board[place], _REACHED
        return verdict == _UNCHANGED

    with mmap.mmap(-1, len(folders)) as board:
        if not (pid := os.fork()):
            try:
                _check_backwards(folders, board)
            finally:
                os._exit(0)
        try:
            yield unchanged
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _check_backwards(folders: dict[str, dict[str, Stamp]], board: mmap.mmap) -> None:
    for place, (path, files) in reversed(list(enumerate(folders.items()))):
        if board[place] == _REACHED:
            return
        with contextlib.suppress(OSError):
            os.chdir(path)
            if list(map(stamp_of, map(os.lstat, files))) == list(files.values()):
                board[place] = _UNCHANGED
