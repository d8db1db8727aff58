"""Finds the file whose name only looks like the one that was written."""

from __future__ import annotations

import posixpath
import unicodedata

from dshconf.world.base import World

_QUOTES = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2212", "'''\"\"-")
_BY_CATEGORY = {"Zs": " ", "Pd": "-", "Cf": ""}  # spaces, dashes, and characters with no width


def appearance(name: str) -> str:
    """The same for names that differ only in their spaces, dashes, quotes, invisible characters or Unicode form."""
    if name.isascii():
        return name
    plain = unicodedata.normalize("NFKC", name).translate(_QUOTES)
    return "".join(_BY_CATEGORY.get(unicodedata.category(character), character) for character in plain)


async def lookalikes(world: World, path: str) -> list[str]:
    """The paths that exist and look like `path`, in its spelling. None if it exists itself."""
    try:
        return [] if "\0" in path or await world.stat(path) else await _matches(world, path)
    except OSError:
        return []


async def _matches(world: World, path: str) -> list[str]:
    folder, name = posixpath.split(path.rstrip("/"))
    if not name:
        return []
    folders = [folder] if await world.stat(folder or ".") else await _matches(world, folder)
    wanted = appearance(name)
    return [
        posixpath.join(parent, entry)
        for parent in folders
        for entry in sorted(await world.entries(parent or "."))
        if appearance(entry) == wanted
    ]
