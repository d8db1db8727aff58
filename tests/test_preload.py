import asyncio
import importlib

import dshconf
from dshconf.util import preload


def test_what_the_first_command_needs_is_loaded_while_the_agent_waits(minimal, monkeypatch):
    loaded = []
    monkeypatch.setattr(preload, "DELAY", 0)
    monkeypatch.setattr(preload, "import_module", lambda name: loaded.append(importlib.import_module(name).__name__))

    async def wait():
        async with dshconf.agent_for(*minimal):
            await asyncio.sleep(0.001)  # timers fire in order

    asyncio.run(wait())
    assert sorted(loaded) == ["dshconf.plugins.git.checker", "dshconf.tools.command_output"]
