"""Tells a user's change of a setting from one that came with a new release, so that a sweep outlives an upgrade.

A sweep keeps a hash of every setting in the built-in `conf/` that it began with. Those of release 0.1, which kept none,
are in `defaults-0.1.txt`: `built_in()` made it from that release's `conf/`, and it never changes.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import msgspec

from dshconf.compose.sources import BUILT_IN
from dshconf.compose.yaml_text import parse
from dshconf.experiments import results
from dshconf.experiments.results import Variant
from dshconf.experiments.sweep.variants import PROMPT_TEXT, BuiltVariant, differing, flat, own_sections, short_hash
from dshconf.session.config import Tree
from dshconf.session.overrides import spelled_out
from dshconf.util.migrations import MOVED
from dshconf.util.text import read_text
from dshconf.util.version import __version__

_FIRST_RELEASE = Path(__file__).with_name("defaults-0.1.txt")
_WHICH_MODEL = ("model.name", "model.base_url")  # trials of two models are never one variant, whoever switched
_INTERPOLATED = "${}"


@attrs.frozen
class Defaults:
    """The values that a release's config files give to each name, in any option."""

    marks: frozenset[str]

    @classmethod
    def stored(cls, out: Path, variant: Variant) -> Defaults:
        path = _path(out, variant.defaults) if variant.defaults else _FIRST_RELEASE
        return cls(frozenset(read_text(path).split()) if path.is_file() else frozenset())

    @property
    def text(self) -> bytes:
        return " ".join(sorted(self.marks)).encode() + b"\n"

    @property
    def digest(self) -> str:
        return short_hash(self.text)

    def store(self, out: Path) -> None:
        results.replace_file(_path(out, self.digest), self.text)

    def has(self, key: str, value: Any) -> bool:
        return _mark(key, value) in self.marks or _mark(key, _INTERPOLATED) in self.marks


@functools.cache
def built_in(folder: Path = BUILT_IN, version: str = __version__) -> Defaults:
    marks = {_mark("version", version), *(_mark(path.name, read_text(path)) for path in folder.rglob("*.j2"))}
    for path in folder.rglob("*.yaml"):
        for key, value in flat(parse(read_text(path), path)):
            marks.add(_mark(key, _INTERPOLATED if "${" in repr(value) else value))
    return Defaults(frozenset(marks))


def users_changes(
    old: Variant, stored: Tree, then: Defaults, new: BuiltVariant, repeated: Tree | None, bare: Tree | None
) -> list[str]:
    """The changed settings that an upgrade from the defaults `then` does not explain.

    Today's settings from the stored command are `repeated`, and those without the user's files `bare`. Either is None
    if it cannot be composed.
    """
    now, settings, sections = built_in(), new.settings, own_sections(new.config)
    changed_words = set(differing(repeated, settings)) if repeated else set()
    changed_files = set(differing(bare or {}, settings))

    def is_users(key: str) -> bool:
        if key == PROMPT_TEXT:
            return False  # the user's part of it lies in other keys, and in their own sections
        if key in sections and not old.defaults:  # release 0.1 kept no hash of them
            lines = map(str.strip, read_text(sections[key]).split("\n"))
            return any(line in new.variant.request and line not in old.request for line in lines)
        if key.endswith("._target_") and key in settings and MOVED.get(str(stored.get(key))) == settings[key]:
            return False
        if key in changed_words or key in _WHICH_MODEL or (key in old.from_files and key not in changed_files):
            return True
        if any(
            key in side and not defaults.has(key, side[key]) for side, defaults in ((stored, then), (settings, now))
        ):
            return True
        # A file of the user's may pick an option, whose values are built in: then only a new value is the release's.
        was_dropped = key not in settings and key in stored and not now.has(key, stored[key])
        is_new = key in settings and not then.has(key, settings[key])
        return key in changed_files and not (is_new or was_dropped)

    return [*filter(is_users, differing(stored, settings))]


def without_files(args: Sequence[str]) -> list[str]:
    """A command line that reads no patch or config folder of the user's."""
    kept = [arg for arg in spelled_out(args) if not arg.startswith(("--patch=", "--config-dir="))]
    return [*kept, "--no-home-patch"]


def _mark(key: str, value: Any) -> str:
    """It takes only the key's last part, since the rest depends on where a file is merged in."""
    return short_hash(msgspec.json.encode([key.rpartition(".")[2], value], order="sorted"))[:8]


def _path(out: Path, digest: str) -> Path:
    return out / results.SETTINGS / f"defaults-{Path(digest).name}.txt"
