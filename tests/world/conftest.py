import asyncio

import pytest
from podman import Podman
from sshd import SSHD, Sshd
from support import require

from dshconf.compose.composer import HydraComposer
from dshconf.kernel import Context
from dshconf.session.config import Config
from dshconf.world.base import World


@pytest.fixture
def sshd(tmp_path):
    require("ssh", SSHD, "bwrap")
    with Sshd(tmp_path / "sshd") as sshd:
        yield sshd


@pytest.fixture(scope="session")
def podman():
    require("podman", "runc", "busybox")
    with Podman() as podman:
        yield podman


@pytest.fixture
def within(workspace):
    """Call an async function with the world that these words compose, and close the world."""

    async def within(function, words):
        composer, ctx = HydraComposer(), Context()
        ctx.provide(Config, config := composer.compose(["profile=minimal", f"workspace={workspace}", *words]))
        try:
            await ctx.mount({key: composer.build(config, key) for key in ("permissions", "world")})
            return await asyncio.wait_for(function(ctx.need(World)), 200)
        finally:
            await ctx.close()

    return lambda function, *words: asyncio.run(within(function, words))
