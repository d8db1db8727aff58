"""One turn inside the task's container. All that it needs comes in a file, so its command line holds no task or key."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from pathlib import Path

import msgspec

from dshconf.agent import Agent
from dshconf.compose.composer import HydraComposer
from dshconf.compose.sources import BUILT_IN
from dshconf.session.config import Config, Tree
from dshconf.util.errors import Failure
from dshconf.util.text import printable


class RunRequest(msgspec.Struct):
    """What the host sends into the container for one run."""

    task: str
    tree: Tree
    secrets: dict[str, str]  # by variable


def main(folder: str) -> int:
    """The file `pid` exists for as long as the agent may act."""
    root = Path(folder)
    (root / "pid").write_text(str(os.getpid()))
    try:
        request = msgspec.json.decode((root / "request.json").read_bytes(), type=RunRequest)
        (root / "request.json").unlink()
        return asyncio.run(_turn(request, root))
    except Failure as error:
        print(printable(str(error)), file=sys.stderr)
        return 1
    finally:
        (root / "pid").unlink()


async def _turn(request: RunRequest, root: Path) -> int:
    if b"LC_CTYPE=" not in Path("/proc/self/environ").read_bytes():
        os.environ.pop("LC_CTYPE", None)  # Python set it, and the verifier will run without it
    # The container's variables belong to the task, however secret their names look.
    allowed = [*request.tree["permissions"].get("allow_env", ()), *(os.environ.keys() - request.secrets.keys())]
    config = Config(request.tree, folders=(root / "conf", BUILT_IN))
    config = config.changed({"workspace": os.getcwd(), "permissions.allow_env": sorted(allowed)})
    os.environ.update(request.secrets, DSHCONF_HOME=str(root / "state"))
    async with Agent(config, HydraComposer()) as agent:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, agent.cancel)
        result = await agent.run(request.task)
    if result.status not in ("completed", "limit"):
        raise Failure(result.error or result.status)
    return 0
