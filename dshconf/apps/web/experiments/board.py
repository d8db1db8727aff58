"""A sweep's folder as it is now, whichever process writes it."""

from __future__ import annotations

import collections
import functools
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import attrs

from dshconf.experiments import results
from dshconf.experiments.results import PENDING, Manifest, Trial
from dshconf.experiments.sweep.attempts import ATTEMPTS, AttemptRecord, parse_attempts

Key = tuple[str, str, int]
Stamps = tuple[tuple[int, int], ...]
K = TypeVar("K")
V = TypeVar("V")


@attrs.frozen
class Count:
    """How many trials have each outcome. One with an error is not done."""

    planned: int = 0
    done: int = 0
    passed: int = 0
    errors: int = 0

    @property
    def left(self) -> int:
        return max(self.planned - self.done - self.errors, 0)

    def __add__(self, other: Count) -> Count:
        return Count(*map(sum, zip(attrs.astuple(self), attrs.astuple(other), strict=True)))


@attrs.frozen
class TrialLabel:
    """Which trial a session is, and how it came out."""

    key: Key
    variant: str  # its title
    row: Trial | None  # None while it runs, and for an attempt that was cut short or repeated
    has_ended: bool

    @property
    def outcome(self) -> str:
        return outcome_of(self.row) if self.row else "superseded" if self.has_ended else "open"


@attrs.frozen
class SweepState:
    """A sweep's plan, rows and attempts."""

    manifest: Manifest
    rows: dict[Key, Trial]
    attempts: dict[str, AttemptRecord]  # by session

    @classmethod
    def read(cls, out: Path) -> SweepState:
        return _reader(out)(_stamps(out))

    @functools.cached_property
    def titles(self) -> dict[str, str]:
        return {variant.name: variant.title for variant in self.manifest.variants}

    @functools.cached_property
    def counts(self) -> dict[str, Count]:
        """By variant."""
        manifest, found = self.manifest, collections.Counter((r.variant, outcome_of(r)) for r in self.rows.values())
        each, dropped = len(manifest.tasks) * manifest.trials, manifest.adaptive.dropped if manifest.adaptive else {}
        counts = {}
        for name in self.titles:
            done, errors = sum(found[name, kind] for kind in ("passed", "failed", "unscored")), found[name, "error"]
            planned = dropped[name].after if name in dropped else each
            counts[name] = Count(max(planned, done + errors), done, found[name, "passed"], errors)
        return counts

    @functools.cached_property
    def rows_by_task(self) -> collections.Counter[str]:
        """How many of each task's planned trials have a row."""
        titles, most = self.titles, self.manifest.trials
        return collections.Counter(task for variant, task, number in self.rows if variant in titles and number <= most)

    @functools.cached_property
    def sessions(self) -> dict[str, Key]:
        """The trial of each log, the newest last."""
        marked = {session: mark.key for session, mark in self.attempts.items()}
        unmarked = {row.session: key for key, row in self.rows.items() if row.session and row.session not in marked}
        return unmarked | marked

    @functools.cached_property
    def last_run(self) -> list[AttemptRecord]:
        newest = next(reversed(self.attempts.values()), None)
        return [mark for mark in self.attempts.values() if newest and mark.run == newest.run]

    @functools.cached_property
    def unended(self) -> dict[Key, str]:
        """The sessions that are under way, if the sweep is."""
        return {mark.key: mark.session for mark in self.last_run if not mark.ended}

    @functools.cached_property
    def _ended(self) -> set[Key]:
        return {mark.key for mark in self.last_run} - self.unended.keys()

    @property
    def trials_left(self) -> int:
        """Those of the run that is under way, which tries the errors of earlier runs again."""
        again = sum(row.status == "error" and key not in self._ended for key, row in self.rows.items())
        return sum(count.left for count in self.counts.values()) + again

    def seconds_for(self, trials: float) -> float | None:
        """At the pace of the run that is under way."""
        return (
            (time.time() - self.last_run[0].run) / len(self._ended) * trials if self._ended and self.unended else None
        )

    def label(self, session: str) -> TrialLabel | None:
        if not (key := self.sessions.get(session)):
            return None
        row = row if (row := self.rows.get(key)) and row.session == session else None
        return TrialLabel(key, self.titles.get(key[0], key[0]), row, self.unended.get(key) != session)


def outcome_of(row: Trial) -> str:
    if row.status == "error" or row.scoring == PENDING:
        return "error"
    return "unscored" if row.reward is None else "passed" if row.passed else "failed"


def count_of(out: Path) -> Count:
    """All of a sweep's trials. A list of many sweeps keeps only these."""
    return _count(out, _stamps(out))


def _stamps(out: Path) -> Stamps:
    paths = (out / name for name in (results.MANIFEST, results.RESULTS, ATTEMPTS))
    return tuple(((status := path.stat()).st_mtime_ns, status.st_size) if path.exists() else (0, 0) for path in paths)


@attrs.define
class _GrowingFile(Generic[K, V]):
    """A file of records, in which only the new lines are parsed as long as the earlier ones stay as they were."""

    path: Path
    parse: Callable[[bytes, int], dict[K, V]]  # from that byte on
    _seen: tuple[int, int, dict[K, V]] = attrs.Factory(lambda: (0, 0, {}))  # bytes, their checksum and their records

    def read(self) -> dict[K, V]:
        data = results.read_rows(self.path)
        (start, checksum, records), end, view = self._seen, data.rfind(b"\n") + 1, memoryview(data)
        if zlib.crc32(view[:start]) != checksum:
            start, checksum, records = 0, 0, {}
        records = records | self.parse(data, start)
        self._seen = end, zlib.crc32(view[start:end], checksum), records
        return records


@functools.lru_cache(maxsize=4)
def _reader(out: Path) -> Callable[[Stamps], SweepState]:
    attempts = _GrowingFile(out / ATTEMPTS, lambda data, start: parse_attempts(data[start:]))
    rows = _GrowingFile(path := out / results.RESULTS, lambda data, start: results.parse_trials(data, path, start))

    @functools.lru_cache(maxsize=1)
    def read(_: Stamps) -> SweepState:
        marks = attempts.read()
        return SweepState(results.read_manifest(out), rows.read(), marks)

    return read


@functools.lru_cache(maxsize=4096)
def _count(out: Path, stamps: Stamps) -> Count:
    return sum(_reader(out)(stamps).counts.values(), Count())
