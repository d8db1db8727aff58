"""What the tests of checkpoints share."""

import asyncio
import os
import subprocess

from dshconf.compose.composer import HydraComposer
from dshconf.plugins.checkpoints.rewind import open_timeline

ON = "+bundle=[checkpoints]"


def state(root):
    """Every path under a folder, with its mode and content."""
    return {
        str(path.relative_to(root)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in root.rglob("*")
    }


def on_timeline(work, session="last", overrides=()):
    async def main():
        composer = HydraComposer()
        async with open_timeline(composer.compose(overrides), composer, session) as timeline:
            return await work(timeline)

    return asyncio.run(main())


def rewind(point, *args, exact=False, overwrite=(), **more):
    async def work(timeline):
        preview = await timeline.preview(str(point), exact, overwrite)
        await timeline.rewind(preview)
        return {change.path: change.action for change in preview.changes}

    return on_timeline(work, *args, **more)


def git(folder, *words):
    return subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True).stdout
