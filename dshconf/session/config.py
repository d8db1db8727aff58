"""A composed config, and the service that composes and instantiates one."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import attrs

from dshconf.util.home import SECRET_NAME, SHORTEST_SECRET
from dshconf.util.migrations import migrated
from dshconf.util.secret_detection import in_variable
from dshconf.util.text import sendable

Tree = dict[str, Any]
_Secrets = tuple[tuple[str, str], ...]  # each value, and the variable that holds it

# These are never parsed or interpolated.
FREE_TEXT = ("task", "task_file", "workspace", "resume", "fork", "suite", "out", "output_schema", "goal", "worktree")
# These belong to one command line, so a session does not inherit them.
PER_RUN = (
    "task",
    "task_file",
    "output",
    "resume",
    "fork",
    "suite",
    "trials",
    "concurrency",
    "out",
    "app",
    "goal",
    "worktree",
)
ROW_TABLES = ("plugins", "tools")
WORKTREES = ".worktrees"  # the folder in a workspace that holds those of `worktree=` and of subagents
NOT_SAVED = "<not saved>"

_ADDRESS = ("_target_", "base_url", "url", "host", "command", "args")  # the fields that say who gets a row's secrets
_PLAIN_HEADER = re.compile("accept.*|content-.*|user-agent|(http-)?referer|x-title|.*-(beta|version)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:[^\s/]+@")
_PROSE = {"prompt", "notes", "description", "parameters"}  # what the model reads is logged in any case
_SPELLED = re.compile(r"(\\*)\$\{(oc\.env:([^}]+)\})?")


@attrs.frozen
class Config:
    """A composed tree, with where it came from."""

    tree: Tree  # merged and resolved: plain data, in which `${` is only text
    args: tuple[str, ...] = ()  # the command line that it was composed from
    folders: tuple[Path, ...] = ()  # where its options, templates and targets are looked for, first match first
    unused: Mapping[str, str] = attrs.field(factory=dict, eq=False)  # why each of these settings has no effect
    takes_project: bool = attrs.field(default=False, eq=False)  # the project's settings are part of it, once trusted

    @classmethod
    def restored(cls, saved: Tree, folders: Sequence[str] = (), env: Mapping[str, str] = os.environ) -> Config:
        """The inverse of `saved`. A credential that the environment does not hold becomes `NOT_SAVED`."""
        restore = functools.partial(_restored, env)
        tree = {key: node if key in FREE_TEXT else mapped(node, restore) for key, node in migrated(saved).items()}
        return cls(tree, folders=tuple(map(Path, folders)))

    def __getitem__(self, key: str) -> Any:
        return self.tree[key]

    def rows(self) -> Iterator[tuple[str, Tree]]:
        """The rows that make up the agent. The app is not one of them: it owns the agent."""
        for key, node in self.tree.items():
            if key in ROW_TABLES:
                yield from ((f"{key}.{name}", row) for name, row in node.items())
            elif key != "app" and isinstance(node, dict) and "_target_" in node:
                yield key, node

    def changed(self, values: Mapping[str, Any]) -> Config:
        """A copy with literal values set at dotted keys."""
        tree = copy.copy(self.tree)
        for key, value in values.items():
            *parents, last = key.split(".")
            node = tree
            for parent in parents:
                node[parent] = node = copy.copy(node[parent])
            node[last] = value
        return attrs.evolve(self, tree=tree)

    def anew(self) -> Config:
        """The same settings for a new session, such as a subagent's."""
        return self.changed({"resume": None, "fork": None})

    def lasting(self) -> Tree:
        """The saved tree without what belongs to one command line, or says where the log is."""
        tree = Config({key: node for key, node in self.tree.items() if key not in PER_RUN}).saved()
        return tree | {"plugins": {name: row for name, row in tree.get("plugins", {}).items() if name != "log"}}

    def saved(self) -> Tree:
        """The tree as it is logged and dumped: it holds no credential, and composes back to the same values."""
        variables = ((k, v) for k, v in os.environ.items() if len(v) >= SHORTEST_SECRET)
        secrets = tuple({v: k for k, v in variables if SECRET_NAME.search(k) or _URL_PASSWORD.search(v)}.items())
        return {
            key: mapped(node, sendable) if key in FREE_TEXT else _saved(node, secrets, (key,))
            for key, node in self.tree.items()
        }


