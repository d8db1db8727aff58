import asyncio
import os

import pytest

from dshconf.apps.cli.terminal_approver import TerminalApprover
from dshconf.kernel import Context
from dshconf.permissions.approval import Approval, Approver, Asker, Question


@pytest.fixture
def terminal():
    ends = os.openpty()
    yield ends[0], os.ttyname(ends[1])
    for end in ends:
        os.close(end)


def test_it_shows_the_whole_action_and_takes_only_a_fresh_answer(terminal):
    keyboard, device = terminal

    async def shown(until):
        screen = b""
        while until not in screen:
            screen += await asyncio.to_thread(os.read, keyboard, 4096)
        return screen

    async def main():
        ctx = Context()
        await ctx.mount({"approver": TerminalApprover(device)})
        request = Approval("c", "ls \x1b]0;; rm x\x07\nlast line", "Because.")
        os.write(keyboard, b"y\n")
        await shown(b"y")
        waiting = asyncio.create_task(ctx.need(Approver).approve(request))
        screen = await shown(b"[N]o: ")
        assert rb"ls \x1b]0;; rm x\x07" in screen
        assert b"last line" in screen
        assert not waiting.done()
        waiting.cancel()
        for typed, verdict in [(b"\n", "no"), (b"Y\n", "once"), (b"a\n", "always"), (b"\x04", "no")]:
            waiting = asyncio.create_task(ctx.need(Approver).approve(request))
            await shown(b"[N]o: ")
            os.write(keyboard, typed)
            assert await waiting == verdict
        waiting = asyncio.create_task(ctx.need(Asker).ask(Question("c", "Which?", ("red", "blue"))))
        await shown(b"skip): ")
        os.write(keyboard, b"2\n")
        assert await waiting == "blue"
        await ctx.close()

    asyncio.run(main())
