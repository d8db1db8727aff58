"""Text files of the project, which is untrusted, and of the user."""

from __future__ import annotations

import contextlib
import posixpath
from pathlib import Path, PurePosixPath

import attrs

from dshconf.kernel import Context
from dshconf.permissions.effective import unreadable
from dshconf.plugins.notices import warn
from dshconf.tools.document import Document
from dshconf.util.home import home
from dshconf.util.text import sendable
from dshconf.world.base import World
from dshconf.world.sandbox.layout import from_above, inside

_LARGEST = 4 << 20  # bytes
_PROSE = (".md", ".mdc", ".markdown", "rules")  # how the name of a link's target must end


async def lineage(world: World) -> list[str]:
    """The folders from the root of the repository down to the workspace. Without a repository, the workspace."""
    workspace = PurePosixPath(world.workspace)
    folders = [*map(str, (workspace, *workspace.parents))]
    for depth, folder in enumerate(folders):
        with contextlib.suppress(OSError):
            if await world.stat(posixpath.join(folder, ".git")):
                return folders[depth::-1]
    return folders[:1]


@attrs.define(eq=False, repr=False)
class ProjectFileReader:
    """The reader of such files. One that is absent or denied gives '', as does an unusable one, with a warning."""

    world: World
    ctx: Context
    _warned: set[str] = attrs.Factory(set)

    def skip(self, problem: str) -> str:
        self._warn(f"skipped: {problem}")
        return ""

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warn(self.ctx, text)

    def own(self, path: Path) -> str:
        """The user's, on this machine."""
        try:
            if not path.is_file():
                return ""
            if path.stat().st_size > _LARGEST:
                return self.skip(f"cannot read {path}: it is over {_LARGEST >> 20} MiB")
            return self._text(str(path), path.read_bytes())
        except OSError as error:
            return self.skip(f"cannot read {path}: {error.strerror}")

    async def project(self, path: str, root: str) -> str:
        """Through the world. A link must stay under `root`, since full access has no sandbox to hide a secret."""
        try:
            if not (info := await self.world.stat(path)) or info.kind != "file":
                return ""
            real, is_denied = await self.world.resolve(path), await unreadable(self.ctx)
            if is_denied and (is_denied(path) or is_denied(real)):
                return ""
            if real != path and not await self._may_follow(real, root):
                return self.skip(f"{path} links to something other than a Markdown file of the project")
            return self._text(path, await self.world.read(real, _LARGEST))
        except OSError as error:
            return self.skip(f"cannot read {path}: {error.strerror}")

    def _text(self, path: str, data: bytes) -> str:
        """What the editor tool would show of it."""
        if not (document := Document.of(data)):
            return self.skip(f"{path} is not UTF-8 text; save it as UTF-8")
        if (text := sendable(document.text)) != document.text:
            self._warn(f"some characters of {path} cannot be read; save it as UTF-8")
        return text.replace("\r\n", "\n").replace("\r", "\n").strip()

    async def _may_follow(self, real: str, root: str) -> bool:
        return inside(real, root) and real.lower().endswith(_PROSE) and not await self.is_hidden(real, root)

    async def is_hidden(self, real: str, root: str) -> bool:
        """Whether the permissions hide this part of the project."""
        named = self.world.policy.hidden
        paths = str(home()), *named, *from_above(named, self.world.workspace, root)
        hidden = [await self.world.resolve(path) for path in paths]
        return any(inside(real, folder) and inside(folder, root) for folder in hidden)
