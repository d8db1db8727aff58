"""The notice of a new subagent. It stands alone, since rows that listen for it load at every start."""

import msgspec

from dshconf.kernel import Context


class Spawned(msgspec.Struct, frozen=True):
    """Emitted to every ancestor before a child in this process begins, so that a row can extend itself to it."""

    child: Context
