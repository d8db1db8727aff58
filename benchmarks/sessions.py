"""How long a session takes to open and a store to list, and how a log grows. Run: python benchmarks/sessions.py"""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from model import Model, Reply

import dshconf
from dshconf.session import store
from dshconf.session.events import AssistantMessage, Call, StepStart, ToolResult

STEP = Reply("Let me look.", "str_replace_editor", {"command": "view", "path": "notes.txt"})
OUTPUT = "a line of a tool's output, of the usual width for source code\n" * 8


def record(workspace: str, steps: int) -> Path:
    with Model([*[STEP] * steps, Reply("Done.")], keep_bodies=False) as model:
        words = [
            "profile=minimal",
            "limits.repeats=null",
            "model=compatible",
            f"model.base_url={model.url}",
            f"workspace={workspace}",
        ]
        return store.find(dshconf.run("Read the notes", *words).session)


async def lengthen(session: str, steps: int) -> None:
    """Through the real log but not the model, to which so many requests would be gigabytes."""
    async with dshconf.agent_for(f"resume={session}") as agent:
        for step in range(agent.log.history.steps + 1, steps + 1):
            call = Call(f"call_{step}", "bash", '{"command": "cat notes.txt"}')
            for event in StepStart(step), AssistantMessage(STEP.text, calls=[call]), ToolResult(call.id, OUTPUT):
                agent.log.append(event)


def best(action: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*words: str) -> float:
    argv = [sys.executable, "-P", "-m", "dshconf", *words]
    return best(lambda: subprocess.run(argv, check=True, input=b"", capture_output=True))


def main(folder: str) -> None:
    os.environ["DSHCONF_HOME"] = f"{folder}/home"
    os.mkdir(workspace := f"{folder}/project")
    Path(workspace, "notes.txt").write_text(OUTPUT)
    empty = command("sessions")

    logs = {steps: record(workspace, steps) for steps in (0, 10, 100, 1000)}
    for steps, path in list(logs.items())[1:]:
        size = path.stat().st_size
        print(f"log of {steps:>5,} steps: {size:>9,} bytes, {(size - logs[0].stat().st_size) / steps:,.0f} a step")

    session = logs[1000].stem
    for steps in (10_000, 100_000):
        asyncio.run(lengthen(session, steps))
        opening = best(lambda: asyncio.run(lengthen(session, 0)))
        whole = command("request", f"resume={session}", "task=go on")
        print(f"resume of {steps:>7,} steps: {opening:.3f} s to open, {whole:.3f} s from launch to the next request")

    data = logs[10].read_bytes()
    for number in range(5000 - len(logs)):
        logs[10].with_name(f"{number:012x}.jsonl").write_bytes(data)
    full = command("sessions")
    print(f"listing 5,000 sessions: {full:.3f} s, which is {full - empty:.3f} s more than listing none")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
