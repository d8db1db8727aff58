"""The code of Python's editable installs, which lies outside the installation that runs it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator

from dshconf.world.sandbox.host import Host

_PROJECT = ("pyproject.toml", "setup.py", ".git", ".env")
_TESTS = ("test", "tests")


def editable_code(prefix: str, host: Host, is_covered: Callable[[str], bool]) -> Iterator[str]:
    """What an installation imports from covered folders.

    One that is no virtual environment serves many projects, so there only those count that install a program.
    """
    for file in host.glob(prefix, "lib/python3*/site-packages/*.pth"):
        sources = [source for source in _sources(file, host) if is_covered(source)]
        if sources and (host.kind(f"{prefix}/pyvenv.cfg") or _installs_program(file, host)):
            for source in sources:
                yield from _importable(source, posixpath.basename(file), host)


def _sources(file: str, host: Host) -> Iterator[str]:
    """A `.pth` file names folders, or imports the finder in which setuptools lists packages and modules."""
    for line in host.text(file).splitlines():
        if line.startswith("/"):
            yield posixpath.normpath(line.rstrip())
        elif finder := re.match(r"import (__editable__\w+)", line):
            text = host.text(f"{posixpath.dirname(file)}/{finder[1]}.py")
            for path in re.findall(r"'(/[^']+)'", "".join(re.findall(r"^MAPPING\b.*", text, re.M))):
                yield path if host.kind(path) else f"{path}.py"


def _installs_program(file: str, host: Host) -> bool:
    site, name = posixpath.split(file)
    origins = host.glob(site, "*.dist-info/direct_url.json")
    records = [host.text(f"{posixpath.dirname(origin)}/RECORD") for origin in origins]
    return any(f"\n{name}," in f"\n{record}" and "../bin/" in record for record in records)


def _importable(source: str, pth_name: str, host: Host) -> Iterator[str]:
    """Of a project's top folder, only its packages and the module that is named after it."""
    if source != host.expand("~") and not any(host.kind(f"{source}/{sign}") for sign in _PROJECT):
        yield source
        return
    packages = map(posixpath.dirname, host.glob(source, "*/__init__.py"))
    yield from (package for package in packages if posixpath.basename(package) not in _TESTS)
    for module in host.glob(source, "*.py"):
        if pth_name.endswith(f"{posixpath.basename(module)[:-3]}.pth"):
            yield module
