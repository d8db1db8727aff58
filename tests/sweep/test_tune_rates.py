"""Error rates of the real split, search, selection and verdict. The trials are simulated, for speed."""

import asyncio
import math
from types import SimpleNamespace

import pytest
from planted import ADVICE, Planted

from dshconf.experiments import results
from dshconf.experiments.report.summary import summarise
from dshconf.experiments.results import Manifest, Trial
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.sweep.trial_state import SharedLimits
from dshconf.experiments.tasks.task import Task
from dshconf.experiments.tune.gepa_search import Gepa
from dshconf.experiments.tune.journal import START, Journal, Plan
from dshconf.experiments.tune.problem import Allowance, Problem, SearchEnded
from dshconf.experiments.tune.proposer import Proposal
from dshconf.experiments.tune.settings import TuneSettings

pytest.importorskip("gepa")
KEY = "prompt.sections.guidance"


def verdict(model, out):
    tasks = [Task(name=f"job-{number}", instruction="") for number in range(30)]
    search, held_out = TuneSettings.split(SimpleNamespace(held_out=0.4, by_date=True, seed=model.seed), tasks)
    journal = Journal(plan=Plan(start={KEY: ""}, search_tasks=[task.name for task in search], seed=model.seed))
    rows = {}

    def trial(name, task, number=1):
        reward = float(model.passes(journal.texts(name)[KEY], task.name))
        return Trial(variant=f"candidate={name}", task=task.name, trial=number, status="completed", reward=reward)

    def run(variants, tasks):
        new = [trial(variants[0]["candidate"], task) for task in tasks]
        rows.update({row.key: row for row in new})
        return new

    async def propose(question):
        return Proposal(model.edit(question.text))

    sweep = SimpleNamespace(
        tasks=search, ledger=SimpleNamespace(rows=rows), shared=SharedLimits(), progress=Progress(), add=list, run=run,
        variants={}, wait=asyncio.run, settings=SimpleNamespace(reward="verifier"),
    )  # fmt: skip
    problem = Problem(
        sweep=sweep, journal=journal, out=out, proposer=SimpleNamespace(propose=propose),
        allowance=Allowance(math.inf, 200, 40, 72), screen=lambda *_: "",
    )  # fmt: skip
    with pytest.raises(SearchEnded):
        Gepa(minibatch=3, parents="pareto", max_rounds=1000).run(problem)
    assert len(rows) <= 200 - 72
    if problem.best == START:
        return "no edit"
    final = [trial(name, task, n) for name in (START, problem.best) for task in held_out for n in (1, 2, 3)]
    variants = [results.Variant(name=f"candidate={name}") for name in (START, problem.best)]
    return summarise(Manifest(variants=variants, trials=3), final).standings[1].versus.verdict


@pytest.mark.parametrize(("phrases", "runs", "least", "most"), [(ADVICE[:2], 30, 0.6, 1), ([], 100, 0, 0.05)])
def test_how_often_a_gain_is_claimed(phrases, runs, least, most, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "replace_file", lambda *_: None)
    monkeypatch.setattr(Problem, "_evidence", lambda *_: [])
    verdicts = [verdict(Planted(seed, phrases), tmp_path) for seed in range(runs)]
    print({name: verdicts.count(name) for name in set(verdicts)})
    assert least <= verdicts.count("better") / runs <= most
    assert verdicts.count("no edit") < runs / 2  # so most runs had a winner to be wrong about
