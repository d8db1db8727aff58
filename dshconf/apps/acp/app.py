"""The `acp` command."""

from __future__ import annotations

import os
import stat
from typing import Literal

import attrs

from dshconf.apps.base import Launch, run_async
from dshconf.permissions.policy import Mode
from dshconf.util import extras
from dshconf.util.errors import ConfigError

Kind = Literal["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"]


@attrs.frozen(kw_only=True)
class Acp:
    mcp: str | None
    max_image_side: int = attrs.field(validator=attrs.validators.gt(0))
    kinds: dict[str, Kind]
    modes: dict[Literal[Mode, "plan"], str | None]
    notes: dict[str, str]

    def run(self, launch: Launch) -> int:
        launch.operands()
        if given := [key for key in ("resume", "fork") if launch.config[key]]:
            raise ConfigError(f"acp takes no {given[0]}=; the editor picks the session")
        extras.require("acp", "acp")
        if any(stat.S_IFMT(os.fstat(fd).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK) for fd in (0, 1)):
            raise ConfigError("acp talks to an editor over pipes; put this command in the editor's settings")
        from dshconf.apps.acp.server import serve_stdio

        run_async(serve_stdio(self, launch))
        return 0
