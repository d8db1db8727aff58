"""How far a sweep has got."""

from __future__ import annotations

import datetime
import shutil
import sys
import time

import attrs

from dshconf.experiments.results import PENDING, Trial
from dshconf.util.text import printable

_BAR = 16


@attrs.define
class Progress:
    """A sweep's running counts, which any thread may read. A front end extends it to show them."""

    total: int = 0
    done: int = 0
    passed: int = 0
    errors: int = 0
    cost: float = 0.0
    _ran: int = 0  # in this run, which is what the time left is judged by
    _started: float = 0.0

    @property
    def seconds_left(self) -> float | None:
        return (time.monotonic() - self._started) / self._ran * (self.total - self.done) if self._ran else None

    def begin(self, trials: int) -> None:
        self.total += trials
        self._started = self._started or time.monotonic()

    def count(self, row: Trial, fresh: bool = True) -> None:
        self.done += 1
        self.passed += row.passed
        self.errors += row.status == "error" or row.scoring == PENDING
        self._ran += fresh

    def say(self, text: str) -> None:
        """A notice or a warning for the user."""

    def draw(self) -> None:
        """Called a few times a second while trials run."""

    def close(self) -> None:
        """Called once the last trial has ended."""


@attrs.define
class TerminalProgress(Progress):
    """Progress on stderr: one live line on a terminal, and a line now and then anywhere else."""

    outcomes: bool = True  # whether to say how many passed
    _drawn: float = 0.0
    _live: bool = attrs.Factory(lambda: sys.stderr.isatty())

    def say(self, text: str) -> None:
        print("\r\x1b[K" * self._live + printable(text), file=sys.stderr, flush=True)
        self._drawn *= not self._live

    def draw(self) -> None:
        if (now := time.monotonic()) - self._drawn < (0.1 if self._live else 10):
            return
        self._drawn = now
        if self._live:
            full = _BAR * self.done // max(self.total, 1)
            line = f"[{'#' * full:-<{_BAR}}] {self._line()}"[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            self.say(self._line())

    def close(self) -> None:
        self.say(self._line(running=False))

    def _line(self, running: bool = True) -> str:
        parts = [f"{self.done}/{self.total} done"]
        parts += [f"{self.passed} passed"] if self.outcomes else []
        parts += [f"{self.errors} not scored"] if self.errors else []
        parts += [f"${self.cost:.{2 if self.cost >= 1 else 4}f}"] if self.cost else []
        if running and (left := self.seconds_left) is not None:
            parts.append(f"{datetime.timedelta(seconds=round(left))} left")
        return ", ".join(parts)
