"""The tables printed after a sweep."""

from __future__ import annotations

import re
from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dshconf.experiments.report import tag_wording, wording
from dshconf.experiments.report.standings import Comparison, Standing
from dshconf.experiments.report.summary import Summary
from dshconf.experiments.report.wording import NONE, USAGE_TITLES, Wording, amount, dollars, evidence, percent, span
from dshconf.util.text import printable

_COLOURS = {"better": "bold green", "worse": "bold red"} | dict.fromkeys(("cheaper", "fewer", "faster"), "green")
_NEXT_KEY = re.compile(r" (?=[+~]*[\w./]+=)")
_UNLIMITED = 10_000
_ROWS = 20


def show(summary: Summary) -> None:
    console, words = Console(highlight=False, markup=False, emoji=False), Wording(summary)
    if not console.is_terminal:
        console.width = _UNLIMITED  # a file or a pipe gets one line a row

    def print_fitting(*tables: Table) -> None:
        room = console.options.update_width(_UNLIMITED)
        fitting = (table for table in tables[:-1] if console.measure(table, options=room).maximum <= console.width)
        console.print(next(fitting, tables[-1]), "")

    console.print(Text.assemble("\n", (printable("\n".join(words.lead())), "bold"), "\n", (words.size(), "dim"), "\n"))
    print_fitting(_variants(words, " "), _variants(words, "\n"), _variants(words, "\n", figures=False))
    if len(summary.keys) > 1 and summary.effects:
        print_fitting(_effects(words, " "), _effects(words, "\n"))
    if any(standing.usage_changes for standing in summary.standings):
        print_fitting(_usage(summary, " "), _usage(summary, "\n"))
    if summary.metrics:
        print_fitting(_metrics(words, " "), _metrics(words, "\n"))
    if summary.why.seen:
        console.print(*(f"Why: {printable(sentence)}" for sentence in tag_wording.findings(summary.why)), "", sep="\n")
        print_fitting(_tags(summary, " "), _tags(summary, "\n"))
    if dropped := [each for each in summary.ranked[:_ROWS] if each.dropped]:
        console.print(*(f"#{each.number} {words.dropped(each)}" for each in dropped), "", sep="\n")
    if summary.differences:
        console.print("What differs:", *(f"  {printable(line)}" for line in summary.differences), "", sep="\n")
    if max(len(summary.standings), len(summary.effects)) > _ROWS:
        console.print(f"A table shows its first {_ROWS} rows; the report has all.", style="dim")
    if summary.comparisons > 1:
        console.print(f"Verdicts are corrected for {summary.comparisons} comparisons; intervals are not.", style="dim")
    for caution in words.cautions():
        console.print(printable(caution), style="yellow")


def _table(*titles: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in titles:
        table.add_column(title, overflow="fold")
    return table


def _variants(words: Wording, gap: str, figures: bool = True) -> Table:
    """`gap` goes between the parts of a cell."""
    summary = words.summary
    ks = [k for k in summary.ks[-1:] if k > 1]
    compared = ["Against the baseline"] if len(summary.standings) > 1 else []
    more = [*(f"pass@{k}" for k in ks), "Scored", "Errors", "Steps", "Cost/trial"] if figures else []
    table = _table("#", "Variant", f"{words.measure}{gap}(95%)", *compared, *more)
    for standing in summary.ranked[:_ROWS]:
        score, name = standing.score, printable(standing.variant.title)
        cells = [Text(str(standing.number)), Text(_NEXT_KEY.sub(gap, name))]
        cells.append(
            Text.assemble(words.score(score.value), gap, _aside(words.interval(score))) if score else Text(NONE)
        )
        if standing.versus:
            cells.append(_judged(words, standing.versus, gap))
            if standing.baseline and standing.baseline.number > 1:
                cells[-1].append(f" against #{standing.baseline.number}", "dim")
        elif compared:
            cells.append(Text("no shared task" if standing.baseline else "baseline", "dim"))
        table.add_row(*cells, *map(Text, _figures(standing, ks) if figures else []))
    return table


def _effects(words: Wording, gap: str) -> Table:
    table = _table("Key", "Effect (95%)")
    for effect in words.summary.effects[:_ROWS]:
        before, after = (words.value(effect.key, value) for value in (effect.before, effect.after))
        change = printable(f"{effect.key}{gap}{before} → {after}")
        table.add_row(Text(change), _judged(words, effect.comparison, gap))
    return table


def _usage(summary: Summary, gap: str) -> Table:
    compared = [standing for standing in summary.ranked[:_ROWS] if standing.usage_changes]
    fields = [field for field in USAGE_TITLES if any(field in standing.usage_changes for standing in compared)]
    table = _table("#", *(f"{USAGE_TITLES[field]} (95%)" for field in fields))
    for standing in compared:
        changes = (_change(standing.usage_changes.get(field), wording.share, gap) for field in fields)
        table.add_row(str(standing.number), *changes)
    return table


def _metrics(words: Wording, gap: str) -> Table:
    table = _table("Metric", "#", "Mean (95%)", *["Against the baseline"][: len(words.summary.standings) - 1])
    for name in words.summary.metrics[:_ROWS]:
        for standing in words.summary.ranked[:_ROWS]:
            if level := standing.metrics.get(name):
                mean = Text.assemble(wording.figure(level.value), gap, _aside(span(level, wording.figure)))
                change = [_change(standing.metric_changes.get(name), wording.signed, gap)] if standing.baseline else []
                table.add_row(Text(printable(words.marked(name, name))), str(standing.number), mean, *change)
    return table


def _tags(summary: Summary, gap: str) -> Table:
    """For the winner and the loser, or for the only variant."""
    shown = summary.why.pair or summary.standings[:1]
    table = _table("Tag", *(f"#{standing.number}{gap}(of failed, of passed)" for standing in shown))
    for row in summary.why.seen[:_ROWS]:
        shares = ([percent(rate.share) for rate in row.counts[standing].rates.values()] for standing in shown)
        cells = (Text.assemble(every, gap, _aside(", ".join(by_outcome))) for every, *by_outcome in shares)
        table.add_row(Text(printable(row.title)), *cells)
    return table


def _change(comparison: Comparison | None, spell: Callable[[float], str], gap: str) -> Text:
    """Only a difference that is found gets its verdict."""
    if not comparison:
        return Text(NONE)
    verdict = f" {comparison.verdict}" * comparison.found, _COLOURS.get(comparison.verdict, "")
    return Text.assemble(spell(comparison.gain.value), verdict, gap, _aside(span(comparison.gain, spell)))


def _figures(standing: Standing, ks: list[int]) -> list[str]:
    counts = f"{standing.scored:,}", f"{standing.statuses['error']:,}"
    used = amount(standing.average("steps")), dollars(standing.average("cost"))
    return [*(percent(standing.pass_at(k)) for k in ks), *counts, *used]


def _aside(text: str) -> tuple[str, str]:
    return f"({text})", "dim"


def _judged(words: Wording, comparison: Comparison, gap: str) -> Text:
    gain = Text.assemble(
        words.change(comparison.gain.value), " ", _aside(words.interval(comparison.gain, of_gain=True))
    )
    verdict = comparison.verdict, _COLOURS.get(comparison.verdict, "")
    if gap == "\n":
        return Text.assemble(gain, gap, verdict)
    gain.pad_right(22 - len(gain))
    return Text.assemble(gain, gap, verdict, " ", _aside(evidence(comparison)))
