"""Gives each reader an input past its limit, and prints what it said. Then it fuzzes each for a few cases."""

import asyncio
import json
import logging.handlers
import sys
import types
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))  # last, or its acp.py would hide the SDK

import endless_peers
import fuzz
from fuzz_parsers import PARSERS
from scripted import ModelServer, call

import dshconf
from dshconf.apps.web.experiments.board import SweepState
from dshconf.commands import Commands
from dshconf.compose.project import Settings
from dshconf.experiments import results
from dshconf.experiments.sweep.attempts import ATTEMPTS
from dshconf.experiments.tasks import verifier
from dshconf.experiments.tasks.task import NamedTests, Task
from dshconf.plugins.briefing.front_matter import split_front_matter
from dshconf.plugins.code_mode import script
from dshconf.plugins.git.user_config import hooks_paths
from dshconf.plugins.hooks.convention import Hook
from dshconf.plugins.hooks.handlers import Handlers
from dshconf.plugins.mcp.listing import pages
from dshconf.tools.bash_syntax import syntax_tree
from dshconf.transcript.dsh import reader as dsh
from dshconf.world.base import World

DEEP = b"[" * 100_000


def huge(name, start=b""):
    """5 GB that take no room."""
    (path := Path(name).absolute()).parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(5 << 30)
    return path


def file(name, start=b""):
    return lambda: PARSERS[name].read(huge(PARSERS[name].file, start))


def text(name, data):
    return lambda: PARSERS[name].parse(data)


def in_world(work):
    async def main():
        words = ["--no-home-patch", "profile=minimal", "permissions=full-access", "model.base_url=http://127.0.0.1:9"]
        async with dshconf.agent_for(*words) as agent:
            return await work(agent.ctx, agent.ctx.need(World))

    return lambda: asyncio.run(main())


@in_world
async def reward(ctx, world):
    folder = huge("reward/reward.txt").parent
    await verifier._from_reward(world, Task(name="a", instruction="b"), str(folder), verifier.Ended(0, "", b""))


def reports(make):
    async def read(ctx, world):
        task, ended = Task(name="a", instruction="b"), verifier.Ended(0, "", b"")
        return (await verifier._from_evidence(world, task, NamedTests(command="x"), str(make().parent), ended)).reason

    return in_world(read)


def many_tags():
    (path := Path("many/r.xml").absolute()).parent.mkdir()
    path.write_bytes(b"<s>" + b"<a/>" * 15_000_000)
    return path


@in_world
async def hook_output(ctx, world):
    await Handlers(ctx, False, {}, ".").answer("PreToolUse", Hook(command="head -c 1100000000 /dev/zero"), {})


def request():
    async def read():
        (stream := asyncio.StreamReader()).feed_data(b"5000000000\n")
        await script.next_request(stream)

    asyncio.run(read())


def live_page(name):
    results.write_manifest(out := huge(f"live-{name}/{name}").parent, results.Manifest())
    SweepState.read(out)


def many_settings():
    (folder := Path("many-settings/.dshconf/conf").resolve()).mkdir(parents=True)
    for number in range(201):
        (folder / f"{number}.yaml").touch()
    Settings.read(folder.parents[1])


def project_files():
    """The names of those that are skipped with a warning, in a turn that goes on."""
    files = [huge(f"notes/{name}") for name in ("AGENTS.md", ".claude/skills/a/SKILL.md", ".claude/commands/b.md")]
    logging.getLogger("dshconf").addHandler(warnings := logging.handlers.BufferingHandler(100))
    words = "prompt=standard", "+bundle=[instructions,skills,custom_commands]", f"workspace={files[0].parent}"

    async def main(server):
        async with dshconf.agent_for(*endless_peers.MINIMAL, f"model.base_url={server.url}", *words) as agent:
            await agent.ctx.need(Commands).refresh()
            return (await agent.run("go")).status

    with ModelServer() as server:
        server.script("done")
        status = asyncio.run(main(server))
    said = "\n".join(warning.getMessage() for warning in warnings.buffer)
    return status, [file.name for file in files if f"{file}: File too large" in said]


@in_world
async def git_config(ctx, world):
    """One that includes a huge file, and itself without end."""
    own = Path.home() / ".gitconfig"
    own.write_text(f"[core]\nhooksPath = mine\n[include]\npath = {huge('included')}\npath = .gitconfig\n")
    found = await hooks_paths(world)
    own.unlink()
    return f"bounded: {0 < found.count('mine') < 20}"


