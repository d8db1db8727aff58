"""Compares what git takes orders from with the last accepted state, and takes out what is new."""

from __future__ import annotations

import contextlib
import difflib
import os
import time
from collections.abc import Awaitable, Callable
from typing import Literal

import attrs
import msgspec

from dshconf.plugins.git import config_file
from dshconf.plugins.git.scanners import Found, Scanner, scanner_for
from dshconf.plugins.git.survey import GitConfigScan, Item
from dshconf.util.errors import Failure
from dshconf.util.text import sendable
from dshconf.world.base import World, run
from dshconf.world.sandbox.layout import inside

Fate = Literal["approved", "undone", "committed"]

_SHARE = 100  # unless it must, a search for new repositories waits this many times as long as the last one took
_ROUNDS = 5  # of repairs, each of which may uncover more
_LONGEST_DIFF = 20_000
# PATH REPLACE LINK MODE. The agent may have taken away our rights, which the owner can give back.
_PUT = """folder=${1%/*}; mkdir -p "$folder"; chmod u+rwx "${folder%/*}" "$folder"
if [ -d "$1" ] && [ ! -L "$1" ]; then chmod -R u+rwX "$1"; [ -z "$3$4" ] || mv "$1" "$1.$$"
elif [ "$2" ]; then rm -f "$1"; fi
if [ "$2" ] && [ "$3" ]; then ln -s "$3" "$1"; fi
if [ "$4" ]; then chmod u+w "$1"; cat >"$1"; chmod "$4" "$1"; fi"""


class State(msgspec.Struct):
    """All that a check needs, and so what is saved in case the harness is killed."""

    roots: list[str]
    harmless: list[str]
    items: dict[str, Item] = {}  # by path
    accepted: set[str] = set()
    marked: dict[str, list[str]] = {}  # see `denied.py`
    hooks_paths: list[str] = []  # from the user's own config


@attrs.frozen
class Change:
    """A file as the agent left it, and as it is without what needs approval. None is no file."""

    path: str
    made: Item | None
    safe: Item | None

    def summary(self, accepted: set[str]) -> str:
        return f"{self.path}: {', '.join(sorted(self.made.risks - accepted)) if self.made else 'removed'}"

    def diff(self) -> str:
        def lines(item: Item | None) -> list[str]:
            if not item:
                return []
            link = [f"(a link to {item.link})"] * bool(item.link)
            return link + ["(not executable)"] * (not item.executable) + item.text.splitlines()

        rows = difflib.unified_diff(lines(self.safe), lines(self.made), self.path, self.path, lineterm="")
        text = "\n".join(rows) or f"--- {self.path}\n+++ {self.path}\n(it cannot be read)"
        return text if len(text) <= _LONGEST_DIFF else f"{text[:_LONGEST_DIFF]}\n(cut here)"


