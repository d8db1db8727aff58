"""`dshconf trust`: show a project's settings, and load them from now on if the user agrees."""

from __future__ import annotations

import contextlib
import logging
import os
import sys

import attrs

from dshconf.apps.base import Launch, confirmed
from dshconf.compose.project import Project, Settings
from dshconf.compose.trusting import accept, settled
from dshconf.util.errors import ConfigError
from dshconf.util.text import printable


@attrs.frozen
class TrustProject:
    """The `trust` command. Its operand is the code that an earlier call printed, or `forget`."""

    def run(self, launch: Launch) -> int:
        (code,) = launch.operands("CODE or forget") if launch.arguments else [""]
        project = Project.around(launch.config["workspace"])
        if code == "forget":
            project.forget()
            print(printable(f"New sessions do not use the settings in {project.root}."))
            return 0
        settings = Settings.read(project.root)
        if code:
            accept(project, settings, code)
        elif not settled(project, settings):
            if not _has_user():
                print(f"{project.review(settings)}\nTo trust them, run: dshconf trust {settings.code}")
                return 1
            if not _ask(project, settings):
                return 1
        print(printable(settled(project, settings)))
        return 0


def offer(project: Project, notice: str, may_ask: bool) -> bool:
    """Before a session, ask about settings that are new. Returns whether the user trusted them."""
    if may_ask and _has_user():
        try:
            return _ask(project, Settings.read(project.root))
        except (ConfigError, OSError) as error:
            notice = f"{notice} {error}" if str(error) not in notice else notice
    logging.getLogger("dshconf").warning("dshconf: %s To see them, run: dshconf trust", printable(notice))
    return False


def _has_user() -> bool:
    with contextlib.suppress(OSError):
        return sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    return False


def _ask(project: Project, settings: Settings) -> bool:
    import termios

    termios.tcflush(0, termios.TCIFLUSH)  # what was typed ahead is no answer
    if not confirmed(f"{project.review(settings)}\nTrust them?"):
        project.decline(settings)
        print("You are asked again when they change, or by `dshconf trust`.", file=sys.stderr)
        return False
    accept(project, settings, settings.code)
    return True
