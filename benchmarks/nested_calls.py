"""What a nested call adds: a tool that does nothing, called from another, beside 500 hidden tools.

Usage: python benchmarks/nested_calls.py [CALLS]
"""

import asyncio
import os
import sys
import tempfile
import time

from model import Model, Reply

import dshconf
from dshconf.kernel import Context
from dshconf.toolbox import Tool, Toolbox, ToolCall

CALLS = int(sys.argv[1]) if sys.argv[1:] else 2000


class Nothing(Tool):
    read_only = True

    async def __call__(self, text: str) -> str:
        return text


class Driver(Tool):
    def mount(self, ctx: Context) -> None:
        self.toolbox = ctx.need(Toolbox)
        super().mount(ctx)

    async def __call__(self, call: ToolCall) -> None:
        await self.toolbox.call(call, "hidden_0", {"text": "warm"})
        start = time.perf_counter()
        for _ in range(CALLS):
            assert not (await self.toolbox.call(call, "hidden_0", {"text": "x"})).is_error
        middle = time.perf_counter()
        await asyncio.gather(*(self.toolbox.call(call, f"hidden_{n % 500}", {"text": "x"}) for n in range(CALLS)))
        for name, seconds in (("one by one", middle - start), ("all at once", time.perf_counter() - middle)):
            print(f"{name}: {seconds / CALLS * 1000:.3f} ms a call")


async def main(model: Model, scratch: str) -> None:
    os.mkdir(workspace := f"{scratch}/project")
    os.environ.update(DSHCONF_HOME=f"{scratch}/state", DEEPSEEK_API_KEY="unused")
    overrides = [f"model.base_url={model.url}", f"workspace={workspace}", "plugins.toolbox.hide=[hidden_*]"]
    async with dshconf.agent_for("profile=standard", *overrides) as agent:
        await agent.ctx.mount({"tools.driver": Driver(), **{f"tools.hidden_{n}": Nothing() for n in range(500)}})
        assert (await agent.run("go")).status == "completed"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Model([Reply(tool="driver"), Reply("done")]) as scripted:
        asyncio.run(main(scripted, folder))
