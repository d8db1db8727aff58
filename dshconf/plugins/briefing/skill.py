"""One SKILL.md: its front matter, its body, and the files beside it."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dshconf.plugins.briefing.front_matter import split_front_matter
from dshconf.world.base import World, run

FILE = "SKILL.md"
_NAME = re.compile(r"\w[\w .:-]{0,63}")
_DESCRIPTION = 1024  # characters


class Skill(msgspec.Struct, frozen=True):
    """A skill as its file describes it."""

    name: str
    description: str
    body: str
    folder: str
    is_own: bool  # the user's, so its folder is on this machine and may be hidden from the world
    is_listed: bool  # the model may load it
    is_command: bool  # the user may run it as /NAME
    usage: str  # what may follow that name

    @classmethod
    def parse(cls, text: str, folder: str, is_own: bool) -> Skill:
        """Raises `ValueError`."""
        fields, body = split_front_matter(text)
        if not (name := next(filter(_NAME.fullmatch, [fields.get("name", ""), posixpath.basename(folder)]), "")):
            raise ValueError("its name must be at most 64 letters, digits or hyphens")
        description = " ".join(filter(None, [fields["description"], fields.get("when_to_use")]))[:_DESCRIPTION]
        is_listed = fields.get("disable-model-invocation", "").lower() not in ("true", "yes", "on", "1")
        is_command = fields.get("user-invocable", "").lower() not in ("false", "no", "off", "0")
        return cls(name, description, body, folder, is_own, is_listed, is_command, fields.get("argument-hint", ""))

    async def copy_into(self, world: World, budget: int) -> tuple[str, list[str]]:
        """Put its other files in the world's temp folder. Gives that copy, if any, and what did not fit the budget."""
        root, target = Path(self.folder).resolve(), posixpath.join(world.temp, "skills", self.name)
        files, programs, left_out = sorted(_bundled(root), key=lambda path: path.stat().st_size), [], []
        for path in files:
            name = str(path.relative_to(root))
            if (budget := budget - path.stat().st_size) < 0:
                left_out.append(name)
                continue
            copy = posixpath.join(target, name)
            await world.write(copy, path.read_bytes(), await world.stat(copy))
            programs += [copy] * os.access(path, os.X_OK)
        if programs:
            await run(world, ["chmod", "u+x", *programs])
        return target if files else "", left_out


def _bundled(root: Path) -> Iterator[Path]:
    """A skill may come from a stranger, so a link that leaves its folder is not followed."""
    for folder, below, names in os.walk(root):
        below[:] = [name for name in below if name not in (".git", "__pycache__")]
        for path in (Path(folder, name) for name in names):
            if path != root / FILE and path.is_file() and path.resolve().is_relative_to(root):
                yield path
