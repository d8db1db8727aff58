"""What a rewind would do and what a session did, as front ends show them."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

import attrs
import msgspec

_EDITS = ("create", "change", "delete")
_MOST_KEPT = 10  # paths that are named


def one_line(path: str) -> str:
    return path if path.isprintable() else ascii(path)


class Change(msgspec.Struct, frozen=True):
    """One path in a preview."""

    action: (
        str  # create, change or delete; conflict, which stays unless the user chooses; or lost, which cannot be done
    )
    path: str  # a folder's ends in a slash
    reason: str = ""  # for a conflict or a loss
    diff: str = ""  # for a conflict: the hunks that rewinding it would apply

    @property
    def name(self) -> str:
        """The path as one line of safe text."""
        return one_line(self.path)

    def __str__(self) -> str:
        return f"{self.action:6}  {self.name}" + f" ({self.reason})" * bool(self.reason)


@attrs.frozen
class Preview:
    """What a rewind would do. Pass it to `Timeline.rewind`."""

    workspace: str
    point: str
    tree: str
    changes: list[Change]
    kept: list[str] = attrs.field(factory=list, repr=False)  # changed by others only
    request: dict[str, Any] = attrs.field(factory=dict, repr=False)  # for the worker

    @property
    def edits(self) -> list[Change]:
        return [change for change in self.changes if change.action in _EDITS]

    @property
    def conflicts(self) -> list[Change]:
        return [change for change in self.changes if change.action == "conflict"]

    @property
    def lost(self) -> list[Change]:
        return [change for change in self.changes if change.action == "lost"]

    @property
    def count(self) -> int:
        return len(self.edits)

    def __str__(self) -> str:
        when = {"turn": "before the last turn", "undo": "before the last rewind", "0": "before step 1"}
        then = when.get(self.point) or (f"after step {self.point}" if self.point.isdecimal() else f"at {self.point}")
        if self.request.get("exact"):
            lines = [f"Put {self.workspace} back exactly as it was {then}:"]
        else:
            lines = [f"Take this session's changes in {self.workspace} back to {then.removeprefix('at ')}:"]
        objects: Counter[str] = Counter()
        for change in self.changes:
            folder, found, _ = change.name.partition(".git/objects/")
            if found and change.action in _EDITS:
                objects[folder + found] += 1
            else:
                lines.append(f"  {change}")
        lines += [f"  create  {folder} ({count} paths)" for folder, count in objects.items()]
        if self.kept:
            more = f" and {len(self.kept) - _MOST_KEPT} more" * (len(self.kept) > _MOST_KEPT)
            lines.append(f"Changes by others stay: {', '.join(map(one_line, self.kept[:_MOST_KEPT]))}{more}")
        return "\n".join(lines if self.changes else ["There is nothing to change.", *lines[1:]])

    def outcome(self) -> str:
        """What to tell the user afterwards."""
        lines = [f"Paths rewound: {self.count}."]
        if self.conflicts:
            lines.append(f"Left as they are: {', '.join(change.name for change in self.conflicts)}.")
        lines += [f"Could not rewind {change.name}: {change.reason}." for change in self.lost]
        return "\n".join(lines)


class SavedState(msgspec.Struct, frozen=True):
    """The files as a rewind found them. Its `point` leads back."""

    point: str  # saved-1, saved-2, ...
    time: float  # 0 where it is not known
    to: str  # where the rewind went
    paths: list[str]
    finished: bool

    def __str__(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M:%S  ", time.localtime(self.time)) if self.time else ""
        unfinished = "" if self.finished else ", which was cut short"
        what = one_line(self.paths[0]) if len(self.paths) == 1 else f"{len(self.paths)} paths"
        return f"{self.point}  {when}before the rewind of {what} to {one_line(self.to)}{unfinished}"


class FileDiff(msgspec.Struct, frozen=True):
    """What the agent did to one file."""

    action: str  # create, change or delete
    path: str
    hunks: str

    @property
    def added(self) -> int:
        return self.hunks.count("\n+")

    @property
    def removed(self) -> int:
        return self.hunks.count("\n-")

    def __str__(self) -> str:
        """A unified diff."""
        old = "/dev/null" if self.action == "create" else f"a/{one_line(self.path)}"
        new = "/dev/null" if self.action == "delete" else f"b/{one_line(self.path)}"
        return f"--- {old}\n+++ {new}\n{self.hunks}"
