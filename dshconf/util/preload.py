"""Imports that neither the first request nor the first tool call should wait for."""

import asyncio
from importlib import import_module

DELAY = 0.2  # seconds; by then a run is waiting for the model, and a chat for its user


def preload(module: str) -> None:
    """Import a module soon. Its user still imports it where it is needed, which may be sooner."""
    asyncio.get_running_loop().call_later(DELAY, import_module, module)
