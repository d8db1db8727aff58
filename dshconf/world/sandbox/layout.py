"""A policy made concrete for one machine: a table of paths that the sandbox and the file operations both obey."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, Protocol

import attrs

from dshconf.permissions.policy import Policy
from dshconf.util.errors import ConfigError
from dshconf.world.sandbox import toolchains
from dshconf.world.sandbox.host import HERE, Host

Access = Literal["none", "read", "write"]
TEMP_FOLDERS = ("/tmp", "/var/tmp")


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@attrs.frozen
class Layout:
    """The access that each path has, and where it really lies."""

    rules: dict[str, Access]  # the longest prefix of a path decides
    temp: str  # as commands see it
    network: bool = True
    moved: dict[str, str] = attrs.Factory(dict)  # the rules whose folder lies elsewhere on the host
    host: Host = HERE
    repository: str = "/"  # its top folder, or else the workspace
    needed: tuple[str, ...] = ()  # toolchains and settings, which a sandbox shows wherever it covers a folder
    links: dict[str, str] = attrs.Factory(dict)  # in hidden folders, on the way to what is shown

    def _rule(self, path: str) -> str:
        while path != "/" and path not in self.rules:
            path = path.rpartition("/")[0] or "/"
        return path

    def access(self, path: str) -> Access:
        return self.rules[self._rule(path)]

    def on_host(self, path: str) -> str:
        rule = self._rule(path)
        return self.moved[rule] + path[len(rule) :] if rule in self.moved else path

    def check_shows(self, workspace: str) -> None:
        if self.access(workspace) == "none":
            raise ConfigError(f"workspace: {workspace} is hidden from the agent (see permissions.hidden)")

    def refusal(self, path: str, writing: bool) -> int:
        """The error number for a file operation on a resolved path, or 0."""
        access = self.access(path)
        if access == "none" or inside(path, "/proc"):  # /proc/self would be the harness, with its keys
            return errno.EACCES
        return errno.EROFS if writing and access != "write" else 0

    def outermost_first(self) -> list[tuple[str, Access]]:
        return sorted(self.rules.items(), key=lambda rule: len(rule[0]))


class Sandbox(Protocol):
    """A way to confine a local process to a layout."""

    @property
    def reaps(self) -> bool:
        """Whether it ends a command's descendants by itself, also when the harness is killed."""

    def problem(self) -> str | None:
        """Why it cannot work on this machine, with the remedy."""

    def fit(self, layout: Layout) -> Layout:
        """The layout as it will enforce it. Raises `ConfigError` where it cannot."""

    def wrap(self, argv: list[str], layout: Layout, cwd: str, detached: bool) -> list[str]:
        """The command that runs `argv` confined. A detached one may outlive the harness."""


def needs_sandbox(policy: Policy) -> bool:
    if policy.mode == "full-access" and not policy.network:
        raise ConfigError("permissions.network=false needs a sandbox, and permissions=full-access has none")
    return policy.mode != "full-access"


def resolver(host: Host = HERE) -> Callable[[str], str]:
    """`host.real` for many paths at one moment. It looks once at a folder that they share."""

    @functools.cache
    def real(path: str) -> str:
        folder, slash, name = path.rpartition("/")
        if not slash or name in ("", ".", ".."):
            return host.real(path)
        path = f"{real(folder or '/').rstrip('/')}/{name}"
        return host.real(path) if host.is_link(path) else path

    return real


