"""`dshconf rewind ID@STEP`: put a workspace back as it was, or copy that state into a new folder."""

from __future__ import annotations

import contextlib
import signal
import sys

import attrs

from dshconf.apps.base import Launch, run_async
from dshconf.plugins.checkpoints.rewind import clean, open_store, open_timeline
from dshconf.session import store
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import printable


@attrs.frozen
class Rewind:
    confirm: bool = True  # ask first

    def run(self, launch: Launch) -> int:
        (target,) = launch.operands("ID@STEP")
        session, _, point = target.rpartition("@")
        if target == "clean":
            run_async(_clean(launch))
        elif not session:
            raise ConfigError(f"give ID@STEP, such as {target}@3; the step may also be turn or undo")
        else:
            session = store.name_of(store.find(session, launch.config["workspace"]))  # `last` means this workspace's
            run_async(_export(launch, session, point) if launch.config["out"] else self._rewind(launch, session, point))
        return 0

    async def _rewind(self, launch: Launch, session: str, point: str) -> None:
        async with open_timeline(launch.config, launch.composer, session, _named_workspace(launch)) as timeline:
            preview = await timeline.preview(point)
            print(printable(str(preview)), flush=True)
            if preview.count:
                if self.confirm:
                    _confirm()
                print(f"To go back afterwards: dshconf rewind {timeline.store.session}@undo", flush=True)
                await timeline.rewind(preview)
                print(f"Paths rewound: {preview.count}.")


def _named_workspace(launch: Launch) -> str | None:
    named = any(arg.startswith("workspace=") for arg in launch.config.args)
    return str(launch.config["workspace"]) if named else None


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise Failure("nothing was rewound; add app.confirm=false to go ahead without a terminal")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with contextlib.suppress(EOFError):
            if input("Rewind? [y/N] ").strip().lower() in ("y", "yes"):
                return
    finally:
        signal.signal(signal.SIGINT, before)
    raise Failure("nothing was rewound")


async def _export(launch: Launch, session: str, point: str) -> None:
    out = launch.config["out"]
    async with open_timeline(launch.config, launch.composer, session, launch.config["workspace"]) as timeline:
        print(printable(await timeline.export(point, out)))


async def _clean(launch: Launch) -> None:
    async with open_store(launch.config, launch.composer) as checkpoints:
        print(f"Deleted sessions whose checkpoints were removed: {len(await clean(checkpoints))}.")
