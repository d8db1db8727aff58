"""What a search reports as it goes."""

from __future__ import annotations

from typing import Literal

import msgspec


class Searched(msgspec.Struct, frozen=True, tag="searched"):
    """The first event: how many commits were read, and how many of them are to be tried."""

    commits: int
    candidates: int
    shallow: bool  # whether the clone ended before the search did


class Step(msgspec.Struct, frozen=True, tag="step"):
    """The start of a slow step for one commit."""

    commit: str
    doing: str


class Outcome(msgspec.Struct, frozen=True, tag="outcome", kw_only=True, omit_defaults=True):
    """What became of a commit. An error is not the commit's fault, so the next run tries it again."""

    commit: str
    subject: str
    status: Literal["kept", "dropped", "error"]
    reason: str = ""  # one of a few, by which outcomes are counted
    detail: str = ""
    task: str = ""  # its name, if it was kept
    tried: bool = False  # whether it is one of the candidates
    earlier: bool = False  # whether an earlier run found this
    cost: float = 0  # of the model that described it, in US dollars
    settings: str = ""  # a hash of those that it depends on


Event = Searched | Step | Outcome


class Dropped(Exception):
    """A commit makes no task."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail
