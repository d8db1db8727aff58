"""A hook's `if`: one permission rule in Claude Code's syntax."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from dshconf.plugins.hooks.convention import CONDITION
from dshconf.plugins.rules.programs import Programs
from dshconf.plugins.rules.rule import lies_in, split_pattern
from dshconf.plugins.rules.shell import UNKNOWN, Script
from dshconf.world.base import World

_PREFIXES = dict.fromkeys(("env", "sudo", "time", "nice", "nohup", "command", "xargs"), 0) | {"timeout": 1}
_COVERS = {"Edit": ("Write",), "Read": ("Grep", "Glob")}  # a rule for one tool that holds for others too


async def holds(
    condition: str,
    names: Sequence[str],
    given: Mapping[str, Any],
    world: World,
    folders: Sequence[str],
    origin: str | None,
) -> bool:
    """Whether a call fits a rule in Claude Code's syntax. In doubt it does, so that a guard gets to decide.

    A relative path may start in any of the `folders`. A file of a copy also counts as the same file in its `origin`.
    """
    if not (rule := CONDITION.fullmatch(condition.strip())):
        return True
    tool, pattern = rule[1], rule[2] or "*"
    if not any(_fits(name, tool) or name.startswith(f"{tool}__") or name in _COVERS.get(tool, ()) for name in names):
        return False
    if pattern == "*":
        return True
    if "Bash" in names:
        return _runs(str(given.get("command", "")), pattern)
    if "file_path" in given:
        inside = pattern[1:] if pattern.startswith("//") else f".{pattern}" if pattern.startswith("/") else pattern
        start, wild = split_pattern(inside)
        starts = [start] if start.startswith(("/", "~", "..")) else [f"{folder}/{start}" for folder in folders]
        paths = [path := str(given["file_path"])]
        if origin and lies_in(path, world.workspace, ()):
            paths.append(origin + path.removeprefix(world.workspace))
        return any([lies_in(path, await world.resolve(one), wild) for one in starts for path in paths])
    if pattern.startswith("domain:"):
        try:
            return _fits((urlsplit(str(given.get("url"))).hostname or "").rstrip("."), pattern[7:].lower())
        except ValueError:
            return True
    return True


def _fits(text: str, pattern: str) -> bool:
    return re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), text, re.DOTALL) is not None


def _runs(command: str, pattern: str) -> bool:
    pattern = re.sub(r":\*$", " *", pattern)
    try:
        parts = Script(command, Programs(prefixes=_PREFIXES, shells=["bash", "sh"]), {}).parts
    except RecursionError:
        return True
    program, *rest = pattern.split() or [""]
    named = " ".join([posixpath.basename(program), *rest])  # as a part's first word is
    for words in (part.words for part in parts if part.words):
        line = " ".join(words)
        if UNKNOWN in words[0] or (UNKNOWN in line and _fits(words[0], posixpath.basename(program))):
            return True
        if _fits(line, named) or _fits(f"{line} ", named):
            return True
    return _fits(command.strip(), pattern)
