"""`tune.json`: the split, the edits and the winner. With the two sweeps beside it, it is all that a resume needs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from dshconf.experiments import results
from dshconf.util.errors import MALFORMED, Failure
from dshconf.util.stored import read_stored

FORMAT = 1
SEARCH, HELD_OUT = "search", "held-out"  # the folders of the two sweeps
START = "start"  # the name of the starting config

Texts = dict[str, str]  # by the keys of `tune=`


class Edit(msgspec.Struct, frozen=True, kw_only=True):
    """One suggestion, and the candidate that it makes."""

    name: str
    parent: str
    key: str = ""  # empty if the search wrote it without the proposer
    tasks: list[str] = []  # those whose trials the proposer was asked about
    texts: Texts  # of the whole candidate
    rejected: str = ""  # why it was not tried
    cost: float = 0.0  # of the proposer, in US dollars


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """What cannot change once trials have run."""

    start: Texts = {}
    search_tasks: list[str] = []
    held_out_tasks: list[str] = []
    seed: int = 0
    trials: int = 1
    final_trials: int = 1


class Journal(msgspec.Struct, kw_only=True):
    """The state of one `dshconf tune`."""

    version: int = FORMAT
    command: list[str] = []
    plan: Plan = Plan()
    budget: float | None = None  # these two are the last run's, for a page to tell the time left
    max_trials: int | None = None
    edits: list[Edit] = []
    proposer: str = ""  # its model
    proposer_cost: float = 0.0  # also of requests that gave no edit
    ended: str = ""  # why the search did
    winner: str = ""  # set before any held-out trial, and never changed

    def texts(self, name: str) -> Texts:
        return next((edit.texts for edit in self.edits if edit.name == name), self.plan.start)

    def name_of(self, texts: Texts) -> str | None:
        """The first candidate with these texts."""
        names = (edit.name for edit in self.edits if edit.texts == texts and not edit.rejected)
        return START if texts == self.plan.start else next(names, None)

    def lineage(self, name: str) -> list[Edit]:
        """The edits that lead from the start to a candidate."""
        edits, line = {edit.name: edit for edit in self.edits}, []
        while edit := edits.pop(name, None):
            line.append(edit)
            name = edit.parent
        return line[::-1]

    def store(self, out: Path) -> None:
        results.replace_file(out / results.JOURNAL, msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @classmethod
    def read(cls, out: Path) -> Journal:
        if not (path := out / results.JOURNAL).exists():
            return cls()
        try:
            fields = msgspec.json.decode(read_stored(path), type=dict[str, Any])
            if isinstance(version := fields.get("version"), int) and version > FORMAT:
                raise Failure(f"{path} has format {version}; upgrade dshconf to open it")
            return msgspec.convert(fields, cls)
        except MALFORMED as error:
            raise Failure(f"{path} is damaged: {error}") from error
