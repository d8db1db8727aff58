"""results.csv."""

from __future__ import annotations

import csv
import io

from dshconf.experiments.report import records
from dshconf.experiments.report.summary import Summary
from dshconf.util.text import printable


def as_csv(summary: Summary) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, records.columns(summary)))
    writer.writerows(map(_cell, row) for row in records.cells(summary))
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
