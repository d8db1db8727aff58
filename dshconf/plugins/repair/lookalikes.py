"""Finds the file whose name only looks like the one that was written."""

from __future__ import annotations

import contextlib
import posixpath
import re
import shlex
import unicodedata

from dshconf.world.base import World, exists

_LONGEST_COMMAND = 10_000  # characters; a longer one is not searched for names
_QUOTED = re.compile(r"""(?<!\w)(['"])(.{1,300}?)\1""")
_QUOTES = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2212", "'''\"\"-")
_BY_CATEGORY = {"Zs": " ", "Pd": "-", "Cf": ""}  # spaces, dashes, and characters with no width


def appearance(name: str) -> str:
    """The same for names that differ only in their spaces, dashes, quotes, invisible characters or composed accents."""
    if name.isascii():
        return name
    plain = unicodedata.normalize("NFC", name).translate(_QUOTES)
    return "".join(_BY_CATEGORY.get(unicodedata.category(character), character) for character in plain)


async def lookalikes(world: World, path: str) -> list[str]:
    """The paths that exist and look like `path`, in its spelling. None if it exists itself."""
    try:
        return [] if "\0" in path or await exists(world, path) else await _matches(world, path)
    except OSError:
        return []


async def new_file_at(world: World, path: str) -> str:
    """Where a file that is to be made goes: in the one folder that looks like its own, if it replaces nothing there.

    Its name stays as written. The caller may be renaming a look-alike, and would remove the only copy next.
    """
    folder, rest = posixpath.split(path)
    with contextlib.suppress(OSError):
        while "\0" not in path and folder.strip("/") and not await exists(world, folder):
            if found := await _matches(world, folder):
                real = posixpath.join(found[0], rest)
                return real if len(found) == 1 and not await exists(world, real) else path
            folder, name = posixpath.split(folder)
            rest = posixpath.join(name, rest)
    return path


async def lookalikes_in(world: World, folders: list[str], path: str) -> list[str]:
    """Those from the first folder that has any, spelled from there."""
    for folder in dict.fromkeys(folders):
        if found := await lookalikes(world, posixpath.join(folder, path)):
            return found if path.startswith("/") else [real.removeprefix(posixpath.join(folder, "")) for real in found]
    return []


def complained_of(command: object, output: str) -> list[str]:
    """The words and inner strings of a command that its output repeats and that have room for such a character."""
    if not isinstance(command, str) or len(command) > _LONGEST_COMMAND:
        return []
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:  # as for an apostrophe in a here-document
        words = []
    strings = (found[2] for text in (command, *words) for found in _QUOTED.finditer(text))
    candidates = (word for word in dict.fromkeys([*words, *strings]) if word in output and not word.startswith("-"))
    return [word for word in candidates if not word.isascii() or any(mark in word[1:] for mark in " -'\"")]


async def _matches(world: World, path: str) -> list[str]:
    folder, name = posixpath.split(path.rstrip("/"))
    if not name:
        return []
    folders = [folder] if await exists(world, folder or ".") else await _matches(world, folder)
    wanted = appearance(name)
    return [
        posixpath.join(parent, entry)
        for parent in folders
        for entry in sorted(await world.entries(parent or "."))
        if appearance(entry) == wanted
    ]
