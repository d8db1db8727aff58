"""The syntax tree of a bash command."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_SHORT, _CHUNK = 4000, 256  # bytes
_SECONDS, _SECONDS_PER_BYTE = 0.5, 2e-6  # of CPU; several times what a well-formed command takes


@functools.cache
def _parser() -> Parser:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def syntax_tree(source: bytes) -> Node:
    """Raises `RecursionError` if it takes too long: recovery from syntax errors grows with their square."""
    if len(source) > _SHORT:
        deadline = time.thread_time() + _SECONDS + len(source) * _SECONDS_PER_BYTE
        _parser().parse(lambda at, _: source[at : at + _CHUNK] if time.thread_time() < deadline else b"")
        if time.thread_time() >= deadline:
            raise RecursionError
    return _parser().parse(source).root_node
