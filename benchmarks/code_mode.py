"""Code mode: what an inner call adds, and the size of the first request with 500 MCP tools.

Usage: python benchmarks/code_mode.py [CALLS]

A script times its calls of a tool that does nothing, under the standard profile's plugins, in a git repository. The
MCP server is this file, over stdio. The exit status is 1 if a call takes 1 ms, or the tools double a request.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile

MCP_TOOLS = 500
TIMING = """
import time
bash("true")  # from here on, the git guard watches
for tool in (reads, writes):
    tool("warm")
    start = time.perf_counter()
    for _ in range({calls}):
        tool(text="x")
    print((time.perf_counter() - start) / {calls} * 1000)
"""


def serve() -> None:
    fields = {
        name: {"type": "string", "description": f"The {name} of the record."} for name in ("id", "owner", "state")
    }
    about, schema = "Look up one kind of record, and give its fields as JSON.", {"type": "object", "properties": fields}
    tools = [{"name": f"get_record_{n}", "description": about, "inputSchema": schema} for n in range(MCP_TOOLS)]
    for request in map(json.loads, sys.stdin):
        answer = {"error": {"code": -32601, "message": "no such method"}}
        if request["method"] == "initialize":
            facts = {"capabilities": {"tools": {}}, "serverInfo": {"name": "records", "version": "1"}}
            answer = {"result": {"protocolVersion": request["params"]["protocolVersion"], **facts}}
        elif request["method"] == "tools/list":
            answer = {"result": {"tools": tools}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


async def measure(calls: int, workspace: str) -> bool:
    from model import Model, Reply

    import dshconf
    from dshconf.session.events import ToolResult, select
    from dshconf.toolbox import Toolbox

    class Writes(dshconf.Tool):
        async def __call__(self, text: str) -> str:
            return text

    class Reads(Writes):
        read_only = True

    async def first_request(*overrides: str) -> int:
        with Model([Reply("done")]) as model:
            async with dshconf.agent_for(f"model.base_url={model.url}", f"workspace={workspace}", *overrides) as agent:
                assert (await agent.run("go")).status == "completed"
                mounted = sum(name.startswith("mcp__records__get") for name in agent.ctx.need(Toolbox).tools)
            assert mounted == (MCP_TOOLS if len(overrides) > 1 else 0)
            return model.requests[0].size

    server = json.dumps([os.path.abspath(__file__), "serve"])
    mcp = ["+bundle=[mcp]", f'+plugins.mcp.servers.records={{command:"{sys.executable}",args:{server}}}']
    figures = []
    for choice in ("profile=code", "+tools=[run_code]"):
        none, many = await first_request(choice), await first_request(choice, *mcp)
        print(f"{choice}: first request {none:,} bytes, and {many:,} with {MCP_TOOLS} MCP tools ({many / none:.2f}x)")
        figures.append(many / none / 2)
    with Model([Reply(tool="run_code", args={"code": TIMING.format(calls=calls)}), Reply("done")]) as model:
        overrides = [f"model.base_url={model.url}", f"workspace={workspace}", "tools.run_code.limits.calls=1000000"]
        async with dshconf.agent_for("profile=code", *overrides) as agent:
            await agent.ctx.mount({"tools.reads": Reads(), "tools.writes": Writes()})
            await agent.run("go")
            times = [*map(float, next(select(reversed(agent.log.events), ToolResult)).text.split())]
    print("an inner call: {:.3f} ms if it is read-only, {:.3f} ms if it may write".format(*times))
    return max(*figures, *times) < 1


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        sys.exit(serve())
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["git", "init", "-q", f"{scratch}/project"], check=True)
        os.environ.update(DSHCONF_HOME=f"{scratch}/state", DEEPSEEK_API_KEY="unused")
        sys.exit(not asyncio.run(measure(int(sys.argv[1]) if sys.argv[1:] else 2000, f"{scratch}/project")))
