"""What a search is given: the search tasks, a way to score texts on them, and the proposer. Nothing held out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import attrs

from dshconf.experiments import results
from dshconf.experiments.results import Trial
from dshconf.experiments.scoring.base import VERIFIER
from dshconf.experiments.sweep.engine import SweepRun
from dshconf.experiments.tags.store import tag_trials, tags_of
from dshconf.experiments.tune.journal import START, Edit, Journal, Texts
from dshconf.experiments.tune.proposer import Evidence, Proposer, Question
from dshconf.experiments.tune.texts import kind_of
from dshconf.session import codec
from dshconf.util.errors import Failure

CANDIDATE = "candidate"  # the one key that the two sweeps vary
PROPOSALS = "proposals"
OUT_OF_MONEY = "the rest of the budget is kept for the held-out tasks"
_MARGIN = 1.5  # held-out trials may cost more than those seen so far


class SearchEnded(Exception):
    """Raised through a search when it may spend no more. Its text says why."""


class Search(Protocol):
    """The `app.search` row."""

    def run(self, problem: Problem) -> None:
        """Try candidates until `SearchEnded`. The same answers must lead to the same calls, which is how it resumes."""


@attrs.frozen
class Allowance:
    """The limits of a whole run, and how much of them the final comparison needs."""

    dollars: float
    trials: float
    proposals: int
    final_trials: int


@attrs.define(kw_only=True, eq=False)
class Problem:
    """The search's side of `dshconf tune`. The winner is the best candidate that it has scored on every task."""

    _sweep: SweepRun
    _journal: Journal
    _out: Path
    _proposer: Proposer
    _allowance: Allowance
    _screen: Callable[[Texts, Sequence[str]], str]  # why a candidate is rejected, given the verifier's outputs so far
    _scores: dict[str, dict[str, float]] = attrs.field(init=False, factory=dict)  # by candidate and task
    _asked: Counter[tuple[str, ...]] = attrs.field(init=False, factory=Counter)
    _outputs: dict[str, str] = attrs.field(init=False, factory=dict)  # by session, those that the proposer was shown

    @property
    def start(self) -> Texts:
        return dict(self._journal.plan.start)

    @property
    def tasks(self) -> list[str]:
        return list(self._journal.plan.search_tasks)

    @property
    def seed(self) -> int:
        return self._journal.plan.seed

    @property
    def best(self) -> str:
        """The earliest wins a tie, so an edit must beat the start."""
        whole = {name: sum(own.values()) for name, own in self._scores.items() if len(own) == len(self.tasks)}
        return max(whole, key=lambda name: round(whole[name], 9), default=START)

    def scores(self, texts: Texts, tasks: Sequence[str]) -> list[float]:
        """A candidate's score on each of these tasks, from 0 to 1. No trial runs twice."""
        if not (name := self._name(texts)):
            return [0.0] * len(tasks)
        known = self._scores.setdefault(name, {})
        if missing := set(tasks).difference(known):
            rows: dict[str, list[Trial]] = {}
            for row in self._run(name, missing):
                rows.setdefault(row.task, []).append(row)
            for task in (task for task in self._sweep.tasks if task.name in missing):
                low, own = task.bounds[0] if self._sweep.settings.reward == VERIFIER else 0.0, rows[task.name]
                shares = [0.0 if row.reward is None else (row.reward - low) / (row.full_reward - low) for row in own]
                known[task.name] = sum(shares) / len(own)
            if len(known) == len(self.tasks):
                score = sum(known.values()) / len(known)
                self._sweep.progress.say(f"{name} scores {score:.0%} on the {len(known)} search tasks")
                if all(row.passed for row in self._rows(name, self.tasks)):
                    raise SearchEnded(f"{name} passes every search task")
        return [known[task] for task in tasks]

    def propose(self, texts: Texts, key: str, tasks: Sequence[str]) -> str | None:
        """A new text for `key`, written after reading the candidate's trials on these tasks. None if it is rejected."""
        self.scores(texts, tasks)
        if not (parent := self._name(texts)):
            return None
        names = sorted(set(tasks))
        evidence = self._evidence(self._rows(parent, names))
        stored = [edit for edit in self._journal.edits if (edit.parent, edit.key, edit.tasks) == (parent, key, names)]
        self._asked[asked := (parent, key, *names)] += 1
        if len(stored) >= self._asked[asked]:
            edit = stored[self._asked[asked] - 1]
        else:
            edit = self._ask(parent, key, names, evidence)
        return None if edit.rejected else edit.texts[key]

    def _ask(self, parent: str, key: str, tasks: list[str], evidence: list[Evidence]) -> Edit:
        journal, texts, before = self._journal, self._journal.texts(parent), self._journal.proposer_cost
        if len(journal.edits) >= self._allowance.proposals:
            raise SearchEnded(f"it reached max_proposals={self._allowance.proposals}")

        def spend(cost: float | None) -> None:
            self._sweep.shared.spend(cost)
            journal.proposer_cost += cost or 0.0
            journal.store(self._out)

        # An edit that cannot be scored on every task cannot win, so it is not asked for.
        question = Question(
            key=key, kind=kind_of(key), text=texts[key], evidence=evidence, spend=spend,
            may_spend=lambda: self._afford(len(self.tasks) * journal.plan.trials),
        )  # fmt: skip
        proposal = self._sweep.wait(self._proposer.propose(question))
        problem = proposal.problem or ("it changes nothing" if proposal.text == texts[key].strip() else "")
        new = texts if proposal.problem else texts | {key: proposal.text}
        edit = self._enter(new, parent, problem, key, tasks, journal.proposer_cost - before)
        results.replace_file(self._out / PROPOSALS / f"{edit.name}.txt", proposal.exchange.encode(errors="replace"))
        return edit

    def _name(self, texts: Texts) -> str | None:
        """Texts that the search wrote itself are screened and entered like the proposer's."""
        if not any(edit.texts == texts for edit in self._journal.edits) and texts != self.start:
            self._enter(dict(texts), START)
        return self._journal.name_of(texts)

    def _enter(
        self, texts: Texts, parent: str, problem: str = "", key: str = "", tasks: Sequence[str] = (), cost: float = 0.0
    ) -> Edit:
        problem = problem or self._screen(texts, list(self._outputs.values()))
        name = f"edit-{len(self._journal.edits) + 1}"
        edit = Edit(name=name, parent=parent, key=key, tasks=list(tasks), texts=texts, rejected=problem, cost=cost)
        self._journal.edits.append(edit)
        self._journal.store(self._out)
        news = f"is rejected: {problem}" if problem else f"rewrites {key or 'the text'} of {parent}"
        self._sweep.progress.say(f"{name} {news}")
        return edit

    def _run(self, name: str, names: set[str]) -> list[Trial]:
        """A trial that met an error counts as failed, unless no trial of the batch has a score."""
        sweep, tasks = self._sweep, [task for task in self._sweep.tasks if task.name in names]
        stored = self._rows(name, sorted(names))
        if missing := len(tasks) * self._journal.plan.trials - len(stored):
            self._afford(missing, name == START)
        elif any(row.reward is not None for row in stored):
            return stored
        try:
            known = sweep.variants.get(f"{CANDIDATE}={name}")
            rows = sweep.run([known] if known else sweep.add([{CANDIDATE: name}]), tasks)
        except Failure:
            if sweep.shared.exhausted:
                raise SearchEnded(OUT_OF_MONEY) from None
            raise
        if all(row.reward is None for row in rows):
            raise Failure(f"no trial of {name} has a score: {rows[0].error or 'a scorer failed'}")
        return rows

    def _afford(self, trials: int, is_start: bool = False) -> None:
        """Set aside what the final comparison needs, and raise `SearchEnded` unless these trials fit in the rest."""
        shared, rows, limits = self._sweep.shared, self._sweep.ledger.rows.values(), self._allowance
        if len(rows) + trials + limits.final_trials > limits.trials:
            raise SearchEnded("the rest of max_trials is kept for the held-out tasks")
        if is_start:  # nothing is known of a trial's cost yet
            own = len(self.tasks) * self._journal.plan.trials
            shared.budget = limits.dollars * own / (own + limits.final_trials)
            return
        groups = list(rows), self._rows(self.best, self.tasks)
        each = max(math.fsum(row.cost or 0.0 for row in group) / len(group) for group in groups if group)
        shared.budget = limits.dollars - each * limits.final_trials * _MARGIN
        if shared.spent + each * trials >= shared.budget:
            raise SearchEnded(OUT_OF_MONEY)

    def _rows(self, name: str, tasks: Sequence[str]) -> list[Trial]:
        rows, numbers = self._sweep.ledger.rows, range(1, self._journal.plan.trials + 1)
        keys = ((f"{CANDIDATE}={name}", task, number) for task in tasks for number in numbers)
        return [rows[key] for key in keys if key in rows]

    def _evidence(self, rows: Sequence[Trial]) -> list[Evidence]:
        """The worst trial of each task, failures first."""
        out, scored = self._sweep.out, [row for row in rows if row.reward is not None]
        worst = {row.task: row for row in sorted(scored, key=lambda row: -(row.reward or 0.0))}.values()
        tags, evidence = tag_trials(out, worst, self._sweep.settings.taggers), []
        instructions = {task.name: task.instruction for task in self._sweep.tasks}
        for row in sorted(worst, key=lambda row: row.passed):
            paths = results.verifier_path(out, row.session), results.notes_path(out, row.session)
            printed = "\n".join(path.read_bytes().decode(errors="replace") for path in paths if path.is_file())
            self._outputs[row.session] = printed
            events, titles = codec.read(results.session_path(out, row.session)), tags_of(tags, row)
            evidence.append(Evidence(
                instruction=instructions[row.task], events=events, verifier=printed,
                tags=[tags[name].title for name in titles], passed=row.passed,
            ))  # fmt: skip
        return evidence
