"""results.csv."""

from __future__ import annotations

import csv
import functools
import io
import itertools

from dshconf.experiments.report import records
from dshconf.experiments.report.summary import Summary
from dshconf.util.text import printable


def as_csv(summary: Summary) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    safe = functools.cache(_text)  # most texts recur in many rows
    for row in itertools.chain([records.columns(summary)], records.cells(summary)):
        writer.writerow([safe(value) if type(value) is str else value for value in row])
    return text.getvalue()


def _text(value: str) -> str:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe comes first."""
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
