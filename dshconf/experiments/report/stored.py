"""The rows to report on: those of one sweep, or of two on the tasks that they share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
from msgspec.structs import replace

from dshconf.experiments import results
from dshconf.experiments.results import Adaptive, Manifest, Trial, Variant, shortened
from dshconf.experiments.sweep.stored_command import masked_settings
from dshconf.experiments.tags.store import Taggers, Tags, extend, tag_trials
from dshconf.util.errors import ConfigError
from dshconf.util.text import first_few

_LISTED = 12


@attrs.frozen
class StoredSweep:
    """What a report is made from."""

    title: str
    manifest: Manifest
    trials: Sequence[Trial]
    spent: float
    folders: dict[str, Path]  # by variant, the `out` that holds its logs
    baselines: dict[str, str | None] = attrs.Factory(dict)  # by variant, where that is not the first one
    differences: list[str] = attrs.Factory(list)  # between two sweeps
    tags: Tags = attrs.Factory(dict)


def read(out: Path, taggers: Taggers | None = None) -> StoredSweep:
    manifest, trials = results.read_manifest(out), results.read_trials(out)
    folders = dict.fromkeys((trial.variant for trial in trials), out)
    tags = tag_trials(out, trials, taggers)
    return StoredSweep(out.resolve().name, manifest, trials, results.read_spent(out), folders, tags=tags)


def read_one_or_both(outs: Sequence[Path], taggers: Taggers | None = None) -> tuple[StoredSweep, Path]:
    """Also the folder for the report, which for two sweeps lies inside the second."""
    if len(outs) == 1:
        return read(outs[0], taggers), outs[0]
    return read_both(outs[0], outs[1], taggers), outs[1] / f"against-{outs[0].resolve().name}"


def read_both(first: Path, second: Path, taggers: Taggers | None = None) -> StoredSweep:
    """A variant of the second is compared with its namesake in the first, or else with the first's baseline."""
    outs = first.resolve(), second.resolve()
    old, new = sweeps = read(first, taggers), read(second, taggers)
    if outs[0] == outs[1]:
        raise ConfigError(f"both sweeps are {first}")
    titles = [each.title for each in sweeps]
    if old.title == new.title:
        titles = [os.path.relpath(out, os.path.commonpath(outs)) for out in outs]
    tasks = {name: digest for name, digest in old.manifest.tasks.items() if new.manifest.tasks.get(name) == digest}
    differences = [*_task_differences(old.manifest.tasks, new.manifest.tasks, titles)]
    if not (tasks and old.manifest.variants):
        raise ConfigError(" ".join([f"{first} and {second} have no task in common.", *differences]))

    variants, trials, folders = [], [], dict[str, Path]()
    for title, out, sweep in zip(titles, outs, sweeps, strict=True):
        for variant in sweep.manifest.variants:
            label = f"{title}: {variant.title}" if len(sweep.manifest.variants) > 1 or variant.label else title
            variants.append(replace(variant, name=f"{title}: {variant.name}", values={}, label=label))
        trials += [replace(row, variant=f"{title}: {row.variant}") for row in sweep.trials if row.task in tasks]
        folders |= {f"{title}: {name}": out for name in sweep.folders}
    namesakes = {variant.name: variant for variant in old.manifest.variants}
    baselines: dict[str, str | None] = dict.fromkeys(f"{titles[0]}: {name}" for name in namesakes)
    changes: dict[str, None] = {}
    for variant in new.manifest.variants:
        before = namesakes.get(variant.name, old.manifest.variants[0])
        baselines[f"{titles[1]}: {variant.name}"] = f"{titles[0]}: {before.name}"
        changes |= dict.fromkeys(_setting_differences(outs, before, variant))
    changes |= dict.fromkeys(_version_differences(old, new))
    settings = first_few(list(changes), _LISTED) or ["The settings are the same."]
    manifest = Manifest(tasks=tasks, trials=min(each.manifest.trials for each in sweeps), variants=variants)
    manifest = replace(manifest, model_written=[name for name in new.manifest.model_written if name in tasks])
    if adaptive := {
        title: each.manifest.adaptive for title, each in zip(titles, sweeps, strict=True) if each.manifest.adaptive
    }:
        dropped = {
            f"{title}: {name}": replace(drop, leader=f"{title}: {drop.leader}")
            for title, each in adaptive.items()
            for name, drop in each.dropped.items()
        }
        manifest = replace(manifest, adaptive=Adaptive(plan="", dropped=dropped))
    tags = {**new.tags, **old.tags}
    for name in old.tags.keys() & new.tags.keys():
        if old.tags[name].question == new.tags[name].question:
            extend(tags[name], new.tags[name])
    return StoredSweep(
        " against ".join(titles[::-1]), manifest, trials, 0.0, folders, baselines, settings + differences, tags
    )


def _task_differences(old: dict[str, str], new: dict[str, str], titles: Sequence[str]) -> Iterator[str]:
    groups = {
        "their content differs": [name for name in old if name in new and old[name] != new[name]],
        f"only {titles[0]} has them": [name for name in old if name not in new],
        f"only {titles[1]} has them": [name for name in new if name not in old],
    }
    return (
        f"Tasks left out, as {why}: {', '.join(first_few(names, _LISTED))}." for why, names in groups.items() if names
    )


def _setting_differences(outs: Sequence[Path], *variants: Variant) -> Iterator[str]:
    old, new = (results.read_settings(out, each.config) for out, each in zip(outs, variants, strict=True))
    if old is None or new is None:
        if variants[0].config != variants[1].config:
            yield "The configs differ, and their settings are not stored."
        return
    old, new = masked_settings(old), masked_settings(new)
    for key in sorted(old | new, key=lambda key: (key not in old or key not in new, key)):
        if (key in old, old.get(key)) != (key in new, new.get(key)):
            was, now = (shortened(results.spelled(side[key])) if key in side else "(unset)" for side in (old, new))
            yield f"{key}: {was} → {now}"


def _version_differences(*sweeps: StoredSweep) -> Iterator[str]:
    old, new = ({k: v for row in s.trials for k, v in row.fingerprint.get("versions", {}).items()} for s in sweeps)
    return (f"version of {name}: {old[name]} → {new[name]}" for name in old if new.get(name, old[name]) != old[name])
