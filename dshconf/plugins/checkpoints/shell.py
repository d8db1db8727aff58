"""A rough reading of a shell command: which programs it runs, and which files it names."""

from __future__ import annotations

import os
import re

import msgspec

_TOKEN = re.compile(
    r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|[^\s;&|<>()"'\\])+|&&|\|\||>&[\d-]|&?>[>|]?|<<|[;&|()\n]""", re.DOTALL
)
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|\\(.)""", re.DOTALL)
_ASSIGNMENT = re.compile(r"\w+=")
_SEPARATORS = {"&&", "||", "<<", *";&|()\n"}
_PREFIXES = {"sudo", "env", "command", "exec", "nohup", "time", "nice", "do", "then", "else", "if", "!", "{"}
_LONGEST = 20_000  # characters that are read from each end
# Unlike the rough reading, these accept only what is certain: no variable, substitution, comment or redirection.
_PLAIN_WORD = r"""(?:[^\s;&|<>()`$'"\\#]|'[^']*'|"(?:[^"`$\\]|\\.)*+"|\\.)++"""
_PLAIN_READ = (
    rf"(?:(?:cat|cd|cut|echo|grep|head|ls|nl|pwd|rg(?!.*--pre)|seq|stat|tail|true|wc)(?: +{_PLAIN_WORD})*"
    rf"|sed -n '?[\d,]+p'?(?: +(?!['\"\\-]){_PLAIN_WORD})*)(?: 2>(?:/dev/null|&1))?"
)
_PLAIN_READS = rf"(?s)\s*{_PLAIN_READ}(?: *(?:&&|\|\|?|[;\n])\s*{_PLAIN_READ})*\s*"


class SimpleCommand(msgspec.Struct):
    """One program of a command line, with its arguments and the files that it redirects to."""

    program: str = ""
    words: list[str] = []  # what follows the program
    appends: list[str] = []
    overwrites: list[str] = []
    detached: bool = False  # followed by &

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words if word and not word.startswith("-")]


def only_reads(text: str) -> bool:
    """Whether a command line plainly changes no file."""
    return len(text) < _LONGEST and bool(re.fullmatch(_PLAIN_READS, text))


def simple_commands(text: str) -> list[SimpleCommand]:
    if len(text) > 2 * _LONGEST:
        text = f"{text[:_LONGEST]}\n…\n{text[-_LONGEST:]}"
    commands, redirect = [SimpleCommand()], ""
    for token in _TOKEN.findall(text):
        last, word = commands[-1], _QUOTED.sub(lambda found: found[found.lastindex or 0], token)
        if token in _SEPARATORS:
            last.detached = token == "&"
            commands.append(SimpleCommand())
        elif token.startswith((">", "&>")):
            redirect = "" if token.startswith(">&") else token
        elif redirect:
            (last.appends if redirect.endswith(">>") else last.overwrites).append(word)
            redirect = ""
        elif last.program:
            last.words.append(word)
        elif word not in _PREFIXES and not _ASSIGNMENT.match(word):
            last.program = os.path.basename(word)
    return commands
