"""What every `World` must do. `await verify(world)` on an empty, writable workspace; `CHECKS` has the single checks.

They look only through the world, need bash and the usual POSIX programs in it, and need no test framework.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import os
import random
import signal
from collections.abc import Awaitable, Callable

import attrs

from dshconf.world.base import Terminal, World, run

Check = Callable[[World, str], Awaitable[None]]  # gets an empty folder in the workspace
CHECKS: list[Check] = []

_BYTES = b"\x10\x11\n~.\r\n" + random.Random(0).randbytes(300_000)  # first, what clients may take for their own keys
_ODD_NAMES = ["a b", "-n", 'it\'s "$(so)" `x`;', "line\nbreak\n", "*", "修复", os.fsdecode(b"\xff"), ".dot", "\\n"]
_TICKER = "(while :; do echo >>{0}; sleep 0.02; done) </dev/null >/dev/null 2>&1 & until test -s {0}; do :; done"


async def verify(world: World, seconds: float = 60) -> None:
    """Run every check, and raise the failures together."""
    failures = []
    await _sh(world, ".", f"mkdir {' '.join(check.__name__ for check in CHECKS)}")
    for check in CHECKS:
        try:
            async with asyncio.timeout(seconds):
                await check(world, f"{world.workspace}/{check.__name__}")
        except Exception as error:
            error.add_note(f"in the check {check.__name__}")
            failures.append(error)
    if failures:
        raise ExceptionGroup("the world does not conform", failures)


def _check(check: Check) -> Check:
    CHECKS.append(check)
    return check


def _same(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"wanted {wanted!r:.300}, found {found!r:.300}")


async def _fails(work: Awaitable[object], *codes: int) -> None:
    try:
        raise AssertionError(f"wanted {errno.errorcode[codes[0]]}, found {await work!r:.300}")
    except OSError as error:
        if error.errno not in codes:
            raise


async def _sh(world: World, folder: str, script: str) -> str:
    done = await run(world, ["bash", "-c", script], cwd=folder)
    _same((done.status, done.stderr), (0, b""))
    return done.stdout.decode().strip()


async def _has_stopped(world: World, ticks: str) -> None:
    before = await world.stat(ticks)
    await asyncio.sleep(0.1)
    _same((await world.stat(ticks), bool(before)), (before, True))


@_check
async def files_keep_every_byte_and_name(world: World, here: str) -> None:
    files = dict.fromkeys(_ODD_NAMES, b"x\n\n") | {"empty": b"", "binary": _BYTES, "short": b"a\0b\0"}
    files |= {"text": bytes(range(1, 256)) * 2, "long": b"line\n" * 20_000}
    await asyncio.gather(*(world.write(f"{here}/new/deep/{name}", data) for name, data in files.items()))
    _same(await world.entries(f"{here}/new/deep"), dict.fromkeys(files, "file"))
    for name, data in files.items():
        _same(await world.read(f"{here}/new/deep/{name}", len(data)), data)
    _same((await run(world, ["cat", f"{here}/new/deep/binary"])).stdout, _BYTES)


@_check
async def paths_resolve(world: World, here: str) -> None:
    home = await _sh(world, here, "mkdir -p a/b; ln -s a/b near; ln -s $PWD/gone far; ln -s loop loop; echo ~")
    _same(await world.resolve("."), world.workspace)
    _same(await world.resolve(f"{os.path.basename(here)}/near/../c//./d"), f"{here}/a/c/d")
    _same(await world.resolve(f"{here}/far"), f"{here}/gone")
    _same(await world.resolve("~/x"), await world.resolve(f"{home}/x"))
    _same(await world.resolve("/.."), "/")
    await _fails(world.resolve(f"{here}/loop"), errno.ELOOP)
    await _fails(world.resolve("a\0b"), errno.EINVAL)


@_check
async def kinds_and_errors_are_told(world: World, here: str) -> None:
    await _sh(world, here, "mkdir folder; printf abc >file; ln -s file link; mkfifo pipe")
    _same(await world.entries(here), {"folder": "folder", "file": "file", "link": "other", "pipe": "other"})
    found = [await world.stat(f"{here}/{name}") for name in ("folder", "link", "pipe", "gone", "file/below")]
    _same([info and info.kind for info in found], ["folder", "file", "other", None, None])
    _same(found[1] and found[1].size, 3)
    for name, code in {"gone": errno.ENOENT, "folder": errno.EISDIR, "pipe": errno.EINVAL, "file": errno.EFBIG}.items():
        await _fails(world.read(f"{here}/{name}", 2), code)
    await _fails(world.entries(f"{here}/gone"), errno.ENOENT)
    await _fails(world.entries(f"{here}/file"), errno.ENOTDIR)
    await _fails(world.write(f"{here}/file", _BYTES), errno.EEXIST)
    await _fails(world.write(f"{here}/file/below", _BYTES), errno.ENOTDIR, errno.EEXIST)
    _same(await world.read(f"{here}/link", 3), b"abc")


@_check
async def replacing_keeps_mode_and_links(world: World, here: str) -> None:
    await _sh(world, here, "echo old >run; chmod 750 run; ln -s run soft; echo old >one; ln one two")
    for name, data in [("soft", b"new"), ("one", b"much longer"), ("one", b"new")]:
        await world.write(f"{here}/{name}", data, await world.stat(f"{here}/{name}"))
    _same(await _sh(world, here, "test -L soft && cat run two; ls -l run | cut -c-10"), "newnew-rwxr-x---")
    stale = await world.stat(f"{here}/run")
    await _sh(world, here, "printf er >>run")
    await _fails(world.write(f"{here}/run", b"lost", stale), errno.ESTALE)
    _same(await world.read(f"{here}/run", 9), b"newer")
    _same(sorted(await world.entries(here)), ["one", "run", "soft", "two"])


@_check
async def a_cancelled_call_leaves_the_next_in_step(world: World, here: str) -> None:
    await world.write(f"{here}/a", b"a")
    for writing in (True, False):
        task = asyncio.ensure_future(world.write(f"{here}/b", _BYTES) if writing else run(world, ["sleep", "100"]))
        await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])
        _same(await world.read(f"{here}/a", 1), b"a")
    with contextlib.suppress(FileNotFoundError):
        _same(await world.read(f"{here}/b", len(_BYTES)), _BYTES)


@_check
async def programs_get_what_they_are_given(world: World, here: str) -> None:
    script = 'cat; printf "%s|" "$PWD" "$GIVEN" "$@" >&2; exit 255'
    done = await run(world, ["bash", "-c", script, "bash", "", *_ODD_NAMES], _BYTES, here, {"GIVEN": "a 'b'\n$c"})
    _same((done.status, os.fsdecode(done.stderr)), (255, "|".join([here, "a 'b'\n$c", "", *_ODD_NAMES, ""])))
    _same(done.stdout, _BYTES)
    _same(attrs.astuple(await run(world, ["bash", "-c", "kill -TERM $$"])), (128 + signal.SIGTERM, b"", b""))
    _same(await _sh(world, ".", "echo $PWD; uname -s"), f"{world.workspace}\n{world.system}")


@_check
async def a_program_that_cannot_start_raises(world: World, here: str) -> None:
    await world.write(f"{here}/plain", b"")
    await _fails(run(world, ["no-such-program"]), errno.ENOENT)
    await _fails(run(world, ["./gone"], cwd=here), errno.ENOENT)
    await _fails(run(world, ["bash"], cwd=f"{here}/gone"), errno.ENOENT)
    await _fails(run(world, ["./plain"], cwd=here), errno.EACCES)


@_check
async def many_programs_stream_at_once(world: World, here: str) -> None:
    processes = await asyncio.gather(*(world.spawn(["cat"]) for _ in range(11)))
    for number, process in enumerate(processes):
        process.stdin.write(b"%d\n" % number)
        _same(await process.stdout.readline(), b"%d\n" % number)
        process.stdin.close()
    _same({await process.wait() for process in processes}, {0})


@_check
async def what_a_program_starts_ends_with_it(world: World, here: str) -> None:
    await _sh(world, here, "set -m; " + _TICKER.format("left"))
    await _has_stopped(world, f"{here}/left")
    process = await world.spawn(["bash", "-c", _TICKER.format("closed") + "; echo; sleep 100"], here)
    await process.stdout.readline()
    await process.close()
    await _has_stopped(world, f"{here}/closed")
    _same(await process.wait() > 128, True)


class _Screen:
    terminal: Terminal

    def __init__(self) -> None:
        self.stream = asyncio.StreamReader(1 << 20)

    async def shows(self, command: str, last: bytes) -> bytes:
        self.terminal.write(command.encode() + b"\n")
        return await self.stream.readuntil(last)


@_check
async def a_terminal_is_raw_with_its_own_input(world: World, here: str) -> None:
    screen = _Screen()
    screen.terminal = terminal = await world.terminal(["bash"], screen.stream.feed_data)
    await world.write(f"{here}/data", _BYTES)
    probe = "test -t 0; echo $?; test -t 2; echo $?; cat /dev/tty; echo $PWD >>/dev/fd/1; echo end"
    _same(await screen.shows(probe, b"end\n"), os.fsencode(f"1\n0\n{world.workspace}\nend\n"))
    _same(await screen.shows("echo shown >&2", b"shown\n"), b"shown\n")
    terminal.write(f"cat {os.path.basename(here)}/data; exit 7\n".encode())
    _same(await terminal.exited, 7)
    screen.stream.feed_eof()
    _same(await screen.stream.read(), _BYTES)
    await terminal.close()


@_check
async def a_terminals_foreground_takes_signals(world: World, here: str) -> None:
    screen, ticks = _Screen(), f"{os.path.basename(here)}/ticks"
    screen.terminal = terminal = await world.terminal(["bash", "--norc", "--noediting", "-i"], screen.stream.feed_data)
    await screen.shows("unset HISTFILE; exec >/dev/tty; echo up$?", b"up0")  # it lives on without its pipe
    shell = await terminal.foreground()
    for number in (signal.SIGINT, signal.SIGKILL):
        await screen.shows("bash -c 'echo go$?; exec sleep 100'", b"go0")
        group = await terminal.foreground()
        _same(group in (shell, 0), False)
        await terminal.signal(group, number)
        await screen.shows("echo status=$?", b"status=%d" % (128 + number))
    await screen.shows(_TICKER.format(ticks) + "; echo on$?", b"on0")
    await terminal.close()
    _same(terminal.exited.done(), True)
    await _has_stopped(world, ticks)


@_check
async def read_only_holds_and_shares_the_temp_folder(world: World, here: str) -> None:
    _same(world.under(attrs.evolve(world.policy)) is world, True)
    await world.write(f"{world.temp}/shared", b"shared")
    _same(await _sh(world, here, f"cat '{world.temp}/shared'"), "shared")
    if world.policy.mode != "full-access":
        reader = world.under(attrs.evolve(world.policy, mode="read-only"))
        _same((await world.may_write(here), await reader.may_write(here)), (True, False))
        await _fails(reader.write(f"{here}/by-file", b""), errno.EROFS)
        done = await run(reader, ["bash", "-c", f"cat '{reader.temp}/shared'; : >by-command"], cwd=here)
        _same((done.stdout, await world.entries(here)), (b"shared", {}))
