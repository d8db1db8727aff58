"""What the git guard adds to a call, in a repository of FOLDERS folders. Usage: git_guard.py [FOLDERS]"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time

import dshconf
from dshconf.toolbox import Toolbox, ToolCall
from dshconf.world.base import World

CALLS = 500


async def calls(workspace: str, command: str, *overrides: str) -> tuple[float, float]:
    """The milliseconds of the first call, and the median of the others."""
    async with dshconf.agent_for("profile=minimal", f"workspace={workspace}", *overrides) as agent:
        bash, times = agent.ctx.need(Toolbox).tools["bash"], []
        for _ in range(CALLS):
            call, started = ToolCall("c", bash, {"command": command}, agent.ctx.need(World)), time.perf_counter()
            await agent.ctx.perform(call, bash.invoke)
            times.append((time.perf_counter() - started) * 1000)
    return times[0], statistics.median(times[1:])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DSHCONF_HOME"], workspace = f"{folder}/state", f"{folder}/project"
        subprocess.run(["git", "init", "-q", workspace], check=True)
        for number in range(int(sys.argv[1]) if sys.argv[1:] else 10_000):
            os.makedirs(f"{workspace}/{number % 100}/{number}")
        for command in ("echo plain", "echo git"):  # a call that mentions git has every folder looked at
            for name, overrides in (("with", ()), ("without", ("~plugins.git",))):
                first, median = asyncio.run(calls(workspace, command, *overrides))
                print(f"{command:10}  {name:7} the guard: first {first:7.1f} ms, then {median:6.3f} ms")


if __name__ == "__main__":
    main()