@attrs.define(eq=False)
class RepositoryWatch:
    """The repositories that one agent can write to."""

    world: World
    state: State
    complete: bool = False  # the last check searched for new repositories
    version: int = 0  # counts the changes of `state`
    hook_folders: dict[str, set[str]] = attrs.field(init=False, factory=dict)  # see `GitConfigScan`
    _scanner: Scanner = attrs.field(init=False)
    _found: Found = attrs.field(init=False, default=Found())
    _watched: list[str] = attrs.field(init=False, factory=list)
    _signature: object = attrs.field(init=False, default=None)
    _next_search: float = attrs.field(init=False, default=0)

    def __attrs_post_init__(self) -> None:
        self._scanner = scanner_for(self.world)

    @property
    def may_search(self) -> bool:
        return time.monotonic() > self._next_search

    def summary(self, changes: list[Change]) -> str:
        return "\n".join(sendable(f"keep {change.summary(self.state.accepted)}") for change in changes)

    async def accept(self, search: bool) -> set[str]:
        """Take the present state as the user's. Returns the risks that are new."""
        if not (survey := await self._look(search, trusting=True)):
            return set()
        return self._adopt(survey)

    async def accept_if(self, is_the_users: Callable[[], bool], search: bool) -> bool:
        """False if there is a change that needs approval and may not be the user's. That is left for `check`."""
        if survey := await self._look(search, trusting=True):
            if (self._changes(survey, set()) or survey.followed - self.state.accepted) and not is_the_users():
                self._signature = None
                return False
            self._adopt(survey)
        return True

    async def check(
        self,
        search: bool,
        known: Callable[[Fate], set[str]] = lambda _: set(),
        vouch: Callable[[RepositoryWatch, list[Change]], Awaitable[set[str]]] | None = None,
    ) -> list[Change]:
        """Take out what would run a program and is not accepted. `known` and `vouch` are asked only if there is any."""
        changes: dict[str, Change] = {}
        search = search or self.may_search
        for _ in range(_ROUNDS):
            if not (survey := await self._look(search, trusting=False)):
                return list(changes.values())
            if found := self._changes(survey, set()):
                self.state.accepted |= known("approved")
                self.state.accepted |= await vouch(self, found) if vouch else set()
                found = self._changes(survey, known("undone") - known("approved"))
            if not found:
                self._adopt(survey)
                return list(changes.values())
            self._signature = None
            for change in found:
                changes[change.path] = attrs.evolve(change, made=changes.get(change.path, change).made)
                await self._put(change.path, change.safe, change.made)
        raise Failure(
            f"git would run a program because of {', '.join(changes)}, which cannot be undone; look at it now"
        )

    async def put_back(self, changes: list[Change]) -> set[str] | None:
        """Make approved changes again, and return the risks that this accepts. None if a file has changed meanwhile."""
        before = await self._survey(self.state.accepted)
        accepted = {risk for change in changes if change.made for risk in change.made.risks}
        fitted = [_onto(before.items.get(change.path), change) for change in changes]
        self.state.accepted |= accepted
        if None in fitted:
            return None
        for change in filter(None, fitted):
            if change.made and change.made.data is None and not change.made.link:
                continue  # it could not be read, so there is nothing to put back
            await self._put(change.path, change.made, change.safe)
            if not change.made:
                self.state.items.pop(change.path, None)
        after, self._signature = await self._survey(self.state.accepted), None
        led_to = (item for path, item in after.items.items() if path not in before.watched and path in after.referred)
        accepted |= {risk for item in led_to for risk in item.risks}
        self.state.accepted |= accepted
        return accepted

    async def _survey(self, accepted: set[str] | None) -> GitConfigScan:
        state = self.state
        return await GitConfigScan(self.world, state.roots, self._found, state.harmless, accepted).run(
            state.hooks_paths
        )

    async def _look(self, search: bool, trusting: bool) -> GitConfigScan | None:
        """A new survey, unless nothing has changed."""
        signature = await self._scanner.signature(self._watched)
        changed = signature != self._signature
        if search or (changed and (self.complete or not trusting)):
            started, found = time.monotonic(), await self._scanner.find(self.state.roots)
            self._next_search = started + _SHARE * (time.monotonic() - started)
            changed, self._found, self.complete = changed or found != self._found, found, True
        elif not trusting:
            self.complete = False
        if not changed:
            return None
        self._signature = None
        survey = await self._survey(None if trusting else self.state.accepted)
        # Only a signature from before the reading vouches for it. With other paths, the next look reads again.
        self._signature = signature if list(survey.watched) == self._watched else None
        self._watched, self.hook_folders = list(survey.watched), survey.hook_folders
        return survey

    def _adopt(self, survey: GitConfigScan) -> set[str]:
        """Returns the risks that are new."""
        new = {risk for item in survey.items.values() for risk in item.risks} - self.state.accepted
        self.version += survey.items != self.state.items
        self.state.items = survey.items
        self.state.accepted |= new | survey.followed
        return new

    def _changes(self, survey: GitConfigScan, undone: set[str]) -> list[Change]:
        """A hook that another session has `undone` was not the user's, whatever it seemed when it appeared."""
        before = self.state.items
        changes = [
            Change(path, item, _without(risks, item, before.get(path)))
            for path, item in survey.items.items()
            if (risks := item.risks - self.state.accepted)
        ]
        for path, item in before.items():  # the user's own hooks are not the agent's to remove
            folder = path.rpartition("/hooks/")[0]
            lost = item.kind == "hook" and item.data and path not in survey.items and not item.risks & undone
            if (
                lost
                and f"{folder}/config" in survey.items
                and folder in survey.found.folders
                and not any(inside(path, c.path) for c in changes)
            ):
                changes.append(Change(path, None, item))
        return changes

    async def _put(self, path: str, item: Item | None, present: Item | None) -> None:
        replace = not (item and present and item.link == present.link and present.data is not None)
        mode = "" if not item or item.data is None else "u+w"
        if mode and item and item.kind == "hook":
            mode = "+x" if item.executable else "a-x"
        words = [path, "yes" * replace, item.link if item else "", mode]
        await run(self.world, ["sh", "-c", _PUT, "sh", *words], (item and item.data) or b"", cwd="/")


def _data(item: Item | None) -> bytes | None:
    return item.data if item else None


def _onto(present: Item | None, change: Change) -> Change | None:
    """The change as it applies to the file now. Only a config may have changed meanwhile, in other keys."""
    made, safe = change.made, change.safe
    if _data(present) == _data(safe):
        return change
    if present and made and safe and present.kind == "config" and present.link == made.link:
        with contextlib.suppress(ValueError):
            now, wanted, old = (
                {(entry.key, entry.value) for entry in config_file.entries(item.text)} for item in (present, made, safe)
            )
            keys = {key for key, _ in wanted ^ old}
            if not keys & {key for key, _ in now ^ old}:
                text = config_file.reverted(present.text, keys, made.text)
                return Change(change.path, Item("config", os.fsencode(text), made.link), present)
    return None


def _without(risks: frozenset[str], item: Item, old: Item | None) -> Item | None:
    """A config keeps its harmless changes, and a rebase its other steps. Anything else goes back as a whole."""
    if item.data is not None and item.link == (old.link if old else ""):
        if item.kind == "todo":
            kept = "\n".join(line for line in item.text.split("\n") if line not in risks)
            return Item("todo", os.fsencode(kept), item.link)
        if item.kind == "config":
            with contextlib.suppress(ValueError):
                found, before = config_file.entries(item.text), old.text if old else ""
                risky = [entry for entry in found if str(entry) in risks]
                # Half a remote would block its name.
                new = {one.header for one in risky if one.key.startswith("remote.")}
                new -= {entry.header for entry in config_file.entries(before)}
                keys = {entry.key for entry in found if entry in risky or entry.header in new}
                return Item("config", os.fsencode(config_file.reverted(item.text, keys, before)), item.link)
    return old
