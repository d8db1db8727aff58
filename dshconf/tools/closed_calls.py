"""Finds the logged calls that name a path which the model may no longer read."""

from __future__ import annotations

import functools
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.permissions.effective import unreadable
from dshconf.session.events import AssistantMessage, Call, Event, NestedCall
from dshconf.world.base import OtherMachine, World

_LONGEST_PATH = 4096
_WORD = re.compile(r"""(?:\\ |[^\s"'`;|&<>(){},=:\\])+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_CD = re.compile(r"""\b(?:cd|pushd) +("[^"\n]+"|'[^'\n]+'|[^\s"';|&)]+)""")


@attrs.frozen
class ClosedCalls:
    """A log does not say which arguments were paths, so any word in them is taken for one."""

    is_denied: Callable[[str], bool]
    follow: Callable[[str], str]  # a path's links
    workspace: str
    home: str

    @classmethod
    async def of(cls, ctx: Context) -> ClosedCalls | None:
        """None if no rule closes a path."""
        if not (is_denied := await unreadable(ctx)):
            return None
        world = ctx.need(World)
        follow = posixpath.normpath if isinstance(world, OtherMachine) else os.path.realpath
        return cls(is_denied, follow, world.workspace, await world.resolve("~"))

    def among(self, events: Iterable[Event], workspace: str, reader: str) -> Callable[[str], bool]:
        """The test for the id of a call in a session's events. One of the tool `reader` may quote any other."""
        named: dict[str, list[tuple[Call, set[str]]]] = {}  # a call and those that it made, each with its folders
        outermost: dict[str, str] = {}
        here = "."
        for event in events:
            if isinstance(event, NestedCall):
                outermost[event.call.id] = outermost.get(event.parent, event.parent)
            for call in _calls(event):
                folders = {".", here}
                for target in _CD.findall("\n".join(_strings(call))):
                    target = self._expanded(target.strip("\"'"))
                    folders |= {target, here := posixpath.normpath(posixpath.join(here, target))[:_LONGEST_PATH]}
                named.setdefault(outermost.get(call.id, call.id), []).append((call, folders))

        @functools.cache
        def is_closed(id: str) -> bool:
            return any(call.name == reader or self._names(call, at, workspace) for call, at in named.get(id, ()))

        return is_closed

    def _names(self, call: Call, folders: set[str], workspace: str) -> bool:
        words = {self._expanded(word) for text in _strings(call) for word in _words(text)}
        starts = {posixpath.join(top, folder) for top in (workspace, self.workspace) for folder in folders}
        paths = {posixpath.join(start, word) for start in starts for word in words}
        return any(
            self.is_denied(posixpath.normpath(path)) or self.is_denied(self.follow(path))
            for path in paths
            if len(path) < _LONGEST_PATH and "\0" not in path
        )

    def _expanded(self, word: str) -> str:
        first, slash, rest = word.partition("/")
        return self.home + slash + rest if first in ("~", "$HOME") else word


def _calls(event: Event) -> list[Call]:
    if isinstance(event, NestedCall):
        return [event.call.meant]
    return [call.meant for call in event.calls] if isinstance(event, AssistantMessage) else []


def _strings(call: Call) -> list[str]:
    try:
        return [*_leaves(msgspec.json.decode(call.arguments))]
    except (msgspec.DecodeError, RecursionError):
        return [call.arguments]


def _leaves(node: object) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _leaves(child)


def _words(text: str) -> Iterator[str]:
    yield text
    yield from (double or single for double, single in _QUOTED.findall(text))
    yield from (word.replace("\\ ", " ") for word in _WORD.findall(text))
