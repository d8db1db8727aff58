"""Tells a test's made-up key from a real one, by whether the project's source holds it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from dshconf.plugins.secrets.files import any_of
from dshconf.world.base import World, run

_ENDINGS = (
    "py ipynb js jsx mjs cjs ts tsx vue go rs java kt scala cs c h cc cpp swift dart rb php pl lua ex exs "
    "sh bash bats ps1 sql html md mdx rst yml yaml toml snap"
)
SOURCES = (
    *(f"*.{ending}" for ending in _ENDINGS.split()),
    *("*/Dockerfile*", "*/Makefile", "*/test/*", "*/tests/*", "*/testdata/*", "*fixtures*/*"),
)
_LONGEST_SEARCH = 10  # seconds


async def held_in(world: World, values: Sequence[str], patterns: Sequence[str], skipped: Sequence[str]) -> list[str]:
    """Those of the values that a workspace file with such a path holds. None, if the search fails."""
    files = f"find . {any_of(skipped)} -prune -o -type f -size -2048 {any_of(patterns, '-path')}"
    script = f'values=$(cat); {files} -exec cat {{}} + | grep -aoFf <(printf %s "$values") | sort -u'
    try:
        async with asyncio.timeout(_LONGEST_SEARCH):  # on stdin, since any user can list a program's arguments
            given = "\n".join(values).encode(errors="replace")
            found = (await run(world, ["bash", "-c", script], given, env={"LC_ALL": "C"})).stdout
    except OSError:
        return []
    return [value for value in values if value.encode(errors="replace") in found]
