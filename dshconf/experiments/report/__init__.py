"""A stored sweep as a spreadsheet, a page, a table on the terminal or JSON.

The statistics are slow to import, so a sweep imports this package only when it ends.
"""

from __future__ import annotations

import math
import sys
from pathlib import Path

from dshconf.experiments import results
from dshconf.experiments.report import page, records, spreadsheet, stored, terminal
from dshconf.experiments.report.stored import StoredSweep
from dshconf.experiments.report.summary import Summary, summarise
from dshconf.experiments.report.wording import Wording, count
from dshconf.experiments.statistics import largest_loss
from dshconf.experiments.tags.store import Taggers
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import print_json, printable

TRANSCRIPTS = 1000
MEGABYTES = 50.0


def finish(
    out: Path,
    transcripts: int = TRANSCRIPTS,
    megabytes: float = MEGABYTES,
    output: str = "text",
    taggers: Taggers | None = None,
) -> Summary:
    """Write a sweep's report into its folder, and print it."""
    summary = write(stored.read(out, taggers), out, transcripts, megabytes)
    show(summary, out, output)
    return summary


def write(sweep: StoredSweep, folder: Path, transcripts: int = TRANSCRIPTS, megabytes: float = MEGABYTES) -> Summary:
    """Write results.csv and report.html. The page embeds logs up to the two limits."""
    summary = summarise(sweep.manifest, sweep.trials, sweep.spent, sweep.baselines, sweep.differences, sweep.tags)
    results.replace_file(folder / "results.csv", spreadsheet.as_csv(summary).encode())
    text = page.render(summary, sweep, transcripts, megabytes)
    results.replace_file(folder / "report.html", text.encode(errors="replace"))
    return summary


def show(summary: Summary, folder: Path, output: str) -> None:
    if output == "json":
        print_json(records.document(summary) | {"report": str(folder / "report.html")})
    else:
        terminal.show(summary)
        print(f"Report: {printable(str(folder / 'report.html'))}")


def gate(summary: Summary) -> None:
    """Raise `Failure` if a variant is worse than its baseline, or if the scores to tell are lacking.

    A pass says on stderr how large a loss the sweep was too small to show.
    """
    compared = [each for each in summary.standings if each.baseline]
    if not compared:
        raise ConfigError("gate=true needs something to compare: two variants, or two sweeps")
    if worse := [each.variant.title for each in compared if each.versus and each.versus.verdict == "worse"]:
        raise Failure(f"gate: worse than the baseline: {'; '.join(worse)}")
    for each in compared:
        for side in (each, each.baseline):
            if side and side.dropped:
                raise Failure(
                    f"gate: {side.variant.title} was dropped after {count(side.dropped.after, 'trial')}, too few to "
                    "clear it; the sweep's command with gate=true or adaptive=false runs the rest"
                )
        if missing := max(len(summary.tasks), 1) - (each.versus.gain.tasks if each.versus else 0):
            raise Failure(f"gate: {each.variant.title} or its baseline has no score on {count(missing, 'task')}")
    loss = max(largest_loss(each.versus.gain, len(compared)) for each in compared if each.versus)
    size = Wording(summary).change(min(loss, 1) if summary.bounded else loss).lstrip("+")
    limit = f"a loss of up to {size}" if math.isfinite(loss) else "a loss of any size"
    print(f"gate: passed{f', but {limit} cannot be ruled out' if loss else ''}.", file=sys.stderr)
