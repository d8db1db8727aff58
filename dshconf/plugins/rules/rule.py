"""One allow, ask or deny rule, and how its patterns match."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import msgspec

from dshconf.plugins.rules.programs import Programs, is_flag
from dshconf.session.config import WORKTREES

_WILD = re.compile(r"[*?\[]")


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A permission rule. It matches where all of its fields do."""

    tool: str = ""
    command: str = ""
    unless: str = ""  # options that exempt a command
    path: str = ""
    write: bool = False  # the path counts only where it is written to
    covers: str = ""  # an operand takes in the whole of this folder
    url: str = ""
    local: bool = False  # it harms only files, so a read-only sandbox need not ask
    reason: str = ""

    def __post_init__(self) -> None:
        if not (self.tool or self.narrow):
            raise ValueError("a rule needs a tool, command, path or url")
        if self.write and not self.path:
            raise ValueError("a rule with write needs a path")
        if (self.unless or self.covers) and not self.command.strip():
            raise ValueError("a rule with unless or covers needs a command")

    @property
    def narrow(self) -> bool:
        """Whether it names more than a tool."""
        return bool(self.command.strip() or self.path or self.url)

    @property
    def only_path(self) -> bool:
        """Whether it holds for a path however that is reached."""
        return bool(self.path) and not (self.tool or self.command or self.url)

    def __str__(self) -> str:
        names = ("tool", "command", "path", "url")
        return ", ".join(f"{name}: {getattr(self, name)}" for name in names if getattr(self, name))

    def from_above(self, levels: int) -> list[Rule]:
        """The same rule as read in each of so many folders above the workspace, if its path is relative."""
        if not self.path or self.path.partition("/")[0] in ("", "~", ".."):
            return []
        is_bare = split_pattern(self.path)[1][:1] == ["**"] and "/" not in self.path.rstrip("/")
        path = f"**/{self.path}" if is_bare else self.path.removeprefix("./")
        ups = range(1, levels + 1)
        return [msgspec.structs.replace(self, path="../" * up + path) for up in (ups[-1:] if is_bare else ups)]

    def in_worktrees(self, holders: Sequence[str], subfolder: str) -> list[Rule]:
        """The same rule for the worktrees in these folders, given the workspace's path from the top of its checkout."""
        path = posixpath.normpath(posixpath.join(subfolder, self.path))
        is_bare = "/" not in self.path.rstrip("/")  # it covers them as it is
        if is_bare or self.path.startswith("~") or path.partition("/")[0] in ("", "..", "**"):
            return []
        return [msgspec.structs.replace(self, path=f"{holder}/{WORKTREES}/*/{path}") for holder in holders]

    def names_program(self, program: str) -> bool:
        return bool(self.command) and _pattern(self.command)[0].fullmatch(program) is not None

    def matches_command(self, words: list[str], programs: Programs, strict: bool) -> bool:
        """Unless `strict`, the subcommand may follow words that could be the values of unknown options."""
        if not (words and self.names_program(words[0])):
            return False
        _, flags, wanted = _pattern(self.command)
        if not all(_has_flag(words, flag) for flag in flags) or (self.unless and _has_flag(words, self.unless)):
            return False
        found = 0
        for index in programs.positions(words):
            if found < len(wanted) and wanted[found].fullmatch(words[index]):
                found += 1
            elif not found and (strict or not is_flag(words[index - 1])):
                break
        return found == len(wanted)

    def matches_url(self, url: str) -> bool:
        if "/" in self.url:
            return fnmatchcase(url, self.url)
        address = re.split(r"[/?#\\]", url.strip().split("://", 1)[-1])[0].rpartition("@")[2]
        return fnmatchcase(re.sub(r":\d*$", "", address).rstrip(".").lower(), self.url.lower())


@functools.cache
def _pattern(command: str) -> tuple[re.Pattern[str], list[str], list[re.Pattern[str]]]:
    def compiled(word: str) -> re.Pattern[str]:
        return re.compile(re.escape(word).replace(r"\*", ".*").replace(r"\?", ".").replace(r"\|", "|"), re.DOTALL)

    program, *rest = command.split()
    while rest[-1:] == ["*"]:  # more words may always follow
        rest.pop()
    operands = [compiled(word) for word in rest if not is_flag(word)]
    return compiled(program.rpartition("/")[2]), list(filter(is_flag, rest)), operands


def _has_flag(words: list[str], choices: str) -> bool:
    for word in words[1:]:
        if word == "--":
            break
        name = word.partition("=")[0]
        for flag in choices.split("|") if is_flag(word) else ():
            shortened = name.startswith("--") and len(name) > 3 and flag.startswith(name)
            clustered = len(flag) == 2 and word[1] != "-" and word[1:].isalnum() and flag[1] in word
            if shortened or clustered or fnmatchcase(word, flag) or name == flag:
                return True
    return False


def split_pattern(pattern: str) -> tuple[str, list[str]]:
    """The folder that a path pattern starts in, and its parts from the first wildcard on. As in .gitignore, a bare
    name matches at any depth."""
    parts = pattern.removesuffix("/**").rstrip("/").split("/")
    if "/" not in pattern.rstrip("/") and parts[0] not in ("", ".", "..", "~"):
        return ".", ["**", *parts]
    fixed = next((index for index, part in enumerate(parts) if _WILD.search(part)), len(parts))
    return "/".join(parts[:fixed]) or ("/" if pattern.startswith("/") else "."), parts[fixed:]


def parts_of(path: str) -> list[str]:
    return [part for part in path.split("/") if part]


def lies_in(path: str, folder: str, wild: Sequence[str]) -> bool:
    """Whether an absolute path is, or is inside, something that the pattern matches."""
    parts, start = parts_of(path), parts_of(folder)
    return parts[: len(start)] == start and _begins(parts[len(start) :], wild)


def _begins(parts: Sequence[str], wild: Sequence[str]) -> bool:
    if not wild:
        return True
    if wild[0] == "**":
        return any(_begins(parts[skipped:], wild[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], wild[0]) and _begins(parts[1:], wild[1:])


def takes_in(operand: str, folder: str) -> bool:
    """Whether an absolute operand, which may be a glob, names the folder, one that holds it, or all that it holds."""
    wild, parts = parts_of(operand), parts_of(folder)
    if len(wild) == len(parts) + 1 and not wild[-1].strip("*"):
        wild.pop()
    return len(wild) <= len(parts) and all(
        glob == part or (fnmatchcase(part, glob) and glob.startswith(".") >= part.startswith("."))
        for glob, part in zip(wild, parts, strict=False)
    )
