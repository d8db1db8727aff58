"""Where sessions and sweeps are found.

A log names classes to import, so no folder that an agent can write is searched unless the user has named it.
"""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path

import attrs

from dshconf.apps.web.experiments import catalog
from dshconf.experiments import results
from dshconf.session import store
from dshconf.session.config import Config
from dshconf.util.errors import ConfigError
from dshconf.util.home import home
from dshconf.util.text import user_path

_RECENT = 50
_FRESH = 1.0  # seconds for which a listing is reused
_REQUESTS = re.compile(rb'^\{"type":"(approval/\w+|question/\w+|tool/result|turn/\w+)"', re.MULTILINE)


@attrs.define
class Library:
    """The index of the stored sessions."""

    config: Config
    _recent: list[tuple[store.Entry, bool]] = attrs.Factory(list)
    _children: list[tuple[store.Entry, bool]] = attrs.Factory(list)
    _fork_titles: dict[str, tuple[int, str]] = attrs.Factory(dict)  # by id, with the size of the log that was read
    _listed: float = -_FRESH

    @property
    def folder(self) -> Path:
        own = self.config["plugins"].get("log", {}).get("folder")
        return user_path(own) if own else home() / "sessions"

    def find(self, session: str) -> Path:
        if re.fullmatch(r"[\w-]{1,100}", session):
            for folder in (self.folder, *(out / results.SESSIONS for out in catalog.sweep_folders())):
                if (path := folder / f"{session}.jsonl").is_file():
                    return path
        raise ConfigError(f"there is no session {session!r}")

    def recent(self, fresh: bool = False) -> list[tuple[store.Entry, bool]]:
        """The newest sessions, each with whether its log ends in a request to the user."""
        if fresh or time.monotonic() - self._listed > _FRESH:
            self._recent, self._children = [], []
            for entry in store.entries(self.folder):
                if not entry.is_subagent:
                    self._recent.append((entry, _is_asking(entry)))
                elif entry.running:
                    self._children.append((entry, _is_asking(entry)))
                if len(self._recent) == _RECENT:
                    break
            self._listed = time.monotonic()
        return self._recent

    def children(self, session: str) -> list[tuple[str, str, bool]]:
        """The id and the title of each subagent that was running at the last listing, and whether it was asking."""
        own = (one for one in self._children if one[0].parent and one[0].parent.session == session)
        return [(entry.id, entry.title, asking) for entry, asking in sorted(own, key=lambda one: one[0].started)]

    def title(self, entry: store.Entry) -> str:
        """A fork goes by its own first message, once it has one."""
        if not (entry.parent and entry.parent.relation == "fork") or store.given_title(entry.path):
            return entry.title
        size, own = self._fork_titles.get(entry.id, (0, ""))
        if not own and size != entry.size:
            with contextlib.suppress(FileNotFoundError), open(entry.path, "rb") as file:
                own = store.first_message(file, since=entry.started)
            self._fork_titles[entry.id] = entry.size, own
        return own or entry.title

    def is_trial(self, log: Path) -> bool:
        return log.parent != self.folder and (log.parents[1] / results.MANIFEST).is_file()


def _is_asking(entry: store.Entry) -> bool:
    try:
        with open(entry.path, "rb") as file:
            file.seek(max(entry.size - 16384, 0))
            return b"".join(_REQUESTS.findall(file.read(16384))[-1:]).endswith(b"/asked")
    except FileNotFoundError:
        return False
