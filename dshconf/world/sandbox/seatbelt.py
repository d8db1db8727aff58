"""Confinement by Seatbelt, the sandbox of macOS."""

from __future__ import annotations

import json
import os

import attrs

from dshconf.world.sandbox.layout import Layout

_PREAMBLE = """(version 1)
(allow default)
(deny network-outbound (remote unix-socket))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(deny process-info* signal)
(allow process-info* signal (target same-sandbox))"""
_DEVICES = '(allow file-write* (regex #"^/dev/(null|zero|tty.*|ptmx|fd/.*|dtracehelper)$"))'
_RULES = {
    "none": "(deny file-read-data file-write* {0})",
    "read": "(allow file-read-data {0}) (deny file-write* {0})",
    "write": "(allow file-read-data file-write* {0})",
}


@attrs.frozen(eq=False, repr=False)
class Seatbelt:
    """The sandbox of macOS."""

    program: str = "/usr/bin/sandbox-exec"
    reaps = False

    def problem(self) -> str | None:
        return None if os.path.exists(self.program) else "Seatbelt exists only on macOS"

    def fit(self, layout: Layout) -> Layout:
        return attrs.evolve(layout, rules={"/private/tmp": "write", **layout.rules})

    def wrap(self, argv: list[str], layout: Layout, cwd: str, detached: bool) -> list[str]:
        rules = [  # the last rule that matches decides
            _RULES[access].format(f"(subpath {json.dumps(path, ensure_ascii=False)})")
            for path, access in layout.outermost_first()
        ]
        offline = [] if layout.network else ["(deny network*)"]
        return [self.program, "-p", "\n".join([_PREAMBLE, *rules, _DEVICES, *offline]), *argv]
