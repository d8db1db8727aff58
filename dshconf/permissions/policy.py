"""What the agent's commands and file operations may reach."""

from __future__ import annotations

import fnmatch
import functools
import re
from typing import Literal

import attrs

from dshconf.kernel import Context
from dshconf.util.home import SECRET_NAME
from dshconf.util.settings import typed

Mode = Literal["read-only", "workspace-write", "full-access"]


@attrs.frozen(kw_only=True, field_transformer=typed)
class Policy:
    """The limits that a world puts on commands and file operations.

    Paths are the world's own, may start with `~`, and are otherwise relative to the workspace.
    """

    mode: Mode
    hidden: tuple[str, ...] = ()  # neither read nor written
    readable: tuple[str, ...] = ()  # exceptions inside a hidden folder
    writable: tuple[str, ...] = ()  # besides the workspace and the temp folder
    hide_home: bool = True  # all of it but the workspace, the programs on PATH and the paths named here
    home_readable: tuple[str, ...] = ()  # toolchains and settings, unless `hidden`; `$NAME` is a variable's paths
    network: bool = True
    allow_env: tuple[str, ...] = ()  # patterns of variables that are kept although their names look secret
    drop_env: tuple[str, ...] = ()  # patterns of more variables to drop

    def mount(self, ctx: Context) -> None:
        ctx.provide(Policy, self)

    def passes(self, variable: str) -> bool:
        """Whether commands inherit this environment variable."""
        if _any_of(self.allow_env).match(variable):
            return True
        return not (SECRET_NAME.search(variable) or _any_of(self.drop_env).match(variable))


@functools.cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
