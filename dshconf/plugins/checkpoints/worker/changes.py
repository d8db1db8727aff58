"""What changed between two trees, and who changed it."""

from __future__ import annotations

import contextlib
import fnmatch
import json
import os
import re
import stat
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dshconf.plugins.checkpoints.worker.objects import ABSENT, SKIPPED, Entry, Refusal, Repository, content
from dshconf.plugins.checkpoints.worker.places import MAIN, TOP, Places

_TICK = 0.011  # seconds by which a file's time can lag behind the clock
_SOON = 1  # seconds after a call, within which a folder's time is taken for that of a deletion in it
NAMED, LIKELY, UNSURE = "named", "likely", "unsure"
_WORKTREE = re.compile(r"(.*/)?\.worktrees/[^/]*", re.DOTALL)  # `config.WORKTREES`, which the worker cannot import


class Change(NamedTuple):
    """A path that differs between two snapshots."""

    path: str  # a folder's ends in a slash, and its entries hold only a mode
    old: Entry
    new: Entry
    evidence: str = NAMED  # that the session made it: the call named the path, a call was running, or a job was


class Activity(NamedTuple):
    """A time in which the agent could change files. `activity.py` describes the fields."""

    start: float
    end: float
    names: list[str]
    outputs: list[str]
    anywhere: bool
    background: bool
    only_checks: bool


def differences(repository: Repository, old: Entry, new: Entry, path: str = "") -> Iterator[Change]:
    was_folder, is_folder = stat.S_ISDIR(old[0]), stat.S_ISDIR(new[0])
    if old == new or (path in (TOP, MAIN) and not (was_folder and is_folder)):
        return
    if SKIPPED in (old, new) or not (was_folder or is_folder):
        yield Change(path, old, new)
        return
    if was_folder != is_folder:
        if ABSENT not in (old, new):
            yield Change(path, ABSENT if was_folder else old, ABSENT if is_folder else new)
        yield Change(f"{path}/", (old[0], b"") if was_folder else ABSENT, (new[0], b"") if is_folder else ABSENT)
    before, after = repository.tree(old[1]) if was_folder else {}, repository.tree(new[1]) if is_folder else {}
    for name in sorted(before.keys() | after.keys()):
        if (pair := (before.get(name, ABSENT), after.get(name, ABSENT)))[0] != pair[1]:
            yield from differences(repository, *pair, f"{path}/{name}" if path else name)


def worktree_of(path: str) -> str:
    """The worktree of another session or of a subagent that holds a path, if any."""
    return found[0] if (found := _WORKTREE.match(path)) else ""


def outside_worktrees(changes: list[Change], activities: list[Activity], places: Places) -> list[Change]:
    """Others work in a worktree all the time, so only two things count there: its loss, and a path named in full."""
    named = {os.path.normpath(os.path.join(places.root, name)) for one in activities for name in one.names}

    def counts(path: str) -> bool:
        if not (worktree := worktree_of(path)) or not os.path.lexists(top := places.full(worktree)):
            return True
        inside = [name for name in named if name.startswith(f"{top}/")]
        return any(f"{places.full(path)}/".startswith(f"{name}/") for name in inside)

    return [change for change in changes if counts(change.path)]


def attributed(
    changes: list[Change],
    activities: list[Activity],
    places: Places,
    span: tuple[float, float],
    is_source: Callable[[str], bool],
) -> Iterator[Change]:
    """The changes that the agent made, or may have made, within a span of time."""
    for one in activities:  # a name may be a link, or stand for the whole workspace
        real = [os.path.realpath(os.path.join(places.root, name)) for name in one.names if "\0" not in name]
        one.names.extend(map(os.path.basename, real))
        if (one.only_checks or not one.anywhere) and any(f"{places.root}/".startswith(f"{path}/") for path in real):
            one.names.append("*")
    patterns = [[os.path.basename(name.rstrip("/")) for name in one.names] for one in activities]
    for change in changes:
        earliest, latest = _when(places.full(change.path), change, span)
        parts, found = change.path.rstrip("/").split("/"), set()
        during = [index for index, one in enumerate(activities) if one.start - _TICK <= latest and earliest <= one.end]
        calls = [activities[index] for index in during if not activities[index].background]
        in_call = any(latest == span[1] or latest < call.end + _SOON for call in calls)  # the first: no time is known
        for index in during:
            one = activities[index]
            named = any(name in parts or fnmatch.filter(parts, name) for name in patterns[index])
            named = named or (change.path.endswith("/") and any(parts[-1] in name.split("/") for name in one.names))
            if named and not one.background:
                found.add(NAMED)
            elif named and (set(parts) & set(one.outputs) or (change.old == ABSENT and parts[-1] in patterns[index])):
                found.add(NAMED)  # not for any name, which a job may only read, as a server does
            elif one.only_checks and is_source(change.path):  # more likely saved by the user, who does not sit idle
                found.add(UNSURE)
            elif named or one.anywhere:
                found.add(LIKELY if in_call else UNSURE)
        if found:
            yield change._replace(evidence=next(kind for kind in (NAMED, LIKELY, UNSURE) if kind in found))


