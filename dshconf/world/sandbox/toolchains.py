"""What commands need from the folders that a sandbox covers: the programs on PATH, and their settings."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

from dshconf.world.sandbox.host import Host

_GIT_CONFIGS = ("~/.gitconfig", "~/.config/git/config")
_GIT_PATH = re.compile(
    r'^\s*(path|excludesfile|attributesfile|hookspath|template|templatedir)\s*=\s*"?([^"\r\n#;]+)', re.I | re.M
)
_INSTALLED = ("lib", "libexec", "pyvenv.cfg")  # beside `bin`, one of these marks an installation
_PROJECT = (".git", ".env")
_MOST_INCLUDES = 20


def listed(entries: Iterable[str], host: Host) -> Iterator[str]:
    """The paths in `permissions.home_readable`, in which `$NAME` stands for those that a variable holds."""
    for entry in entries:
        if entry.startswith("$"):
            paths = map(posixpath.normpath, filter(None, host.env.get(entry[1:], "").split(":")))
            yield from (path for path in paths if path.startswith("/") and path != host.expand("~"))
        else:
            yield host.expand(entry)
            if entry in _GIT_CONFIGS:
                yield from _named_by_git(host.expand(entry), host)


def _named_by_git(config: str, host: Host) -> Iterator[str]:
    """The files that a git config includes or names. Git stops at one that it may not read."""
    configs = [config]
    for file in configs:
        for key, value in _GIT_PATH.findall(host.text(file)):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(file), host.expand(value.strip())))
            if path != host.expand("~"):
                yield path
            if key.lower() == "path" and len(configs) < _MOST_INCLUDES:
                configs.append(path)


def programs(host: Host, is_covered: Callable[[str], bool]) -> Iterator[str]:
    """The covered folders on PATH, the programs that links in them lead to, and the installations around both."""
    for folder in dict.fromkeys(map(posixpath.normpath, host.env.get("PATH", "").split(":"))):
        if folder.startswith("/") and is_covered(folder):
            yield from _installation(folder, host)
            targets = [target for target in host.links(folder) if is_covered(target)]
            yield from targets
            for parent in {posixpath.dirname(target) for target in targets} - {folder}:
                if parent.endswith("/bin"):
                    yield from _installation(parent, host)
    yield from (prefix for prefix in host.own_python if is_covered(prefix) and not _holds_all_sorts(prefix, host))


def _installation(folder: str, host: Host) -> Iterator[str]:
    """A folder of programs and, unless that is a project or holds all sorts of things, the folder above it."""
    yield folder
    prefix, name = posixpath.split(folder)
    if _holds_all_sorts(prefix, host):
        return
    installed = any(host.kind(f"{prefix}/{sign}") for sign in _INSTALLED)
    if name == "shims" or (installed and not any(host.kind(f"{prefix}/{sign}") for sign in _PROJECT)):
        yield prefix
        base = re.search(r"^home\s*=\s*(/.*?)/bin\s*$", host.text(f"{prefix}/pyvenv.cfg"), re.M)
        if base and not _holds_all_sorts(base[1], host):
            yield base[1]


def _holds_all_sorts(folder: str, host: Host) -> bool:
    return folder in (host.expand("~"), host.expand("~/.local"))
