"""results.csv."""

from __future__ import annotations

import csv
import io

from dshconf.experiments.report.summary import Summary
from dshconf.session.events import Usage
from dshconf.util.text import printable

_FIELDS = ("variant", "task", "trial", "status", "reward", "session", "steps", "cost", "seconds", "tool_errors")
_HASHES = ("config", "prompt", "tools")


def as_csv(summary: Summary) -> str:
    text = io.StringIO()
    writer, tokens = csv.writer(text), Usage.__struct_fields__
    header = [*_FIELDS, "attempts", "error", *(f"{name}_tokens" for name in tokens)]
    writer.writerow([*header, *(f"{name}_hash" for name in _HASHES), *(_cell(f"key:{key}") for key in summary.keys)])
    for standing in summary.standings:
        values = [standing.variant.values.get(key) for key in summary.keys]
        for trial in standing.trials:
            row = [*(getattr(trial, name) for name in _FIELDS), trial.attempts, trial.error]
            row += [*(getattr(trial.usage, name) for name in tokens), *map(trial.fingerprint.get, _HASHES), *values]
            writer.writerow(map(_cell, row))
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
