"""Which paths without a backup a call could destroy, so that the user is asked first."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterator
from typing import Any

from dshconf.plugins.checkpoints.shell import SimpleCommand, simple_commands

_DELETING = {"rm", "unlink", "rmdir", "shred"}
_DELETING_CALLS = ("rmtree", "rmSync", "rm_rf", "unlink(", "os.remove(")  # in a script given on the command line


def at_risk(arguments: dict[str, Any], root: str, uncopied: dict[str, bool]) -> list[str]:
    """`uncopied` tells whether each path is hard-linked, which saves it from deletion but not from overwriting."""
    deleted, overwritten = _targets(arguments)
    if not (deleted or overwritten):
        return []
    found = []
    for full, is_linked in uncopied.items():
        parts = (path := os.path.relpath(full, root)).split("/")
        if any(_inside(target, parts[-1]) for target in overwritten) or (
            not is_linked and any(_inside(target, part) for target in deleted for part in parts)
        ):
            found.append(path)
    return found


def sweeping(arguments: dict[str, Any], rebuildable: list[str]) -> list[str]:
    """What a call deletes, for when there is no checkpoint at all."""
    return [target for target in _targets(arguments)[0] if not set(target.split("/")) & set(rebuildable)]


def _inside(target: str, name: str) -> bool:
    """Whether a target is a file or folder of that name, or lies in one. The shell's folder is not known."""
    *folders, last = os.path.normpath(target).split("/")
    if last in (".", "..") or "$" in last:
        last = "*"
    return name in folders or name == last or (fnmatch.fnmatchcase(name, last) and not (folders and last == "*"))


def _targets(arguments: dict[str, Any]) -> tuple[list[str], list[str]]:
    """What a call deletes, and what it writes over."""
    command, path = arguments.get("command"), arguments.get("path")
    if not isinstance(command, str):
        return [], []
    if isinstance(path, str):
        return [], [path]
    commands = simple_commands(command)
    deleted = ["*"] * any(call in command for call in _DELETING_CALLS)
    deleted += [target for one in commands for target in _deleted(one)]
    return deleted, [target for one in commands for target in _overwritten(one) if "$" not in target]


def _deleted(one: SimpleCommand) -> Iterator[str]:
    if one.program in _DELETING:
        yield from one.operands
    elif one.program in ("sh", "bash") and "-c" in one.words:
        yield from (target for inner in simple_commands(one.words[-1]) for target in _deleted(inner))
    elif one.program == "git":
        if "clean" in one.words and any(word.startswith("-") and "x" in word.lower() for word in one.words):
            yield "*"
    elif one.program in ("find", "xargs", "rsync", "timeout") and {*_DELETING, "-delete", "--delete"} & {*one.words}:
        yield one.words[one.words.index("-name") + 1] if "-name" in one.words[:-1] else "*"


def _overwritten(one: SimpleCommand) -> Iterator[str]:
    yield from one.overwrites
    yield from one.appends
    if one.program in ("truncate", "shred", "tee", "sqlite3"):
        yield from one.operands
    elif one.program == "cp":
        yield from [name for name in one.operands[-1:] if os.path.normpath(name) not in (".", "..")]
    elif one.program == "dd":
        yield from (word[3:] for word in one.words if word.startswith("of="))
    elif one.program in ("sh", "bash") and "-c" in one.words:
        yield from (target for inner in simple_commands(one.words[-1]) for target in _overwritten(inner))
