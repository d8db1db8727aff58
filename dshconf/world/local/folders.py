"""The temp folders and caches that local worlds keep in the state folder."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import time

from dshconf.util.home import private_folder

_DAY = 86400
_LONGEST_TEMP = 64  # bytes; a socket's whole path may have about 104
_KEPT_DAYS = {"tmp": 7, "cache": 30}


def new_temp() -> str:
    return tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=private_folder("tmp"))


def short_name(temp: str) -> str:
    """The temp folder, or a link to it if its path leaves no room for the sockets that programs make there."""
    if len(os.fsencode(temp)) > _LONGEST_TEMP:
        with contextlib.suppress(OSError):
            os.symlink(temp, link := _link_to(temp))
            return link
    return temp


def remove_short_name(temp: str) -> None:
    with contextlib.suppress(OSError):
        if os.readlink(_link_to(temp)) == temp:
            os.unlink(_link_to(temp))


def _link_to(temp: str) -> str:
    return f"/tmp/dshconf-{os.path.basename(temp)}"


def cache_name(workspace: str) -> str:
    return f"workspace-{hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]}"


def cache_for(workspace: str) -> str:
    path = private_folder("cache", cache_name(workspace))
    os.utime(path)
    return str(path)


def remove(path: str) -> None:
    """Remove a tree, with the read-only folders that Go and test suites leave."""
    shutil.rmtree(path, ignore_errors=True)
    if not os.path.isdir(path) or os.path.islink(path):
        return
    for parent, names, _ in os.walk(path):
        for folder in (os.path.join(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not os.path.islink(folder):
                    os.chmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)


def tidy() -> None:
    """Once a day, remove the temp folders that ended harnesses left, and the caches that are no longer used."""
    with contextlib.suppress(OSError):
        stamp = private_folder("tmp") / "tidied"
        if stamp.exists() and time.time() - stamp.stat().st_mtime < _DAY:
            return
        stamp.touch()
        for path in [*private_folder("tmp").glob("[0-9]*-*"), *private_folder("cache").glob("workspace-*")]:
            old = time.time() - path.stat().st_mtime > _KEPT_DAYS[path.parent.name] * _DAY
            if old and not is_running(path.name.partition("-")[0]):
                remove(str(path))
                remove_short_name(str(path))


def is_running(pid: str) -> bool:
    try:
        os.kill(int(pid), 0)
    except (OSError, ValueError):
        return False
    return True
