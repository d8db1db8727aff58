"""A sweep's diffs as predictions for the `swebench` package."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import msgspec

from dshconf.experiments.results import Manifest, Trial, diff_path, replace_file

PREDICTIONS = "predictions"


def write_predictions(out: Path, manifest: Manifest, rows: Iterable[Trial]) -> None:
    """A file for each variant and trial, since one may hold an instance only once. Errors are left out."""
    numbers = {variant.name: number for number, variant in enumerate(manifest.variants, 1)}
    files: dict[str, list[dict[str, str]]] = {}
    for row in sorted(rows, key=lambda row: row.key):
        if row.status != "error" and (diff := diff_path(out, row.session)).is_file():
            name = f"variant-{numbers[row.variant]}-trial-{row.trial}"
            patch = diff.read_bytes().decode(errors="replace")
            prediction = {"instance_id": row.task, "model_name_or_path": f"dshconf-{name}", "model_patch": patch}
            files.setdefault(name, []).append(prediction)
    for name, predictions in files.items():
        replace_file(out / PREDICTIONS / f"{name}.jsonl", msgspec.json.Encoder().encode_lines(predictions))
