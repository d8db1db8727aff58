"""A sweep's progress on stderr: one live line on a terminal, and a line now and then anywhere else."""

from __future__ import annotations

import datetime
import shutil
import sys
import time

import attrs

from dshconf.experiments.results import Trial
from dshconf.util.text import printable

_BAR = 16


@attrs.define
class Display:
    total: int = 0
    done: int = 0
    passed: int = 0
    errors: int = 0
    cost: float = 0.0
    _ran: int = 0  # in this run, which is what the time left is judged by
    _started: float = 0.0
    _drawn: float = 0.0
    _live: bool = attrs.Factory(lambda: sys.stderr.isatty())

    def begin(self, trials: int) -> None:
        self.total += trials
        self._started = self._started or time.monotonic()

    def count(self, row: Trial, fresh: bool = True) -> None:
        self.done += 1
        self.passed += (row.reward or 0) >= 1
        self.errors += row.status == "error"
        self._ran += fresh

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
        parts = [f"{self.done}/{self.total} done", f"{self.passed} passed"]
        parts += [f"{self.errors} not scored"] if self.errors else []
        parts += [f"${self.cost:.{2 if self.cost >= 1 else 4}f}"] if self.cost else []
        if running and self._ran:
            left = (time.monotonic() - self._started) / self._ran * (self.total - self.done)
            parts.append(f"{datetime.timedelta(seconds=round(left))} left")
        return ", ".join(parts)
