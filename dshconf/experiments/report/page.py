"""report.html: one file that loads nothing, with the transcripts compressed inside it."""

from __future__ import annotations

import base64
import difflib
import functools
import gzip
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from dshconf.experiments import results, statistics
from dshconf.experiments.report import charts, tag_wording, wording
from dshconf.experiments.report.standings import Standing, is_scored
from dshconf.experiments.report.stored import StoredSweep
from dshconf.experiments.report.summary import Summary
from dshconf.experiments.results import Trial
from dshconf.experiments.sweep.stored_command import without_secrets
from dshconf.experiments.tags.base import UNKNOWN
from dshconf.session import codec
from dshconf.transcript import html
from dshconf.util.errors import Failure
from dshconf.util.text import printable

_FOLDER = Path(__file__).with_name("templates")
_VERIFIER_BYTES = 50_000  # the end of its output
_DIFF_BYTES = 100_000  # the start of a diff
_MOST_PASSED_OVER = 1000  # logs that do not fit, after which the page counts as full
_BINARY = re.compile(r"^GIT binary patch\n.*?(?=^diff --git |\Z)", re.MULTILINE | re.DOTALL)


def render(summary: Summary, sweep: StoredSweep, transcripts: int, megabytes: float) -> str:
    script = (_FOLDER / "report.js").read_text(encoding="utf-8")
    embedded = _embed(summary, sweep, transcripts, megabytes * 1e6)
    return str(
        _macros().page(
            summary=summary,
            words=wording.Wording(summary),
            title=sweep.title,
            command=shlex.join(["dshconf", *without_secrets(summary.manifest.command)]),
            data=_data(summary, embedded),
            left_out=len(_with_logs(sweep) - embedded.keys()),
            style=Markup(html.stylesheet() + (_FOLDER / "report.css").read_text(encoding="utf-8")),
            script=Markup(script),
            script_hash=Markup(html.csp_hash(script)),
        )
    )


def _with_logs(sweep: StoredSweep) -> set[str]:
    """The trials' sessions that have a log."""
    folders = filter(Path.is_dir, {out / results.SESSIONS for out in sweep.folders.values()})
    stored = {name.removesuffix(".jsonl") for folder in folders for name in os.listdir(folder)}
    return stored.intersection(trial.session for trial in sweep.trials)


def _log_size(out: Path, trial: Trial) -> int:
    try:
        return results.session_path(out, trial.session).stat().st_size
    except (OSError, ValueError):
        return 0


def _embed(summary: Summary, sweep: StoredSweep, most: int, budget: float) -> dict[str, str]:
    """Transcripts by session, as gzip in base64."""
    embedded: dict[str, str] = {}
    too_large = 0
    for trial in _by_interest(summary):
        if len(embedded) >= most or too_large >= _MOST_PASSED_OVER:
            break
        size = 0 if trial.session in embedded else _log_size(sweep.folders[trial.variant], trial)
        too_large += size > budget
        if 0 < size <= budget:
            budget -= size
            text = _transcript(sweep.folders[trial.variant], trial, f"s{len(embedded)}-").encode(errors="replace")
            embedded[trial.session] = base64.b64encode(gzip.compress(text, 6, mtime=0)).decode()
    return embedded


def _by_interest(summary: Summary) -> Iterator[Trial]:
    """Those that the tags link to, then one trial of every cell, a second, and so on, each outcome before repeats."""
    why = summary.why
    order = [*(why.pair or ()), *summary.ranked]
    linked = [example[0] for each in order for row in why.rows if (example := row.counts[each].example)]
    queues = []
    for task, standing in itertools.product(summary.tasks, summary.standings):
        trials = standing.cells.get(task, [])
        firsts = {_outcome(trial): trial.trial for trial in reversed(trials)}
        queues.append(sorted(trials, key=lambda trial: trial.trial != firsts[_outcome(trial)]))
    return filter(None, itertools.chain(linked, *itertools.zip_longest(*filter(None, queues))))


