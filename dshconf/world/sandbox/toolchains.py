"""What commands need from the folders that a sandbox covers: the programs on PATH, and their settings."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

from dshconf.world.sandbox.editable import editable_code
from dshconf.world.sandbox.host import Host
from dshconf.world.sandbox.npm_links import linked_code

Check = Callable[[str], bool]  # of a path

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


def programs(host: Host, is_covered: Check, is_fixed: Check, named: str = "") -> Iterator[str]:
    """The covered folders on PATH, the programs that links in them lead to, and the installations around both.

    `named` is one more program, by its path. Only what `is_fixed`, which the agent cannot change, is believed.
    """
    for folder in dict.fromkeys(map(posixpath.normpath, host.env.get("PATH", "").split(":"))):
        if folder.startswith("/") and is_covered(folder):
            yield from _installation(folder, host, is_covered)
            yield from _installed(host.links(folder), host, is_covered, folder)
        elif folder.startswith("/") and is_fixed(folder):
            yield from _code_elsewhere(folder, host, is_covered)
    if named and is_fixed(named):
        yield from _installed([named, host.real(named)], host, is_covered)
        yield from _code_elsewhere(posixpath.dirname(named), host, is_covered)
    yield from (prefix for prefix in host.own_python if is_covered(prefix) and not _holds_all_sorts(prefix, host))


def _installed(programs: list[str], host: Host, is_covered: Check, known_folder: str = "") -> Iterator[str]:
    yield from (covered := [program for program in programs if is_covered(program)])
    for parent in {posixpath.dirname(program) for program in covered} - {known_folder}:
        if parent.endswith("/bin"):
            yield from _installation(parent, host, is_covered)


def _code_elsewhere(folder: str, host: Host, is_covered: Check) -> Iterator[str]:
    if host.kind(f"{(prefix := posixpath.dirname(folder))}/pyvenv.cfg"):
        yield from editable_code(prefix, host, is_covered)
    yield from linked_code(prefix, host, is_covered)


def _installation(folder: str, host: Host, is_covered: Check) -> Iterator[str]:
    """A folder of programs and, unless that is a project or holds all sorts of things, the folder above it."""
    yield folder
    prefix, name = posixpath.split(folder)
    for version in host.glob(prefix, "versions/*") if name == "shims" else [prefix]:
        yield from editable_code(version, host, is_covered)
        yield from linked_code(version, host, is_covered)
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
