"""Sweeps' folders made from given rewards, with no trial run."""

import json
import re

from dshconf.experiments import results
from dshconf.experiments.results import Manifest, Trial, Variant


def store(out, rewards, settings=None, digests=None, **fields):
    """`rewards` holds a list by variant and task. Each of `fields` is a function of the variant, task and trial."""
    rows = [
        Trial(
            variant=name, task=task, trial=number, status="error" if reward is None else "completed", reward=reward,
            **{field: value(name, task, number) for field, value in fields.items()},
        )
        for name, cells in rewards.items()
        for task, cell in cells.items()
        for number, reward in enumerate(cell, 1)
    ]  # fmt: skip
    variants = [Variant(name=name, values=dict(re.findall(r"(\S+?)=(\S+)", name)), config="c") for name in rewards]
    tasks = {row.task: "" for row in rows} | (digests or {})
    results.write_manifest(out, Manifest(tasks=tasks, variants=variants, trials=max(row.trial for row in rows)))
    results.write_trials(out, rows)
    results.replace_file(results.settings_path(out, "c"), json.dumps(settings or {}).encode())
    return out


def tasks(*cell, count=8):
    return {f"task-{number}": cell for number in range(count)}
