"""Reads the files through which git can be made to run a program, and names what in each of them would."""

from __future__ import annotations

import contextlib
import fnmatch
import hashlib
import os
import posixpath
import re
import urllib.parse
from collections.abc import Container, Sequence
from typing import Literal

import attrs
import msgspec

from dshconf.plugins.git import config_file
from dshconf.plugins.git.scanners import Found
from dshconf.world.base import World
from dshconf.world.sandbox.layout import inside

Kind = Literal["config", "hook", "hooks", "pointer", "commondir", "todo"]

_LARGEST = 16 << 20  # bytes; a larger file is judged by its size and time
_IN_GIT_FOLDER: dict[str, Kind] = {
    "config": "config",
    "config.worktree": "config",
    "commondir": "commondir",
    "hooks": "hooks",
    "rebase-merge/git-rebase-todo": "todo",
    "rebase-merge/strategy": "todo",
}
_HOOK = re.compile(
    r"(pre|post|p4)-[a-z-]+|(applypatch|commit|prepare-commit)-msg|update|proc-receive|reference-transaction"
    r"|push-to-checkout|sendemail-validate|fsmonitor-watchman"
)
_HARMLESS_STEP = re.compile(r"\s*(#.*|(?!x\s|exec\s)[a-z-]+(\s.*)?)?")
_ADDRESS = re.compile(r".*\.(url|pushurl|remote|pushremote|pushdefault)", re.DOTALL)
_HELPER = re.compile(r"-|[\w+.-]+::")  # an address that is an option, or names a program


class Item(msgspec.Struct, frozen=True):
    """A file that git takes orders from."""

    kind: Kind
    data: bytes | None  # None for a folder, or what cannot be read
    link: str = ""  # where it leads, if it is a link
    risks: frozenset[str] = frozenset()  # what in it would run a program; the same wherever the file is moved
    executable: bool = True  # false only for a hook

    @property
    def text(self) -> str:
        return os.fsdecode(self.data or b"")


