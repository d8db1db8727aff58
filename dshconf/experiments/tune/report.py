"""What a tune run found: `best.yaml`, the page, and the same in words and records."""

from __future__ import annotations

import difflib
import functools
import itertools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import jinja2
import msgspec
from markupsafe import Markup

from dshconf.compose.yaml_text import as_yaml
from dshconf.experiments import report, results, statistics
from dshconf.experiments.report import records, stored, wording
from dshconf.experiments.report.summary import Summary
from dshconf.experiments.report.wording import count, dollars
from dshconf.experiments.results import Trial
from dshconf.experiments.sweep.variants import flat
from dshconf.experiments.tags.store import Taggers
from dshconf.experiments.tune.journal import HELD_OUT, SEARCH, START, Edit, Journal, Texts
from dshconf.experiments.tune.problem import CANDIDATE
from dshconf.experiments.tune.texts import kind_of, patch_for
from dshconf.session.config import escaped, mapped
from dshconf.session.overrides import key_of
from dshconf.transcript import html
from dshconf.util.errors import Failure
from dshconf.util.text import printable, printable_json

BEST, PAGE = "best.yaml", "report.html"
ENOUGH_TASKS = 5  # so many all turn the right way by luck in at most 1 run of 32, however often each is tried
UNFINISHED, NO_EDIT = "unfinished", "no edit"


@attrs.frozen(kw_only=True)
class Outcome:
    """The result of `dshconf tune`. Scores of the search tasks chose the winner, so they overstate it."""

    headline: str
    verdict: str  # better, worse, not distinguishable, no edit or unfinished
    out: Path
    best: Path | None  # the patch
    texts: Texts = attrs.field(repr=False)  # the winner's
    details: list[str] = attrs.field(repr=False)  # the sentences under the headline
    cautions: list[str] = attrs.field(repr=False)
    spent: dict[str, float] = attrs.field(repr=False)  # US dollars: search, proposer and held_out
    trials: dict[str, int] = attrs.field(repr=False)  # search and held_out
    edits: list[dict[str, Any]] = attrs.field(repr=False)
    verdicts: list[dict[str, Any]] = attrs.field(repr=False)  # of the held-out sweep, as a sweep's report gives them


def write(out: Path, taggers: Taggers | None = None) -> Outcome:
    """Write the patch and the pages from what `out` holds."""
    journal = Journal.read(out)
    search, final = (_sweep_report(out / name, taggers) for name in (SEARCH, HELD_OUT))
    rows, planned = search.trials if search else [], 2 * len(journal.plan.held_out_tasks) * journal.plan.final_trials
    is_whole = final is not None and sum(row.reward is not None for row in final.trials) >= planned
    verdict, headline, details = _verdict(journal, final if is_whole else None)
    spent = {"search": max(results.read_spent(out / SEARCH) - journal.proposer_cost, 0.0)}
    spent |= {"proposer": journal.proposer_cost, "held_out": results.read_spent(out / HELD_OUT)}
    lineage = {edit.name for edit in journal.lineage(journal.winner)}
    outcome = Outcome(
        headline=headline, verdict=verdict, out=out, best=None if verdict == UNFINISHED else out / BEST,
        texts=journal.texts(journal.winner), details=details, spent=spent,
        cautions=wording.Wording(final).cautions() if final else [],
        trials={"search": len(rows), "held_out": len(final.trials) if final else 0},
        edits=[_record(edit, journal, rows) | {"in_best": edit.name in lineage} for edit in journal.edits],
        verdicts=records.document(final)["verdicts"] if final and is_whole else [],
    )  # fmt: skip
    if outcome.best:
        _write_patch(journal, outcome)
    else:
        (out / BEST).unlink(missing_ok=True)
    style = html.stylesheet() + (Path(report.__file__).with_name("templates") / "report.css").read_text("utf-8")
    page = _template().render(
        outcome=outcome, journal=journal, style=Markup(style), command=shlex.join(["dshconf", *journal.command]),
        diffs=_diffs(journal.plan.start, outcome.texts), start_score=_score(rows, START, journal.plan.search_tasks),
        has_search=bool(search), has_final=bool(final),
    )  # fmt: skip
    results.replace_file(out / PAGE, page.encode(errors="replace"))
    return outcome


def show(outcome: Outcome, output: str, gate: bool) -> None:
    """Print it. With `gate`, then raise `Failure` unless it is a gain."""
    if output == "json":
        fields = attrs.asdict(outcome) | {"report": outcome.out / PAGE}
        print(printable_json(msgspec.json.encode(fields, enc_hook=str)), flush=True)
    else:
        lines = [outcome.headline, *outcome.details, *outcome.cautions, spend_line(outcome)]
        lines += [*[f"Patch: {outcome.best}"] * bool(outcome.best), f"Report: {outcome.out / PAGE}"]
        print(*map(printable, lines), sep="\n", flush=True)
    if gate and outcome.verdict != "better":
        raise Failure("gate: no gain was shown")


