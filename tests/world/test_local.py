"""The world as plugins use it, under each sandbox and under none."""

import asyncio
import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest
from support import running, unavailable, unique_sleep

from dshconf.kernel import Context
from dshconf.permissions.policy import Policy
from dshconf.session.config import Config
from dshconf.tools.shell import Shell
from dshconf.world.base import World, run
from dshconf.world.local import watchdog
from dshconf.world.local.spawner import many_terminals
from dshconf.world.local.world import Local
from dshconf.world.sandbox.bubblewrap import Bubblewrap
from dshconf.world.sandbox.landlock import Landlock
from dshconf.world.sandbox.layout import resolver


@pytest.fixture(params=[Bubblewrap(), Landlock(), None], ids=["bubblewrap", "landlock", "unconfined"])
def use(request, workspace):
    """Call an async function with a world, and close the world."""
    if request.param and (problem := request.param.problem()):
        unavailable(problem)

    async def use(function):
        ctx = Context()
        ctx.provide(Config, Config({"workspace": str(workspace)}))
        policy = Policy(mode="workspace-write" if request.param else "full-access")
        await ctx.mount({"permissions": policy, "world": Local(sandboxes={"only": request.param or Bubblewrap()})})
        try:
            return await asyncio.wait_for(function(ctx.need(World)), 60)
        finally:
            await ctx.close()

    return lambda function: asyncio.run(use(function))


@pytest.mark.parametrize("scope", [contextlib.nullcontext, many_terminals])
def test_a_shell_has_a_terminal_its_oddly_named_variables_and_no_signal_ignored(use, monkeypatch, scope):
    monkeypatch.setenv("my.setting", "a 'b'")
    probe = "printenv my.setting; stty size </dev/tty; sh -c 'kill -HUP $$; echo survived'"

    async def check(world):
        return (await Shell(world, 1000).run(probe, 30)).output.text(str)

    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as under nohup
    try:
        with scope():
            shown = use(check)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert shown.startswith("a 'b'\n40 160\n") and "survived\n" not in shown


def test_shells_from_a_spawner_have_their_own_status_and_a_killed_spawner_is_replaced(use):
    def spawners():
        return [pid for pid in watchdog.descendants(os.getpid()) if "pty_spawn" in command_line(pid)]

    def command_line(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/cmdline").read_text()
        return ""

    async def check(world):
        ended = await asyncio.gather(*(Shell(world, 100).run(f"exit {status}", 30) for status in (3, 0, 200)))
        assert [(outcome.ending, outcome.status) for outcome in ended] == [("exited", n) for n in (3, 0, 200)]
        terminal, (first,) = await world.terminal(["sleep", "1000"], print), spawners()
        os.kill(first, signal.SIGKILL)
        assert await terminal.exited == 137
        os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
        return (await Shell(world, 100).run("echo 日本", 30)).output.text(str)

    with many_terminals():
        assert use(check) == "日本\n"
    assert not spawners()


def test_a_program_is_looked_up_among_the_worlds_files(use):
    async def check(world):
        await run(world, ["sh", "-c", f"ln -s /bin/echo {world.temp}/echo"])
        return await run(world, ["echo", "found"], env={"PATH": world.temp})

    assert use(check).stdout == b"found\n"


def test_a_child_that_holds_the_pipes_ends_with_the_program(use):
    sleep = unique_sleep()
    done = use(lambda world: run(world, ["sh", "-c", f"{sleep} & echo out; exit 3"], stdin=b"unread" * 100_000))
    assert (done.status, done.stdout, running(sleep)) == (3, b"out\n", [])


def test_a_closed_world_leaves_nothing_and_starts_nothing(use, home):
    sleep, descriptors = unique_sleep(), set(os.listdir("/proc/self/fd"))

    async def check(world):
        await world.spawn(sleep.split())
        shell = Shell(world, 100)
        for command in ("exit", "exit", f"mkdir -p {world.temp}/a/b; chmod 0 {world.temp}/a; {sleep} &"):
            await shell.run(command, 30)
        return world

    world = use(check)
    assert (running(sleep), list(home.glob("tmp/*-*"))) == ([], [])
    assert set(os.listdir("/proc/self/fd")) <= descriptors
    with pytest.raises(OSError, match="closed"):
        asyncio.run(run(world, ["true"]))


def test_cancelling_at_any_moment_leaves_the_shell_in_step(use, workspace):
    async def check(world):
        rng, shell = random.Random(0), Shell(world, 100)
        for number in range(4):
            task = asyncio.create_task(shell.run("sleep 20; touch went-on", 30))
            for _ in range(2):
                await asyncio.sleep(rng.choice([0, 0, 0.01]))
                task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
            assert (await shell.run(f"echo {number}", 10)).output.text(str) == f"{number}\n"

    use(check)
    assert not (workspace / "went-on").exists()


def test_cancelling_a_start_leaves_nothing(use):
    sleep = unique_sleep()

    async def check(world):
        for _ in range(5):
            task = asyncio.create_task(run(world, sleep.split()))
            await asyncio.sleep(0)
            time.sleep(0.002)  # the sandbox gets half way
            task.cancel()
            await asyncio.wait([task], timeout=20)
            assert (task.cancelled(), running(sleep)) == (True, [])

    use(check)


def test_commands_given_together_take_turns(use):
    async def check(world):
        shell = Shell(world, 100)
        return await asyncio.gather(*(shell.run(f"echo {number}", 30) for number in range(3)))

    assert [outcome.output.text(str) for outcome in use(check)] == ["0\n", "1\n", "2\n"]


def test_the_resolver_agrees_with_the_system(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    for name, target in {"near": "a/b", "a/up": "..", "far": tmp_path / "a", "broken": "gone", "top": "/"}.items():
        (tmp_path / name).symlink_to(target)
    rng, real = random.Random(0), resolver()
    for _ in range(500):
        parts = rng.choices(["a", "b", "near", "up", "far", "broken", "top", "..", ".", ""], k=rng.randrange(6))
        path = "/".join([str(tmp_path), *parts])
        assert real(path) == os.path.realpath(path)


def test_old_temp_folders_and_caches_are_removed(shell, home):
    old = ["tmp/999999999-a", "cache/workspace-a", f"tmp/{os.getpid()}-live", "cache/other"]
    for name in [*old, "tmp/999999999-new", "cache/workspace-new"]:
        (home / name / "inner").mkdir(parents=True)
    for name in old:
        os.utime(home / name, (0, time.time() - 40 * 86400))
    shell("true")
    assert [(home / name).exists() for name in old] == [False, False, True, True]
    assert len(list(home.glob("*/*-new"))) == 2
