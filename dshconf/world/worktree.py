"""Git worktrees of a workspace, for a session or a subagent that must not share its files."""

from __future__ import annotations

import itertools
import os
import posixpath
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import attrs

from dshconf.session.config import WORKTREES, Composer, Config, Tree, checkout_of
from dshconf.util.errors import ConfigError
from dshconf.util.text import last_line
from dshconf.world.base import OtherMachine, World, run, world_of
from dshconf.world.repository import top_folder
from dshconf.world.sandbox.layout import folders_above, from_above, repository_top

_NAME = re.compile(r"\w[\w.-]{0,63}")
# Each script gets the folder and the branch, and runs in the workspace.
_ADD = """
prefix=$(git rev-parse --show-prefix) || exit
git rev-parse -q --verify HEAD >/dev/null || { echo 'the repository has no commit yet' >&2; exit 1; }
if [ ! -e "$1/.git" ]; then
  mkdir -p "${1%/*}" && echo '*' > "${1%/*}/.gitignore" || exit
  [ -e "$1" ] || git worktree remove "$1" 2>/dev/null
  if git show-ref -q --verify "refs/heads/$2"; then git worktree add -q "$1" "$2"; else git worktree add -qb "$2" "$1"; fi >&2 || exit
fi
mkdir -p "$1/$prefix" && printf %s "$prefix"
"""  # noqa: E501
_NAMES = """git for-each-ref --format='%(refname:lstrip=2)' "refs/heads/$2-*"; ls "$1"; true"""
# The agent may have changed branches, so those count that point at a commit which it made.
_TIDY = """
head=$(git -C "$1" rev-parse --short HEAD)
made=$(git -C "$1" log -g --format=--points-at=%H -E --grep-reflog='^(commit|merge|cherry-pick|revert|rebase|am)')
unmerged=$(git for-each-ref --no-merged=HEAD --format='%(refname:short)' --points-at="$head" $made refs/heads)
[ -n "$unmerged" ] || git merge-base --is-ancestor "$head" HEAD || unmerged=$head
[ -z "$(git -C "$1" status --porcelain)" ] || { echo uncommitted $unmerged; exit; }
[ -z "$unmerged" ] || { echo committed $unmerged; exit; }
[ -z "$(git -C "$1" status --porcelain --ignored)" ] && git worktree remove "$1" || { echo ignored; exit; }
git branch -qd "$2" >&2; echo removed
"""


@attrs.frozen
class Worktree:
    """A checkout in `.worktrees/NAME` of a workspace, on the branch NAME. Git runs in that workspace's sandbox."""

    name: str
    origin: World
    config: Config  # under which an agent works in it

    @property
    def folder(self) -> str:
        return f"{WORKTREES}/{self.name}"

    @classmethod
    async def add(cls, name: str, world: World, config: Config) -> Worktree:
        """One that exists is used as it is. Raises `ConfigError`."""
        if not _NAME.fullmatch(name):
            raise ConfigError("a worktree's name is at most 64 letters, digits, dots, _ or -")
        origin = _keeper(world)
        prefix = await _git(origin, _ADD, f"{WORKTREES}/{name}", name)
        path = posixpath.normpath(posixpath.join(origin.workspace, WORKTREES, name, prefix))
        if await origin.resolve(path) != path:  # the workspace would be wherever the link leads, and writable
            raise ConfigError(f"cannot use the worktree {name}: {path} is behind a symbolic link")
        place = {"world.folder" if isinstance(origin, OtherMachine) else "workspace": path}
        closed = _still_closed(config, origin.workspace, await top_folder(origin))
        return cls(name, origin, config.changed(place | closed))

    async def tidy(self) -> tuple[str, list[str]]:
        """Remove it if it holds no work.

        Gives `removed` or what it holds (`uncommitted`, `committed` or `ignored`), and its unmerged branches or commit.
        """
        holds, *unmerged = (await _git(self.origin, _TIDY, self.folder, self.name)).split()
        return holds, unmerged


async def unused_name(stem: str, world: World, taken: Collection[str]) -> str:
    """`STEM-1`, or the next such name that no branch or worktree has."""
    used = {*taken, *(await _git(_keeper(world), _NAMES, WORKTREES, stem)).split()}
    return next(name for number in itertools.count(1) if (name := f"{stem}-{number}") not in used)


