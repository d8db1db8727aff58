"""What a stranger's plugins can count on."""

import asyncio
import os
import subprocess
import sys

from scripted import bash, call
from support import ROOT, running, unique_sleep, wait_for

import dshconf
from dshconf.commands import Command, Commands
from dshconf.toolbox import Output, Toolbox, ToolCall
from dshconf.world.local.watchdog import descendants


def test_an_installed_bundle(cli, server, minimal, workspace, tmp_path):
    offline = ["--isolated", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", *offline, f"--target={tmp_path}/site"]
    subprocess.run([*install, ROOT / "examples/own_bundle"], check=True)
    installed = os.environ | {"PYTHONPATH": f"{tmp_path}/site"}

    (workspace / "f").write_text("done\n# FIXME: tides\n")
    server.script(call("find_todos", path="f"), "ok", "ok")
    assert cli(*minimal, "task=go", "+bundle=[todos]", env=installed).stdout == "ok\n"
    assert server.results == ["2: # FIXME: tides"]
    assert server.requests[0].json["messages"][0]["content"].endswith("run find_todos on each file that you changed.")

    assert cli(*minimal, "task=go", env=installed).stdout == "ok\n"
    assert b"todos" not in server.requests[-1].body  # installing it changes nothing until it is named


class Ping(dshconf.Tool):
    """Answer."""

    async def __call__(self) -> str:
        return "pong"


class Everything:
    def __init__(self):
        self.sleep, self.heard = unique_sleep(), []

    async def mount(self, ctx):
        world, commands = ctx.need(dshconf.World), ctx.need(Commands)
        ctx.provide(Everything, self)
        ctx.on(dshconf.Event, self.heard.append)
        ctx.wrap(ToolCall, self.shout)
        commands.add(Command("echo", "TEXT", "Say it back.", lambda text: asyncio.sleep(0, text)), ctx)
        process = await world.spawn(["sh", "-c", f"setsid {self.sleep} & wait"])
        ctx.effect(process.close)

    async def shout(self, action, proceed):
        return Output((await proceed(action)).text.upper())


def test_plugins_come_and_go_on_a_live_agent(server, minimal):
    server.script(bash("kept=yes"), "one", call("ping"), "two", call("ping"), bash("echo $kept"), "three")
    plugin = Everything()

    def state(ctx):
        offers = ctx.rows, ctx.need(Toolbox).specs, set(ctx.need(Commands).by_name), ctx.get(Everything)
        return offers, set(descendants(os.getpid())), set(os.listdir("/dev/fd")), asyncio.all_tasks()

    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            await agent.run("go")
            before = state(agent.ctx)
            await agent.ctx.mount({"tools.ping": Ping(), "plugins.everything": plugin})
            await agent.run("go")
            assert server.results[-1] == "PONG"
            assert await agent.ctx.need(Commands).run("/echo hi") == "hi"
            wait_for(lambda: running(plugin.sleep))
            heard = len(plugin.heard)

            await agent.ctx.unmount("tools.ping")
            await agent.ctx.unmount("plugins.everything")
            assert not running(plugin.sleep)
            await agent.run("go")
            assert state(agent.ctx) == before
            assert len(plugin.heard) == heard > 0

    asyncio.run(main())
    assert "There is no tool named ping" in server.results[-2]
    assert server.results[-1].startswith("yes")  # the same shell, and nothing shouts
    assert server.requests[-1].json["tools"] == server.requests[0].json["tools"] != server.requests[2].json["tools"]
