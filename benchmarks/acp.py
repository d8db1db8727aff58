"""What an editor waits for: the start of `dshconf acp`, the gap between steps, and a reply of many chunks."""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from typing import Any

from model import Model, Reply

STEPS, CHUNKS, WORD = 200, 50_000, "word "


async def main(model: Model, scratch: str) -> None:
    """The client reads plain JSON, so that the SDK's client is not what gets timed."""
    os.mkdir(workspace := f"{scratch}/project")
    env = os.environ | {"DSHCONF_HOME": f"{scratch}/state", "DEEPSEEK_API_KEY": "unused"}
    words = ["-P", "-m", "dshconf", "acp", "profile=minimal", "limits.repeats=null", f"model.base_url={model.url}"]
    start, chunks = time.monotonic(), []
    agent = await asyncio.create_subprocess_exec(sys.executable, *words, stdin=-1, stdout=-1, env=env, limit=1 << 26)
    assert agent.stdin and agent.stdout

    async def request(method: str, **params: Any) -> Any:
        agent.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
        while "id" not in (message := json.loads(await agent.stdout.readline())):
            if (update := message["params"]["update"])["sessionUpdate"] == "agent_message_chunk":
                chunks.append((time.monotonic(), update["content"]["text"]))
        return message["result"]

    await request("initialize", protocolVersion=1)
    session = await request("session/new", cwd=workspace, mcpServers=[])
    print(f"launch to an open session: {time.monotonic() - start:.2f} s")
    prompt = {"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": "go"}]}
    await request("session/prompt", **prompt)
    gap = statistics.median(b.first_byte - a.response_end for a, b in pairwise(model.requests))
    print(f"step gap: {gap * 1000:.2f} ms")
    chunks.clear()
    await request("session/prompt", **prompt)
    start, end = model.requests[-1].response_start, time.monotonic()
    assert "".join(text for _, text in chunks) == WORD * CHUNKS
    first = (chunks[0][0] - start) * 1000
    print(f"{CHUNKS:,} chunks: {end - start:.2f} s in {len(chunks):,} updates, the first after {first:.0f} ms")
    agent.stdin.close()
    await agent.wait()


if __name__ == "__main__":
    script = [*[Reply(tool="bash", args={"command": "true"})] * STEPS, Reply("done"), Reply(WORD, chunks=CHUNKS)]
    with tempfile.TemporaryDirectory() as folder, Model(script, keep_bodies=False) as scripted:
        asyncio.run(main(scripted, folder))
