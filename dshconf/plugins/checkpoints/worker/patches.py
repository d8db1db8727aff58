"""Changes as unified diffs."""

from __future__ import annotations

import stat
import subprocess

from dshconf.plugins.checkpoints.worker.changes import Change
from dshconf.plugins.checkpoints.worker.objects import ABSENT, LARGEST_COMPARED, SKIPPED, Entry, Repository

_LONGEST = 200_000  # bytes of one patch


def patch(repository: Repository, git: str, old: Entry, new: Entry) -> str:
    """The hunks from one version of a file to another, or one line that says why there are none."""
    entries = [entry for entry in (old, new) if entry != ABSENT]
    if any(
        mode == SKIPPED[0] or stat.S_ISDIR(mode) or not 0 < repository.size(key) < LARGEST_COMPARED
        for mode, key in entries
    ):
        return "(not compared: too large, or not stored)\n"
    keys = [(entry[1] or repository.put(b"blob", b"")).hex() for entry in (old, new)]
    done = subprocess.run(
        [git, "--no-replace-objects", "diff", *keys],
        cwd=repository.path,
        env=repository.env,
        capture_output=True,
        check=False,
    )
    head, mark, hunks = done.stdout.partition(b"\n@@")
    if not mark:
        return "(binary)\n" if b"\nBinary" in head else f"(mode {old[0]:o} to {new[0]:o})\n" * (len(entries) == 2)
    return f"@@{hunks[:_LONGEST].decode(errors='replace')}" + "\n(cut off)\n" * (len(hunks) > _LONGEST)


def runs(history: list[Change]) -> list[tuple[Entry, Entry]]:
    """A path's changes, joined wherever nobody else came between two of them."""
    joined: list[tuple[Entry, Entry]] = []
    for change in history:
        start = joined.pop()[0] if joined and joined[-1][1] == change.old else change.old
        if start != change.new:
            joined.append((start, change.new))
    return joined