def plan(
    policy: Policy, workspace: str, temp: str, cache: str, host: Host = HERE, alone: bool = False,
    installed: Host | None = None, program: str = "",
) -> Layout:  # fmt: skip
    """The layout for a policy. If `alone`, the workspace is seen without the repository around it.

    `installed` answers in the host's place about toolchains, which a session's layouts need to find only once.
    `program` is the path of one that the layout shows as if it were on PATH.
    """
    resolve, user, installed = resolver(host), host.expand("~"), installed or host

    def full(path: str) -> str:
        path = user + path[1:] if path.startswith("~/") else host.expand(path)
        return path if path.startswith("/") else os.path.join(workspace, path)

    def real(path: str) -> str:
        return resolve(full(path))

    hidden = [host.state, *map(real, policy.hidden)]
    top = workspace if alone else repository_top(workspace, hidden, host)
    hidden += map(resolve, from_above(policy.hidden, workspace, top))
    access: Access = "write" if policy.mode == "workspace-write" else "read"
    rules: dict[str, Access] = {"/": "read", top: "read", workspace: access}
    if access == "write":
        rules |= dict.fromkeys(map(real, policy.writable), "write")
    if git := git_folder(Path(top), host):
        rules[str(git)] = access
    rules |= dict.fromkeys(hidden, "none")
    rules |= dict.fromkeys(map(real, policy.readable), "read")
    layout = Layout(rules | {temp: "write", cache: "write"}, temp, policy.network, host=host, repository=top)
    for path in map(resolve, from_above(policy.readable, workspace, top)):  # once the whole repository is writable
        if layout.access(path) == "write" and path not in rules and host.kind(path):
            layout.rules[path] = "read"
    home, trusted = real("~"), [full(path) for path in toolchains.listed(policy.home_readable, installed)]
    covered = [user, home, "/run", *TEMP_FOLDERS]

    def is_fixed(path: str) -> bool:
        """What the agent can change has no say in what it gets to see."""
        return layout.access(path) == "read" and not inside(path, top)

    def is_covered(path: str) -> bool:
        return any(inside(os.path.dirname(path), folder) for folder in covered) and is_fixed(path)

    programs = toolchains.programs(installed, is_covered, is_fixed, program and os.path.normpath(program))
    wanted = [path for path in (*trusted, *programs) if installed.kind(path)]
    needed = [path for path in map(resolve, wanted) if layout.access(path) == "read"]
    layout = attrs.evolve(layout, needed=outermost(needed))
    if not policy.hide_home or home in rules or inside(home, workspace) or layout.access(home) != "read":
        return layout
    shown: dict[str, Access] = {home: "none"}
    shown |= dict.fromkeys(outermost(path for path in needed if inside(path, home)), "read")
    layout = attrs.evolve(layout, rules=shown | layout.rules)
    named = [*wanted, *map(full, (*policy.readable, *policy.writable))]
    return attrs.evolve(layout, links=_hidden_links(named, layout, resolve))


def folders_above(workspace: str, top: str) -> list[str]:
    """Those that hold the workspace, up to the top of its repository."""
    return [] if workspace == top else [up for up in map(str, Path(workspace).parents) if inside(up, top)]


def from_above(named: Sequence[str], workspace: str, top: str) -> list[str]:
    """What the relative paths would name from each of the `folders_above`, unless that is the workspace itself."""
    paths = (
        os.path.normpath(f"{folder}/{path}")
        for folder in folders_above(workspace, top)
        for path in named
        if not path.startswith(("/", "~", "../"))
    )
    return [path for path in paths if not inside(workspace, path)]


def outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not (kept and inside(path, kept[-1])):
            kept.append(path)
    return tuple(kept)


def _hidden_links(paths: list[str], layout: Layout, resolve: Callable[[str], str]) -> dict[str, str]:
    links = {}
    for path in paths:
        while resolve(path) != path:
            folder, name = os.path.split(path.rstrip("/"))
            step = os.path.normpath(os.path.join(resolve(folder), name))
            if resolve(step) != step and layout.access(step) == "none":
                links[step] = resolve(step)
            path = folder
    return links


def repository_top(workspace: str, hidden: Iterable[str] = (), host: Host = HERE) -> str:
    """The top folder of the repository that holds the workspace, or else the workspace.

    One that takes in the home folder, such as a repository of dotfiles, or lies beyond a hidden folder, does not count.
    """
    home, ends = host.real(host.expand("~")), {*hidden, *TEMP_FOLDERS}
    for folder in map(str, (Path(workspace), *Path(workspace).parents)):
        if folder in ends or inside(home, folder):
            break
        if host.kind(f"{folder}/.git"):
            return folder
    return workspace


def git_folder(workspace: Path, host: Host = HERE) -> Path | None:
    """The repository's data. The workspace is untrusted, so a folder outside it counts only if it points back."""
    dot_git = workspace / ".git"
    if host.is_link(dot_git):
        return None
    if host.kind(dot_git) == "folder":
        return dot_git
    with contextlib.suppress(ValueError):
        own = Path(host.real(workspace / host.text(dot_git).removeprefix("gitdir:").strip()))
        if own.is_relative_to(workspace):
            return None
        if own.parent.name == "worktrees":
            return own.parents[1] if host.real(own / host.text(own / "gitdir").strip()) == str(dot_git) else None
        checkout = re.search(r"^\s*worktree = (.+?)\r?$", host.text(own / "config"), re.MULTILINE)
        return own if checkout and host.real(own / checkout[1]) == str(workspace) else None
    return None
