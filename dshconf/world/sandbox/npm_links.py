"""The code of programs that `npm link` installs, which lies outside the installation that runs it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

import msgspec

from dshconf.world.sandbox.host import Host

_CODE = re.compile(r".*\.([cm]?[jt]sx?|node|wasm)|tsconfig\.json")
_TESTS = ("test", "tests")


class _Manifest(msgspec.Struct):
    bin: str | dict[str, str] = ""
    main: str = ""
    files: list[str] | None = None
    dependencies: dict[str, str] = {}


def linked_code(prefix: str, host: Host, is_covered: Callable[[str], bool]) -> Iterator[str]:
    """What an installation's linked programs load from covered folders, by the paths that lead through the links."""
    modules = f"{prefix}/lib/node_modules"
    if not host.kind(modules):
        return
    packages = [*host.glob(modules, "[!@]*"), *host.glob(modules, "@*/*")]
    todo, seen = [path for path in packages if host.is_link(path) and _manifest(path, host).bin], set()
    for path in todo:
        if (package := host.real(path)) in seen or not is_covered(package):
            continue
        seen.add(package)
        manifest = _manifest(package, host)
        yield from (f"{path}/{name}" for name in _published(package, manifest, host))
        for folder in (PurePosixPath(package), *PurePosixPath(package).parents):  # as Node looks for dependencies
            if is_covered(modules := f"{folder}/node_modules") and not host.is_link(modules):
                yield modules
                needed = (f"{modules}/{name}" for name in manifest.dependencies)
                todo += [other for other in needed if host.is_link(other)]


def _manifest(package: str, host: Host) -> _Manifest:
    try:
        return msgspec.json.decode(host.text(f"{package}/package.json").removeprefix("\ufeff"), type=_Manifest)
    except (ValueError, RecursionError):
        return _Manifest(files=[])


def _published(package: str, manifest: _Manifest, host: Host) -> Iterator[str]:
    """The names in a package's top folder that its manifest lists, or without a list its folders and scripts."""
    programs = [manifest.bin] if isinstance(manifest.bin, str) else [*manifest.bin.values()]
    listed = ["package.json", manifest.main or "index.js", *programs, *(manifest.files or ())]
    patterns = {posixpath.normpath(entry).lstrip("/").partition("/")[0] or "." for entry in listed} - {"."}
    for path in host.glob(package, "*"):  # which leaves out `.env`, `.git` and `.npmrc`
        name = posixpath.basename(path)
        is_code = manifest.files is None and name not in _TESTS
        is_code = is_code and bool(_CODE.fullmatch(name) or host.kind(path) == "folder")
        if (is_code or any(map(PurePosixPath(name).match, patterns))) and not host.is_link(path):
            yield name
