import asyncio
import os

import pytest
from scripted import bash
from support import wait_for

import dshconf


@pytest.mark.parametrize("bundles", [[], ["+bundle=[checkpoints]"]])
def test_the_fork_of_a_running_session_works_in_a_copy(server, minimal, workspace, backend, caplog, bundles):
    async def fork(*overrides):
        server.script(bash("cat .env first >> forked"), "ok")
        async with dshconf.agent_for(*overrides) as agent:
            await agent.run("other")

    async def main():
        async with dshconf.agent_for(*minimal, backend, *bundles) as parent:
            turn = asyncio.create_task(parent.run("go"))
            await asyncio.to_thread(wait_for, (workspace / "begun").exists)
            await fork(name := f"fork={parent.log.id}")
            assert not (workspace / "forked").exists()
            await fork(name, f"workspace={workspace}")
            parent.cancel()
            await turn
        await fork(name)

    (workspace / ".gitignore").write_text(".env")
    (workspace / ".env").write_text("0\n")
    os.mkfifo(workspace / "pipe")
    server.script(bash("echo 1 > first"), bash("touch begun; sleep 60"))
    asyncio.run(main())
    copy = workspace.with_name("project-fork1")
    assert ((copy / "forked").read_text(), (workspace / "forked").read_text()) == ("0\n1\n", "0\n1\n" * 2)
    assert str(copy) in caplog.text and server.requests[2].body.decode().count(f"The workspace is now {copy}") == 1
