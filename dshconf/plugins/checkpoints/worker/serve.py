"""Answers requests, one line of JSON each: a method of `Worker` and its arguments."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import time
from typing import Any

from dshconf.plugins.checkpoints.worker import changes, gitdir, patches, plan, prune, restore
from dshconf.plugins.checkpoints.worker.changes import UNSURE, Activity, Change
from dshconf.plugins.checkpoints.worker.folders import Limits, Scope
from dshconf.plugins.checkpoints.worker.objects import (
    ABSENT,
    CHUNK,
    SKIPPED,
    DiskFull,
    Entry,
    Refusal,
    Repository,
    content,
    find_git,
    is_linked,
)
from dshconf.plugins.checkpoints.worker.places import TOP, Places
from dshconf.plugins.checkpoints.worker.plan import EDITS, Edit, Tree
from dshconf.plugins.checkpoints.worker.snapshots import Snapshots

_MOST_DIFFS = 50  # conflicts that come with a diff


def _is_in_rest(change: Change) -> bool:
    """Whether it lies outside a workspace that is a subfolder, and outside the repository's git folder."""
    return change.path.startswith(f"{TOP}/") and not f"{change.path}/".startswith(f"{TOP}/.git/")


class Worker:
    """The requests that the harness can make of the store, one method each."""

    def __init__(
        self, store: str, root: str, hidden: list[str], rebuildable: list[str], limits: Limits, session: str, owner: Any
    ) -> None:
        if root == "/":
            raise Refusal("the workspace is the whole file system")
        self._repository, self._places, self._session = Repository(store), Places(root), session
        real = {os.path.realpath(os.path.join(root, os.path.expanduser(path))) for path in hidden}
        self._scope, self._git = Scope(real, rebuildable, limits), find_git(root)
        self._snapshots = Snapshots(self._repository, self._places, self._scope, session, owner)
        self._counted = False
        self._uncopied: dict[str, Entry] | None = None  # as last reported
        self.lock = os.open(f"{store}/lock", os.O_RDWR | os.O_CREAT, 0o600)  # shared, except while pruning

    def snapshot(
        self, wide: bool = False, previous: str = "", since: float = 0, activities: Any = ()
    ) -> dict[str, Any]:
        """Record the files, and the agent's part in the changes from the `previous` tree."""
        repository, places = self._repository, self._places
        if wide:
            self._snapshots.widen()
        try:
            tree, whole = self._snapshots.take()
            self._keep_within_limit()
        except (DiskFull, OSError) as error:
            if isinstance(error, DiskFull) or error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._prune()  # gives back what this snapshot took
            raise
        record = ""
        if activities and previous not in ("", whole):
            timed = [Activity(*fields) for fields in activities]
            found = changes.outside_worktrees(plan.exactly(repository, previous, whole), timed, places)
            span, sources = (since, time.time()), Tree(repository, tree)
            if ours := list(changes.attributed(found, timed, places, span, sources.has_file)):
                record = changes.save_record(repository, self._session, places, ours, min(one.start for one in timed))
        scanners = self._snapshots.scanners.values()
        answer = {"tree": tree, "whole": whole, "record": record, "paths": sum(scanner.paths for scanner in scanners)}
        if (uncopied := {path: entry for one in scanners for path, entry in one.uncopied.items()}) != self._uncopied:
            self._uncopied = uncopied
            answer["uncopied"] = {
                path: repository.link(one) if is_linked(one) else "" for path, one in uncopied.items()
            }
        return answer

    def survey(self) -> tuple[float, str]:
        """The time here, and the top of the repository if the workspace is a subfolder."""
        return time.time(), self._places.outside.get(TOP, "")

    def _keep_within_limit(self) -> None:
        repository = self._repository
        if repository.written > CHUNK or not self._counted:
            unmeasured, self._counted = not os.path.exists(f"{repository.path}/size"), True
            if unmeasured and len(self.owners()) > 1:  # an earlier release made this store
                self._prune()
            elif prune.size(repository) > self._scope.limits["store_megabytes"] * 1e6:
                self._prune(0.8)

    def _prune(self, share: float = 1) -> None:
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        prune.prune(self._repository, share * self._scope.limits["store_megabytes"] * 1e6, self._session)
        fcntl.flock(self.lock, fcntl.LOCK_SH)

    def remember(self) -> None:
        self._snapshots.remember()
        prune.size(self._repository)

    def _changes(self, parts: list[Any]) -> list[Change]:
        """Each part names a record, or is two trees and the paths that count, which is all that release 0.1 kept."""
        records = changes.load_records(self._repository, [part for part in parts if isinstance(part, str)])
        found = []
        for part in parts:
            if isinstance(part, str):
                found += records[part]
            else:
                paths = part[2] and set(part[2])
                found += [one for one in plan.exactly(self._repository, *part[:2]) if not paths or one.path in paths]
        return [change for change in found if self._places.covers(change.path)]

    def _plan(self, now: str, request: dict[str, Any]) -> tuple[list[Edit], list[str]]:
        """The edits, and the paths whose changes by others stay."""
        shown, everything = self._places.shown, plan.exactly(self._repository, request["tree"], now)
        if widened := request.get("widened"):  # the rest of the repository was first recorded before it became writable
            since = plan.exactly(self._repository, widened, now)
            everything = [one for one in everything if not _is_in_rest(one)] + [*filter(_is_in_rest, since)]
        ours = everything if request["exact"] else self._changes(request["parts"])
        touched = {change.path for change in ours}
        ours = [change for change in ours if request["only"] in (None, shown(change.path))]
        overwrite = set(request["overwrite"])
        chosen = {change.path for change in ours if shown(change.path) in overwrite}
        present = Tree(self._repository, now)
        edits = plan.plan(self._repository, self._scope, present, ours, chosen, request["first"], self._has_left)
        copied = [one for one in everything if SKIPPED[0] not in (one.old[0], one.new[0])]  # so known to differ
        others = [one.path for one in copied if one.path not in touched]
        files = [path for path in others if not (gitdir.split(path)[0] or path.endswith(("/", "worktrees/.gitignore")))]
        return edits, [*dict.fromkeys(shown(changes.worktree_of(path) or path) for path in files)]

    def _has_left(self, ref: str, old: str, new: str) -> bool:
        env = {**self._repository.env, "GIT_OBJECT_DIRECTORY": self._places.full(f"{gitdir.split(ref)[0]}objects")}
        argv = [self._git, "merge-base", "--is-ancestor", old, new]
        return (
            subprocess.run(argv, cwd=self._repository.path, env=env, capture_output=True, check=False).returncode == 1
        )

    def preview(self, now: str, request: dict[str, Any]) -> dict[str, Any]:
        edits, kept = self._plan(now, request)
        conflicts = [edit for edit in edits if edit.action == "conflict" and not edit.path.endswith("/")]
        diffs = {
            one.path: patches.patch(self._repository, self._git, one.old, one.new) for one in conflicts[:_MOST_DIFFS]
        }
        rows = [[edit.action, self._places.shown(edit.path), edit.reason, diffs.get(edit.path, "")] for edit in edits]
        return {"changes": rows, "kept": kept}

    def rewind(
        self, now: str, request: dict[str, Any], shown: list[list[str]], label: dict[str, Any]
    ) -> dict[str, str]:
        repository, places, name = self._repository, self._places, f"rewinds/{self._session}"
        todo = [edit for edit in self._plan(now, request)[0] if edit.action in EDITS]
        if [[edit.action, places.shown(edit.path)] for edit in todo] != shown:
            raise Refusal("the files have changed since the preview, so nothing was rewound; try again")
        restore.verify(repository, todo)
        made = [Change(edit.path, edit.old, edit.new) for edit in todo if not gitdir.split(edit.path)[0]]
        record = changes.save_record(repository, self._session, places, made, time.time())
        earlier = content(f"{repository.path}/{name}")
        for done in (False, True):  # noted first, so that a rewind that is killed can be undone
            line = {**label, "before": now, "paths": [path for _, path in shown], "record": record, "done": done}
            repository.save(name, earlier + json.dumps(line).encode() + b"\n")
            if not done:
                problems = restore.apply(repository, places, todo)
        return problems

    def remove_drafts(self, paths: list[str]) -> None:
        """Of a rewind of these paths that was killed."""
        for folder in {os.path.dirname(f"{self._places.root}/{path}".rstrip("/")) for path in paths}:
            with contextlib.suppress(OSError):
                os.unlink(f"{folder}/{restore.DRAFT}")

    def diff(self, parts: list[Any], agents: list[Any]) -> list[list[str]]:
        """Each source file that the agent changed: what it did, the path and the hunks. `parts` add the rewinds."""
        touched = {one.path for one in self._changes(agents) if SKIPPED not in (one.old, one.new)}
        ours = [one for one in self._changes(parts) if one.evidence != UNSURE and one.path in touched]
        files = plan.by_path(one for one in ours if not (one.path.endswith("/") or gitdir.split(one.path)[0]))
        ignored = set()
        for name, scanner in self._snapshots.scanners.items():
            inside = [
                path
                for path in files
                if name == (first if (first := path.partition("/")[0]) in self._places.outside else "")
            ]
            full = [
                path for path in map(self._places.full, inside) if os.path.realpath(up := os.path.dirname(path)) == up
            ]
            scanner.ignore.close()
            if found := scanner.ignore.among(full):
                ignored |= found - scanner.tracked.files()
        rows = []
        for path, history in sorted(files.items()):
            old, new = history[0].old, history[-1].new
            if old != new and self._places.full(path) not in ignored:
                hunks = "".join(patches.patch(self._repository, self._git, *run) for run in patches.runs(history))
                action = "create" if old == ABSENT else "delete" if new == ABSENT else "change"
                rows.append([action, self._places.shown(path), hunks])
        return rows

    def fill(self, tree: str, first: str) -> dict[str, str]:
        """Write a tree into the empty root. A git folder gets the settings that it had in the `first` tree."""
        if os.listdir(self._places.root):
            raise Refusal(f"{self._places.root} is not empty")
        repository, empty = self._repository, self._repository.put_tree({}).hex()
        wanted = [one for one in plan.exactly(repository, tree, empty) if one.old != SKIPPED]
        shared = re.compile(r"(^|/)\.git($|/worktrees/)")  # these point to the original's git folder, and back
        wanted = [one for one in wanted if not (shared.search(one.path) or changes.worktree_of(one.path))]
        edits = plan.plan(repository, self._scope, Tree(repository, empty), wanted, (), first, self._has_left)
        restore.verify(repository, todo := [edit for edit in edits if edit.action in EDITS])
        lost = {edit.path: edit.reason for edit in edits if edit.action == "lost"}
        return {**lost, **restore.apply(repository, self._places, todo)}

    def owners(self) -> dict[str, Any]:
        folder = f"{self._repository.path}/sessions"
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return {name: json.loads(data) for name in names if (data := content(f"{folder}/{name}"))}

    def forget(self, sessions: list[str]) -> None:
        store = self._repository.path
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        for folder in (f"{kind}/{session}" for session in sessions for kind in ("refs/sessions", "changes")):
            shutil.rmtree(f"{store}/{folder}", ignore_errors=True)
        self._prune()
        for name in (f"{folder}/{session}" for session in sessions for folder in ("rewinds", "sessions")):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{store}/{name}")


def serve(settings: dict[str, Any]) -> None:
    worker = None
    for line in sys.stdin.buffer:
        method, *arguments = json.loads(line)
        try:
            worker = worker or Worker(**settings)
            fcntl.flock(worker.lock, fcntl.LOCK_SH)
            try:
                answer = {"result": getattr(worker, method)(*arguments)}
            finally:
                fcntl.flock(worker.lock, fcntl.LOCK_UN)
        except (Refusal, OSError, RecursionError) as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)
