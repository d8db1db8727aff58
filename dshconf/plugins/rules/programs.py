"""What the config says about how programs read their arguments."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Literal

import msgspec

_COMMAND_FLAG = re.compile(r"-[A-Za-z]*c[A-Za-z]*|--command")
_ASSIGNMENT = re.compile(r"\w+=")


def is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


class Programs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What is known of programs, for taking a command apart."""

    valued: dict[str, str] = {}  # a program's options that take the next word
    prefixes: dict[str, int] = {}  # they run the command that follows their options and this many operands
    shells: list[str] = []  # they run the script after -c, or their input
    textual: list[str] = []  # they open none of their operands
    writers: dict[str, Literal["all", "last"]] = {}  # the operands that they write to

    def positions(self, words: list[str]) -> Iterator[int]:
        """Where the operands are: the words that are neither options nor their values."""
        valued, indexes = self.valued.get(words[0], "").split(), iter(range(1, len(words)))
        for index in indexes:
            word = words[index]
            if word == "--":
                yield from indexes
            elif not is_flag(word):
                yield index
            elif word in valued or (word[1:].isalpha() and f"-{word[-1]}" in valued and word[:2] not in valued):
                next(indexes, None)

    def operands(self, words: list[str]) -> list[str]:
        return [words[index] for index in self.positions(words)]

    def written(self, words: list[str]) -> list[str]:
        if words[0] not in self.writers:
            return []
        operands = self.operands(words)
        if self.writers[words[0]] == "all":
            return operands
        return words[words.index("-t") + 1 :][:1] if "-t" in words else operands[1:][-1:]

    def removed(self, words: list[str]) -> list[str]:
        """The operands that the program takes out of their folders."""
        if words[:1] == ["mv"]:
            return self.operands(words)[: None if "-t" in words else -1]
        return self.operands(words) if words[:1] in (["rm"], ["rmdir"]) else []

    def started(self, words: list[str]) -> Iterator[list[str]]:
        """The commands among these words that the program would start."""
        if words[0] in self.prefixes:
            plain = (index for index in self.positions(words) if not _ASSIGNMENT.match(words[index]))
            for start in itertools.islice(plain, self.prefixes[words[0]], self.prefixes[words[0]] + 1):
                yield [*words[start].split(), *words[start + 1 :]]
        elif words[0] == "find":
            for index, word in enumerate(words):
                if word in ("-exec", "-execdir", "-ok"):
                    yield list(itertools.takewhile(lambda word: word not in (";", "+"), words[index + 1 :]))

    def scripts(self, words: list[str], inputs: list[str]) -> list[str]:
        """The shell code that the program would run."""
        if words[0] not in self.shells:
            return []
        for index, word in enumerate(words):
            if _COMMAND_FLAG.fullmatch(word):
                return self.operands([words[0], *words[index + 1 :]])[:1]
        return inputs
