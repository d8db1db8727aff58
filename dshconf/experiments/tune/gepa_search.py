"""The default search: GEPA, which keeps each candidate that is best on some task and edits one of them at a time."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import attrs

from dshconf.experiments.tune.journal import Texts
from dshconf.experiments.tune.problem import Problem
from dshconf.util import extras


@attrs.frozen(kw_only=True)
class Gepa:
    """An edit is tried on the `minibatch` tasks that prompted it, and on all the others only if it gains there."""

    minibatch: int = attrs.field(validator=attrs.validators.gt(0))
    parents: Literal["pareto", "current_best", "epsilon_greedy", "top_k_pareto"]
    max_rounds: int = attrs.field(validator=attrs.validators.gt(0))

    def run(self, problem: Problem) -> None:
        from gepa.api import optimize

        adapter: Any = _Adapter(problem)
        try:
            optimize(
                seed_candidate=problem.start, trainset=problem.tasks, adapter=adapter, seed=problem.seed,
                reflection_minibatch_size=min(self.minibatch, len(problem.tasks)), logger=adapter,
                candidate_selection_strategy=self.parents, track_best_outputs=False,
                stop_callbacks=lambda gepa_state: gepa_state.i + 1 >= self.max_rounds,
            )  # fmt: skip
        except _Escape as escape:
            raise escape.error from None

    def check(self) -> None:
        extras.require("tune", "gepa")


class _Escape(BaseException):
    """Carries an error past GEPA, which would log it and ask the proposer again."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextlib.contextmanager
def _escaping() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Escape(error) from error


@attrs.frozen
class _Adapter:
    """GEPA's adapter and logger. A task's name stands for its trials, which the problem reads itself."""

    problem: Problem

    def evaluate(self, batch: list[str], candidate: Texts, capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        with _escaping():
            return EvaluationBatch(batch, self.problem.scores(candidate, batch), batch)

    def make_reflective_dataset(self, candidate: Texts, evaluated: Any, keys: list[str]) -> dict[str, list[Texts]]:
        return {key: [{"task": task} for task in evaluated.trajectories] for key in keys}

    def propose_new_texts(self, candidate: Texts, dataset: Mapping[str, Sequence[Texts]], keys: list[str]) -> Texts:
        with _escaping():
            new = {key: self.problem.propose(candidate, key, [row["task"] for row in dataset[key]]) for key in keys}
        return {key: text for key, text in new.items() if text is not None}

    def log(self, message: str) -> None:
        logging.getLogger(__name__).debug("%s", message)
