"""`dshconf show ID`: a session as a readable transcript, or the exact request of one step."""

from __future__ import annotations

import os
import sys

import attrs

from dshconf.apps.base import Launch, print_request
from dshconf.session import codec, store
from dshconf.session.requests import request_at
from dshconf.transcript.terminal import Terminal
from dshconf.transcript.view import Transcript
from dshconf.util.errors import ConfigError


@attrs.frozen
class Show:
    """The `show` command, which prints a stored session."""

    step: int | None
    lines: int | None  # of each result; None shows all

    def run(self, launch: Launch) -> int:
        (reference,) = launch.operands("ID")
        for name, value in attrs.asdict(self).items():
            if value is not None and (type(value) is not int or value < 1):
                raise ConfigError(f"{name} must be a whole number from 1, or null; got {value!r}")
        path = store.find(reference, launch.config["workspace"], launch.config["worktree"])
        events = codec.read(path)
        if self.step is None:
            terminal = Terminal(sys.stdout.isatty() and not os.environ.get("NO_COLOR"), self.lines)
            sys.stdout.writelines(f"{line}\n" for line in terminal.lines(Transcript.of(events)))
        else:
            print_request(request_at(events, self.step, launch.composer))
        return 0
