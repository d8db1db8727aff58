"""A sweep's `out` folder while it runs: one writer, and never two configs under one name."""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import msgspec

from dshconf.config import Tree
from dshconf.experiments import results
from dshconf.experiments.results import Manifest, Trial
from dshconf.experiments.sweep.variants import BuiltVariant, changes
from dshconf.util.errors import ConfigError

_SETTINGS = "settings"
_ADVICE = "Undo the change to go on with it, or give a new out=."


@attrs.define
class Ledger:
    """The manifest and rows of a running sweep, kept in step with its folder."""

    out: Path
    manifest: Manifest
    rows: dict[tuple[str, str, int], Trial]

    @classmethod
    @contextlib.contextmanager
    def open(cls, out: Path, command: Sequence[str], tasks: dict[str, str], trials: int) -> Iterator[Ledger]:
        """Nothing is written until `enrol`."""
        if out.exists() and not out.is_dir():
            raise ConfigError(f"out: {out} is not a folder")
        with _locked(out):
            resumed = (out / results.MANIFEST).exists() or (out / results.RESULTS).exists()
            old = results.read_manifest(out) if resumed else Manifest()
            rows = {row.key: row for row in results.read_trials(out)}
            # What has given no result yet may change freely, so that a wrong address or key can be put right.
            done = [row for row in rows.values() if row.status != "error"]
            for name in sorted({row.task for row in done}):
                if name in tasks and tasks[name] != old.tasks.get(name):
                    what = "its instruction, files, tests or task.toml differ"
                    raise ConfigError(f"task {name} has changed since {out} began: {what}.\n{_ADVICE}")
            if not done:
                old = Manifest()
            scored = {row.task for row in done}  # a task that this run leaves out keeps its results
            tasks = {name: digest for name, digest in old.tasks.items() if name in scored or name in tasks} | tasks
            rows = {key: row for key, row in rows.items() if done and row.task in tasks}
            trials = max([trials, *(row.trial for row in rows.values())])
            yield cls(out, msgspec.structs.replace(old, command=list(command), tasks=tasks, trials=trials), rows)

    def confirm(self, built: BuiltVariant) -> None:
        """Refuse a variant that does not belong with the stored ones."""
        new = built.variant
        for old in self.manifest.variants:
            if old.values.keys() != new.values.keys():
                was, now = (", ".join(variant.values) or "nothing" for variant in (old, new))
                raise ConfigError(f"the sweep has changed: {self.out} varies {was}, and this one {now}.\n{_ADVICE}")
            if old.name == new.name and old.config != new.config and self._has_results(old.name):
                stored = self._settings(old.config)
                keys = (
                    changes(msgspec.json.decode(stored.read_bytes(), type=Tree), built.settings)
                    if stored.exists()
                    else ""
                )
                raise ConfigError(f"the config has changed since {self.out} began: {keys or new.name}.\n{_ADVICE}")

    def enrol(self, variants: Sequence[BuiltVariant]) -> None:
        known = {variant.name: variant for variant in self.manifest.variants}
        for built in variants:
            results.replace_file(self._settings(built.variant.config), msgspec.json.encode(built.settings))
            known[built.variant.name] = built.variant
        self.manifest = msgspec.structs.replace(self.manifest, variants=list(known.values()))
        results.write_manifest(self.out, self.manifest)
        self.tidy()

    def is_done(self, key: tuple[str, str, int]) -> bool:
        return key in self.rows and self.rows[key].status != "error"

    def record(self, row: Trial) -> None:
        results.append_trial(self.out, row)
        self.rows[row.key] = row

    def tidy(self) -> None:
        """Leave one row a trial."""
        results.write_trials(self.out, self.rows.values())

    def spend(self, cost: float) -> None:
        with (self.out / results.SPENT).open("a") as file:
            file.write(f"{cost:.12f}\n")

    def score(self, variant: str) -> tuple[float, float]:
        """The mean over tasks of its reward, and the mean cost of a trial. NaN where nothing was scored."""
        rewards: dict[str, list[float]] = {}
        costs = []
        for row in self.rows.values():
            if row.variant == variant and row.reward is not None:
                rewards.setdefault(row.task, []).append(row.reward)
                costs.append(row.cost or 0.0)
        return _mean([*map(_mean, rewards.values())]), _mean(costs)

    def _has_results(self, variant: str) -> bool:
        return any(row.variant == variant and row.status != "error" for row in self.rows.values())

    def _settings(self, digest: str) -> Path:
        return self.out / _SETTINGS / f"{Path(digest).name}.json"


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values) if values else math.nan


@contextlib.contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The folders made for a sweep that is then refused are removed again."""
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    out.mkdir(parents=True, exist_ok=True)
    fd = os.open(out, os.O_RDONLY)
    try:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"out: another sweep is running in {out}") from None
        yield
    finally:
        os.close(fd)
        with contextlib.suppress(OSError):
            for folder in made:
                folder.rmdir()
