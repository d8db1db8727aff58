"""What an experiment would take, in lines of a name and a text. The server imports this at its first use."""

from __future__ import annotations

import asyncio
import math
import re
from collections.abc import Sequence
from pathlib import Path

import attrs
import msgspec

from dshconf.apps.web.experiments.process import output_of
from dshconf.experiments.estimate.amounts import spelled, total
from dshconf.experiments.estimate.estimator import SweepEstimate
from dshconf.experiments.mining.draft import unfit
from dshconf.experiments.mining.history import GitHistory
from dshconf.experiments.report.wording import dollars
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.settings import SweepSettings, variant_args
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tune.settings import TuneSettings
from dshconf.session.config import Composer
from dshconf.util.text import roughly

Lines = list[tuple[str, str]]
_SECONDS = 300


async def estimate(args: Sequence[str], composer: Composer) -> Lines:
    """`args` are those of the command that would run."""
    if args[0] == "mine":
        return await _of_mining(args, composer)
    return await _of_tuning(args, composer) if args[0] == "tune" else _lines(await _of_sweep(args[1:]))


async def _of_sweep(args: Sequence[str]) -> SweepEstimate:
    return msgspec.json.decode(await output_of(["estimate", *args, "output=json"], _SECONDS), type=SweepEstimate)


def _lines(found: SweepEstimate) -> Lines:
    return [(name, text.strip()) for name, _, text in (line.partition(" ") for line in found.lines)]


async def _of_tuning(args: Sequence[str], composer: Composer) -> Lines:
    """A search runs until a limit, so this is the start's cost of a trial, up to that limit."""
    config = composer.compose(variant_args(SweepOverrides.parse(args, "tune"), {}))
    settings: TuneSettings = composer.build(config, "app")
    own = {"out", *attrs.fields_dict(TuneSettings)} - attrs.fields_dict(SweepSettings).keys()
    found = await _of_sweep([arg for arg in args[1:] if not re.match(rf"[+~]*(\w+@)?(app\.)?({'|'.join(own)})\b", arg)])
    limits = [settings.max_trials] if settings.max_trials else []
    if settings.budget and found.cost and found.cost.likely:
        limits.append(int(settings.budget / found.cost.likely * found.to_run))
    if not limits:
        return [("Cost", "unknown: the model has no prices, so give the most trials instead of a budget")]
    share = min(limits) / found.to_run
    cost = f"{spelled(total([found.cost], share), dollars)} for those" if found.cost else "unknown"
    each, edits = settings.proposer.most_cost(config, composer), settings.max_proposals
    share_of = "of that budget" if settings.budget else "more"
    proposing = f"at most {dollars(min(each * edits, settings.budget or math.inf))} {share_of}" if each else ""
    return [
        ("Trials", f"up to {'about ' * (min(limits) != settings.max_trials)}{min(limits):,}, on {found.tasks:,} tasks"),
        ("Cost", cost + (f"; it stops at {dollars(settings.budget)}" if settings.budget else "")),
        ("Proposer", f"{proposing}, with max_proposals={edits}" if each else "unknown: its model has no prices"),
        ("Time", spelled(total([found.seconds], share), roughly)),
        *(line for line in _lines(found) if line[0] == "From"),
    ]


async def _of_mining(args: Sequence[str], composer: Composer) -> Lines:
    settings = composer.build(config := composer.compose(args), "app")

    def search() -> tuple[int, int]:
        with scratch() as folder:
            history = GitHistory.open(Path(config["workspace"]).resolve(), settings.revision, folder)
            commits = history.newest(settings.commits)
            return sum(not unfit(settings, history, commit) for commit in commits), len(commits)

    fit, read = await asyncio.to_thread(search)
    return [
        ("Tasks", f"at most {fit:,}: those of the {read:,} commits and merges that change both code and tests"),
        ("Time", f"about {4 * fit:,} runs of the tests, {config['concurrency']} at once"),
        ("Cost", "a request to the model for each task" if settings.describe else "none: no model is called"),
    ]