def wake_up(when, message):
    return endless_peers.turn("+tools=[schedule]", step=call("schedule", action="add", when=when, message=message))


def tool_pages():
    async def page(cursor):
        return types.SimpleNamespace(tools=[None] * 3000, next_cursor=f"{cursor}+")

    return len(asyncio.run(pages(page, "tools")))


def dsh_image():
    huge(f"dsh/attachments/v1/objects/00/{'0' * 64}")
    dsh.attachment(Path("dsh/log.jsonl").absolute(), {"attachmentId": f"sha256:{'0' * 64}"})


CASES = {
    **endless_peers.CASES,
    "large settings": (lambda: Settings.read(huge("large-settings/.mcp.json").parent.resolve()), "1,000,000 bytes"),
    "many settings": (many_settings, "over 200 files"),
    "project files": (project_files, "('completed', ['AGENTS.md', 'SKILL.md', 'b.md'])"),
    "front matter": (lambda: len(split_front_matter(f"---\nname:{'x' * 4_000_000}\n---")[0]["name"]), "10000"),
    "git config": (git_config, "bounded: True"),
    "long wake-up": (wake_up("in 1h", "x" * 4001), "at most 4000 characters"),
    "far wake-up": (wake_up("in 367d", "x"), "next 366 days"),
    "question": (lambda: dshconf.scan("out", "x" * 2001, "model.base_url=http://127.0.0.1:9"), "2000"),
    "MCP tools": (tool_pages, "10000"),
    "dsh log": (lambda: dsh.read(huge("dsh/log.jsonl")), "over 500 MB"),
    "dsh image": (dsh_image, "over 256 MiB"),
    "live results": (lambda: live_page(results.RESULTS), "over 2,048 MiB"),
    "live attempts": (lambda: live_page(ATTEMPTS), "over 2,048 MiB"),
    **{
        name: (file(name), "over 16,000,000 characters")
        for name in ("task.toml", "tasks.toml", "polyglot", "hook-settings", "mcp.json")
    },
    **{name: (file(name), "over 256 MiB") for name in ("manifest", "spent", "tags", "mined", "tune.json")},
    results.RESULTS: (file("results"), "over 2,048 MiB"),
    "swebench line": (file("swebench"), "over 64 MB"),
    "swebench list": (file("swebench", b"["), "over 256 MiB"),
    "reward": (reward, "over 1 MiB"),
    "large reports": (reports(lambda: huge("large/r.xml")), "over 64 MiB"),
    "dense reports": (reports(many_tags), "over 2,000,000"),
    "hook output": (hook_output, "over 16 MiB"),
    "run_code": (request, "garbled"),
    "deep toml": (text("task.toml", b"a = " + DEEP), "task.toml: "),
    "long key": (text("tasks.toml", b"a." * 50_000 + b"a = 1"), "200 parts"),
    "deep settings": (text("mcp.json", b"[" * 60 + b"]" * 60), "nested too deeply"),
    "deep row": (text("results", b'{"a":' + DEEP + b"\n"), "damaged at line 1"),
    "long number": (text("yaml", b"a: " + b"9" * 5000), "patch.yaml: "),
    "goal": (text("goal", b"x" * 20_001), "20,000 characters"),
    "keys": (text("keys", b"a " * 201), "200"),
    "long pattern": (text("wait_for", b"a" * 1001), "1000 characters"),
    "large pattern": (text("wait_for", b"((a{1000}){1000}){1000}"), "10000 repeats"),
    "arguments": (text("command-file", b"$1 " * 100_000), "16,000,000 characters"),
    "schema": (text("output-schema", b" " * 100_001), "100,000 characters"),
    "broken command": (lambda: syntax_tree(b"a 2>&1 " + b")" * 200_000), "RecursionError"),
    "test name": (text("go", b"=== RUN a" + b":" * 200_000), "did not run"),
    "web request": (lambda: PARSERS["web-request"].parse(b'{"a":' + DEEP), "cannot read the request"),
}


def said(work):
    try:
        return str(work())
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    print(json.dumps({name: [said(work), expected] for name, (work, expected) in CASES.items()}))
    sys.argv[1:] = ["1000", "--cases", "8"]
    sys.exit(fuzz.main())
