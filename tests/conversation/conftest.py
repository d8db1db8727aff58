import asyncio

import pytest

from dshconf.apps.web.live import LiveSession
from dshconf.compose.composer import HydraComposer


class Opener:
    """Opens conversations behind the web UI's front end, which needs no screen."""

    def __init__(self):
        self.composer, self.opened = HydraComposer(), []

    async def __call__(self, *overrides, front_end=None):
        live = front_end or LiveSession(self.composer, lambda _: None)
        await live.conversation.open(self.composer.compose(overrides))
        self.opened.append(live)
        return live

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.002)

    def run(self, test):
        async def main():
            try:
                async with asyncio.timeout(200):
                    await test()
            finally:
                for live in self.opened:
                    await live.conversation.close()

        asyncio.run(main())


@pytest.fixture
def opener():
    return Opener()
