"""Decides what a rewind does to each path."""

from __future__ import annotations

import functools
import os
import stat
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from dshconf.plugins.checkpoints.worker import gitdir
from dshconf.plugins.checkpoints.worker.changes import UNSURE, Change, differences
from dshconf.plugins.checkpoints.worker.folders import Scope
from dshconf.plugins.checkpoints.worker.objects import ABSENT, SKIPPED, Entry, Repository, folder, is_linked

EDITS = ("create", "change", "delete")


class Edit(NamedTuple):
    """One path's part in a rewind."""

    action: str  # one of EDITS; conflict, for the user to decide; or lost, for what cannot be done
    path: str
    old: Entry
    new: Entry
    reason: str = ""


class Tree:
    """A stored tree, looked up by path."""

    def __init__(self, repository: Repository, tree: str) -> None:
        self._root, self._read = folder(tree), functools.cache(repository.tree)

    def entry(self, path: str) -> Entry:
        """What is there, of whatever kind."""
        entry = self._root
        for name in path.rstrip("/").split("/"):
            if not stat.S_ISDIR(entry[0]):
                return SKIPPED if entry == SKIPPED else ABSENT
            entry = self._read(entry[1]).get(name, ABSENT)
        return entry

    def __call__(self, path: str) -> Entry:
        """The entry as a `Change` of that path would hold it."""
        entry = self.entry(path)
        if entry == SKIPPED or stat.S_ISDIR(entry[0]) == path.endswith("/"):
            return (entry[0], b"") if stat.S_ISDIR(entry[0]) else entry
        return ABSENT

    def has_file(self, path: str) -> bool:
        return stat.S_ISREG(self(path)[0])

    def children(self, path: str) -> list[str]:
        return [path + name + "/" * stat.S_ISDIR(mode) for name, (mode, _) in self._read(self.entry(path)[1]).items()]


def by_path(changes: Iterable[Change]) -> dict[str, list[Change]]:
    found: dict[str, list[Change]] = {}
    for change in changes:
        found.setdefault(change.path, []).append(change)
    return found


def plan(
    repository: Repository,
    scope: Scope,
    now: Tree,
    changes: Iterable[Change],
    overwrite: Collection[str],
    first: str,
    has_left: Callable[[str, str, str], bool],
) -> list[Edit]:
    """The edits that undo these changes, in the order in which to make them. `first` is the session's first tree.

    `has_left` says whether a branch that moved from one commit to another no longer holds the first.
    """
    edits, in_git, start = [], {}, Tree(repository, first)
    for path, history in by_path(changes).items():
        if gitdir.split(path)[0]:
            if ours := [change for change in history if change.evidence != UNSURE]:
                in_git[path] = gitdir.wanted(path, [change.old for change in ours])
        elif os.path.basename(path) == ".git" and history[0].old != SKIPPED:  # it redirects git, so it is a setting
            if now(path) == ABSENT and (entry := start(path)) not in (ABSENT, SKIPPED):
                edits.append(_edit(path, ABSENT, entry))
        elif edit := _undoing(scope, now(path), history):
            chosen = edit.action == "conflict" and path in overwrite
            edits.append(_edit(path, edit.old, edit.new) if chosen else edit)
    if in_git:
        settings = {path: entry for path in in_git if (entry := start(path)) not in (ABSENT, SKIPPED)}
        files = dict(gitdir.recovered(repository, in_git, now, settings))
        for path in gitdir.dangling(repository, in_git, now, now.children, files):
            folder = gitdir.split(path)[0]
            files |= {
                one: in_git[one] for one in (path, f"{folder}HEAD", f"{folder}index") if in_git.get(one, ABSENT)[0]
            }
            if path not in files:
                edits.append(Edit("lost", path, now(path), ABSENT, "its commit was deleted in the step that made it"))
        for path, then, present in gitdir.moved(repository, in_git, now):
            if (
                path not in files
                and now(beside := f"{path}-was-{then[:8]}") == ABSENT
                and has_left(path, then, present)
            ):
                files[beside] = stat.S_IFREG | 0o644, repository.put(b"blob", f"{then}\n".encode())
        edits += [_edit(path, now(path), entry) for path, entry in files.items()]
    return _ordered(now, [_checked(repository, edit) for edit in edits if edit.old != edit.new or edit.reason])


