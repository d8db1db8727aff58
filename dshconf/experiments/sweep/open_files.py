"""How many trials the limit on open files allows at once."""

from __future__ import annotations

import contextlib
import os
import resource
from collections.abc import Callable

_PER_TRIAL = 16
_RESERVED = 64  # for results, imports, and the threads that copy files and run git


def fit_concurrency(wanted: int, say: Callable[[str], None]) -> int:
    """Raise the soft limit as far as needed and allowed. Returns the concurrency that fits, and says if it is lower."""
    others = _RESERVED
    with contextlib.suppress(OSError):
        others += len(os.listdir("/dev/fd"))
    needed, (soft, hard) = others + wanted * _PER_TRIAL, resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard))
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit < 0 or (fitting := max((limit - others) // _PER_TRIAL, 1)) >= wanted:
        return wanted
    say(
        f"Running {fitting} at once, as this process may open only {limit:,} files. "
        f"concurrency={wanted} needs a hard limit (ulimit -Hn) of {needed:,}."
    )
    return fitting
