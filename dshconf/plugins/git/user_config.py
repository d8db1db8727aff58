"""What the user's own git config says about every repository."""

from __future__ import annotations

import contextlib
import os
import posixpath

from dshconf.plugins.git import config_file
from dshconf.world.base import OtherMachine, World

_MOST_FILES = 20
_LARGEST = 1 << 20


async def hooks_paths(world: World) -> list[str]:
    """Each value of `core.hooksPath`, whatever the condition of the include that holds it."""
    files, found = ["/etc/gitconfig", "~/.gitconfig", "~/.config/git/config"], []
    if not isinstance(world, OtherMachine):
        files += filter(None, map(os.environ.get, ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL")))
        files += [f"{folder}/git/config"] if (folder := os.environ.get("XDG_CONFIG_HOME")) else []
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            for entry in config_file.entries(os.fsdecode(await world.read(file, _LARGEST))):
                if entry.key == "core.hookspath":
                    found.append(entry.value)
                elif entry.is_include and len(files) < _MOST_FILES:
                    files.append(posixpath.join("" if entry.value[:1] == "~" else posixpath.dirname(file), entry.value))
    return found