def spend_line(outcome: Outcome) -> str:
    trials, total = outcome.trials, sum(outcome.spent.values())
    work = f"{count(len(outcome.edits), 'edit')}, {count(trials['search'], 'search trial')}"
    cost = f"; {dollars(total)} in all, of which the proposer took {dollars(outcome.spent['proposer'])}"
    return f"{work} and {count(trials['held_out'], 'held-out trial')}{cost if total else ''}."


def _sweep_report(out: Path, taggers: Taggers | None) -> Summary | None:
    has_rows = (out / results.MANIFEST).exists() and results.read_trials(out)
    return report.write(stored.read(out, taggers), out) if has_rows else None


def _verdict(journal: Journal, final: Summary | None) -> tuple[str, str, list[str]]:
    """No verdict comes from a part of the held-out trials, since to stop on seeing one would bias it."""
    ended = [f"The search ended because {journal.ended}."] if journal.ended else []
    if journal.ended and not journal.winner:
        return NO_EDIT, "No gain: no edit beat the starting config on the search tasks", ended
    if not final or not (versus := final.standings[1].versus):
        return UNFINISHED, "Unfinished: there is no verdict until every held-out trial has a score", ended
    words, gain = wording.Wording(final), versus.gain
    start, tuned = (words.score(each.score.value) if each.score else wording.NONE for each in final.standings[:2])
    by = words.change(abs(gain.value)).lstrip("+")
    size = f"{count(gain.tasks, 'task')} × {count(journal.plan.final_trials, 'trial')}"
    verdict = versus.verdict
    change = f"{words.change(gain.value)} (95% interval: {words.interval(gain, True)}; {wording.evidence(versus)})"
    if verdict == "better" and gain.tasks < ENOUGH_TASKS:
        verdict = "not distinguishable"
        change = f"{words.change(gain.value)}, which on fewer than {ENOUGH_TASKS} tasks may be luck in the tasks"
    headline = {
        "better": f"The tuned config is better on the held-out tasks, by {by}",
        "worse": f"No gain: the tuned config is worse on the held-out tasks, by {by}",
    }.get(verdict, "The gain is not distinguishable from none on the held-out tasks")
    return verdict, headline, [f"{words.measure} {start} → {tuned} on {size}: {change}.", *ended]


def _write_patch(journal: Journal, outcome: Outcome) -> None:
    patch = patch_for(journal.plan.start, outcome.texts) if journal.winner else {}
    keys, given = dict(flat(patch)), [arg for arg in journal.command if not arg.endswith("=true")]
    notes = [f"{outcome.headline}.", f"Use it with the overrides that it was tuned with, and --patch {BEST}"]
    if clashing := [key_of(arg) for arg in given if key_of(arg) in keys]:
        notes.append(f"Leave out your override of {', '.join(clashing)}, which would win over this file.")
        outcome.cautions.append(notes[-1].replace("this file", BEST))
    text = "".join(f"# {note}\n" for note in notes) + (as_yaml(mapped(patch, escaped)) if patch else "")
    results.replace_file(outcome.out / BEST, text.encode())
    for name, content in outcome.texts.items():
        if kind_of(name) == "file" and journal.winner:
            results.replace_file(outcome.out / f"best.{Path(name).name}", f"{content}\n".encode())


def _record(edit: Edit, journal: Journal, rows: Sequence[Trial]) -> dict[str, Any]:
    name = "" if edit.rejected else journal.name_of(edit.texts) or ""
    return {
        "name": edit.name, "parent": edit.parent, "key": edit.key, "tasks": edit.tasks, "rejected": edit.rejected,
        "before": _score(rows, edit.parent, edit.tasks), "after": _score(rows, name, edit.tasks),
        "score": _score(rows, name, journal.plan.search_tasks), "cost": edit.cost,
        "diff": "\n".join(_diffs(journal.texts(edit.parent), edit.texts).values()),
    }  # fmt: skip


def _score(rows: Sequence[Trial], name: str, tasks: Sequence[str]) -> float | None:
    """A candidate's mean reward, as a share of what a pass earns, if it ran on all these tasks."""
    cells: dict[str, list[float]] = {task: [] for task in tasks}
    for row in rows:
        if row.variant == f"{CANDIDATE}={name}" and row.task in cells:
            cells[row.task].append((row.reward or 0.0) / (row.full_reward or 1.0))
    return statistics.mean([*map(statistics.mean, cells.values())]) if cells and all(cells.values()) else None


def _diffs(old: Texts, new: Texts) -> Texts:
    lines = {key: difflib.unified_diff(old[key].splitlines(), new[key].splitlines(), lineterm="") for key in new}
    return {key: text for key in lines if (text := "\n".join(itertools.islice(lines[key], 2, None)))}


@functools.cache
def _template() -> jinja2.Template:
    environment = html.environment(jinja2.FileSystemLoader(Path(__file__).parent))
    environment.filters |= {"percent": wording.percent, "dollars": dollars, "spend": spend_line}
    return environment.get_template("report.html.j2")
