"""Optional dependencies."""

import importlib.util
import shlex
import sys

from dshconf.util.errors import ConfigError


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package
        return False


def install_command(extra: str) -> str:
    """It names the extra's own packages, since the wheel, clone or URL that dshconf came from may be gone."""
    from importlib import metadata

    try:
        needs = [need.partition(";") for need in metadata.requires("dshconf") or ()]
    except metadata.PackageNotFoundError:  # a bare copy, as in Harbor's containers
        return f"install the packages of dshconf[{extra}]"
    packages = [package.strip() for package, _, marker in needs if marker.endswith(f"extra == {extra!r}")]
    if is_installed("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])


def require(extra: str, module: str) -> None:
    if not is_installed(module):
        raise ConfigError(f"{extra} needs an extra: {install_command(extra)}")
