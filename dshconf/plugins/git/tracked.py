"""Tells a tracked hook, such as husky's, that came from someone else's commit from one that the agent wrote."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import posixpath
import re
from collections.abc import Iterable

import attrs

from dshconf.plugins.git.journal import Journal
from dshconf.plugins.git.watch import Change, RepositoryWatch
from dshconf.util.errors import ConfigError
from dshconf.world.base import World, read_only, run
from dshconf.world.sandbox.layout import inside

_PATIENCE = 20  # seconds for one git command, which a planted setting could make wait forever
_HEADS = ("HEAD", "MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD")
_LOG = "log", "--format=%x01%at %ae", "--raw", "-c", "-z", "--no-abbrev", "--no-renames", "--root", "--ignore-missing"
_FILE = re.compile(r":(?::*\d{6} )*(\d{6}) (?:\w{40,} )*(\w{40,}) \w+\0([^\0]+)")
_FETCH = re.compile(r"^(\w+) refs/remotes/([^/]+)/\S+ (?:fetch|pull)\b(?!.*refs/remotes/)", re.MULTILINE)


@attrs.define(eq=False)
class TrackedHooks:
    """A commit is someone else's if a turn began with it or a remote sent it, unless the agent was seen to make it.

    A hook's version is its mode, blob, path and author with date, all of which a rebase keeps.
    """

    journal: Journal
    _tips: dict[str, list[str]] = attrs.Factory(dict)  # of each checkout, as the turn began

    async def learn(self, watch: RepositoryWatch, anew: bool = False) -> None:
        """Take the present commits as the user's: in checkouts that are new to it, or `anew` in all."""
        for checkout in watch.hook_folders:
            if anew or checkout not in self._tips:
                tips = await _git(watch.world, checkout, "rev-parse", "--branches", "--remotes", "--tags", "HEAD")
                self._tips[checkout] = tips.split()

    async def note_commits(self, watch: RepositoryWatch) -> None:
        """Remember the hooks that the agent has committed, which no later push, pull or session makes another's."""
        await self.learn(watch)
        for checkout, folders in watch.hook_folders.items():
            tips = await self._others(watch.world, checkout)
            new = await _versions(watch.world, checkout, folders, [f"^{tip}" for tip in tips], "--all")
            if new := new - self.journal.risks("committed"):
                self.journal.note("committed", new - await _versions(watch.world, checkout, folders, tips))

    async def vouch(self, watch: RepositoryWatch, changes: list[Change]) -> set[str]:
        """The risks of the changed hooks that are just as someone else committed them."""
        risks: set[str] = set()
        for checkout, folders in watch.hook_folders.items():
            for change in changes:
                hook, path = change.made, posixpath.relpath(change.path, checkout)
                if not hook or hook.data is None or hook.link or not any(inside(path, one) for one in folders):
                    continue
                theirs = await _versions(watch.world, checkout, [path], await self._others(watch.world, checkout))
                theirs -= self.journal.risks("committed")
                blob = b"blob %d\0%s" % (len(hook.data), hook.data)
                mode = "100755" if hook.executable else "100644"
                same = tuple(f"{mode} {hashlib.new(kind, blob).hexdigest()} " for kind in ("sha1", "sha256"))
                for head in _HEADS if (theirs := {one for one in theirs if one.startswith(same)}) else ():
                    if theirs & await _versions(watch.world, checkout, [path], [], "-1", head):
                        risks |= hook.risks
                        break
        return risks

    async def _others(self, world: World, checkout: str) -> list[str]:
        """The tips that were there or were fetched, but not from a folder that the agent can write to."""
        fetched = _FETCH.findall(await _git(world, checkout, "log", "-g", "--format=%H %gD %gs", "--remotes"))
        tips = dict.fromkeys(self._tips.get(checkout, ()))
        for remote in {remote for _, remote in fetched}:
            address = (await _git(world, checkout, "ls-remote", "--get-url", "--", remote)).strip()
            folder = posixpath.join(checkout, address.removeprefix("file://"))
            with contextlib.suppress(OSError):
                if re.match(r"(?!file:)[^/]+:", address) or not await world.may_write(await world.resolve(folder)):
                    tips |= dict.fromkeys(tip for tip, source in fetched if source == remote)
        return list(tips)


async def _versions(world: World, checkout: str, paths: Iterable[str], revisions: list[str], *more: str) -> set[str]:
    if not (revisions or more):  # git would take HEAD
        return set()
    text = await _git(world, checkout, *_LOG, *more, "--stdin", "--", *paths, lines=revisions)
    commits = (commit.partition("\0") for commit in text.split("\1"))
    return {" ".join([*file, author]) for author, _, files in commits for file in _FILE.findall(files)}


async def _git(world: World, checkout: str, *words: str, lines: Iterable[str] = ()) -> str:
    """In a read-only view, whose processes do not count as the agent's. A failure gives no text, so a hook asks."""
    argv = ["git", "-C", checkout, "--no-replace-objects", "--literal-pathspecs", *words]
    try:
        async with asyncio.timeout(_PATIENCE):
            reader = read_only(world)
            return os.fsdecode((await run(reader, argv, "".join(f"{line}\n" for line in lines).encode())).stdout)
    except (OSError, ConfigError):
        return ""
