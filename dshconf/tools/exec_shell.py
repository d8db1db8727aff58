"""`exec bash -l` and its like, which people type to load their settings again.

The new shell would find its input empty and leave, with all of the old one's state. So the files that it would have
read are read by the present shell instead.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import tree_sitter

from dshconf.tools.bash_syntax import syntax_tree

_NEW_SHELL = re.compile(
    rb"""((builtin|command)\s+)?exec(\s+(-l|--|-a\s+\S+))*\s+((/usr/bin/)?env\s+)?["']?"""
    rb"""((\S*/)?(ba|z|da|k)?sh|\$\{?(SHELL|BASH|0)(:-[\w/]+)?\}?"""
    rb"""|(\$\(|`)(which|command -v|type -[pP]) \w*sh[)`])["']?"""
    rb"(\s+(-[il]+|--login|--norc|--noprofile))*"
)
_LOGIN = re.compile(rb"\s(-i*l|--login)")
_IN_THE_SHELL_ITSELF = {"program", "list", "compound_statement", "if_statement", "elif_clause", "else_clause"}
_PROFILES = [["/etc/profile"], ["~/.bash_profile", "~/.bash_login", "~/.profile"]]  # the first of each that exists


def in_place(command: str) -> str:
    """The command with each `exec` of a shell that has no script replaced."""
    source = command.encode()
    try:
        root = syntax_tree(source)
    except RecursionError:
        return command
    for node in reversed(list(_commands(root))):
        if _NEW_SHELL.fullmatch(words := source[node.start_byte : node.end_byte]):
            source = source[: node.start_byte] + _reading(words).encode() + source[node.end_byte :]
    return source.decode()


def _commands(root: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    todo = [root]
    while todo:
        if (node := todo.pop()).type == "command":
            yield node
        elif node.type in _IN_THE_SHELL_ITSELF:
            todo += reversed(node.children)
        elif node.type == "redirected_statement" and all(
            redirect.type == "file_redirect" and b"<" not in (redirect.text or b"") for redirect in node.children[1:]
        ):
            todo.append(node.children[0])


def _reading(words: bytes) -> str:
    is_login = _LOGIN.search(words)
    choices = [] if (b"--noprofile" if is_login else b"--norc") in words else _PROFILES if is_login else [["~/.bashrc"]]
    tests = ["if " + " elif ".join(f"[[ -r {file} ]]; then . {file};" for file in files) + " fi; " for files in choices]
    return f"{{ {''.join(tests)}\\builtin hash -r; }}"
