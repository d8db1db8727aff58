"""What the tags show, in words."""

from __future__ import annotations

from dshconf.experiments.report.standings import Standing
from dshconf.experiments.report.why import Contrast, TagRow, TagSummary
from dshconf.experiments.report.wording import percent


def findings(why: TagSummary) -> list[str]:
    """The tags that differ most between the winner and the loser, or else the commonest among failed trials."""
    differing = [(row, each) for row in why.seen if (each := row.contrast) and abs(each.winner - each.loser) > 1e-9]
    if why.pair and differing:
        found = [(row, each) for row, each in differing if each.comparison.found]
        return [_contrasted(*each, *why.pair) for each in found[:3] or differing[:1]]
    failing = [row for row in why.seen if row.total("failed").tagged]
    failing.sort(key=lambda row: (row.tag.only_failed, -row.total("failed").tagged))
    return [*map(_by_outcome, failing[:1])]


def unseen(why: TagSummary) -> str:
    absent = [row for row in why.rows if not row.total().tagged]
    groups = {
        "Found in no trial": [row.title for row in absent if row.total().known],
        "The logs cannot tell": [row.title for row in absent if not row.total().known],
    }
    return " ".join(f"{lead}: {', '.join(titles)}." for lead, titles in groups.items() if titles)


def _contrasted(row: TagRow, contrast: Contrast, winner: Standing, loser: Standing) -> str:
    rates = f"{percent(contrast.loser)} of the trials of {loser.variant.title}, against {percent(contrast.winner)}"
    doubt = "" if contrast.comparison.found else " (not distinguishable)"
    return f"{row.title[:1].upper()}{row.title[1:]}: {rates} of {winner.variant.title}{doubt}"


def _by_outcome(row: TagRow) -> str:
    failed, passed = (row.total(outcome).share for outcome in ("failed", "passed"))
    rest = "" if passed is None or row.tag.only_failed else f", against {percent(passed)} of those that passed"
    return f"{row.title[:1].upper()}{row.title[1:]}: {percent(failed)} of the trials that failed{rest}"
