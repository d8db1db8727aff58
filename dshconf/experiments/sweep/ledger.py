"""A sweep's `out` folder while it runs: one writer, and never two configs under one name."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import msgspec

from dshconf.experiments import results
from dshconf.experiments.results import Manifest, Trial, Variant
from dshconf.experiments.sweep.upgrade import built_in
from dshconf.experiments.sweep.variants import BuiltVariant, short_hash
from dshconf.experiments.tasks.task import Task
from dshconf.session.store import InUse, lock
from dshconf.util.errors import ConfigError
from dshconf.util.home import private_folder
from dshconf.util.text import sendable
from dshconf.util.threads import in_disk_thread

ADVICE = "Undo the change to go on with it, or give a new out=."
_RESCORE = "If only its tests have changed, `dshconf rescore` applies them to the stored trials."


@attrs.define
class Ledger:
    """The manifest and rows of a running sweep, kept in step with its folder."""

    out: Path
    manifest: Manifest
    rows: dict[tuple[str, str, int], Trial]
    last_command: Sequence[str] = ()  # of the run before this one

    @classmethod
    @contextlib.contextmanager
    def open(cls, out: Path, command: Sequence[str], picked: Sequence[Task], trials: int) -> Iterator[Ledger]:
        """Nothing is written until `enrol`."""
        tasks = {task.name: task.digest() for task in picked}
        if (out / results.JOURNAL).exists():
            raise ConfigError(f"out: {out} holds a tune; give the sweep a folder of its own")
        results.check_out(out)
        with _locked(out):
            resumed = (out / results.MANIFEST).exists() or (out / results.RESULTS).exists()
            old = results.read_manifest(out) if resumed else Manifest()
            rows = {row.key: row for row in results.read_trials(out)}
            # What has given no result yet may change freely, so that a wrong address or key can be put right.
            done = [row for row in rows.values() if row.status != "error"]
            for name in sorted({row.task for row in done}):
                if name in tasks and tasks[name] != old.tasks.get(name):
                    what = "its instruction, files, tests or task.toml differ"
                    raise ConfigError(f"task {name} has changed since {out} began: {what}.\n{ADVICE} {_RESCORE}")
            if not done:
                old = Manifest()
            scored = {row.task for row in done}  # a task that this run leaves out keeps its results
            tasks = {name: digest for name, digest in old.tasks.items() if name in scored or name in tasks} | tasks
            rows = {key: row for key, row in rows.items() if done and row.task in tasks}
            trials = max([trials, *(row.trial for row in rows.values())])
            starts = old.starts | {task.name: start_of(task) for task in picked}
            manifest = msgspec.structs.replace(
                old, command=list(command), folder=sendable(os.getcwd()), tasks=tasks, starts=starts, trials=trials
            )
            written = dict.fromkeys(old.model_written, True) | {task.name: task.model_written for task in picked}
            manifest = msgspec.structs.replace(manifest, model_written=[name for name in tasks if written.get(name)])
            yield cls(out, manifest, rows, old.command)

    @classmethod
    @contextlib.contextmanager
    def reopen(cls, out: Path) -> Iterator[Ledger]:
        """A stored sweep as it is."""
        results.read_manifest(out)
        with _locked(out):
            yield cls(out, results.read_manifest(out), {row.key: row for row in results.read_trials(out)})

    def changed(self, new: Variant) -> Variant | None:
        """The stored variant of this name, if it has results and another config. Refuses one with other keys."""
        for old in self.manifest.variants:
            if old.values.keys() != new.values.keys():
                was, now = (", ".join(variant.values) or "nothing" for variant in (old, new))
                raise ConfigError(f"the sweep has changed: {self.out} varies {was}, and this one {now}.\n{ADVICE}")
            if old.name == new.name and old.config != new.config and self._has_results(old.name):
                return old
        return None

    def enrol(self, variants: Sequence[BuiltVariant], labels: Mapping[str, str]) -> None:
        known = {variant.name: variant for variant in self.manifest.variants}
        built_in().store(self.out)
        for built in variants:
            settings = msgspec.json.encode(built.settings)
            results.replace_file(results.settings_path(self.out, built.variant.config), settings)
            label = labels.get(built.name, known.get(built.name, built.variant).label)
            known[built.name] = msgspec.structs.replace(built.variant, label=label)
        self.update(variants=list(known.values()))
        self.vouch()
        self.tidy()

    def vouch(self) -> None:
        """Note, outside `out`, that the manifest's command is this user's own."""
        _receipt(self.manifest).touch()

    def update(self, **fields: Any) -> None:
        """Store the manifest with these fields changed."""
        self.manifest = msgspec.structs.replace(self.manifest, **fields)
        results.write_manifest(self.out, self.manifest)

    def mark_model_labelled(self, metrics: set[str]) -> None:
        if not metrics.issubset(self.manifest.model_labelled):
            self.update(model_labelled=sorted(metrics.union(self.manifest.model_labelled)))

    def is_done(self, key: tuple[str, str, int]) -> bool:
        return key in self.rows and self.rows[key].status != "error"

    async def record(self, row: Trial) -> None:
        """Other trials go on while the disk takes the row. Cancelling waits for that."""
        stored = in_disk_thread(lambda: results.append_trial(self.out, row))
        try:
            await asyncio.shield(stored)
        finally:
            await stored
            self.rows[row.key] = row

    def tidy(self) -> None:
        """Leave one row a trial."""
        results.write_trials(self.out, self.rows.values())

    def spend(self, cost: float) -> None:
        with open(f"{self.out}/{results.SPENT}", "ab", buffering=0) as file:
            file.write(b"%.12f\n" % cost)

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


def ran_here(manifest: Manifest) -> bool:
    """Whether this user gave its command. Someone else's could name any code."""
    return _receipt(manifest).exists()


def _receipt(manifest: Manifest) -> Path:
    facts = [manifest.command, manifest.folder, [variant.values for variant in manifest.variants]]
    return private_folder("sweep-commands") / hashlib.sha256(msgspec.json.encode(facts)).hexdigest()


def start_of(task: Task) -> str:
    """A hash of what an agent is given, without what scores it."""
    return short_hash(
        msgspec.json.encode([task.instruction, task.hash_of("workspace"), task.commit, task.agent_seconds])
    )


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values) if values else math.nan


@contextlib.contextmanager
def making(folder: Path, mode: int = 0o777) -> Iterator[None]:
    """The folders made for a sweep that is then refused are removed again."""
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    if not (nearest := made[-1].parent if made else folder).is_dir():
        raise ConfigError(f"out: {nearest} is not a folder")
    folder.mkdir(mode, parents=True, exist_ok=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            for each in made:
                each.rmdir()


@contextlib.contextmanager
def _locked(out: Path) -> Iterator[None]:
    with making(out, 0o700):
        fd = os.open(out, os.O_RDONLY)
        try:
            try:
                lock(fd, out)
            except InUse:
                raise ConfigError(f"out: another sweep is running in {out}") from None
            yield
        finally:
            os.close(fd)
