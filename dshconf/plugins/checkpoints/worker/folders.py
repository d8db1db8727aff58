"""What a scan is told, and what it remembers of each folder."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypedDict

from dshconf.plugins.checkpoints.worker.objects import SKIPPED, Entry
from dshconf.plugins.checkpoints.worker.stamps import Stamp


class Limits(TypedDict):
    """The row's `limits`, as the worker gets them."""

    files: int
    megabytes: float
    file_megabytes: float
    backup_files: int
    backup_megabytes: float
    store_megabytes: float
    depth: int


class Scope(NamedTuple):
    """What a scan leaves out, and its limits."""

    hidden: set[str]
    rebuildable: list[str]  # names, or endings after a star
    limits: Limits

    def can_rebuild(self, name: str) -> bool:
        return name in self.rebuildable or f"*{os.path.splitext(name)[1]}" in self.rebuildable


class Folder(TypedDict):
    """What is known of a folder. It is plain data, which is kept between sessions."""

    stamp: Stamp
    rules: bytes  # its .gitignore
    listing: dict[str, bool]  # whether each name is a folder
    files: dict[str, Stamp]  # those that are not left out
    folders: dict[str, Folder]
    entries: dict[str, Entry]
    ignored: set[str]  # the names that git leaves out, with all that they hold
    large: set[str]
    uncopied: dict[str, Entry]  # too much to copy: a hard link's entry for a file, and SKIPPED for a folder
    tree: bytes  # empty until the entries are stored
    source: bytes
    mode: int


def unknown() -> Folder:
    return Folder(
        stamp=(), rules=b"", listing={}, files={}, folders={}, entries={}, ignored=set(), large=set(), uncopied={},
        tree=b"", source=b"", mode=0,
    )  # fmt: skip


def files_by_folder(path: str, folder: Folder) -> Iterator[tuple[str, dict[str, Stamp]]]:
    yield path, folder["files"]
    for name, child in folder["folders"].items():
        yield from files_by_folder(f"{path}/{name}", child)


def entry_of(folder: Folder, tree: Literal["tree", "source"]) -> Entry:
    """Git gives a folder no permission bits, so ours are those that it lacks of the usual 755."""
    return (stat.S_IFDIR | ~folder["mode"] & 0o055, folder[tree]) if folder["mode"] else SKIPPED
