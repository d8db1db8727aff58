"""A whole session replayed: each stretch of steps under the config that it ran with."""

from __future__ import annotations

import errno
import os
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

import attrs

from dshconf.agent import Agent
from dshconf.apps.cli.replay.playback import Differs, Playback
from dshconf.kernel import Context
from dshconf.permissions.policy import Policy
from dshconf.session import store
from dshconf.session.config import Composer, Config
from dshconf.session.events import ConfigChange, Event, Fingerprint, SessionStart, StepStart, select
from dshconf.session.past import StoredSession
from dshconf.util.errors import Failure
from dshconf.world.base import World

_DERIVED = ("prompt", "model", "permissions", "workspace")  # rows whose whole effect on a request is made anew
_WINDOW = ("context_window", "max_tokens")  # the fields of a model that decide when history is compacted
_WORDING = ("name", "description", "parameters")


@attrs.define
class Outcome:
    """What a replay found."""

    requests: int = 0  # that were identical
    difference: Differs | None = None
    untested: list[str] = attrs.Factory(list)  # overridden rows whose effects were taken from the recording


@attrs.define(eq=False)
class EmptyWorld:
    """Has the recorded names, and no file or process."""

    workspace: str
    system: str
    temp: str = "/tmp"
    policy: Policy = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        self.policy = ctx.need(Policy)
        ctx.provide(World, self)

    def under(self, policy: Policy) -> EmptyWorld:
        return self

    async def resolve(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.workspace, path))

    async def _missing(self, *_: Any, **__: Any) -> NoReturn:
        raise FileNotFoundError(errno.ENOENT, "a replay has no files or processes")

    read = write = may_write = stat = entries = spawn = terminal = pty = _missing


async def replay(
    past: StoredSession, composer: Composer, overrides: Sequence[str] = (), compactors: Collection[str] = ()
) -> Outcome:
    """Stops at the first request that differs. `overrides` are those of the command line, `compactors` plugin ids."""
    playback, outcome = Playback(deque(past.events), compactors), Outcome()
    if _began_in_dsh(past.events):
        playback.play_until(Fingerprint, ConfigChange)  # the first sign that dshconf has taken over
        if not any(select(playback.left, StepStart)):
            raise Failure("dsh sent these requests, so they cannot be replayed; the steps that a fork adds can")
    while first := next(select(playback.left, StepStart), None):
        at = f"fork={store.name_of(past.path)}@{first.step}"
        own = [at, "app=replay", "output_schema="]  # the recording holds the schema, whose file may be gone
        before, after = (composer.compose([*given, *own]).anew() for given in ((), overrides))
        outcome.untested += [key for key in _untested(before, after, compactors) if key not in outcome.untested]
        seen = next(select(reversed(past.events[: first.seq]), Fingerprint), None)
        world = {"workspace": before["workspace"], "system": os.uname().sysname} | (seen.world if seen else {})
        moved = {"workspace": after["workspace"]} if after["workspace"] != before["workspace"] else {}
        async with (
            Agent(before, composer, {"world": EmptyWorld(**world)}, dry=True) as old,
            Agent(after, composer, {"world": EmptyWorld(**world | moved)}, dry=True) as new,
        ):
            try:
                await playback.run(old, new)
            except Differs as difference:
                outcome.difference = difference
                break
    outcome.requests = playback.requests
    return outcome


def _began_in_dsh(events: Sequence[Event]) -> bool:
    """An import, or a fork of one, in which step 1 lacks the fingerprint that its config asks for."""
    start = next(select(events, SessionStart))
    first = next((event for event in events if isinstance(event, StepStart | Fingerprint | ConfigChange)), None)
    is_copy = start.parent is not None and start.parent.relation in ("import", "fork")
    return is_copy and isinstance(first, StepStart) and "fingerprint" in start.config.get("plugins", ())


def _untested(before: Config, after: Config, compactors: Collection[str]) -> list[str]:
    def behaviour(config: Config) -> dict[str, Any]:
        rows = ((key, row) for key, row in config.rows() if key not in _DERIVED)
        return {key: {name: value for name, value in row.items() if name not in _WORDING} for key, row in rows}

    old, new = behaviour(before), behaviour(after)
    is_resized = any(before["model"].get(name) != after["model"].get(name) for name in _WINDOW)
    affected = {f"plugins.{name}" for name in compactors if is_resized}
    return [key for key in old | new if old.get(key) != new.get(key) or key in affected]