def escaped(text: str) -> str:
    """Spell text so that OmegaConf reads it back unchanged."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text) if "${" in text else text


def checkout_of(workspace: str) -> str:
    """The checkout that holds this worktree, or else the workspace itself."""
    return workspace.partition(f"/{WORKTREES}/")[0]


def mapped(node: Any, change: Callable[[str], str]) -> Any:
    """A copy of a tree with each text value changed."""
    if isinstance(node, str):
        return change(node)
    if isinstance(node, dict):
        return {name: mapped(child, change) for name, child in node.items()}
    if isinstance(node, list):
        return [mapped(child, change) for child in node]
    return node


def unsaved(node: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Where a restored tree lacks a credential."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from unsaved(child, (*path, key))
    elif isinstance(node, str) and NOT_SAVED in node:
        yield path


def with_secrets(config: Config, sources: Iterable[Tree]) -> Config:
    """Fill in each unsaved secret from the first of the user's own trees in which that row has the same address."""
    missing = list(unsaved({key: node for key, node in config.tree.items() if key not in FREE_TEXT}))
    for source in sources if missing else ():
        for path in missing[:]:
            if (secret := _secret_for(config.tree, path, source)) is not None:
                functools.reduce(operator.getitem, path[:-1], config.tree)[path[-1]] = secret
                missing.remove(path)
        if not missing:
            break
    return config


def _secret_for(tree: Tree, path: Sequence[Any], source: Tree) -> str | None:
    """The credential that `tree` lacks at `path`, if `source` has it for a row with the same address."""
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        ours: Any = tree
        theirs: Any = source
        for depth, name in enumerate(path):
            for key in _ADDRESS if isinstance(ours, dict) else ():  # an address may itself hold the secret
                if ours.get(key) not in (theirs.get(key), _saved(theirs.get(key), (), (*path[:depth], key))):
                    return None
            ours, theirs = ours[name], theirs[name]
        return str(theirs)
    return None


def _restored(env: Mapping[str, str], text: str) -> str:
    def plain(found: re.Match[str]) -> str:
        kept, is_literal = divmod(len(found[1]), 2)
        if is_literal or not found[2]:
            return "\\" * kept + found[0].lstrip("\\")
        return "\\" * kept + env.get(found[3], NOT_SAVED)

    return _SPELLED.sub(plain, text) if "${" in text else text


def _saved(node: Any, secrets: _Secrets, path: tuple[Any, ...]) -> Any:
    if isinstance(node, str):
        return _saved_text(node, secrets, path)
    if isinstance(node, dict):
        return {name: _saved(child, secrets, (*path, str(name))) for name, child in node.items()}
    if isinstance(node, list):  # `--token VALUE` is named by its option
        names = (word if isinstance(word, str) and word[:2] == "--" and "=" not in word else "" for word in ["", *node])
        return [_saved(child, secrets, (*path, name)) for name, child in zip(names, node, strict=False)]
    return node


@functools.lru_cache(4096)
def _saved_text(node: str, secrets: _Secrets, path: tuple[Any, ...]) -> str:
    text = plain = escaped(sendable(node))
    for value, variable in secrets:
        text = text.replace(value, f"${{oc.env:{variable}}}")
    parent, key = ("", *path)[-2:]
    is_credential = (
        not _PLAIN_HEADER.fullmatch(key) if parent == "headers" else parent == "env" and SECRET_NAME.search(key)
    )
    if is_credential and key and text == plain:
        return NOT_SAVED
    return text if not _PROSE.isdisjoint(path) else _without_secrets(key.lstrip("-"), text)


def _without_secrets(key: str, text: str) -> str:
    """Those that a setting's name or form gives away."""
    for found in sorted(in_variable(key, text), key=lambda found: -len(found.value)):
        if "${oc.env:" not in found.value:
            whole = found.value == text
            text = NOT_SAVED if whole else text.replace(found.before + found.value, found.before + NOT_SAVED)
    return text


class Composer(Protocol):
    """The service that composes a config from overrides, and builds its rows."""

    def compose(self, args: Sequence[str]) -> Config:
        """The config for these command-line arguments."""

    def options(self, group: str) -> list[str]:
        """The names that a config group offers."""

    def build(self, config: Config, key: str) -> Any:
        """A new instance of the row at a dotted key."""
