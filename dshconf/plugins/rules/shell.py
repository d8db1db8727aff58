"""A command line taken apart into the simple commands that it would run."""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec

from dshconf.plugins.rules.programs import Programs
from dshconf.tools.bash_syntax import syntax_tree

if TYPE_CHECKING:
    from tree_sitter import Node

UNKNOWN = "\0"  # stands in a word for what only running the command would tell

_PLAIN = re.compile(r"(?![\w+]+=)[\w ./,:@%+=-]+", re.ASCII)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?::?([?-])([^$`]*))?\}", re.ASCII)
_NO_FILE = re.compile(r"&[\d-]+|./dev/null")
_APART = ("subshell", "function_definition", "command_substitution", "process_substitution")
_LEAVES = ("word", "raw_string", "string_content", "comment")


class Part(msgspec.Struct, frozen=True):
    """One simple command, with the folder it runs in and the files it names."""

    words: list[str]  # none, if it only redirects
    folder: str
    reads: list[str] = []
    writes: list[str] = []


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def joined(folder: str, path: str) -> str:
    return path if path.startswith(("~", UNKNOWN)) else posixpath.join(folder, path)


class Script:
    """`variables` are the shell's, as far as they are known. A `cd` into one of the `missing` folders fails.

    Raises `RecursionError` for a command that is nested too deeply.
    """

    def __init__(
        self, command: str, programs: Programs, variables: Mapping[str, str], missing: Collection[str] = ()
    ) -> None:
        self.parts: list[Part] = []
        self.inherited: set[str] = set()  # the variables that it reads and has not set
        self.entered: list[str] = []  # the folders that it moves into and has not named before
        self._programs, self._missing, self._given = programs, missing, variables
        self._set = ChainMap({"PWD": variables.get("PWD", ".")})
        self._named: set[str] = set()
        self._source(command)

    def _source(self, command: str) -> None:
        if _PLAIN.fullmatch(command.strip()):
            return self._run(command.split(), [])
        root = syntax_tree(command.replace("\\\n", "").replace(UNKNOWN, "$(:)").encode(errors="replace"))
        self._walk(root, [])
        if root.has_error:  # bash may still run it, so judge whatever looks like a command
            for piece in re.split(r"[;&|\n(){}`]|\b(?:then|do|else)\b", re.sub("['\"]", "", command)):
                if words := piece.split():
                    self.parts.append(Part(words, self._set["PWD"]))
        return None

    def _walk(self, node: Node, redirects: list[Node]) -> None:
        """`redirects` belong to the last command in `node`; the grammar hangs them on a whole list or pipeline."""
        kind, children = node.type, node.named_children
        if kind == "command":
            self._command(children, redirects)
        elif kind == "redirected_statement" and (body := node.child_by_field_name("body")):
            self._walk(body, [child for child in children if child != body] + redirects)
        elif kind == "redirected_statement":
            self._command([], children + redirects)
        elif kind in ("list", "negated_command", "pipeline"):
            for child in children:
                with self._subshell(kind == "pipeline"):
                    self._walk(child, redirects if child == children[-1] else [])
        elif kind == "variable_assignment":
            value = node.child_by_field_name("value")
            self._set[_text(node.child_by_field_name("name"))] = self._word(value) if value else ""
        elif kind == "for_statement":
            values = [self._word(value) for value in node.children_by_field_name("value")]
            self._set[_text(children[0])] = next((value for value in values if value.endswith("*")), UNKNOWN)
            self._walk(children[-1], redirects)
        elif kind not in _LEAVES:
            if redirects:
                self._command([], redirects)
            with self._subshell(kind in _APART):
                for child in children:
                    self._walk(child, [])

    @contextlib.contextmanager
    def _subshell(self, apart: bool = True) -> Iterator[None]:
        """What is set inside is forgotten afterwards."""
        outer = self._set
        self._set = outer.new_child() if apart else outer
        yield
        self._set = outer

    def _command(self, children: list[Node], redirects: list[Node]) -> None:
        words: list[str] = []
        inputs: list[str] = []
        files = Part([], self._set["PWD"])
        later: list[Node] = []
        for node in (todo := children + redirects):
            if node.type == "file_redirect":
                targets = node.children_by_field_name("destination")
                operator = next(child.type for child in node.children if not child.is_named)
                if targets and not _NO_FILE.fullmatch(operator[-1] + _text(targets[0])):
                    (files.writes if ">" in operator else files.reads).append(self._word(targets[0]))
                todo += targets[1:]
            elif node.type == "heredoc_redirect":
                todo += node.named_children
            elif node.type == "herestring_redirect":
                inputs.append(self._word(node.named_children[-1]))
            elif node.type == "heredoc_body":
                inputs.append(_text(node))
                self._heredoc(node)
            elif node.type == "variable_assignment":
                for value in node.children_by_field_name("value"):
                    self._word(value)
            elif node.type in ("command", "pipeline", "list", "redirected_statement", "subshell", "ERROR"):
                later.append(node)
            elif not node.type.startswith(("heredoc_", "file_descriptor", "comment")):
                words += self._words(node.named_children[0] if node.type == "command_name" else node)
        if files.reads or files.writes:
            self.parts.append(files)
        self._run(words, inputs)
        for node in later:
            self._walk(node, [])

    def _heredoc(self, body: Node) -> None:
        self._walk(body, [])
        start = next(node for node in (body.parent or body).children if node.type == "heredoc_start")
        if _text(start).isidentifier():  # the grammar overlooks backquotes here
            for command in re.findall(r"(?<!\\)`([^`]*)`", _text(body)):
                self._apart(command)

    def _run(self, words: list[str], inputs: list[str]) -> None:
        if not words:
            return
        program, *arguments = words = [posixpath.basename(words[0]), *words[1:]]
        if program == "find" and (not arguments or arguments[0].startswith("-")):
            words = [program, ".", *arguments]
        self.parts.append(Part(words, self._set["PWD"], writes=self._programs.written(words)))
        if program in ("cd", "pushd", "popd"):
            self._move(words)
        elif program == "eval":
            self._source(" ".join(arguments))
        elif program == "read":
            self._set.update(dict.fromkeys(arguments, UNKNOWN))
        self._named.update(part for word in arguments if len(word) < 256 for part in word.split("/"))
        for script in self._programs.scripts(words, inputs):
            self._apart(script)
        for inner in self._programs.started(words):
            self._run(inner, inputs)

    def _apart(self, command: str) -> None:
        with self._subshell():
            self._source(command)

    def _move(self, words: list[str]) -> None:
        targets = self._programs.operands(words)
        if words[0] == "popd" or targets == ["-"]:
            folder = self._variable("OLDPWD")
        else:
            folder = joined(self._set["PWD"], targets[0] if targets else self._variable("HOME"))
        if targets and posixpath.basename(folder.rstrip("/")) not in self._named:
            self.entered.append(folder)
        if folder not in self._missing:
            self._set["OLDPWD"], self._set["PWD"] = self._set["PWD"], folder

    def _variable(self, name: str) -> str:
        if name in self._set:
            return self._set[name]
        self.inherited.add(name)
        return self._given.get(name, UNKNOWN)

    def _words(self, node: Node) -> list[str]:
        word = self._word(node)
        if node.type in ("simple_expansion", "expansion"):
            return word.split()
        if node.type == "concatenation" and word.count("{") == 1 and (braces := _BRACES.search(word)):
            return [word[: braces.start()] + choice + word[braces.end() :] for choice in braces[1].split(",")]
        return [word]

    def _word(self, node: Node) -> str:
        kind, text = node.type, _text(node)
        if kind in ("word", "number") or not node.is_named:
            return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text
        if kind == "raw_string":
            return text[1:-1]
        if kind == "ansi_c_string":
            return text[2:-1].replace("\\n", "\n").replace("\\t", "\t").replace("\\'", "'")
        if kind == "concatenation":
            return "".join(map(self._word, node.children))
        if kind == "string":
            return "".join(self._quoted(node))
        if found := _VARIABLE.fullmatch(text.strip()):
            return self._variable(found[1] or found[2]) or {"-": found[4], "?": UNKNOWN}.get(found[3], "")
        self._walk(node, [])
        inner = text.strip("$()` ").split()[:1] if kind == "command_substitution" else []
        if inner == ["mktemp"]:
            return posixpath.join(self._given.get("TMPDIR") or "/tmp", "mktemp")
        return self._set["PWD"] if inner == ["pwd"] else UNKNOWN

    def _quoted(self, string: Node) -> Iterator[str]:
        data, at = string.text or b"", 1
        for child in [*(child for child in string.named_children if child.type != "string_content"), None]:
            end = child.end_byte - len((child.text or b"").lstrip()) - string.start_byte if child else len(data) - 1
            yield re.sub(r'\\([$`"\\])', r"\1", data[at:end].decode(errors="replace"))
            if child:
                yield self._word(child)
                at = child.end_byte - string.start_byte
