"""Whether a text quotes what the agent is not meant to see: a task's tests, its solution or its answers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dshconf.experiments.tasks.task import Task

_RUN = 5  # so many words in a row are a quote
_LINE = 3  # and so is a whole line of so many
_FILE_BYTES = 1 << 20  # of each hidden file
_WORD = re.compile(r"\w+")
_VALUE = re.compile(r"test_\w+|(?:[^\W\d]*\d){3}\w*")  # a test's name, or a word with three digits
_LITERAL = re.compile(r"""(?=(["'`])([^"'`\n]{4,200})\1)""")

Phrase = tuple[str, ...]


def quoted(text: str, known: str, tasks: Iterable[Task], outputs: Iterable[str] = ()) -> str | None:
    """The name of a task whose hidden files `text` quotes, or "" for a value in one of the verifier's `outputs`.

    What `known` already says is no quote, and nor is what a task's own instruction gives away.
    """
    new = _phrases(text) - _phrases(known)
    in_quotes = {_words(found[2]) for found in _LITERAL.finditer(text)} & new
    for task in tasks:
        suspects = {phrase for file in _hidden_files(task) for phrase in _telling(file, in_quotes) if phrase in new}
        if suspects and suspects - _phrases(task.instruction):
            return task.name
    return "" if any(not new.isdisjoint(_values(output)) for output in outputs) else None


def _telling(file: str, in_quotes: set[Phrase]) -> Iterator[Phrase]:
    """The parts of a file that nobody would write by chance."""
    yield from _runs(words := _words(file), _RUN)
    yield from _values(file)
    if len("".join(words)) >= 4 and len(words) < _LINE:  # a file that holds just the answer
        yield words
    yield from (line for line in map(_words, file.splitlines()) if len(line) >= _LINE)
    for found in _LITERAL.finditer(file):
        if len(literal := _words(found[2])) >= _LINE or (literal in in_quotes and len("".join(literal)) >= 4):
            yield literal


def _values(text: str) -> Iterator[Phrase]:
    return ((word,) for word in _words(text) if _VALUE.fullmatch(word))


def _hidden_files(task: Task) -> Iterator[str]:
    for place, source in task.files.items():
        if place.partition("/")[0] not in ("tests", "solution"):
            continue
        if isinstance(source, bytes):
            yield source[:_FILE_BYTES].decode(errors="replace")
            continue
        for path in filter(Path.is_file, [source, *source.rglob("*")]):
            with path.open("rb") as file:
                yield file.read(_FILE_BYTES).decode(errors="replace")
    if task.tests:
        yield from task.tests.must_pass


def _words(text: str) -> Phrase:
    return tuple(_WORD.findall(text.casefold()))


def _runs(words: Sequence[str], length: int) -> Iterator[Phrase]:
    return zip(*(words[skip:] for skip in range(length)), strict=False)


def _phrases(text: str) -> set[Phrase]:
    words = _words(text)
    return {run for length in range(1, _RUN + 1) for run in _runs(words, length)}
