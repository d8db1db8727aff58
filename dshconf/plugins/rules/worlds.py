"""The world that a call runs in: narrowed by the deny rules, or widened by an approval."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

import attrs

from dshconf.plugins.rules.reading import is_folder
from dshconf.plugins.rules.rule import Rule, lies_in, split_pattern
from dshconf.util.errors import ConfigError
from dshconf.world.base import World, run

_EXPAND = r"""shopt -s dotglob nullglob; shopt -s globstar; IFS=; cd -- "$1" && for path in $2; do
[ -e "$path" ] && printf '%s\0' "$PWD/$path"; done"""


async def denied_paths(world: World, rules: Sequence[Rule]) -> dict[str, bool]:
    """What the rules that name only a path match now, and whether each may still be read."""
    paths: dict[str, bool] = {}
    for rule in sorted(rules, key=lambda rule: not rule.write):
        if rule.only_path:
            start, wild = split_pattern(rule.path)
            found = [await world.resolve(start)]
            if wild:
                listing = await run(world, ["bash", "-c", _EXPAND, "bash", found[0], "/".join(wild)])
                found = listing.stdout.decode(errors="surrogateescape").split("\0")[:-1]
            paths |= dict.fromkeys(found, rule.write)
    return paths


async def narrowed(world: World, paths: dict[str, bool]) -> World:
    """The world without those paths, as far as its sandbox can take them away."""
    policy = world.policy
    hidden = [path for path, readable in paths.items() if not readable]
    frozen = [
        path
        for path, readable in paths.items()
        if readable and await world.may_write(path) and not any(lies_in(path, other, ()) for other in hidden)
    ]
    for enforced in (hidden, [path for path in hidden if not lies_in(path, world.workspace, ())]):
        try:
            return world.under(
                attrs.evolve(policy, hidden=(*policy.hidden, *enforced), readable=(*policy.readable, *frozen))
            )
        except ConfigError:  # Landlock cannot hide what lies in a writable folder
            continue
    return world


async def existing_folder(world: World, path: str) -> str:
    """A sandbox can open only what exists, and making or removing a file changes its folder."""
    while path != "/" and not await is_folder(world, path):
        path = posixpath.dirname(path)
    return path


async def widened(world: World, paths: Sequence[str]) -> World | None:
    """The world in which these paths are writable too, if its sandbox can grant just that."""
    try:
        wider = world.under(attrs.evolve(world.policy, writable=(*world.policy.writable, *paths)))
    except ConfigError:
        return None
    return wider if all([await wider.may_write(path) for path in paths]) else None


def unconfined(world: World) -> World:
    """No sandbox. Secret variables are still dropped."""
    return world.under(attrs.evolve(world.policy, mode="full-access", network=True))