def _transcript(out: Path, trial: Trial, prefix: str) -> str:
    session, printed, diff, notes = trial.session, "", None, ""
    try:
        diff = _diff(results.diff_path(out, session))
        printed, notes = _tail(results.verifier_path(out, session)), _tail(results.notes_path(out, session))
        body = html.fragment(codec.read(results.session_path(out, session)), html.Options(prefix, is_trial=True))
    except (Failure, OSError) as error:
        body = _macros().unreadable(str(error))
    return str(_macros().trial(trial, body, printed, diff, notes))


def _tail(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _VERIFIER_BYTES))
        return file.read().decode(errors="replace")


def _diff(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        text = _BINARY.sub("(binary)\n", file.read(_DIFF_BYTES).decode(errors="replace"))
        return text + f"\n[The rest is in {results.DIFFS}/{path.name}]" * bool(file.read(1))


def _outcome(trial: Trial) -> str:
    if not is_scored(trial) or trial.reward is None:
        return "error" if trial.status == "error" else "unscored"
    return "passed" if trial.passed else "partial" if trial.reward > 0 else "failed"


def _dots(trials: list[Trial]) -> Markup:
    return Markup("".join([f'<i class="{_outcome(trial)}"></i>' for trial in trials]))


@codec.no_collection()
def _data(summary: Summary, embedded: dict[str, str]) -> dict[str, Any]:
    """What report.js shows of each trial."""

    def row(trial: Trial, tagged: list[tuple[int, int]]) -> list[object]:
        facts = [f"reward {trial.reward:g}"] if is_scored(trial) else []
        facts += [f"turn {trial.status}"] if trial.status not in ("completed", "error") else []
        facts += [f"{trial.attempts} attempts"] if trial.attempts > 1 else []
        facts += [f"{printable(name)} {wording.figure(value)}" for name, value in trial.metrics.items()]
        facts += ["changed test or runner files"] if trial.flagged else []
        facts += [printable(trial.error)] if trial.error else []
        facts += [printable(reason) for place, _ in tagged if (reason := tags[place].tag.reasons.get(trial.session))]
        return [trial.trial, _outcome(trial), trial.session, " · ".join(facts), tagged]

    def cells(standing: Standing) -> dict[int, list[object]]:
        tagged: list[list[tuple[int, int]]] = [[] for _ in standing.trials]  # the place and the step of each tag
        for place, tag in enumerate(tags):
            for at, step in enumerate(tag.counts[standing].steps):
                if step is not None and step != UNKNOWN:
                    tagged[at].append((place, step))
        rows = map(row, standing.trials, tagged)
        return {places[task]: [*itertools.islice(rows, len(cell))] for task, cell in standing.cells.items()}

    tags = summary.why.rows
    places = {task: place for place, task in enumerate(summary.tasks)}
    return {
        "variants": [printable(standing.variant.short_name) for standing in summary.standings],
        "titles": [printable(standing.variant.title) for standing in summary.standings],
        "baselines": [standing.baseline and standing.baseline.number - 1 for standing in summary.standings],
        "tasks": [*map(printable, summary.tasks)],
        "tags": [printable(each.title) for each in summary.why.rows],
        "cells": [*map(cells, summary.standings)],
        "transcripts": embedded,
    }


def _request_diff(before: Standing, after: Standing) -> str:
    old, new = (standing.variant.request.split("\n") for standing in (before, after))
    lines = difflib.unified_diff(old, new, lineterm="")
    return "\n".join(itertools.islice(lines, 2, None))  # without the two file names


@functools.cache
def _macros() -> Any:
    environment = html.environment(jinja2.FileSystemLoader(_FOLDER))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {name: getattr(wording, name) for name in ("percent", "dollars", "amount", "evidence")}
    environment.filters |= {"count": wording.count, "dots": _dots, "mean": statistics.mean}
    environment.filters |= {"shortened": results.shortened}
    environment.globals |= {
        "charts": charts,
        "wording": wording,
        "tag_wording": tag_wording,
        "request_diff": _request_diff,
    }
    return environment.get_template("report.html.j2").module