@attrs.define(eq=False)
class GitConfigScan:
    """One reading of all those files. It follows what a setting refers to only if that setting is `accepted`."""

    world: World
    roots: Sequence[str]
    found: Found
    harmless: Sequence[str]  # patterns of config keys
    accepted: Container[str] | None  # None accepts everything
    items: dict[str, Item] = attrs.Factory(dict)
    watched: dict[str, None] = attrs.Factory(dict)  # the paths on which the result depends, in order
    referred: set[str] = attrs.Factory(set)  # the items that a setting leads to
    followed: set[str] = attrs.Factory(set)  # the settings that name a remote which is now watched too
    hook_folders: dict[str, set[str]] = attrs.Factory(dict)  # those that git may track, by checkout
    _checkouts: dict[str, str] = attrs.Factory(dict)  # the git folder that each pointer's folder uses

    async def run(self, hooks_paths: Sequence[str]) -> GitConfigScan:
        """`hooks_paths` hold for every repository."""
        self.watched |= dict.fromkeys(f"{root}/.git" for root in self.roots)
        for pointer in sorted(self.found.pointers):
            await self._visit(pointer, "pointer", "")
        for folder in sorted(self.found.folders):
            await self._git_folder(folder)
            for path in hooks_paths:
                await self._hooks_path(path, folder)
        return self

    async def _git_folder(self, folder: str) -> None:
        self.watched |= dict.fromkeys([f"{folder}/modules", f"{folder}/worktrees"])
        for name, kind in _IN_GIT_FOLDER.items():
            await self._visit(f"{folder}/{name}", kind, folder)

    async def _visit(self, path: str, kind: Kind, git_folder: str, named_hooks_only: bool = False) -> None:
        if path in self.items:
            return
        self.watched[path] = None
        real, data, risks, executable = path, None, set(), True
        try:
            real = await self.world.resolve(path)
            if not (info := await self.world.stat(real)):
                if real == path:
                    return
            elif info.kind == "folder" and kind in ("hooks", "hook"):
                kind = "hooks"
                self.items[path] = Item(kind, None)  # a link in it may lead back
                if real == path or self._accepts(f"a link to {real}"):
                    await self._hooks(real, named_hooks_only)
            elif info.kind == "file" and info.size <= _LARGEST:
                data, executable = await self.world.read(real, _LARGEST), info.executable or kind != "hook"
            elif info.kind != "folder":
                risks.add(f"unreadable: {path} {info.stamp}")
        except OSError:
            risks.add(f"unreadable: {path}")
        if link := real if real != path else "":
            self.watched[real] = None
            risks.add(f"a link to {real}")
        self.items[path] = item = Item(kind, data, link, executable=executable)  # its includes may lead back to it
        if data is not None:
            risks |= await self._risks(path, item, git_folder)
        self.items[path] = Item(kind, data, link, frozenset(risks), executable)

    def _accepts(self, risk: str) -> bool:
        return self.accepted is None or risk in self.accepted

    async def _hooks(self, folder: str, named_only: bool) -> None:
        for name in await self.world.entries(folder):
            if _HOOK.fullmatch(name) if named_only else not name.endswith(".sample"):
                await self._visit(f"{folder}/{name}", "hook", "")

    async def _risks(self, path: str, item: Item, git_folder: str) -> set[str]:
        folder, name = posixpath.split(path)
        mode = "" if item.executable else " (not executable)"
        whole = {f"{name} {hashlib.sha256(item.data or b'').hexdigest()[:24]}{mode}"}
        if item.kind == "config":
            try:
                entries = config_file.entries(item.text)
            except ValueError:
                return whole
            return {str(entry) for entry in entries if not await self._is_harmless(entry, folder, git_folder)}
        if item.kind == "todo":
            return {line for line in item.text.split("\n") if not _HARMLESS_STEP.fullmatch(line)}
        if item.kind == "commondir":
            target = await self._at(folder, item.text.rstrip("\r\n"))
            usual = target in self.found.folders and posixpath.dirname(folder) == f"{target}/worktrees"
        elif item.kind == "pointer":
            target = self._checkouts[folder] = await self._at(folder, item.text.removeprefix("gitdir: ").rstrip("\r\n"))
            self.watched[target] = None
            usual = target in self.found.folders and ("/worktrees/" in target or "/modules/" in target)
        else:
            return whole
        return set() if usual else {f"a redirection to {target}"}

    async def _at(self, folder: str, path: str) -> str:
        try:
            return await self.world.resolve(path if path.startswith("~/") else posixpath.join(folder, path))
        except OSError:
            return f"/nowhere/{path!r}"

    async def _is_harmless(self, entry: config_file.Entry, folder: str, git_folder: str) -> bool:
        if entry.key == "core.worktree":  # elsewhere, a checkout could write the user's start-up files
            place = await self._at(git_folder, entry.value)
            self.watched.setdefault(place)
            return self._is_in_roots(place) and not any(inside(place, other) for other in self.found.folders)
        if any(fnmatch.fnmatchcase(entry.key, pattern) for pattern in self.harmless):
            return not _ADDRESS.fullmatch(entry.key) or await self._is_harmless_remote(entry, git_folder)
        if self._accepts(str(entry)):
            if entry.is_include:
                await self._follow(folder, entry.value, "config", git_folder)
            elif entry.key == "core.hookspath":
                await self._hooks_path(entry.value, git_folder)
        return False

    async def _hooks_path(self, path: str, git_folder: str) -> None:
        is_husky = path.rstrip("/").endswith("/_")  # its hooks run their namesakes one folder up
        for checkout in self._checkouts_of(git_folder):
            await self._follow(checkout, path, "hooks", git_folder, not is_husky)
            folder = posixpath.relpath(posixpath.join(checkout, path, ".." * is_husky), checkout)
            if folder.partition("/")[0] not in ("..", "~", ".git") and not inside(checkout, git_folder):
                self.hook_folders.setdefault(checkout, set()).add(folder)
            if is_husky:
                await self._follow(checkout, f"{path}/..", "hooks", git_folder, True)

    async def _follow(self, folder: str, path: str, kind: Kind, git_folder: str, named_only: bool = False) -> None:
        path = posixpath.normpath(await self._at("/", path) if path.startswith("~/") else posixpath.join(folder, path))
        with contextlib.suppress(OSError):
            if await self.world.may_write(path) or await self.world.may_write(posixpath.dirname(path)):
                known = set(self.items)
                await self._visit(path, kind, git_folder, named_only)
                self.referred |= self.items.keys() - known

    def _checkouts_of(self, git_folder: str) -> list[str]:
        own = posixpath.dirname(git_folder) if git_folder.endswith("/.git") else git_folder
        return [own, *(checkout for checkout, used in self._checkouts.items() if inside(used, git_folder))]

    def _is_in_roots(self, path: str) -> bool:
        return any(inside(path, root) for root in self.roots)

    async def _is_harmless_remote(self, entry: config_file.Entry, git_folder: str) -> bool:
        """A push runs the hooks of a remote that is a folder, so one that the agent can write to is watched too."""
        address = entry.value
        if _HELPER.match(address):
            return False
        if address.startswith("file://"):
            address = "/" + urllib.parse.unquote(address.removeprefix("file://")).partition("/")[2]
        elif ":" in address.partition("/")[0] or address == ".":
            return True
        place = await self._at(self._checkouts_of(git_folder)[0], address)
        if self._is_in_roots(place):
            self.watched.setdefault(place)  # it may yet become a link
            return True
        try:
            await self.world.stat(place)
        except OSError:  # hidden, as the session's temp folder is under its real name
            return False
        if f"{place}/config" in self.watched or not await self.world.may_write(place):
            return True
        remote = GitConfigScan(
            self.world, self.roots, self.found, self.harmless, self.accepted, watched=dict(self.watched)
        )
        for folder in (place, f"{place}/.git", f"{place}.git"):
            await remote._git_folder(folder)
        if self._accepts(str(entry)) or all(self._accepts(r) for item in remote.items.values() for r in item.risks):
            self.items |= remote.items
            self.referred |= remote.items.keys()
            self.watched |= remote.watched
            self.followed.add(str(entry))
            return True
        return False