def exactly(repository: Repository, then: str, now: str) -> list[Change]:
    return list(differences(repository, folder(then), folder(now)))


def _edit(path: str, old: Entry, new: Entry) -> Edit:
    return Edit("create" if old == ABSENT else "delete" if new == ABSENT else "change", path, old, new)


def _undoing(scope: Scope, present: Entry, history: list[Change]) -> Edit | None:
    path, wanted = history[0].path, history[0].old
    if present == wanted or (wanted == SKIPPED and present != ABSENT):
        return None
    if SKIPPED in (present, wanted) or (stat.S_ISDIR(wanted[0]) and not path.endswith("/")):
        names = path.rstrip("/").split("/")
        names = names[-1:] if stat.S_ISREG(wanted[0]) else names  # it had a copy, so its folder was no mere output
        if any(map(scope.can_rebuild, names)) or all(one.evidence == UNSURE for one in history):
            return None
        return _edit(path, present, wanted)
    state, reason = present, ""
    for change in reversed(history):
        if change.evidence == UNSURE:
            reason = reason or "changed by this session or by someone else at the same time"
        if state not in (change.old, change.new):  # the old one is left by a rewind that was cut short
            reason = "also changed by someone else"
        state = change.old
    if reason and not (path.endswith("/") and wanted == ABSENT and all(one.evidence != UNSURE for one in history)):
        return Edit("conflict", path, present, wanted, reason)
    return _edit(path, present, wanted)


def _checked(repository: Repository, edit: Edit) -> Edit:
    """Turns an edit that cannot be made, or could not be undone, into a loss."""
    if edit.action not in EDITS:
        return edit
    if edit.old == SKIPPED:
        reason = "it is left out of checkpoints: hidden, unreadable, rebuildable, too deep or too many files"
    elif edit.new == SKIPPED or (stat.S_ISDIR(edit.new[0]) and not edit.path.endswith("/")):
        reason = "it was left out of checkpoints: hidden, unreadable, rebuildable, too deep or too many files"
    elif is_linked(edit.old) and not repository.holds(edit.old):
        reason = "it is too large to save first"
    elif edit.new != ABSENT and not edit.path.endswith("/") and not repository.holds(edit.new):
        reason = (
            "it was too large to copy" if is_linked(edit.new) else "the store dropped it to stay within its size limit"
        )
    else:
        return edit
    return edit._replace(action="lost", reason=reason)


def _ordered(now: Tree, edits: list[Edit]) -> list[Edit]:
    """Deletions first, from the inside out. A folder that still holds something stays."""
    done, gone = [], set[str]()
    for edit in sorted((one for one in edits if one.action == "delete"), key=lambda one: one.path, reverse=True):
        if not edit.path.endswith("/") or gone.issuperset(now.children(edit.path)):
            gone.add(edit.path)
            done.append(edit)
    for edit in sorted((one for one in edits if one.action != "delete"), key=lambda one: one.path):
        blocked = edit.action == "create" and _obstacle(now, edit.path, gone)
        done.append(edit._replace(action="lost", reason="someone else's file is in the way") if blocked else edit)
    return done


def _obstacle(now: Tree, path: str, gone: set[str]) -> bool:
    """Whether a folder stays where a file should go, or a file where a folder should."""
    others, above = [path[:-1] if path.endswith("/") else f"{path}/"], path.rstrip("/")
    while above := os.path.dirname(above):
        others.append(above)
    return any(now(other) != ABSENT and other not in gone for other in others)
