"""From a folder to two trees, reading only what has changed since the last time.

The source tree holds what git would track. The whole tree adds backups of ignored and large files and of `.git`.
"""

from __future__ import annotations

import os
import stat
import time
from typing import Literal

from dshconf.plugins.checkpoints.worker.folders import Folder, Scope, entry_of, files_by_folder, unknown
from dshconf.plugins.checkpoints.worker.ignore import Ignore
from dshconf.plugins.checkpoints.worker.objects import (
    CHUNK,
    LARGEST_COMPARED,
    SKIPPED,
    DiskFull,
    Entry,
    Refusal,
    Repository,
    content,
    linked,
)
from dshconf.plugins.checkpoints.worker.stamps import Stamp, checking_in_parallel, stamp_of
from dshconf.plugins.checkpoints.worker.tracked import Tracked

_SECOND = 10**9
_LONGEST_PATH = 3800  # bytes, which leaves room for a file's name within the system's limit
_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")  # files by which a folder says that it can be rebuilt
_ALSO_DATA = ("build", "dist", "target", "coverage", "venv", "*.obj")  # inside an ignored folder, these may be anything


class _TooManyBackups(Exception):
    pass


class Scanner:
    """Scans one folder again and again. With `only`, it leaves out the folder's other names."""

    def __init__(self, repository: Repository, root: str, scope: Scope, only: str = "") -> None:
        self._repository, self.root, self._scope, self._limits, self._only = repository, root, scope, scope.limits, only
        self.ignore, self._largest = Ignore(repository, root), int(scope.limits["file_megabytes"] * 1e6)
        self.tracked = Tracked(repository, root, self.ignore.top)
        self._in_backups = scope._replace(rebuildable=[name for name in scope.rebuildable if name not in _ALSO_DATA])
        self.known, self.outer_rules = unknown(), b""
        self.uncopied: dict[str, Entry] = {}
        self.paths = 0

    def scan(self) -> None:
        self._began, self._files, self._bytes, self._backups = time.time_ns(), 0, 0, 0
        self._unread: list[tuple[bool, int, str, Folder]] = []
        self._seen: list[tuple[str, Folder]] = []
        known, self.known = self.known, unknown()  # a scan that fails leaves nothing half known
        self._needed = set() if self._only else self.tracked.named(self._scope.rebuildable)
        rules = b"" if self._only else self.ignore.begin() + os.fsencode("\0".join(sorted(self._needed)))
        with checking_in_parallel(dict(files_by_folder(self.root, known))) as self._unchanged:
            self._look(self.root, known, rules != self.outer_rules, bool(rules), False, 0)
        self._budget = self._limits["backup_megabytes"] * 1e6
        self._unread.sort(key=lambda row: row[:2])  # sources first, then as many backups as fit
        for backup, _, path, folder in self._unread:  # only now, so that a workspace over the limits stores nothing
            self._read(folder, path, backup)
        self._store(known, False)
        self.uncopied = {f"{path}/{name}": one for path, at in self._seen for name, one in at["uncopied"].items()}
        self.known, self.outer_rules, self.paths = known, rules, sum(len(at["files"]) + 1 for _, at in self._seen)

    def _stamp(self, info: os.stat_result) -> Stamp:
        """Empty for a change so recent that another could follow within the same tick of the file system's clock."""
        tick = _SECOND // 20 if info.st_ctime_ns % _SECOND else 2 * _SECOND
        settled = info.st_ctime_ns + tick < self._began
        return stamp_of(info) if settled else ()

    def _look(self, path: str, folder: Folder, new_rules: bool, any_rules: bool, backup: bool, depth: int) -> None:
        fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            info, listing = os.fstat(fd), folder["listing"]
            if not (stamp := self._stamp(info)) or stamp != folder["stamp"]:
                with os.scandir(fd) as found:
                    listing = {e.name: e.is_dir(follow_symlinks=False) for e in found}
            if backup:
                self._backups += len(listing) + 1
                if self._backups > self._limits["backup_files"]:
                    raise _TooManyBackups
            rules = content(f"{path}/.gitignore") if ".gitignore" in listing and not backup else b""
            new_rules, any_rules = new_rules or rules != folder["rules"], any_rules or bool(rules)
            if new_rules or (listing is not folder["listing"] and listing != folder["listing"]):
                self._sort(path, folder, listing, new_rules, any_rules, backup, depth)
            folder["stamp"], folder["rules"], folder["mode"] = stamp, rules, info.st_mode
            if not (self._unchanged(path) and folder["tree"]):  # with no tree, it may have gained files
                self._check_files(path, folder, fd, backup)
        finally:
            os.close(fd)
        self._seen.append((path, folder))
        self._files += 0 if backup else len(folder["files"]) + 1 - len(folder["ignored"] & folder["files"].keys())
        if self._files > self._limits["files"]:
            raise self._over("files")
        for name, child in list(folder["folders"].items()):
            before, self._backups = (len(self._unread), len(self._seen)), self._backups if backup else 0
            try:
                self._look(
                    f"{path}/{name}", child, new_rules, any_rules, backup or name in folder["ignored"], depth + 1
                )
            except (PermissionError, FileNotFoundError, NotADirectoryError):
                child = folder["folders"][name] = unknown()
            except _TooManyBackups:
                if backup:
                    raise
                del self._unread[before[0] :], self._seen[before[1] :], folder["folders"][name]
                child = unknown()
                folder["entries"][name] = folder["uncopied"][name] = SKIPPED
            if not child["tree"] or folder["entries"].get(name) != entry_of(child, "tree"):
                folder["tree"] = b""

    def _sort(
        self,
        path: str,
        folder: Folder,
        listing: dict[str, bool],
        new_rules: bool,
        any_rules: bool,
        backup: bool,
        depth: int,
    ) -> None:
        """Decide which of a folder's names are sources, which are backed up, and which are left out."""
        before, files, folders, entries = folder["listing"], folder["files"], folder["folders"], folder["entries"]
        if new_rules:
            self.ignore.changed()
        for name, is_folder in before.items():
            if listing.get(name) != is_folder:
                files.pop(name, None), folders.pop(name, None), entries.pop(name, None)
                folder["uncopied"].pop(name, None)
        undecided = {f"{path}/{name}": name for name in listing if new_rules or before.get(name) != listing[name]}
        ignored = self.ignore.among(list(undecided)) if any_rules and not (backup or self._only) else set()
        for full, name in undecided.items():
            is_ignored = full in ignored or name == ".git" or (listing[name] and self._ignores_itself(full, name))
            (folder["ignored"].add if is_ignored else folder["ignored"].discard)(name)
            too_deep = listing[name] and (depth >= self._limits["depth"] or len(os.fsencode(full)) > _LONGEST_PATH)
            unwanted = full in self._scope.hidden or (self._only and not depth and name != self._only)
            if too_deep or unwanted or ((backup or is_ignored) and self._rebuildable(full, listing[name], backup)):
                files.pop(name, None), folders.pop(name, None), folder["uncopied"].pop(name, None)
                entries[name] = SKIPPED
            elif listing[name]:
                folders.setdefault(name, unknown()), folder["uncopied"].pop(name, None)
            else:
                files.setdefault(name, ())
        folder["listing"], folder["tree"] = listing, b""

    def _ignores_itself(self, path: str, name: str) -> bool:
        """As the caches of pytest, mypy and ruff do, which the project's own rules then need not name."""
        rules = content(f"{path}/.gitignore").splitlines() if self._scope.can_rebuild(name) else []
        return [rule for rule in rules if rule and not rule.startswith(b"#")] == [b"*"]

    def _rebuildable(self, path: str, is_folder: bool, backup: bool) -> bool:
        if path in self._needed or "/.git/" in path[len(self.root) :]:  # a branch may be called `build`
            return False
        by_name = (self._in_backups if backup else self._scope).can_rebuild(os.path.basename(path))
        return by_name or (is_folder and any(os.path.exists(f"{path}/{mark}") for mark in _MARKS))

    def _check_files(self, path: str, folder: Folder, fd: int, backup: bool) -> None:
        files, lstat = folder["files"], os.lstat
        for name, stamp in files.items():
            try:
                info = lstat(name, dir_fd=fd)
            except OSError:
                files[name], size = (), 0
            else:
                if stamp_of(info) == stamp:
                    continue
                files[name], size = self._stamp(info), info.st_size
            (folder["large"].add if size > self._largest else folder["large"].discard)(name)
            is_backup = backup or size > self._largest or name in folder["ignored"]
            self._bytes += 0 if is_backup else size
            self._unread.append((is_backup, size, f"{path}/{name}", folder))
            folder["tree"] = b""
        if self._bytes > self._limits["megabytes"] * 1e6:
            raise self._over("megabytes")

    def _over(self, limit: Literal["files", "megabytes"]) -> Refusal:
        return Refusal(
            f"{self.root} holds over {self._limits[limit]:g} {limit}; "
            f"list some in .gitignore, or raise plugins.checkpoints.limits.{limit}"
        )

    def _read(self, folder: Folder, path: str, backup: bool) -> None:
        name, entry = os.path.basename(path), SKIPPED
        was = folder["uncopied"].pop(name, None)
        try:
            info = os.lstat(path)
            if stat.S_ISLNK(info.st_mode):
                entry = stat.S_IFLNK, self._repository.put(b"blob", os.fsencode(os.readlink(path)))
            elif stat.S_ISREG(info.st_mode):
                is_kept = backup and (was == linked(info) or self._repository.holds(linked(info)))
                fits = not backup or (info.st_size <= self._budget and not is_kept)
                if key := fits and self._copy(path, info.st_size, backup, name in folder["entries"]):
                    entry = stat.S_IFREG | info.st_mode & 0o777, key
                else:
                    entry = folder["uncopied"][name] = linked(info)
        except (OSError, EOFError) as error:
            if isinstance(error, OSError) and error.filename != path:  # then it is the store that failed
                raise
            folder["files"][name] = ()
        folder["entries"][name] = entry

    def _copy(self, path: str, size: int, backup: bool, changed: bool) -> bytes:
        """Empty for a backup that the disk has no room for."""
        self._budget -= size if backup else 0
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            try:
                if size > CHUNK and (backup or (changed and size > LARGEST_COMPARED)):
                    return self._repository.put_large(file, size, in_parts=changed)  # it is likely to change again
                return self._repository.put(b"blob", file.read())
            except DiskFull:
                if not backup:
                    raise
        return b""

    def _store(self, folder: Folder, backup: bool) -> None:
        if folder["mode"] and not folder["tree"]:
            entries, sources = folder["entries"], {}
            for name, child in folder["folders"].items():
                self._store(child, backup or name in folder["ignored"])
                entries[name], sources[name] = entry_of(child, "tree"), entry_of(child, "source")
            folder["tree"] = folder["source"] = self._repository.put_tree(entries)
            sources.update((name, SKIPPED) for name in folder["ignored"] | folder["large"] if name in entries)
            if not backup and any(entries[name] != entry for name, entry in sources.items()):
                kept = {name: entry for name, entry in {**entries, **sources}.items() if name != ".git"}
                folder["source"] = self._repository.put_tree(kept)
