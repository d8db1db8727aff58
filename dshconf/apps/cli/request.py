"""`dshconf request`: the body of the next request on stdout, and the size of each part on stderr."""

from __future__ import annotations

import sys

import attrs

from dshconf.apps.base import Launch, print_request, run_async
from dshconf.compose.preview import preview
from dshconf.util.text import printable


@attrs.frozen
class ShowRequest:
    """The `request` command, which prints what the model would be sent."""

    placeholder: str  # the task, where none is given

    def run(self, launch: Launch) -> int:
        launch.operands()
        first = run_async(
            preview(launch.config, launch.composer, launch.task(may_be_empty=True) or "", self.placeholder)
        )
        print_request(first.body)
        sizes = first.sizes | {"whole request": len(first.body)}
        print(*(f"{size:>9,} bytes  {printable(name)}" for name, size in sizes.items()), sep="\n", file=sys.stderr)
        return 0
