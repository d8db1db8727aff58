"""Runs the command that decides whether a goal is met."""

from __future__ import annotations

import asyncio
import contextlib

import attrs

from dshconf.kernel import Context
from dshconf.session.log import Log
from dshconf.toolbox.denials import CallDenials
from dshconf.tools.command_output import CommandOutput, new_clip
from dshconf.util.errors import Failure
from dshconf.util.text import render
from dshconf.world.base import Finished, World
from dshconf.world.side_program import SideProgram


@attrs.frozen
class Check:
    """One run of the command."""

    status: int | None  # None if it ran out of time
    output: str

    @property
    def outcome(self) -> str:
        return {None: "timed out", 0: "passed"}.get(self.status, f"exited with {self.status}")


async def verified(ctx: Context, command: str, seconds: float, max_output: int, clipped: str) -> Check:
    """It runs the agent's code, so in the agent's sandbox, but in a new shell that the agent cannot have prepared."""
    world, output = ctx.need(World), new_clip(ctx, max_output)
    status: int | None = None

    async def run(program: SideProgram) -> Finished:
        nonlocal status
        process = await program.world.spawn(["bash", "-c", 'exec bash -c -- "$0" 2>&1', command])
        try:
            process.stdin.close()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while data := await process.stdout.read(1 << 20):
                        output.add(data)
                    status = await process.wait()
        finally:
            await process.close()
        return Finished(1 if status is None else status, b"", b"")

    try:
        if denials := ctx.get(CallDenials):
            world = await denials.usual_world(world)
        await ctx.perform(SideProgram(world, command), run)
    except OSError as error:
        raise Failure(f"cannot run the goal's verify command: {error}") from error
    await ctx.need(Log).secrets.update()
    return Check(status, await CommandOutput(ctx, output, lambda size: render(clipped, bytes=size)).text())
