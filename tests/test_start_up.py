"""What is imported, and when."""

import asyncio
import importlib
import os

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


def test_the_config_is_printed_without_asyncio(cli):
    done = cli("--dump-config", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"asyncio", "hydra"} == {"hydra"}
