"""Running one of our stand-alone modules as a program."""

import sys
from types import ModuleType


def script(module: ModuleType) -> list[str]:
    """The command that runs it, deaf to the workspace and the environment."""
    return [sys.executable, "-I", "-S", str(module.__file__)]
