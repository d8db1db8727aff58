"""A stored sweep as a spreadsheet, a page and a table on the terminal."""

from __future__ import annotations

from pathlib import Path

from dshconf.experiments import results
from dshconf.util.text import printable

TRANSCRIPTS = 1000
MEGABYTES = 50.0


def finish(out: Path, transcripts: int = TRANSCRIPTS, megabytes: float = MEGABYTES) -> None:
    """Write results.csv and report.html, and print the table. The page embeds logs up to the two limits."""
    manifest, trials = results.read_manifest(out), results.read_trials(out)

    # mpmath is slow to import, and a sweep imports this module long before it needs it.
    from dshconf.experiments.report import page, spreadsheet, summary, terminal

    found = summary.summarise(manifest, trials, results.read_spent(out))
    results.replace_file(out / "results.csv", spreadsheet.as_csv(found).encode())
    results.replace_file(out / "report.html", page.render(found, out, transcripts, megabytes).encode(errors="replace"))
    terminal.show(found)
    print(f"Report: {printable(str(out / 'report.html'))}")
