"""The far side as a `Host`, so that the code that plans a local sandbox plans the remote one.

That code asks its questions one by one and cannot wait. So it runs on guesses, its questions are sent in one batch, and
it runs again, until it asks nothing new.
"""

from __future__ import annotations

import asyncio
import posixpath
import shlex
from collections.abc import Callable, Mapping
from typing import TypeVar

from dshconf.world.remote.link import Link
from dshconf.world.sandbox.host import AnyPath, Host

T = TypeVar("T")


class MachineFacts(Host):
    """A remote machine, as sandbox planning sees it."""

    def __init__(self, link: Link) -> None:
        self._link, self._turn = link, asyncio.Lock()
        self._known: dict[str, str] = {}
        self._asked: dict[str, None] = {}  # in order

    async def answer(self, compute: Callable[[], T]) -> T:
        """What `compute` gives for the machine as it is now. The last call's questions go first, to save trips."""
        async with self._turn:
            self._known = {}
            while True:
                if unknown := self._unknown():
                    batch = "".join(f"ask_{question} 2>/dev/null; printf '\\0'\n" for question in unknown)
                    self._known |= zip(unknown, (await self._link.ask(batch)).split("\0"), strict=False)
                self._asked = {}
                result = compute()
                if not self._unknown():
                    return result

    def _unknown(self) -> list[str]:
        return [question for question in self._asked if question not in self._known]

    def _ask(self, *words: AnyPath) -> str:
        question = shlex.join(map(str, words))
        if "\0" in question:
            raise ValueError("embedded null byte")
        self._asked[question] = None
        return self._known.get(question, "")

    @property
    def env(self) -> Mapping[str, str]:
        return self._link.facts.env

    @property
    def is_root(self) -> bool:
        return self._link.facts.uid == "0"

    @property
    def state(self) -> str:
        return self._link.facts.state

    @property
    def own_python(self) -> list[str]:
        return []

    def empty_file(self) -> str:
        return f"{self.state}/tmp/empty"

    def which(self, program: str) -> str | None:
        return self._ask("which", program) or None

    def expand(self, path: str) -> str:
        return self.env.get("HOME", "") + path[1:] if path == "~" or path.startswith("~/") else path

    def real(self, path: AnyPath) -> str:
        return self._ask("real", path) or "/" + posixpath.normpath(path).lstrip("/")

    def kind(self, path: AnyPath) -> str:
        return self._ask("kind", path)

    def is_link(self, path: AnyPath) -> bool:
        return bool(self._ask("link", path))

    def text(self, path: AnyPath) -> str:
        return self._ask("text", path)

    def links(self, folder: str) -> list[str]:
        targets = self._ask("links", folder).splitlines()
        return [posixpath.normpath(posixpath.join(folder, target)) for target in targets]

    def glob(self, folder: str, pattern: str) -> list[str]:
        return self._ask("glob", folder, pattern).splitlines()
