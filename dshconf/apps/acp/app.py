"""The `acp` command."""

from __future__ import annotations

import os
import stat

import attrs

from dshconf.apps.acp.settings import Settings
from dshconf.apps.acp.sign_in import log_in
from dshconf.apps.base import Launch, run_async
from dshconf.util import extras
from dshconf.util.errors import ConfigError


@attrs.frozen(kw_only=True)
class Acp(Settings):
    """The app that serves an editor over standard input and output."""

    def run(self, launch: Launch) -> int:
        launch.operands()
        if self.login:
            return log_in(launch.config)
        if given := [key for key in ("resume", "fork") if launch.config[key]]:
            raise ConfigError(f"acp takes no {given[0]}=; the editor picks the session")
        extras.require("acp", "acp")
        if any(stat.S_IFMT(os.fstat(fd).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK) for fd in (0, 1)):
            raise ConfigError("acp talks to an editor over pipes; put this command in the editor's settings")
        from dshconf.apps.acp.server import serve_stdio

        run_async(serve_stdio(self, launch))
        return 0
