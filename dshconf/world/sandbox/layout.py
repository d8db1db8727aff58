"""A policy made concrete for one machine: a table of paths that the sandbox and the file operations both obey."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol

import attrs

from dshconf.permissions.policy import Policy
from dshconf.util.errors import ConfigError
from dshconf.world.sandbox.host import HERE, Host

Access = Literal["none", "read", "write"]


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@attrs.frozen
class Layout:
    rules: dict[str, Access]  # the longest prefix of a path decides
    temp: str  # as commands see it
    network: bool = True
    moved: dict[str, str] = attrs.Factory(dict)  # the rules whose folder lies elsewhere on the host
    host: Host = HERE
    reserved: tuple[str, ...] = ()  # read-only to file operations; a sandbox cannot guard what does not exist yet

    def _rule(self, path: str) -> str:
        while path != "/" and path not in self.rules:
            path = path.rpartition("/")[0] or "/"
        return path

    def access(self, path: str) -> Access:
        rule = self._rule(path)
        if self.rules[rule] == "write" and path.startswith(self.reserved):
            return "read" if any(inside(path, part) and not inside(rule, part) for part in self.reserved) else "write"
        return self.rules[rule]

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


def plan(policy: Policy, workspace: str, temp: str, cache: str, host: Host = HERE) -> Layout:
    resolve, user = resolver(host), host.expand("~")

    def real(path: str) -> str:
        return resolve(os.path.join(workspace, user + path[1:] if path.startswith("~/") else host.expand(path)))

    rules: dict[str, Access] = {"/": "read", workspace: "read"}
    if policy.mode == "workspace-write":
        rules |= dict.fromkeys([workspace, *map(real, policy.writable)], "write")
        rules |= _git_rules(Path(workspace), host)
    elif shared := git_folder(Path(workspace), host):
        rules[str(shared)] = "read"
    rules |= dict.fromkeys([host.state, *map(real, policy.hidden)], "none")
    rules |= dict.fromkeys(map(real, policy.readable), "read")
    reserved = f"{workspace}/.git/hooks", f"{workspace}/.git/config"
    return Layout(rules | {temp: "write", cache: "write"}, temp, policy.network, host=host, reserved=reserved)


def _git_rules(workspace: Path, host: Host) -> dict[str, Access]:
    """Git may commit, but not change the files that would make the user's own git run a program later."""
    if not (folder := git_folder(workspace, host)):
        return {}
    host.make_folder(folder / "hooks")
    guarded = [workspace / ".git", folder / "hooks", folder / "config"]
    for pattern in ("worktrees/*/commondir", "modules/*/config", "modules/*/hooks"):
        guarded += host.glob(folder, pattern)
    rules: dict[str, Access] = {str(path): "read" for path in guarded if not host.is_link(path) and host.kind(path)}
    return rules | {str(folder): "write"}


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
