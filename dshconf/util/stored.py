"""Files of records that are read whole, such as a sweep's manifest."""

import codecs
from pathlib import Path

from dshconf.util.errors import Failure

_LARGEST = 256 << 20  # bytes


def read_stored(path: Path, largest: int = _LARGEST) -> bytes:
    """Without the BOM that an editor may have added."""
    if path.stat().st_size > largest:
        raise Failure(f"{path} is over {largest >> 20:,} MiB")
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)