def _when(path: str, change: Change, span: tuple[float, float]) -> tuple[float, float]:
    """The earliest and latest time of a change. What is gone, or moved with its folder, has only a folder's time."""
    exact = change.new != ABSENT and not change.path.endswith("/") and change.new != SKIPPED
    while path != "/":
        with contextlib.suppress(OSError):
            info = os.lstat(path)
            if not info.st_ctime_ns % 10**9 or info.st_ctime > span[1]:  # a coarse clock, or another machine's
                break
            if info.st_ctime >= span[0] - _TICK:
                return info.st_ctime if exact else span[0], info.st_ctime
        path, exact = os.path.dirname(path), False
    return span


def _encoded(entry: Entry) -> list[Any]:
    return [entry[0], entry[1].hex()]


def save_record(repository: Repository, session: str, places: Places, changes: list[Change], since: float) -> str:
    """Store the changes of one snapshot or rewind. Returns the record's name."""
    name = f"{session}/{os.urandom(6).hex()}"
    rows = [[one.path, _encoded(one.old), _encoded(one.new), one.evidence] for one in changes]
    repository.save(f"changes/{name}", json.dumps({"root": places.root, "since": since, "changes": rows}).encode())
    return name


def _load(path: str) -> tuple[dict[str, Any], list[Change]]:
    record = json.loads(content(path))
    return record, [
        Change(name, (old[0], bytes.fromhex(old[1])), (new[0], bytes.fromhex(new[1])), evidence)
        for name, old, new, evidence in record["changes"]
    ]


def load_records(repository: Repository, names: list[str]) -> dict[str, list[Change]]:
    """Records by name. A change that another session recorded too goes to the one whose call named the path."""
    top, records = f"{repository.path}/changes", {}
    for name in names:
        try:
            if not name.replace("/", "", 1).isalnum():
                raise ValueError(name)
            records[name] = (*_load(f"{top}/{name}"), os.path.getmtime(f"{top}/{name}"))
        except ValueError:
            raise Refusal(f"that checkpoint is missing or damaged in {repository.path} (record {name})") from None
    if not records:
        return {}
    rivals: dict[tuple[str, Entry], list[tuple[float, float, str]]] = {}
    own, oldest = {name.partition("/")[0] for name in names}, min(head["since"] for head, *_ in records.values())
    for session in (one for one in os.scandir(top) if one.name not in own and one.stat().st_mtime >= oldest):
        for file in (one for one in os.scandir(session) if one.stat().st_mtime >= oldest):
            with contextlib.suppress(ValueError):
                head, changes = _load(file.path)
                for change in changes:
                    claim = head["since"], file.stat().st_mtime, change.evidence
                    rivals.setdefault((f"{head['root']}/{change.path}", change.new), []).append(claim)
    settled: dict[str, list[Change]] = {}
    for name, (head, changes, until) in records.items():
        settled[name] = []
        for change in changes:
            claims = rivals.get((f"{head['root']}/{change.path}", change.new), ())
            theirs = {evidence for start, end, evidence in claims if start <= until and head["since"] <= end}
            if change.evidence == NAMED or (theirs <= {UNSURE} and (change.evidence == LIKELY or not theirs)):
                settled[name].append(change)
            elif NAMED not in theirs and (change.evidence == LIKELY or LIKELY not in theirs):
                settled[name].append(change._replace(evidence=UNSURE))
    return settled
