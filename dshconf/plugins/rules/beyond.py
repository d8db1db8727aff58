"""What a call needs beyond its sandbox, and what to show the user who is asked for it."""

from __future__ import annotations

import posixpath
from typing import Any, cast

import attrs
import msgspec

from dshconf.plugins.rules import worlds
from dshconf.plugins.rules.reading import ParsedCall
from dshconf.toolbox import Output, ToolError
from dshconf.world.base import FileInfo, World, unconfined


class WiderAccess(msgspec.Struct, frozen=True):
    """A wider world for one call."""

    world: World
    action: str  # to approve; for a command, what is run there
    notes: dict[str, list[str]]  # the names of the notes that say why, with the paths for each


async def need_of(reading: ParsedCall, leaves: bool) -> WiderAccess | None:
    """`leaves` says that the command asks to run with no sandbox."""
    world = reading.call.world
    may_widen = world.policy.mode == "workspace-write"
    if not (leaves or (may_widen and await reading.refused_writes()) or await reading.refused_reads()):
        return None
    await reading.settle()
    writes, notes = await reading.refused_writes() if may_widen else [], {}
    wider: World | None = world
    if reads := [path for path in await reading.refused_reads() if path not in writes]:
        wider, notes["read"] = worlds.showing(world, reads), reads
    if not reading.command:
        wider = await worlds.widened(wider or world, writes) if writes else wider
        action = f"write {', '.join(writes)}" if writes else f"read {', '.join(reads)}"
        return WiderAccess(wider, action, notes | ({"write": writes} if writes else {})) if wider else None
    if writes:
        removed = await reading.removed()
        changed = [posixpath.dirname(path) if path in removed else path for path in writes]
        notes["write_in"] = sorted({await worlds.existing_folder(world, path) for path in changed})
        wider = await worlds.widened(wider or world, notes["write_in"])
    if leaves or not wider:
        wider, notes = unconfined(world), {"leave": []}
    return WiderAccess(wider, reading.carried_to(wider), notes) if notes else None


class _DryWorld:
    """A world that drops every write."""

    def __init__(self, world: World) -> None:
        self._world = world

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)

    async def write(self, path: str, data: bytes, replaces: FileInfo | None = None) -> None:
        pass


async def diff_of(reading: ParsedCall, world: World) -> str:
    """The change that the call would make in that world, if its tool can be tried."""
    call = reading.call
    if not reading.arguments.dry_run or call.tool.is_read_only(call.arguments):
        return ""
    try:
        output = await call.tool.invoke(attrs.evolve(call, world=cast(World, _DryWorld(world))))
    except (ToolError, OSError):
        return ""
    return str(output.meta.get("diff", "")) if isinstance(output, Output) else ""