def _keeper(world: World) -> World:
    """Where git runs. A container's mounted folder is this machine's, where the agent's hooks need a sandbox."""
    if not (isinstance(world, OtherMachine) and (near := world.nearby())):
        return world
    return near.under(attrs.evolve(near.policy, mode="workspace-write"))


async def _git(world: World, script: str, folder: str, name: str) -> str:
    try:
        done = await run(world, ["bash", "-c", script, "bash", folder, name])
    except OSError as error:
        raise ConfigError(f"the worktree {name}: {error}") from error
    if done.status:
        problem = last_line(done.stderr.decode(errors="replace")).removeprefix("fatal: ")
        raise ConfigError(f"cannot make the worktree {name} in {world.workspace}: {problem[:500]}")
    return done.stdout.decode(errors="surrogateescape")


def _still_closed(config: Config, workspace: str, top: str) -> Tree:
    """A relative path will name the worktree's file, and must go on covering the first checkout's too."""

    def is_relative(path: str | None) -> bool:
        return bool(path) and not str(path).startswith(("/", "~"))

    def anchored(pattern: str) -> list[str]:
        if "/" not in pattern.rstrip("/") and pattern.rstrip("/") not in (".", ".."):
            return [f"{top}/**/{pattern}"]
        above = [] if pattern.startswith("..") else folders_above(workspace, top)
        return [f"{folder}/{pattern}" for folder in (workspace, *above)]

    hidden = list(config["permissions"].get("hidden", ()))
    pinned = [f"{workspace}/{path}" for path in hidden if is_relative(path)] + from_above(hidden, workspace, top)
    values: Tree = {"permissions.hidden": hidden + pinned}
    for kind in ("deny", "ask"):
        if rules := config["plugins"].get("rules", {}).get(kind):
            relative = [rule for rule in rules if is_relative(rule.get("path"))]
            more = [rule | {"path": path} for rule in relative for path in anchored(rule["path"])]
            values[f"plugins.rules.{kind}"] = [*rules, *more]
    return values


def _within(folder: str, pattern: str) -> list[str]:
    """What an absolute pattern covers inside a folder, as patterns that start there."""

    def rests(wild: Sequence[str], names: Sequence[str]) -> list[str]:
        if not (wild and names):
            return [posixpath.join(".", *wild)] * bool(wild)
        if wild[0] == "**":
            return rests(wild[1:], names) + rests(wild, names[1:])
        return rests(wild[1:], names[1:]) if names[0] == wild[0] or fnmatchcase(names[0], wild[0]) else []

    return rests(posixpath.normpath(pattern).split("/"), folder.split("/")) if pattern.startswith("/") else []


def away_from(workspace: str, config: Config) -> Config:
    """The config of a fork, under which what was closed or masked in its parent's workspace stays so."""
    is_far = config["world"].get("host") or config["world"].get("container") or config["world"].get("image")
    if is_far or workspace == config["workspace"] or not os.path.isdir(workspace):
        return config
    values = _still_closed(config, workspace, repository_top(workspace))
    for entries in values.values():  # the fork's copy holds the same files, at other paths
        for entry in entries[:]:
            is_rule = isinstance(entry, dict)
            paths = _within(workspace, os.path.expanduser(entry.get("path") or "" if is_rule else entry))
            more = [entry | {"path": path} for path in paths] if is_rule else paths
            entries += [one for one in more if one not in entries]
    if (folders := config["plugins"].get("secrets", {}).get("folders")) is not None:
        values["plugins.secrets.folders"] = [*folders, repository_top(checkout_of(workspace))]
    if (hooks := config["plugins"].get("hooks")) and not hooks.get("origin"):
        values["plugins.hooks.origin"] = workspace
    return config.changed(values)


async def in_worktree(config: Config, composer: Composer) -> Config:
    """The config of a session that was given `worktree=NAME`."""
    name, config = config["worktree"], config.changed({"worktree": None})
    if f"/{WORKTREES}/{name}/" in f"{config['workspace']}/ {config['world'].get('folder')}/":
        return config
    mode = {"permissions.mode": "workspace-write"} if config["permissions"].get("mode") == "read-only" else {}
    async with world_of(config.changed(mode), composer) as world:
        return (await Worktree.add(name, world, config)).config
