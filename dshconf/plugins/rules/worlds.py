"""The world that a call runs in: narrowed by the deny rules, or widened by an approval."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence

import attrs

from dshconf.plugins.rules.reading import is_folder, with_home
from dshconf.plugins.rules.rule import Rule, lies_in, split_pattern
from dshconf.util.errors import ConfigError
from dshconf.world.base import World, also_writing, run

_PASSED_OVER = ("Permission denied", "No such file or directory")  # what `find` cannot enter, no command can


async def without_denied(world: World, rules: Sequence[Rule]) -> World:
    """The world without what the rules that name only a path match now. Raises `ConfigError` if it cannot be had."""
    hidden: list[str] = []
    frozen: list[str] = []
    for rule in sorted(rules, key=lambda rule: rule.write):
        for path in await _matching(world, rule.path) if rule.only_path else ():
            if not rule.write:
                hidden.append(path)
            elif await world.may_write(path) and not any(lies_in(path, other, ()) for other in hidden):
                frozen.append(path)
    policy = world.policy
    try:
        return world.under(attrs.evolve(policy, hidden=(*policy.hidden, *hidden), readable=(*policy.readable, *frozen)))
    except ConfigError as error:
        raise ConfigError(f"plugins.rules.deny cannot hold: {error}") from error


async def _matching(world: World, pattern: str) -> list[str]:
    start, wild = split_pattern(pattern)
    start = await world.resolve(start)
    try:
        if not (await world.stat(start) or (wild and await _holds_an_open_path(world, start))):
            return []
    except OSError as error:  # it is out of reach, until an approval shows what lies around it
        if wild and not isinstance(error, PermissionError):  # in a closed folder, a deeper one may be open
            return []
    if not wild:
        return [start]
    depth = [] if "**" in wild else ["-maxdepth", str(len(wild))]
    listing = await run(world, ["find", start, *depth, "-name", wild[-1], "-print0"], env={"LC_ALL": "C"})
    problems = [line for line in os.fsdecode(listing.stderr).splitlines() if not line.endswith(_PASSED_OVER)]
    if listing.status and (problems or not listing.stderr):
        raise ConfigError(f"plugins.rules.deny: cannot list what {pattern} matches: {' '.join(problems[:1])}")
    return sorted(path for path in os.fsdecode(listing.stdout).split("\0")[:-1] if lies_in(path, start, wild))


async def _holds_an_open_path(world: World, folder: str) -> bool:
    """Under a private /tmp, such a folder seems not to exist."""
    named = (world.workspace, *world.policy.readable, *world.policy.writable)
    return any([lies_in(await world.resolve(path), folder, ()) for path in named])


async def existing_folder(world: World, path: str) -> str:
    """A sandbox can open only what exists, and making or removing a file changes its folder."""
    while path != "/" and not await is_folder(with_home(world), path):
        path = posixpath.dirname(path)
    return path


async def widened(world: World, paths: Sequence[str]) -> World | None:
    """The world in which these paths are writable too, if its sandbox can grant just that."""
    try:
        wider = also_writing(world, *paths)
    except ConfigError:
        return None
    return wider if all([await wider.may_write(path) for path in paths]) else None


def showing(world: World, paths: Sequence[str]) -> World:
    """The world in which these parts of the home folder can be read too. Hidden paths stay hidden."""
    return world.under(attrs.evolve(world.policy, home_readable=(*world.policy.home_readable, *paths)))
