"""Text files of the project, which is untrusted, and of the user."""

from __future__ import annotations

import contextlib
import posixpath
from pathlib import Path, PurePosixPath

import attrs

from dshconf.kernel import Context
from dshconf.permissions.effective import unreadable
from dshconf.plugins.notices import warn
from dshconf.util.errors import ConfigError
from dshconf.util.home import home
from dshconf.util.text import read_text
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
        if problem not in self._warned:
            self._warned.add(problem)
            warn(self.ctx, f"skipped: {problem}")
        return ""

    def own(self, path: Path) -> str:
        """The user's, on this machine."""
        try:
            return read_text(path).strip() if path.is_file() else ""
        except (ConfigError, OSError) as error:
            return self.skip(str(error))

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
            text = (await self.world.read(real, _LARGEST)).decode("utf-8-sig")
        except OSError as error:
            return self.skip(f"cannot read {path}: {error.strerror}")
        except UnicodeDecodeError as error:
            return self.skip(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8")
        return text.replace("\r\n", "\n").replace("\r", "\n").strip()

    async def _may_follow(self, real: str, root: str) -> bool:
        return inside(real, root) and real.lower().endswith(_PROSE) and not await self.is_hidden(real, root)

    async def is_hidden(self, real: str, root: str) -> bool:
        """Whether the permissions hide this part of the project."""
        named = self.world.policy.hidden
        paths = str(home()), *named, *from_above(named, self.world.workspace, root)
        hidden = [await self.world.resolve(path) for path in paths]
        return any(inside(real, folder) and inside(folder, root) for folder in hidden)
