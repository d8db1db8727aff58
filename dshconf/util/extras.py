"""Optional dependencies."""

import importlib.util

from dshconf.util.errors import ConfigError


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package
        return False


def install_command(extra: str) -> str:
    return f"pip install '.[{extra}]' in a clone of dshconf"


def require(extra: str, module: str) -> None:
    if not is_installed(module):
        raise ConfigError(f"{extra} needs an extra: {install_command(extra)}")
